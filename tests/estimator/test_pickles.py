"""Pickles, copies and clones of the estimator."""

import copy
import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from support import ROOT, blobs, run_script

from ecsago_islands import ECSAGO

X, Y = blobs((60, 40, 20))
FRAME = pd.DataFrame(X, columns=["a", "b"])
FIRST_LAYOUT = ROOT / "tests/formats/estimators-1.pickle"


def assert_same_model(first, second):
    assert first.get_params() == second.get_params()
    assert vars(first).keys() == vars(second).keys()
    for name in vars(first):
        if name.endswith("_"):
            np.testing.assert_equal(getattr(first, name), getattr(second, name), name)


def test_pickles_of_the_first_layout_still_predict_and_save(tmp_path):
    old = pickle.loads(FIRST_LAYOUT.read_bytes())
    for model, rows in ((old["auto"], FRAME[["b", "a"]]), (old["thesis"], X)):
        assert np.array_equal(model.labels_, Y)
        assert np.array_equal(model.predict(rows), Y)
        assert_same_model(model, pickle.loads(pickle.dumps(model)))
        model.save(tmp_path / "model.h5")
        assert np.array_equal(ECSAGO.load(tmp_path / "model.h5").predict(rows), Y)
    assert len(set(old["auto"].predict(FRAME, n_clusters=2))) == 2
    assert old["unfitted"].resolution == 2
    assert old["unfitted"].fit(X).n_clusters_ >= 3


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_pickle_that_holds_a_result_file_still_predicts(version):
    model = pickle.loads((ROOT / f"tests/formats/estimators-{version}.pickle").read_bytes())
    assert np.array_equal(model.labels_, Y)
    assert np.array_equal(model.predict(FRAME[["b", "a"]]), Y)
    assert len(model.stability_) == 3


def test_the_first_layout_loads_before_the_package_is_imported(tmp_path):
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))['auto'].n_clusters_)"
    assert run_script(script, tmp_path, FIRST_LAYOUT).stdout == "3\n"


@pytest.mark.parametrize("settings", [{"front": True}, {"preset": "thesis"}], ids=str)
def test_a_pickle_names_no_class_of_ours_but_the_estimator(settings):
    model = ECSAGO(random_state=0, **settings).fit(FRAME)
    model.note = "kept"
    data = pickle.dumps(model)
    texts = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    assert {text for text in texts if "ecsago" in text} == {"ecsago_islands.estimator"}
    for twin in (pickle.loads(data), copy.deepcopy(model), copy.copy(model)):
        assert_same_model(model, twin)
        assert np.array_equal(twin.predict(FRAME), model.labels_)


WITH_MPI = """
import copy, pickle
import numpy as np
from mpi4py import MPI
from sklearn.base import clone
from ecsago_islands import ECSAGO

world = MPI.COMM_WORLD
for name, comm in {"world": world, "split": world.Split(0)}.items():
    model = clone(ECSAGO(backend="cpu", random_state=0, comm=comm))
    assert model.comm is comm and copy.deepcopy(model).comm is comm
    data = pickle.dumps(model.fit(np.load("rows.npy")))
    assert model.comm is comm
    assert pickle.loads(data).comm is (world if comm is world else None)
    open(f"{name}.{world.rank}.pickle", "wb").write(data)
"""
WITHOUT_MPI = """
import glob, pickle, sys
import numpy as np
sys.modules["mpi4py"] = None
for name in glob.glob("*.pickle"):
    model = pickle.load(open(name, "rb"))
    assert model.comm is None
    print(np.bincount(model.predict(np.load("rows.npy"))))
"""


def test_any_communicator_is_cloned_and_its_pickle_loads_without_mpi(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    outcome = run_script(WITH_MPI, tmp_path, ranks=2)
    assert outcome.returncode == 0, outcome.stderr
    outcome = run_script(WITHOUT_MPI, tmp_path)
    assert outcome.stdout == "[60 40 20]\n" * 4, outcome.stderr
