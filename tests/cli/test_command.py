import json
import shutil
import sys

import h5py
import numpy as np
import pytest
from support import COMMAND, ROOT, blobs, execute, read, run_script

from ecsago_islands.cli import cluster, main
from ecsago_islands.cli.arguments import parse_job


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", blobs()[0] + 1000)
    return tmp_path


def test_the_result_file_has_the_documented_layout(capsys):
    assert main(["rows.npy", "--islands", "2", "--generations", "12", "--seed", "0"]) == 0
    assert "rows.clusters.h5" in capsys.readouterr().out
    with h5py.File("rows.clusters.h5") as file:
        assert file.attrs["format_version"] == 4
        assert file.attrs["route"] == "valleys"
        assert (file["leaves"].dtype, file["outlier_scores"].dtype) == (np.int32, np.float32)
        assert json.loads(file.attrs["config"])["generations"] == 12
        assert (file["labels"].dtype, file["membership"].dtype) == (np.int32, np.float32)
        assert np.array_equal(file["labels"], blobs()[1])
        assert 0 <= np.min(file["membership"]) <= np.max(file["membership"]) <= 1
        assert file["clusters/sizes"][()].tolist() == [300, 200, 100]
        assert np.allclose(file["clusters/centers"], 1000 + np.c_[[0, 20, 40]], atol=0.5)
        assert set(file["prototypes"]) == {"centers", "sigma2", "fitness", "cluster"}
        assert np.all((file["prototypes/sigma2"][()] > 0.1) & (file["prototypes/sigma2"][()] < 5))
        assert file["history/best_fitness"].shape == (2, 13)
        assert np.allclose(np.sum(file["history/rates"], axis=2), 1)
        assert file["migrations/generation"][()].tolist() == [7, 7, 12, 12]
        assert {"read", "evolve", "refine", "label"} <= set(file["timings"])


def test_a_drawn_seed_is_printed_stored_and_repeats_the_run(capsys):
    assert main(["rows.npy", "-o", "a.h5"]) == 0
    with h5py.File("a.h5") as file:
        seed = str(file.attrs["seed"])
    assert seed in capsys.readouterr().out
    assert main(["rows.npy", "-o", "b.h5", "--seed", seed]) == 0
    assert np.array_equal(read("a.h5", "prototypes/centers"), read("b.h5", "prototypes/centers"))


def test_the_sample_replaces_only_its_own_result(capsys):
    assert main([]) == main([]) == 0
    assert "built-in noisy sample" in capsys.readouterr().err
    assert main(["rows.npy", "-o", "sample.clusters.h5"]) == 2
    assert main(["rows.npy", "-o", "sample.clusters.h5", "--overwrite"]) == 0
    assert main([]) == 2


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("rows.npy -o rows.npy --overwrite", "would replace the input"),
        ("rows.npy -o .", "folder"),
        ("rows.npy --seed 0 other.npy", "all INPUTs together"),
        ("--population 1", "population must be a whole number from 2"),
        ("--population many", "many"),
        ("--weight-threshold nan", "weight_threshold"),
        ("--topology star", "one of ring, all, random"),
        ("--islands 4000 --population 4000", "limit"),
        ("--config absent.toml", "absent.toml"),
    ],
)
def test_bad_options_get_one_line(capsys, arguments, text):
    assert main(arguments.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert text in err


@pytest.mark.parametrize(
    ("toml", "text"),
    [
        ("populaton = 5", "the nearest is 'population'"),
        ("population = 5.5", "whole number"),
        ("seed = true", "whole number"),
        ("[run]\nseed = 1", "top level"),
        ("seed =", "not valid TOML"),
    ],
)
def test_bad_configs_are_explained(folder, capsys, toml, text):
    (folder / "run.toml").write_text(toml)
    assert main(["--config", "run.toml"]) == 2
    assert text in capsys.readouterr().err


def test_flags_beat_the_file_which_beats_the_defaults(folder):
    (folder / "run.toml").write_text("seed = 1\npopulation = 50")
    config = parse_job(["--config", "run.toml", "--seed", "2"]).config
    assert (config.seed, config.population, config.topology) == (2, 50, "ring")


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda p: p.name)
def test_the_example_configs_run(path):
    assert main(["rows.npy", "--config", str(path), "--backend", "cpu", "--generations", "3"]) == 0


def test_a_failed_write_leaves_the_old_result_whole(folder, monkeypatch, capsys):
    assert main(["rows.npy", "-o", "result.h5"]) == 0
    before = (folder / "result.h5").read_bytes()

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert main(["rows.npy", "-o", "result.h5", "--overwrite"]) == 1
    assert "result.h5: No space left" in capsys.readouterr().err
    assert (folder / "result.h5").read_bytes() == before
    assert sorted(path.name for path in folder.iterdir()) == ["result.h5", "rows.npy"]


def test_a_file_that_appears_during_the_run_is_kept(folder, monkeypatch):
    def read_and_race(_, config, comm):
        (folder / "result.h5").write_text("another job's")
        return cluster.noisy_sample(config)

    monkeypatch.setattr(cluster, "read_table", read_and_race)
    assert main(["rows.npy", "-o", "result.h5"]) == 0
    assert (folder / "result.h5").read_text() == "another job's"
    assert len(read("result.1.h5", "labels")) == 10_000


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_progress_is_a_bar_only_on_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    assert main(["rows.npy"]) == 0
    err = capsys.readouterr().err
    assert "evolve: " in err
    assert ("\x1b[" in err) == (terminal == "1")


def test_one_rank_needs_no_mpi_and_help_nothing_heavy(folder):
    script = """
import sys
from ecsago_islands.cli import main
try:
    main(["--help"])
except SystemExit:
    assert not {"numpy", "numba", "h5py", "sklearn", "cupy", "rich"} & set(sys.modules)
assert main(["rows.npy"]) == 0
from ecsago_islands import ECSAGO
ECSAGO().fit([[0.0], [1.0]])
assert "mpi4py" not in sys.modules
"""
    outcome = run_script(script, folder)
    assert outcome.returncode == 0, outcome.stderr


def test_cuda_never_falls_back(folder):
    outcome = execute([*COMMAND, "--backend", "cuda"], folder, env={"CUDA_VISIBLE_DEVICES": ""})
    assert outcome.returncode == 2
    assert "cuda backend cannot run" in outcome.stderr


def test_the_built_wheel_runs_outside_the_checkout(folder):
    pytest.importorskip("build")
    # Built through an sdist, so the wheel holds only what is declared.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT]
    built = execute(build, folder)
    assert built.returncode == 0, built.stderr
    (wheel,) = folder.glob("dist/*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", "site", wheel]
    assert execute(pip, folder).returncode == 0
    shipped, source = (
        {path.name for path in root.rglob("*.c[su]*")}
        for root in (folder / "site", ROOT / "ecsago_islands")
    )
    assert shipped == source
    for kernel in ROOT.glob("ecsago_islands/**/*.nbc"):  # to save compiling them again
        shutil.copy(kernel, folder / "site" / kernel.relative_to(ROOT))
    for words, ranks in ((["rows.npy"], 2), (["report", "rows.clusters.h5"], None)):
        outcome = execute(
            ["site/bin/ecsago-islands", *words], folder, ranks, {"PYTHONPATH": "site"}
        )
        assert outcome.returncode == 0, outcome.stderr
    assert np.array_equal(read("rows.clusters.h5", "labels"), blobs()[1])
