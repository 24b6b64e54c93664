"""`predict` on several ranks, and what its summary says."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import blobs, run_script

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main

X, Y = blobs((600, 300, 100))
FRAME = pd.DataFrame({"id": [f"0{i}" for i in range(len(X))], "a": X[:, 0], "b": X[:, 1]})
COUNTED = """
import sys
from pathlib import Path
from mpi4py import MPI
from ecsago_islands import predict
from ecsago_islands.cli import main
from ecsago_islands.readers import inputs

def counted(self, table, **options):
    rows.append(table.shape[0])
    return label(self, table, **options)

rows, label, predict.Predictor.__call__ = [], predict.Predictor.__call__, counted
inputs.TURN_ROWS, inputs.BATCH_VALUES = 170, 100
status = main(["predict", "r.h5", *sys.argv[1:], "--id-column=id", "-o", "ranks.parquet"])
Path(f"rank{MPI.COMM_WORLD.rank}").write_text(str(sum(rows)))
sys.exit(status)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ECSAGO(random_state=0, backend="cpu", missing="error").fit(FRAME[["a", "b"]])
    model.rename({2: "rare ones"}).save("r.h5")
    return tmp_path


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_ranks_divide_the_input_and_write_what_one_does(folder, kind, backend_name):
    Path("in").mkdir()
    for n, ends in enumerate([(0, 300), (300, 300), (300, 500), (500, 750), (750, 1000)]):
        getattr(FRAME[slice(*ends)], f"to_{kind}")(f"in/{n}.{kind}", index=False)
    outcome = run_script(COUNTED, folder, "in", ranks=3)
    assert outcome.returncode == 0, outcome.stderr
    assert outcome.stderr.count("no rows in") == outcome.stdout.count("noise") == 1
    assert backend_name == "cpu" or "GPU" in outcome.stderr
    shares = [int(Path(f"rank{rank}").read_text()) for rank in range(3)]
    assert sum(shares) == 1000 and min(shares) >= 200
    assert main(["predict", "r.h5", "in", "--id-column=id", "-o", "one.parquet"]) == 0
    found = pd.read_parquet("ranks.parquet")
    assert found.equals(pd.read_parquet("one.parquet"))
    assert (found.id.tolist(), found.label.tolist()) == (FRAME.id.tolist(), Y.tolist())
    assert set(found.name[Y == 2]) == {"rare ones"} and set(found.name[Y < 2]) == {""}


def test_a_bad_row_on_any_rank_ends_all_and_is_named(folder):
    FRAME.assign(b=FRAME.b.where(FRAME.index != 200)).to_parquet("t.parquet")
    outcome = run_script(COUNTED, folder, "t.parquet", ranks=2)
    assert (outcome.returncode, outcome.stderr.count("row 201, column 'b'")) == (2, 1)
    assert not [*Path().glob("*ranks.parquet*")]


def test_the_summary_says_what_is_new(capsys):
    new = np.vstack([X[:500], *[X[Y == 2]] * 4, X[:100] + 500])
    pd.DataFrame(new, columns=["a", "b"]).to_parquet("new.parquet")
    FRAME[::2].to_parquet("same.parquet")
    for name, grown in {"new": "2 rare ones (10% to 4", "same": "none"}.items():
        assert main(["predict", "r.h5", f"{name}.parquet"]) == 0
        lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
        assert lines["grown"].startswith(grown)
        assert lines["noise"].endswith(f"({10 * (name == 'new')}.0%), against 0.0% in the fit")
