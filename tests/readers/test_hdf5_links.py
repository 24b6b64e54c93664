"""HDF5 files whose values lie elsewhere, or need a filter."""

import h5py
import numpy as np
import pytest

from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_table
from ecsago_islands.utils.errors import InputError

VALUES = np.array([[1.5, -2], [3, 4e3], [5, 6]])


@pytest.fixture
def save(tmp_path):
    """Saves a file beside part.h5, which holds the values."""

    def save(nodes, name="main.h5"):
        with h5py.File(tmp_path / name, "w") as file:
            for key, node in nodes.items():
                if isinstance(node, h5py.VirtualLayout):
                    file.create_virtual_dataset(key, node)
                else:
                    file[key] = node
        return tmp_path / name

    save({"group/rows": VALUES, "group/y": [7, 8, 9]}, "part.h5")
    return save


def virtual(file, name):
    layout = h5py.VirtualLayout(VALUES.shape, float)
    layout[:] = h5py.VirtualSource(file, name, VALUES.shape)
    return layout


@pytest.mark.parametrize(
    "nodes",
    [
        {"X": h5py.ExternalLink("part.h5", "group/rows")},
        {"X": h5py.ExternalLink("part.h5", "/")},
        {"rows": VALUES, "X": h5py.SoftLink("/rows"), "top": h5py.SoftLink("/")},
        {"X": virtual("part.h5", "group/rows")},
    ],
)
def test_links_are_followed(save, nodes):
    assert np.array_equal(read_table(save(nodes), Config()).values[:], VALUES)


def test_a_linked_dataset_answers_to_each_name_and_finds_its_vectors(save):
    path = save({"in": h5py.ExternalLink("part.h5", "group"), "X": h5py.SoftLink("/in/rows")})
    assert np.array_equal(read_table(path, Config(dataset="X")).values[:], VALUES)
    table = read_table(path, Config(dataset="in/rows", truth="y"))
    assert table.truth(0, 3).tolist() == ["7", "8", "9"]


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (h5py.ExternalLink("gone.h5", "rows"), "gone.h5"),
        (h5py.ExternalLink("part.h5", "gone"), "gone in part.h5"),
        (h5py.SoftLink("/gone"), "/gone"),
        (h5py.SoftLink("/X"), "/X"),
        (virtual("gone.h5", "rows"), "gone.h5"),
        (virtual("part.h5", "gone"), "gone in part.h5"),
        (virtual("nested.h5", "X"), "gone.h5"),
        (virtual(".", "X"), "itself"),
    ],
)
@pytest.mark.parametrize("dataset", [None, "X"])
def test_a_missing_target_is_named(save, node, cause, dataset):
    save({"X": virtual("gone.h5", "rows")}, "nested.h5")
    with pytest.raises(InputError, match=f"main.h5.*{cause}"):
        read_table(save({"X": node}), Config(dataset=dataset))


def test_a_dangling_link_matters_only_if_it_may_be_needed(save):
    path = save({"X": VALUES, "y": h5py.ExternalLink("gone.h5", "y")})
    assert read_table(path, Config(dataset="X")).shape == (3, 2)
    with pytest.raises(InputError, match=r"gone\.h5"):
        read_table(path, Config(dataset="X", truth="y"))


def test_a_missing_filter_is_named(save, tmp_path):
    with h5py.File(tmp_path / "packed.h5", "w") as file:
        options = {"chunks": (3, 2), "compression": 32123, "allow_unknown_filter": True}
        file.create_dataset("X", (3, 2), float, **options).id.write_direct_chunk((0, 0), b"packed")
    for path in (tmp_path / "packed.h5", save({"X": virtual("packed.h5", "X")})):
        with pytest.raises(InputError, match="filter 32123"):
            read_table(path, Config()).values[:]
