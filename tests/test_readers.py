import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ecsago_islands.data.readers import read_table
from ecsago_islands.errors import InputError

VALUES = np.array([[1.5, -2], [3, 4e3], [5, 6]])


def read_text(folder, text):
    path = folder / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(path)


def test_binary_formats_find_their_one_matrix(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    np.savez_compressed(tmp_path / "a.npz", y=np.arange(3), X=VALUES)
    with h5py.File(tmp_path / "a.H5", "w") as file:
        file["group/rows"], file["note"] = VALUES, "text"
    for name in ("a.npy", "a.npz", "a.H5"):
        assert np.array_equal(read_table(tmp_path / name).values[:], VALUES)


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


@given(st.sampled_from(["a.npy", "a.npz", "a.h5"]), st.floats(0, 0.99))
def test_truncated_files_are_refused(tmp_path, name, share):
    np.save(tmp_path / "a.npy", VALUES)
    np.savez(tmp_path / "a.npz", VALUES)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["rows"] = VALUES
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,-2\n3,4e3\n5,6\n",
        "1.5,-2\n3,4e3\n5,6",
        "0,1\n1.5,-2\n3,4e3\n5,6",
        "\ufeffa,b\r\n1.5,-2\r\n\r\n3,4e3\r\n5,6\r\n",
        "a;b\n1.5;-2\n3;4e3\n5;6\n",
        "a\tb\n1.5\t-2\n3\t4e3\n5\t6\n",
        "a, b\n1.5, -2\n3, 4e3\n5, 6\n",
        'id,a,b\n"x, y",1.5,-2\nz,3,4e3\nw,5,6\n',
        "x,1.5,-2\nz,3,4e3\nw,5,6\n",
        ",a,b\n0,1.5,-2\n1,3,4e3\n2,5,6\n",
    ],
)
def test_ordinary_csv(tmp_path, text):
    assert np.array_equal(read_text(tmp_path, text).values, VALUES)


def test_csv_keeps_names_and_marks_missing_cells(tmp_path):
    table = read_text(tmp_path, "id,a,b\nx,1,\ny,NA,2\n")
    assert table.names == ("a", "b")
    assert np.isnan(table.values).tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3\n", "not a rectangular table"),
        ("a,b\nx,y\n", "no numeric column"),
        ("a,b\n1,2\n3,oops\n5,6\n", "'oops' in data row 2"),
        ("a;b\n1;2,5\n3;4,5\n", "'2,5' in data row 1"),
        (b"\x80\x04\x95\x00pickle", "UTF-8"),
    ],
)
def test_doubtful_csv_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e100, 1e100)))
def test_any_matrix_survives_csv(tmp_path, values):
    np.savetxt(tmp_path / "a.csv", values, delimiter=",")
    assert np.array_equal(read_table(tmp_path / "a.csv").values, values)
