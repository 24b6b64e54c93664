"""A damaged result or checkpoint gets status 2 and one line, or the damage changes nothing."""

import pickle
import shutil
import zlib
from json import loads
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, blobs, read

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.results.checkpoints.checkpoint_file import read_checkpoint
from ecsago_islands.results.result_file import read_summary
from ecsago_islands.results.storage import checksums, stored_file
from ecsago_islands.utils.errors import InputError

# A signal cannot stop HDF5's loops, so the limit is kept by a thread.
pytestmark = pytest.mark.timeout(300, method="thread")

FORMATS = ROOT / "tests/formats"
X, Y = blobs((60, 40, 20))
IDS = [f"größe {i}" for i in range(len(X))]
RUN = "rows.csv --id-column id --seed 0 --backend cpu --islands 2 --population 20 --generations 8"
RESUME = f"{RUN} --checkpoint state.h5 --resume -o resumed.h5 --overwrite"
PREDICT = "predict result.h5 rows.csv -o labels.csv --overwrite"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        pd.DataFrame({"id": IDS, "a": X[:, 0], "b": X[:, 1]}).to_csv("rows.csv", index=False)
        assert main([*RUN.split(), "-o", "result.h5", "--checkpoint", "state.h5"]) == 0
        assert main(PREDICT.split()) == 0
    return folder


@pytest.fixture(autouse=True)
def folder(sound, tmp_path, monkeypatch, capsys):
    shutil.copytree(sound, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()


@pytest.fixture
def no_trial(monkeypatch):
    """Saves starting a process, where HDF5's own structures are known to be sound."""
    monkeypatch.setattr(stored_file, "_try_elsewhere", lambda *_: None)


def damaged(name, count):
    """Damages the file anew before each turn: a flipped bit, zeroed bytes or a lost end."""
    rng, whole = np.random.default_rng(0), Path(name).read_bytes()
    for turn in range(count):
        data, place = bytearray(whole), int(rng.integers(len(whole)))
        if turn == 0:
            del data[place:]
        elif turn % 2:
            data[place] ^= 1 << int(rng.integers(8))
        else:
            stretch = slice(place, place + int(rng.choice([1, 8, 64, 512])))
            data[stretch] = bytes(len(data[stretch]))
        Path(name).write_bytes(data)
        yield turn


def refused(command, capsys, text=""):
    status, error = main(command.split()), capsys.readouterr().err
    assert status == 0 or (status, error.count("\n"), text in error) == (2, 1, True), error
    return status == 2


def test_random_damage_to_a_result(capsys):
    expected, labels = pickle.dumps(ECSAGO.load("result.h5")), Path("labels.csv").read_bytes()
    refusals = 0
    for _ in damaged("result.h5", 60):
        refusals += refused(PREDICT, capsys, "result.h5")
        assert Path("labels.csv").read_bytes() == labels
        try:
            loaded = ECSAGO.load("result.h5")
        except InputError:
            continue
        assert pickle.dumps(loaded) == expected
    assert refusals > 20


def test_random_damage_to_a_checkpoint(capsys):
    refusals = 0
    for _ in damaged("state.h5", 20):
        if refused(RESUME, capsys, "state.h5"):
            refusals += 1
        else:
            assert np.array_equal(read("resumed.h5", "membership"), read("result.h5", "membership"))
    assert refusals > 10


def flip(name, place):
    data = bytearray(Path(name).read_bytes())
    data[place] ^= 1
    Path(name).write_bytes(data)


@pytest.mark.parametrize("name", ["labels", "membership", "ids"])
def test_damaged_rows_stop_a_load_but_predict_never_reads_them(name, capsys):
    with h5py.File("result.h5") as file:
        place = file[name].id.get_offset()
    flip("result.h5", place)
    assert not refused(PREDICT, capsys)
    with pytest.raises(InputError, match="checksum"):
        ECSAGO.load("result.h5")


def test_a_damaged_pickle_is_refused():
    data = bytearray(pickle.dumps(ECSAGO.load("result.h5")))
    data[data.index(read("result.h5", "preparation/model/centers").tobytes())] ^= 1
    with pytest.raises(InputError, match="checksum"):
        pickle.loads(data)


@pytest.mark.parametrize(
    ("name", "old", "command"),
    [("result.h5", "result-2.h5", PREDICT), ("state.h5", "checkpoint-1.h5", RESUME)],
    ids=["result", "checkpoint"],
)
def test_damage_on_which_hdf5_loops_in_a_file_without_checksums(
    name, old, command, capsys, monkeypatch
):
    monkeypatch.setattr(stored_file, "TRIAL_SECONDS", 0.2)
    data = bytearray((FORMATS / old).read_bytes())
    heap = data.index(b"GCOL") + 16
    data[heap : heap + 16] = bytes(16)  # an object of no length, which HDF5 steps over for ever
    Path(name).write_bytes(data)
    assert refused(command, capsys, name)


def test_notes_and_repacking_keep_the_checksums_of_the_values(capsys):
    with h5py.File("result.h5") as file, h5py.File("repacked.h5", "w") as copy:
        copy.attrs.update(file.attrs)
        for name in file:
            file.copy(name, copy)
    with h5py.File("result.h5", "r+") as file:
        file.attrs["note"], file["mine"] = "checked", np.arange(5)
    for name in ("repacked.h5", "result.h5"):
        assert np.array_equal(ECSAGO.load(name).labels_, Y)
    with h5py.File("result.h5", "r+") as file:
        file["preparation/model/offset"][0] += 1
    assert refused(PREDICT, capsys, "/preparation/model/offset does not match")


def test_anyone_can_check_the_values_with_zlib():
    with h5py.File("result.h5") as file:
        listed = loads(file.attrs["checksums"])
        names = []
        file.visititems(lambda n, node: names.append(n) if hasattr(node, "shape") else None)
        assert {f"/{name}" for name in names} | set(file.attrs) <= {*listed, "checksums"}
        for name in ("/labels", "/membership", "/clusters/centers"):
            assert zlib.crc32(file[name][()]) == listed[name]
    assert zlib.crc32("".join(f"{text}\0" for text in IDS).encode()) == listed["/ids"]


@given(st.lists(st.binary(max_size=20), max_size=5))
def test_the_checksums_of_parts_give_that_of_the_whole(parts):
    sums = [(checksums.checksum(np.frombuffer(part, np.uint8)), len(part)) for part in parts]
    assert checksums.joined(sums) == zlib.crc32(b"".join(parts))


def test_a_part_may_be_longer_than_32_bits_can_count():
    assert checksums.joined([(123, 4), (456, 1 << 40)]) == 1052770281


def edit(name, dataset, change):
    with h5py.File(name, "r+") as file:
        value = file.pop(dataset)[()]
        if change:
            file[dataset] = np.asarray(change(value))


@pytest.mark.parametrize(
    ("dataset", "change"),
    [
        ("islands/sizes", np.zeros_like),
        ("islands/sizes", lambda sizes: np.r_[0, sizes[0] + sizes[1], sizes[2:]]),
        ("emigrants/sizes", lambda sizes: sizes + 1),
        ("islands/sigma2", np.zeros_like),
        ("islands/rates", np.zeros_like),
        ("islands/centers", lambda centers: centers * np.nan),
        ("heard/centers", lambda centers: centers[:, 1:]),
        ("generation", np.zeros_like),
        ("last", np.zeros_like),
        ("landing", lambda landing: landing + 100),
        ("history", lambda history: history[..., 1:]),
        ("peaks", None),
    ],
)
def test_an_impossible_checkpoint_without_checksums(dataset, change, capsys, no_trial):
    shutil.copy(FORMATS / "checkpoint-1.h5", "state.h5")
    edit("state.h5", dataset, change)
    assert refused(RESUME, capsys, "not a whole checkpoint")


@pytest.mark.parametrize(
    ("dataset", "change"),
    [
        ("preparation/scale", np.zeros_like),
        ("preparation/shift", lambda shift: shift + 1),
        ("preparation/unit", lambda unit: 2 * unit),
        ("preparation/positions", np.zeros_like),
        ("preparation/model/centers", lambda centers: centers[:, 1:]),
        ("preparation/model/cluster", lambda cluster: cluster + 7),
        ("preparation/model/sigma2", np.negative),
        ("front/anchors/centers", lambda centers: 1.01 * centers),
        ("front/anchors/starts", lambda starts: 2 * starts),
        ("front/anchors/groups", lambda groups: groups + 1),
        ("front/clusters", np.flip),
        ("clusters/sizes", lambda sizes: sizes.astype(float)),
        ("sample/labels", lambda labels: labels + 3),
        ("labels", lambda labels: labels + 3),
        ("membership", lambda membership: membership[1:]),
        ("history/rates", None),
    ],
)
def test_an_impossible_result_without_checksums(dataset, change, no_trial):
    edit(shutil.copy(FORMATS / "result-2.h5", "result.h5"), dataset, change)
    with pytest.raises(InputError, match="not a whole result"):
        ECSAGO.load("result.h5")


@pytest.mark.parametrize(
    ("dataset", "change"),
    [
        ("tree/parent", lambda parent: np.r_[parent[:-2], len(parent) - 1, len(parent) - 1]),
        ("tree/label", np.flip),
        ("tree/size", lambda size: size + 1),
        ("descent/parent", np.flip),
        ("descent/start", lambda start: start + 10**6),
        ("descent/leaf", lambda leaf: leaf + 1),
        ("descent/anchors", None),
        ("descent/anchors/tip", lambda tip: tip + 1),
        ("descent/anchors/far2", np.zeros_like),
        ("descent/anchors/ends", lambda ends: ends + 10**6),
        ("front/rival", lambda rival: 10**6),
        ("leaves", lambda leaves: leaves + 10**6),
        ("outlier_scores", lambda scores: scores + 1),
    ],
)
def test_an_impossible_tree_without_checksums(dataset, change, no_trial):
    with h5py.File(shutil.copy(FORMATS / "result-4.h5", "result.h5"), "r+") as file:
        del file.attrs["checksums"]
        if not change:
            del file[dataset]
    if change:
        edit("result.h5", dataset, change)
    with pytest.raises(InputError, match="not a whole result"):
        ECSAGO.load("result.h5")


@settings(max_examples=8)
@given(
    st.sampled_from([X, X[:1], np.ones((9, 3)), np.rint(X / 20), 1e100 * X, 1e-300 * X[:, :1]]),
    st.sampled_from(["--preset thesis", "--metric cosine", "--scale robust --missing median", ""]),
    st.sampled_from(["--generations 0", "--generations 7 --islands 2", "--population 2"]),
)
def test_nothing_sound_is_refused(rows, settings, search):
    np.save("rows.npy", rows)
    flags = f"{settings} {search} --seed 0 --backend cpu --checkpoint state.h5 --overwrite"
    assert main(["rows.npy", *flags.split()]) == 0
    assert read_checkpoint(Path("state.h5")).origin.shape == rows.shape
    assert len(ECSAGO.load("rows.clusters.h5").labels_) == len(rows)


def test_a_later_format_asks_for_an_upgrade(capsys, no_trial):
    with h5py.File("result.h5", "r+") as file:
        file.attrs["format_version"] = 99
    assert refused(PREDICT, capsys, "upgrade")


def test_the_first_formats_with_checksums_still_open(capsys):
    assert np.array_equal(ECSAGO.load(FORMATS / "result-3.h5").predict(X), Y)
    assert read_summary(FORMATS / "result-3.h5").sizes.tolist() == [60, 40, 20]
    shutil.copy(FORMATS / "checkpoint-2.h5", "state.h5")
    source = shutil.copy(FORMATS / "checkpoint-1-input.npz", "rows.npz")
    flags = "--backend cpu --population 40 --checkpoint state.h5 --resume"
    assert main([source, *flags.split()]) == 0
    assert "at generation 6" in capsys.readouterr().err
    assert np.array_equal(read("rows.clusters.h5", "labels"), np.load(source)["y"])


def test_a_stored_result_keeps_its_transforms_files_and_texts():
    path = FORMATS / "result-3-annotated.h5"
    model = ECSAGO.load(path)
    assert (model.arcsinh, model.n_components) == (500, 2)
    assert np.array_equal(model.predict(pd.DataFrame(X, columns=["a", "b"])), Y)
    assert main(["report", str(path), "-o", "page.html"]) == 0
    assert all(text in Path("page.html").read_text() for text in ("old cello", "two.parquet"))
