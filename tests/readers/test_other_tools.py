"""Files and folders as other tools write them are read rightly, or refused by name."""

import base64
import gzip
import hashlib
import json
import shutil
import uuid
import warnings
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file
from support import ROOT
from support.tables import FORMATS, FRAME, save

from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_batches, read_table
from ecsago_islands.readers.memory import table_of
from ecsago_islands.readers.table.columns import Request
from ecsago_islands.utils.errors import InputError

INPUTS = ROOT / "tests/inputs"
VECTORS = np.random.default_rng(0).normal(size=(30, 12)).astype("f4")
TOKENS = np.arange(30) * 7 % 31
TABLE = pa.table({"tokens": TOKENS, "embedding": list(VECTORS)})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(path, **settings):
    return read_table(Path(path), Config(**settings))


def beside_tokens(cell):
    return pd.DataFrame({"tokens": TOKENS, "embedding": list(map(cell, VECTORS))})


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize(
    "text",
    [
        *(str, repr, lambda v: str(list(v)), lambda v: json.dumps(v[:2].tolist())),
        *(lambda v, mark=mark: mark.join(map(str, v)) for mark in " ,;|"),
        lambda v: "{" + ",".join(map(str, v)) + "}",
        lambda v: json.dumps({"values": v.tolist()}),
        lambda v: f"(12,[0,3],[{v[0]},{v[3]}])",
        lambda v: " ".join(f"{i}:{x:.3f}" for i, x in enumerate(v)),
        lambda v: base64.b64encode(v.tobytes()).decode(),
    ],
)
def test_vectors_as_text_are_never_left_out(text, delimiter):
    beside_tokens(text).to_csv("t.csv", sep=delimiter, index=False)
    with pytest.raises(InputError, match=r"column 'embedding' of t\.csv holds vectors as text"):
        table("t.csv")
    assert table("t.csv", exclude="embedding").schema.names == ("tokens",)


@pytest.mark.parametrize(
    "cell",
    [
        np.ndarray.tobytes,
        lambda v: v.reshape(3, 4).tolist(),
        lambda v: list(map(str, v)),
        lambda v: {"indices": [1], "values": v[:1].tolist()},
        lambda v: {f"f{i}": float(x) for i, x in enumerate(v)},
        lambda v: {"type": 0, "size": 12, "indices": [1, 2], "values": v[:2].tolist()},
    ],
)
def test_nested_and_packed_vectors_are_never_left_out(cell):
    (frame := beside_tokens(cell)).to_parquet("t.parquet")
    for read in (lambda: table("t.parquet"), lambda: table_of(frame, Request(Config()))):
        with pytest.raises(InputError, match=r"column 'embedding' of \S+ holds vectors"):
            read()


def test_other_columns_are_still_left_out():
    numbers = range(1000, 1030)
    columns = {
        "when": [f"2020-01-02 10:30:{i % 60:02}" for i in numbers],
        "place": [f"({i / 7:.3f}, 11.5)" for i in numbers],
        "host": [f"192.0.2.{i % 255}" for i in numbers],
        "phone": [f"+33 1 23 45 67 {i}" for i in numbers],
        "genres": [str(list(range(i % 4))) for i in numbers],
        "prose": [
            f"Add 1, 2, 3, 4 and {i} to the list of all the things (or not)" for i in numbers
        ],
        "hash": [hashlib.sha256(bytes(i)).digest() for i in numbers],
        "hex": [hashlib.sha512(bytes(i)).hexdigest() for i in numbers],
        "point": [{"x": 1.5, "y": i} for i in numbers],
        "spans": [[{"start": 0, "end": i, "label": "a"}] for i in numbers],
    }
    pd.DataFrame(columns).assign(a=TOKENS).to_parquet("t.parquet")
    assert table("t.parquet").schema.names == ("a",)


@pytest.mark.parametrize(
    "cell", [lambda v: [v], lambda v: {"type": 1, "size": None, "indices": None, "values": v}]
)
def test_wrapped_vectors_are_read(cell):
    frame = beside_tokens(cell)
    frame.loc[0, "embedding"] = None
    frame.to_parquet("t.parquet", row_group_size=7)
    frames = frame, pd.read_parquet("t.parquet")
    for found in (table("t.parquet"), *(table_of(f, Request(Config())) for f in frames)):
        assert np.array_equal(found.values[1:], VECTORS[1:]) and np.isnan(found.values[:1]).all()


def test_arrays_of_shape_one_by_d_and_fields_of_vectors_are_read():
    records = np.zeros(30, [("tokens", "i4"), ("embedding", "f4", (12,))])
    records["embedding"] = VECTORS
    np.save("records.npy", records)
    np.savez("t.npz", embedding=VECTORS[:, None], tokens=TOKENS)
    assert all(np.array_equal(table(n).values[:], VECTORS) for n in ("records.npy", "t.npz"))
    with h5py.File("t.h5", "w") as file:
        file["tokens"] = TOKENS
        file.create_dataset("embedding", (30,), h5py.vlen_dtype("f4"))
    with pytest.raises(InputError, match="embedding"):
        table("t.h5")


@given(
    st.sampled_from([pa.ipc.new_file, pa.ipc.new_stream]),
    st.sampled_from([None, "lz4", "zstd"]),
    st.integers(1, 30),
    st.integers(0, 29),
)
def test_any_rows_of_arrows_files_and_streams(writer, compression, batch, start):
    whole = TABLE.append_column("kind", pa.array(TOKENS.astype(str)).dictionary_encode())
    with writer("t", whole.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as out:
        out.write_table(whole, batch)
    found = table("t", truth="kind")
    assert np.array_equal(found.values[start:], VECTORS[start:])
    assert found.truth(start, 30).tolist() == TOKENS[start:].astype(str).tolist()


@given(st.sampled_from([pa.ipc.new_file, pa.ipc.new_stream]), st.integers(1, 2000))
def test_a_cut_arrow_file_is_refused_or_warned_of(caplog, writer, cut):
    with writer("t.arrow", TABLE.schema) as out:
        out.write_table(TABLE, 10)
    Path("t.arrow").write_bytes(Path("t.arrow").read_bytes()[:-cut])
    caplog.clear()
    try:
        table("t.arrow").values[:]
    except InputError as error:
        assert "t.arrow" in str(error)
    else:
        assert "may be cut short" in caplog.text


@pytest.mark.parametrize(
    "name", ["spark-dense.parquet", "saved-dataset", "polars.arrows", "duckdb-uuid.parquet"]
)
def test_what_the_libraries_wrote(name):
    assert table(INPUTS / name).values[:].argmax(axis=1).tolist() == [0, 1, 2] * 30


def test_uuids_and_other_bytes_are_ids():
    path = INPUTS / "duckdb-uuid.parquet"
    stored = pq.read_table(path)["id"].to_pylist()
    expected = [str(one if isinstance(one, uuid.UUID) else uuid.UUID(bytes=one)) for one in stored]
    assert table(path, id_column="id").ids(0, 90).tolist() == expected
    pd.DataFrame({"id": [b"\xff\x01", b"plain", None], "a": [1, 2, 3]}).to_parquet("t.parquet")
    assert table("t.parquet", id_column="id").ids(0, 3).tolist() == ["ff01", "plain", ""]


def tenx(name):
    with h5py.File(name, "w") as file:
        parts = ("barcodes", "data", "indices", "indptr", "shape")
        file.create_group("matrix").update(dict.fromkeys(parts, TOKENS))


def marked(*names):
    def write(folder):
        for name in ("data/part-0.parquet", *names):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(TABLE, Path(folder, name))

    return write


def tenx_folder(name):
    Path(name).mkdir()
    scipy.io.mmwrite(f"{name}/matrix.mtx", scipy.sparse.coo_matrix(VECTORS))
    Path(name, "barcodes.tsv").write_text("AAAC-1\n" * 12)


def zarr(name):
    with warnings.catch_warnings(action="ignore"):
        pytest.importorskip("anndata").AnnData(VECTORS).write_zarr(name)


def copied(name):
    data = (INPUTS / name).read_bytes()
    return lambda to: Path(to).write_bytes(gzip.decompress(data) if name[-2:] == "gz" else data)


@pytest.mark.parametrize(
    ("write", "text"),
    [
        (lambda n: TABLE.to_pandas().to_json(n, orient="records", lines=True), "JSON Lines"),
        (lambda n: TABLE.to_pandas().to_json(n, indent=2, compression="gzip"), "is JSON;"),
        (lambda n: Path(n).write_text("[0.5, 1, 2]\n[3, 4, 5]\n"), "JSON Lines"),
        (lambda n: dump_svmlight_file(VECTORS, TOKENS, n, comment="x"), "svmlight"),
        (lambda n: scipy.io.savemat(n, {"X": VECTORS}, appendmat=False), "MATLAB"),
        (copied("cells.loom"), r"Loom.*scanpy\.read_loom"),
        (copied("cells.h5mu.gz"), "MuData"),
        (copied("spark-mixed.parquet"), "row 71 of column 'embedding' .* sparse vector"),
        (tenx, r"10x.*scanpy\.read_10x_h5"),
        (tenx_folder, r"10x.*scanpy\.read_10x_mtx"),
        (zarr, r"zarr.*read_zarr"),
        (marked("_delta_log/0.json"), "Delta"),
        (marked("below/_delta_log/0.json"), "Delta"),
        (marked("metadata/00001-a.metadata.json"), "Iceberg"),
    ],
)
def test_other_formats_are_named_in_one_line(write, text):
    write("t")
    with pytest.raises(InputError, match=text) as refusal:
        table("t").values[:]
    assert "\n" not in str(refusal.value)


def test_parts_of_a_logged_table_are_refused_or_warned_of(caplog):
    marked("metadata/v1.metadata.json")("t")
    with pytest.raises(InputError, match="Iceberg"):
        table("t/data")
    assert len(table("t/data/part-0.parquet").values) == 30
    assert "Iceberg" in caplog.text


def test_a_saved_dataset_is_whole_or_refused():
    shutil.copytree(INPUTS / "saved-dataset", "t")
    next(Path("t").glob("data-00001*")).unlink()
    with pytest.raises(InputError, match=r"data-00001\S+ is missing"):
        table("t")


def test_links_are_followed_once(caplog):
    save("t/a/1.csv", FRAME[:50]), save("elsewhere/2.csv", FRAME[50:])
    links = {"b": "../elsewhere", "latest": "a", "a/loop": "..", "up": "..", "0.csv": "a/1.csv"}
    for name, target in links.items():
        Path("t", name).symlink_to(target)
    assert table("t").sources.names == ("t/a/1.csv", "t/b/2.csv")
    assert caplog.text.count("would repeat rows") == 4
    Path("t/c").symlink_to("gone")
    with pytest.raises(InputError, match="t/c is a link to gone, which does not exist"):
        table("t")


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_an_empty_part_among_many_is_a_notice(kind, place, caplog):
    parts = [FRAME[:50], FRAME[50:]]
    parts.insert(place, FRAME[["b"]][:0])
    paths = [save(f"t/{n}.{kind}", part) for n, part in enumerate(parts)]
    Path(f"t/3.{kind}").touch()
    found = table("t", id_column="id")
    assert found.sources.rows.tolist() == [*map(len, parts), 0]
    assert np.array_equal(found.values[:], FRAME[["a", "b"]])
    assert f"no rows in '{paths[place]}'" in caplog.text
    batches = read_batches(Path("t"), Request(Config(), found.schema, Config()))
    assert np.array_equal(np.vstack([batch.values for batch in batches]), FRAME[["a", "b"]])
    with pytest.raises(InputError, match=r"empty|no rows"):
        read_table([paths[place], Path(f"t/3.{kind}")], Config())
