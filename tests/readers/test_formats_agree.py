"""A table gives the same columns in every format."""

from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ecsago_islands.config import Config
from ecsago_islands.readers.frames import numeric_part
from ecsago_islands.readers.inputs import read_batches, read_table
from ecsago_islands.readers.table.columns import Request, Schema
from ecsago_islands.utils.errors import InputError

NAN = np.nan
A = [1.5, 2.5, 4.5]


def assert_columns(schema, values, expected):
    assert schema.names == (("a", "x") if expected else ("a",))
    np.testing.assert_array_equal(values, np.transpose([A, expected] if expected else [A]))


def files_of(frame, folder):
    frame.to_parquet(folder / "t.parquet")
    frame.to_csv(folder / "t.csv", index=False)
    return folder / "t.parquet", folder / "t.csv"


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([True, False, True], [1, 0, 1]),
        ([True, None, False], [1, NAN, 0]),
        (pd.array([True, None, False], "boolean"), [1, NAN, 0]),
        (pd.array([7, None, 9], "Int8"), [7, NAN, 9]),
        (pd.Categorical([7, None, 9]), [7, NAN, 9]),
        (pd.Categorical([0.5, 0.5, 9]), [0.5, 0.5, 9]),
        ([Decimal("0.25"), None, Decimal(3)], [0.25, NAN, 3]),
        (pd.Categorical(["u", "v", "u"]), None),
        (pd.to_datetime(["2024-01-01"] * 3), None),
        ([NAN] * 3, None),
        ([None] * 3, None),
        (pd.array([None] * 3, "Int64"), None),
    ],
)
def test_frames_parquet_and_text_agree(tmp_path, column, expected):
    frame = pd.DataFrame({"a": A, "x": column})
    part, schema = numeric_part(frame, None)
    assert_columns(schema, part.astype(float), expected)
    for path in files_of(frame, tmp_path):
        table = read_table(path, Config())
        assert_columns(table.schema, table.values[:], expected)


@pytest.mark.parametrize(
    ("column", "expected"), [([True, False, True], [1, 0, 1]), ([NAN] * 3, None)]
)
def test_records_agree(tmp_path, column, expected):
    records = pd.DataFrame({"a": A, "x": column}).to_records(index=False)
    np.save(tmp_path / "t.npy", records)
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["rows"] = records
    pq.write_table(pa.table({"a": A, "x": column}), tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        table = read_table(path, Config())
        assert_columns(table.schema, table.values[:], expected)


@pytest.mark.parametrize(
    ("column", "expected"), [([None] * 3, [NAN] * 3), (["7", None, "9"], [7, NAN, 9])]
)
def test_a_fitted_column_may_be_empty_or_stored_as_text(tmp_path, column, expected):
    frame, fitted = pd.DataFrame({"a": A, "x": column}), Schema(("a", "x"), (0, 1), 2)
    part, schema = numeric_part(frame, fitted)
    assert_columns(schema, part, expected)
    for path in files_of(frame, tmp_path):
        (table,) = read_batches(path, Request(Config(), fitted, Config()))
        assert_columns(table.schema, table.values, expected)


@pytest.mark.parametrize("names", [["x"], [None], ["x", "y"], [None, None]])
def test_a_pandas_index_is_left_out(tmp_path, names):
    frame = pd.DataFrame({"a": A}).set_index([np.array([9, 4, 7])] * len(names))
    frame.rename_axis(names).to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    for path in tmp_path.iterdir():
        assert read_table(path, Config()).schema.names == ("a",)


def test_an_unnamed_series_is_one_column(tmp_path):
    pd.Series(A).to_csv(tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", Config()).values.ravel().tolist() == A


def test_a_pandas_index_may_be_asked_for(tmp_path):
    path = tmp_path / "t.parquet"
    pd.DataFrame({"a": A, "x": [9, 4, 7], "kind": "u"}).set_index("x").to_parquet(path)
    assert read_table(path, Config(id_column="x")).ids(0, 3).tolist() == ["9", "4", "7"]
    (table,) = read_batches(path, Request(Config(), Schema(("a", "x"), (0, 2), 3), Config()))
    assert_columns(table.schema, table.values, [9, 4, 7])
    with pytest.raises(InputError, match="holds text"):
        read_table(path, Config(columns="kind"))


@pytest.mark.parametrize("cells", [["one, two", "", "three\nfour"], ["7", "8", "9"]])
def test_a_described_column_is_text_and_no_feature(tmp_path, cells):
    column = list(map(int, cells)) if cells[0].isdigit() else cells
    for path in files_of(pd.DataFrame({"x": column, "a": A}), tmp_path):
        table = read_table(path, Config(describe="x"))
        assert (table.schema.names, table.described(1, 3).tolist()) == (("a",), cells[1:])
        with pytest.raises(InputError, match="no column 'y' for --describe"):
            read_table(path, Config(describe="y"))
