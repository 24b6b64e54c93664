"""A column of vectors is read as its elements, alike from a DataFrame and from Parquet."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import blobs, read

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_batches, read_table
from ecsago_islands.readers.memory import table_of
from ecsago_islands.readers.table.columns import Request, Schema
from ecsago_islands.utils.errors import InputError

PATH = Path("t.parquet")
LAYOUTS = [lambda kind, _: pa.list_(kind), lambda kind, _: pa.large_list(kind), pa.list_]
PAIRS = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
FITTED = Schema(("v[0]", "v[1]"), (0, 1), 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def readers(columns, fitted=None):
    """Each gives the table's schema and values."""
    table = pa.table(columns)
    pq.write_table(table, PATH, row_group_size=2)

    def of_file():
        (found,) = read_batches(PATH, Request(Config(), fitted, fitted and Config()))
        return found.schema, found.values

    def of_frame(frame):
        found = table_of(frame, Request(Config(), fitted))
        return found.schema, found.values

    frames = table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)
    frames += (pd.DataFrame(table.to_pydict()),)
    return [of_file, *(lambda frame=frame: of_frame(frame) for frame in frames)]


@given(
    st.sampled_from(LAYOUTS),
    st.sampled_from(["f2", "f4", "f8", "i1"]),
    st.integers(1, 5),
    st.lists(st.booleans(), min_size=1, max_size=7).filter(any),
)
def test_every_kind_of_list_gives_its_elements(layout, dtype, length, filled):
    expected = np.arange(len(filled) * length).reshape(-1, length).astype(dtype)
    cells = [row if keep else None for row, keep in zip(expected, filled, strict=True)]
    column = pa.array(cells, layout(pa.from_numpy_dtype(expected.dtype), length))
    for reader in readers({"tokens": np.arange(len(cells)), "v": column}):
        schema, values = reader()
        assert schema.names == tuple(f"v[{i}]" for i in range(length))
        assert (schema.positions[0], schema.width) == (1, length + 1)
        np.testing.assert_array_equal(values, np.where(np.c_[filled], expected, np.nan))
    assert read_table(PATH, Config()).values.dtype == ("f4" if dtype in ("f2", "f4") else "f8")


def test_a_null_element_is_a_missing_value():
    for reader in readers({"v": [[None, 2.0], [3.0, 4.0]]}):
        np.testing.assert_array_equal(reader()[1], [[np.nan, 2], [3, 4]])


def test_a_tensor_is_a_vector():
    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(PAIRS))
    pq.write_table(pa.table({"v": tensor}), PATH)
    assert read_table(PATH, Config()).values[:].tolist() == PAIRS


@pytest.mark.parametrize(
    ("columns", "fitted", "text"),
    [
        ({"v": [*PAIRS, [1.0]]}, None, "row 4 of .* has 1 elements, not 2"),
        ({"v": [[], *PAIRS]}, None, "row 1 of .* has 0 elements, not 2"),
        ({"v": [[1.0], [2.0, 3.0], []]}, None, "row 2 of .* has 2 elements, not 1"),
        ({"v": PAIRS, "w": PAIRS}, None, "several columns of vectors, 'v', 'w'"),
        ({"v": [[1.0, 2.0, 3.0]]}, FITTED, "has 3 numbers to a row, but .* vectors of 2"),
        ({"v": [1.0]}, FITTED, "has 1 numbers to a row"),
        ({"w": PAIRS}, FITTED, "lacks column 'v'"),
        ({"v": PAIRS}, Schema(("v",), (0,), 1), "holds vectors, unlike the run's"),
        ({"v": PAIRS}, Schema((), (0,), 1), "has 2 numeric columns"),
    ],
)
def test_vectors_that_do_not_fit_are_refused(columns, fitted, text):
    for reader in readers(columns, fitted):
        with pytest.raises(InputError, match=text):
            reader()


def test_other_lists_are_left_out():
    columns = {
        "tags": [["a"], [], None],
        "spans": [[[0, 4], [5, 9]]] * 3,
        "none": [None] * 3,
        "a": [1, 2, 3],
    }
    assert [reader()[0].names for reader in readers(columns)] == [("a",)] * 4


@pytest.mark.parametrize("kind", [pa.null(), pa.list_(pa.float32())])
def test_a_fitted_column_may_be_all_null(kind):
    for reader in readers({"v": pa.nulls(3, kind)}, FITTED):
        assert np.isnan(reader()[1]).sum() == 6


def test_columns_choose_among_vectors_and_numbers():
    readers({"a": [7, 8, 9], "ragged": [[1], [2, 3], []], "v": PAIRS})
    table = read_table(PATH, Config(columns="v,a"))
    assert table.values[1:].tolist() == [[3, 4, 8], [5, 6, 9]]
    assert table_of(pd.read_parquet(PATH), Request(Config(), table.schema)).values[2].tolist() == [
        5,
        6,
        9,
    ]
    assert read_table(PATH, Config(exclude="ragged")).schema.names == FITTED.names
    with pytest.raises(InputError, match="holds lists"):
        read_table(PATH, Config(describe="ragged"))


def test_vectors_count_towards_the_limits(monkeypatch):
    readers({"v": [np.zeros(100_001)]})
    with pytest.raises(InputError, match="100,001 columns"):
        read_table(PATH, Config())
    monkeypatch.setattr("ecsago_islands.utils.limits.ANY_EXPANSION_BYTES", 1 << 16)
    pq.write_table(pa.table({"v": [np.zeros(2), np.zeros(1 << 20)]}), PATH)
    with pytest.raises(InputError, match="unpacks"):
        read_table(PATH, Config())


def test_the_command_and_the_estimator_agree(capsys):
    X, y = blobs((60, 40, 20), columns=4)
    cells = [None, *X[1:].astype("f4")]
    frame = pd.DataFrame({"id": [f"={i}" for i in range(120)], "tokens": -1000 * y[::-1]})
    frame.assign(v=cells).to_parquet(PATH)
    assert main([str(PATH), "--id-column", "id", "--seed", "0", "--backend", "cpu"]) == 0
    assert "only the vectors in column 'v'" in capsys.readouterr().err
    labels = read("t.clusters.h5", "labels").tolist()
    assert labels == [-2, *y[1:]]

    model = ECSAGO(random_state=0, backend="cpu").fit(frame.assign(v=cells))
    assert model.labels_.tolist() == labels
    assert model.predict(pd.Series(cells, name="v")).tolist() == labels
    assert model.predict(X).tolist() == y.tolist()

    frame.assign(w=list(-X), v=cells).iloc[:, ::-1].to_parquet("new.parquet")
    assert main(["predict", "t.clusters.h5", "new.parquet", "-o", "labels.parquet"]) == 0
    written = pd.read_parquet("labels.parquet")
    assert list(written) == ["id", "label", "membership", "outlier_score"]
    assert (written.id.tolist(), written.label.tolist()) == (frame.id.tolist(), labels)
