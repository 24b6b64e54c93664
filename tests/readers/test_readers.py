"""The binary formats."""

import io
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from ecsago_islands.config import Config
from ecsago_islands.readers import inputs as readers
from ecsago_islands.utils.errors import InputError

VALUES = np.array([[1.5, -2], [3, 4e3], [5, 6]])
FRAME = pd.DataFrame({"id": ["x", "y", None], "a": VALUES[:, 0], "b": [-2, 4000, 6]}, [9, 4, 7])
FILES = ["a.npy", "a.npz", "a.H5", "a.parquet"]


def read_table(path, dataset=None, **settings):
    return readers.read_table(path, Config(dataset=dataset, **settings))


def save_all(folder):
    np.save(folder / "a.npy", np.asfortranarray(VALUES).astype(">f2"))
    np.savez_compressed(folder / "a.npz", y=np.arange(3), X=np.asfortranarray(VALUES))
    with h5py.File(folder / "a.H5", "w") as file:
        file["group/rows"], file["group/y"], file["note"] = VALUES, [b"0", b"1", b"2"], "text"
    FRAME.to_parquet(folder / "a.parquet", row_group_size=2)


@pytest.mark.parametrize("name", FILES)
def test_each_format_finds_its_one_matrix(tmp_path, name):
    save_all(tmp_path)
    assert np.array_equal(read_table(tmp_path / name).values[:], VALUES)


@pytest.mark.parametrize("name", ["a.npz", "a.H5"])
def test_a_column_may_lie_in_the_matrix_or_beside_it(tmp_path, name):
    save_all(tmp_path)
    table = read_table(tmp_path / name, truth="y", id_column="0")
    assert table.values[:].tolist() == [[-2], [4000], [6]]
    assert (table.truth(1, 3).tolist(), table.ids(0, 2).tolist()) == (["1", "2"], ["1.5", "3"])


def test_records_have_named_columns(tmp_path):
    np.save(tmp_path / "a.npy", np.array([("x", 1, 2.5)], [("id", "U1"), ("a", int), ("b", "f4")]))
    table = read_table(tmp_path / "a.npy", id_column="id")
    assert (table.values[:].tolist(), table.schema.names) == ([[1, 2.5]], ("a", "b"))


def test_a_parquet_folder_is_read_in_order_from_any_row(tmp_path):
    frame = pd.DataFrame({"id": np.arange(110), "a": pd.array([*range(109), None], "Int64")})
    for part in range(11):
        rows = frame[10 * part : 10 * part + 10]
        rows[["a", "id"] if part % 2 else ["id", "a"]].to_parquet(
            tmp_path / f"part.{part}.parquet", row_group_size=3
        )
    frame[:0].to_parquet(tmp_path / "part.5b.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = read_table(tmp_path, id_column="id")
    np.testing.assert_array_equal(table.values[:][:, 0], [*range(109), np.nan])
    assert table.values[58:62].ravel().tolist() == list(map(int, table.ids(58, 62)))
    frame.assign(c=1).to_parquet(tmp_path / "part.11.parquet")
    with pytest.raises(InputError, match="only one has column 'c'"):
        read_table(tmp_path)


def test_anndata(tmp_path):
    path = tmp_path / "cells.h5ad"
    with h5py.File(path, "w") as file:
        file["X"], file["obsm/X_pca"], file["varm/PCs"] = VALUES, VALUES[:, :1], VALUES[:2]
        file["obs/_index"], file["var/_index"] = ["c1", "c2", "c3"], ["CD4", "CD8"]
        file["obs"].attrs["_index"] = file["var"].attrs["_index"] = "_index"
        file["obs/type/codes"], file["obs/type/categories"] = [1, -1, 0], ["B", "T"]
        for name in ("data", "indices", "indptr"):
            file[f"raw/X/{name}"] = [0]
    assert read_table(path).read_as == {"dataset": "obsm/X_pca"}
    with pytest.raises(InputError, match="sparse"):
        read_table(path, "raw/X")
    assert read_table(path, "X").schema.names == ("CD4", "CD8")
    table = read_table(path, "/obsm/X_pca", truth="type")
    assert (table.ids(0, 1).tolist(), table.truth(0, 3).tolist()) == (["c1"], ["T", "", "B"])


def test_several_matrices_are_listed_and_can_be_chosen(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, first=VALUES, second=2 * VALUES)
    for dataset in (None, "third"):
        with pytest.raises(InputError, match=r"--dataset from: first \(3, 2\), second"):
            read_table(path, dataset)
    assert np.array_equal(read_table(path, "second").values[:], 2 * VALUES)


def test_a_vector_is_one_column(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(4))
    assert read_table(tmp_path / "a.npy").values.shape == (4, 1)


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.array([{}, {}]), "pickled"),
        (np.zeros((2, 2, 2)), "not rows by columns"),
        (np.zeros((0, 2)), "empty"),
        (np.zeros((2, 2), complex), "not real numbers"),
        (np.array([["a"]]), "not real numbers"),
    ],
)
@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_unusable_arrays_are_refused(tmp_path, array, text, name, save):
    save(tmp_path / name, array)
    with pytest.raises(InputError, match=text):
        read_table(tmp_path / name)


def test_other_archives_are_named_for_what_they_are(tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_matrix(VALUES))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    (tmp_path / "none").mkdir()
    for name, text in (("a.npz", "sparse"), ("a.xlsx", "Excel"), ("none", "no Parquet files")):
        with pytest.raises(InputError, match=text):
            read_table(tmp_path / name)


@given(st.sampled_from(FILES), st.floats(0, 0.99))
def test_truncated_files_are_refused(tmp_path, name, share):
    save_all(tmp_path)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)


@settings(max_examples=200)
@given(st.sampled_from(["a.npy", "a.npz", "a.parquet"]), st.floats(0, 0.999), st.integers(0, 255))
def test_a_damaged_byte_gives_a_table_or_one_line(tmp_path, name, share, byte):
    save_all(tmp_path)
    damaged = bytearray((tmp_path / name).read_bytes())
    damaged[int(share * len(damaged))] = byte
    (tmp_path / name).write_bytes(damaged)
    try:
        assert read_table(tmp_path / name).values[:].size
    except InputError as error:
        assert "\n" not in str(error)


def test_sizes_that_are_only_declared_are_refused(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 4)}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    np.savez_compressed(tmp_path / "zeros.npz", np.zeros((1 << 22, 3)))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, shape in {"long": (10**13, 4), "wide": (5, 10**6), "unset": (10**9, 4)}.items():
            file.create_dataset(name, shape, "f4", chunks=True)
    for name, dataset, text in (
        ("a.npy", None, "cut short"),
        ("a.npz", None, "cut short"),
        ("zeros.npz", None, "unpacks"),
        ("a.h5", "long", "limit is 4,398,046,511,104 values"),
        ("a.h5", "wide", "1,000,000 columns"),
        ("a.h5", "unset", "unpacks"),
    ):
        with pytest.raises(InputError, match=text):
            read_table(tmp_path / name, dataset).values[:1]


@pytest.mark.parametrize(
    ("cell", "files", "groups"),
    [(1.0, 1, 8), (1.0, 8, 1), (None, 1, 8), ("x" * 9000, 1, 8)],
    ids=["groups", "files", "nulls", "text"],
)
def test_parquet_expansion_counts_over_the_whole_input(tmp_path, monkeypatch, cell, files, groups):
    monkeypatch.setattr("ecsago_islands.utils.limits.ANY_EXPANSION_BYTES", 1 << 20)
    monkeypatch.setattr("ecsago_islands.utils.limits.MOST_EXPANSION", 100)
    text = isinstance(cell, str)
    rows = 100 if text else 1 << 18  # a group alone is within the limit
    column = pa.repeat(pa.scalar(cell, pa.string() if text else pa.float64()), rows * groups)
    table = pa.table({"x": column, **({"a": np.arange(len(column))} if text else {})})
    for number in range(files):
        pq.write_table(table, tmp_path / f"{number}.parquet", rows)
    with pytest.raises(InputError, match="unpacks"):
        found = read_table(tmp_path, id_column="x" if text else None)
        found.ids(0, found.shape[0]) if text else found.values[:1]
