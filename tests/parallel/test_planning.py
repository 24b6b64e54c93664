import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecsago_islands.cli import main
from ecsago_islands.config import Config
from ecsago_islands.parallel.free_memory import FreeMemory
from ecsago_islands.parallel.plan import held_rows, make_plan
from ecsago_islands.utils import memory
from ecsago_islands.utils.errors import InputError

BILLION = 10**9, 32


def plan(shape, ranks, gb, **settings):
    config = Config(backend="cuda", **{"islands": ranks, **settings})
    return make_plan(config, shape, ranks, FreeMemory(gb * 1e9, 64e9, 0))


@pytest.mark.parametrize(
    ("ranks", "gb", "layout", "streamed"),
    [
        (8, 200, "replicated", False),
        (8, 80, "sharded", False),
        (8, 8, "sharded", True),
        (1, 80, "replicated", True),
    ],
)
def test_the_layout_follows_the_free_memory(ranks, gb, layout, streamed):
    chosen = plan(BILLION, ranks, gb)
    assert (chosen.layout, bool(chosen.block_rows)) == (layout, streamed)


@pytest.mark.parametrize(("preset", "share"), [("auto", 125_000_064), ("thesis", 10**9)])
def test_too_few_islands_to_shard_stay_replicated(preset, share):
    chosen = plan(BILLION, 8, 80, islands=2, preset=preset)
    assert (chosen.layout, chosen.share) == ("replicated", share)
    assert bool(chosen.block_rows) == (preset == "thesis")


@given(st.integers(10**6, 10**10), st.sampled_from([2, 32, 1000]), st.sampled_from([1, 4, 64]))
def test_what_a_refusal_says_would_fit_does_fit(rows, columns, ranks):
    with pytest.raises(InputError, match="do not fit") as refusal:
        plan((rows, columns), ranks, 80, device_memory=0.04)
    needed = float(re.search(r"needs ([\d.]+) GB of device", str(refusal.value))[1])
    assert plan((rows, columns), ranks, 1000, device_memory=needed).needs.device <= needed * 1e9
    if fewer := re.search(r"and ([\d,]+) rows would fit", str(refusal.value)):
        plan((int(fewer[1].replace(",", "")), columns), ranks, 80, device_memory=0.04)


def test_a_graph_may_hold_what_was_planned_and_part_of_what_is_spare():
    config, free = Config(backend="cuda", islands=1), FreeMemory(80e9, 64e9, 0)
    tight = replace(config, device_memory=plan((10**7, 384), 1, 80).needs.device / 1e9 + 1e-6)
    plans = [(make_plan(one, (10**7, 384), 1, free), one) for one in (tight, config)]
    least, most = (held_rows(*one, free, 384) for one in plans)
    assert least == plans[0][0].needs.drawn >= 1 << 15
    assert 10 * least < most < (80e9 - plans[1][0].needs.device) / (4 * 384)


def test_a_limit_on_an_enclosing_cgroup_counts(monkeypatch):
    files = {
        "/proc/self/cgroup": "4:memory:/slurm/job_1/step_0\n3:cpu:/other\n0::/unified\n",
        "/sys/fs/cgroup/memory/slurm/job_1/memory.limit_in_bytes": "5000\n",
        "/sys/fs/cgroup/unified/memory.max": "max\n",
    }
    monkeypatch.setattr(memory, "_text", lambda path: files.get(str(path), ""))
    assert memory._cgroup_limit() == 5000


@pytest.fixture
def billion(tmp_path, monkeypatch):
    """A sparse file: it takes no space, and minutes to read."""
    monkeypatch.chdir(tmp_path)
    np.lib.format.open_memmap("rows.npy", "w+", np.float32, BILLION)
    monkeypatch.setattr("ecsago_islands.cli.cluster.check_space", lambda *_: None)


def test_a_dry_run_plans_for_gpus_that_are_elsewhere(billion, tmp_path, capsys):
    flags = "--dry-run --ranks 8 --backend cuda --device-memory 80"
    assert main(["rows.npy", *flags.split()]) == 0
    out = capsys.readouterr().out
    assert "sharded" in out
    assert "125,000,000 rows per rank" in out
    assert 16 < float(re.search(r"gpu +([\d.]+) GB", out)[1]) < 20
    assert [path.name for path in tmp_path.iterdir()] == ["rows.npy"]


def test_a_job_that_cannot_fit_is_refused_before_reading(billion, capsys):
    assert main(["rows.npy", "--backend", "cpu", "--device-memory", "0.1"]) == 2
    assert "rows would fit" in capsys.readouterr().err
