"""Several files, or a folder, are one table."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from support import blobs, read, run_script
from support.fcs_files import save_fcs
from support.tables import FORMATS, FRAME, X, Y, save

from ecsago_islands import pipeline
from ecsago_islands.cli import main
from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_table
from ecsago_islands.utils.errors import InputError

FLAGS = ["--id-column", "id", "--seed", "0", "--backend", "cpu", "--no-front"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def split(kind, cuts=(50,), frame=FRAME):
    """Every other file has its columns in another order."""
    ends = enumerate(pairwise([0, *cuts, len(frame)]), 9)
    return [save(f"in/p{n}.{kind}", frame.iloc[a:b, :: n % 2 or -1]) for n, (a, b) in ends]


@given(
    st.sampled_from(FORMATS),
    st.sets(st.integers(1, 399), min_size=1, max_size=3).map(sorted),
    st.integers(0, 399),
    st.booleans(),
)
def test_files_follow_each_other_whatever_their_order_of_columns(kind, cuts, start, as_folder):
    for path in Path().glob("in/*"):
        path.unlink()
    frame = pd.concat([FRAME] * 4)[:400].assign(id=range(400))
    paths = split(kind, cuts, frame)
    Path("in/README.txt").write_text("notes")
    table = read_table(Path("in") if as_folder else paths, Config(id_column="id"))
    assert table.schema.names == ("a", "b")
    assert table.sources.names == tuple(map(str, paths))
    assert table.sources.rows.cumsum().tolist() == [*cuts, 400]
    stop = min(start + 100, 400)
    assert np.array_equal(table.values[start:stop], frame[["a", "b"]][start:stop])
    assert list(map(int, table.ids(start, stop))) == list(range(start, stop))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("order", [1, -1])
def test_files_that_differ_are_named(kind, order):
    paths = [save(f"a.{kind}", FRAME), save(f"b.{kind}", FRAME.assign(c=1.5))][::order]
    with pytest.raises(InputError, match=rf"[ab]\.{kind} and [ab]\.{kind} differ: .* column 'c'"):
        read_table(paths, Config())
    assert read_table(paths, Config(columns="b,a")).shape == (240, 2)
    paths[1].write_bytes(b"\0" if kind == "csv" else paths[1].read_bytes()[:-9])
    with pytest.raises(InputError, match=paths[1].name):
        read_table(paths, Config())


@pytest.mark.parametrize("kind", ["csv", "parquet", "npy"])
def test_a_column_may_be_empty_in_some_files(kind, caplog):
    paths = [save(f"{n}.{kind}", FRAME.assign(a=a, c=np.nan)) for n, a in enumerate([np.nan, 1.5])]
    with caplog.at_level("INFO"):
        table = read_table(paths, Config(exclude="id"))
    assert table.schema.names == ("a", "b")
    assert np.isnan(table.values[:]).sum() == 120
    assert caplog.messages == ["left out for holding no numbers: column 'c'"]


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        ("a.csv words.csv", "a.csv and words.csv differ: only the first has a numeric column 'b'"),
        ("a.csv a.npy", "one format, but a.csv is text and a.npy is npy"),
        ("a.csv ./a.csv", "twice"),
        ("a.csv gone.csv", "cannot read gone.csv"),
        ("a.npy two.npy", "only one names its columns"),
        ("two.npy three.npy", "they have 2 and 3 columns"),
        (".", "several formats"),
    ],
)
def test_inputs_that_make_no_table_are_refused(inputs, text, capsys):
    save("a.csv", FRAME), save("words.csv", FRAME.assign(b="x")), save("a.npy", FRAME)
    np.save("two.npy", X), np.save("three.npy", FRAME.to_numpy())
    assert main(inputs.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert text in line


def test_markers_are_matched_wherever_their_channels_are():
    first = save_fcs("a.fcs", [[1, 2]], ["FL1:CD3", "FL2:CD4"])
    second = save_fcs("b.fcs", [[4, 3]], ["FL1:CD4", "FL2:CD3"])
    save("samples.csv", FRAME)
    assert read_table(Path(), Config()).values[:].tolist() == [[1, 2], [3, 4]]
    assert read_table([first, second], Config(columns="CD3")).values[:].tolist() == [[1], [3]]


def test_keys_in_folder_names_are_columns():
    site = pd.Series(["a/b c", "007", None])[Y].tolist()
    FRAME.assign(site=site, dose=Y / 2).to_parquet("in", partition_cols=["site", "dose"])
    assert read_table(Path("in"), Config()).schema.names == ("id", "a", "b")
    for inputs in (Path("in"), sorted(Path("in").rglob("*.parquet"))):
        table = read_table(inputs, Config(columns="id,dose", truth="site"))
        rows, dose = table.values[:].T
        assert np.array_equal(dose, Y[rows.astype(int)] / 2)
        assert table.truth(0, 120).tolist() == [site[int(row)] or "" for row in rows]


def test_cells_keep_their_names_and_genes_whether_sparse_or_not():
    import anndata

    counts = np.random.default_rng(0).poisson(0.5, (30, 4)).astype("f4")
    for n, kind in enumerate([scipy.sparse.csr_matrix, np.array]):
        cells = anndata.AnnData(kind(counts[15 * n : 15 * n + 15]))
        cells.obs_names, cells.var_names = [f"c{n}-{i}" for i in range(15)], list("wxyz")
        cells.write_h5ad(f"{n}.h5ad")
    table, rows = read_table(Path(), Config(components=2)), np.array([3, 14, 15, 29])
    assert np.array_equal(table.values[10:20].toarray(), counts[10:20])
    assert table.ids(14, 16).tolist() == ["c0-14", "c1-0"]
    assert table.cells.genes == tuple("wxyz")
    assert np.array_equal(table.cells.expression(rows).toarray(), counts[rows])


@pytest.mark.parametrize("kind", ["csv", "parquet", "h5"])
def test_the_result_and_predict_know_each_rows_file(kind, monkeypatch):
    monkeypatch.setattr("ecsago_islands.readers.inputs.BATCH_VALUES", 440)
    names = list(map(str, split(kind)))
    for _ in range(2):  # a result and a checkpoint in the folder are no part of it
        kept = ["-o", "in/result.h5", "--overwrite", "--checkpoint", "in/state.h5", "--resume"]
        assert main(["in", *FLAGS, *kept]) == 0
    assert np.array_equal(read("in/result.h5", "labels"), Y)
    assert read("in/result.h5", "sources/names").astype(str).tolist() == names
    assert read("in/result.h5", "sources/rows").tolist() == [50, 70]
    sources = np.repeat(names, [50, 70]).tolist()
    for output, load in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        assert main(["predict", "in/result.h5", *names, "-o", output]) == 0
        written = load(output)
        assert written.id.astype(int).tolist() == list(range(120))
        assert (written.label.tolist(), written.source.tolist()) == (Y.tolist(), sources)
    assert main(["predict", "in/result.h5", "in", "-o", "out.h5"]) == 0
    assert read("out.h5", "source").astype(str).tolist() == sources


def test_every_file_is_guarded(monkeypatch, capsys):
    def refused(line, text):
        assert main(line.split()) == 2
        assert text in capsys.readouterr().err.splitlines()[-1]

    split("h5")
    run = " ".join(["in", *FLAGS, "--overwrite"])
    refused(f"{run} -o in/p10.h5", "would replace the input in/p10.h5")
    refused(f"{run} --checkpoint in/p10.h5", "needs a file of its own")
    assert main([*run.split(), "--checkpoint", "state.h5"]) == 0
    refused("predict in.clusters.h5 in -o in/p10.h5 --overwrite", "would replace the input")
    refused("predict in.clusters.h5 in -o in/labels.csv", "outside that folder")
    refused("predict in.clusters.h5 in/p9.h5 in/p10.h5 -o x.h5ad", "copy of one input")
    refused("predict in.clusters.h5 in -o x.h5ad", "copy of one .h5ad input")
    save("bare.h5", FRAME[["a", "b"]])
    refused("predict in.clusters.h5 bare.h5 in -o x.csv", "only one has IDs")
    save("in/p10.h5", FRAME[:49:-1])
    refused(f"{run} --checkpoint state.h5 --resume", "differs in the data's values")

    make_preset = pipeline.make_preset
    for name, changed in (("in/p10.h5", "in/p10.h5"), ("in/p11.h5", "in")):

        def meddle(*arguments, name=name):
            save("new.h5", FRAME).replace(name)
            return make_preset(*arguments)

        monkeypatch.setattr(pipeline, "make_preset", meddle)
        refused(run, f"{changed} was changed")


def test_predict_copies_an_h5ad_with_its_labels():
    import anndata

    anndata.AnnData(X).write_h5ad("cells.h5ad")
    assert main(["cells.h5ad", *FLAGS[2:]]) == 0
    assert main(["predict", "cells.clusters.h5", "cells.h5ad", "-o", "out.h5ad"]) == 0
    assert anndata.read_h5ad("out.h5ad").obs["ecsago"].astype(int).tolist() == Y.tolist()


SHARDED = """
import sys
from pathlib import Path
from mpi4py import MPI
from ecsago_islands.cli import main
from ecsago_islands.readers.arrow import groups as parquet_groups
from ecsago_islands.readers.text import reader

opened, read_text, spread = set(), reader.read_text, parquet_groups.spread
reader.read_text = lambda path, request: (opened.add(path), read_text(path, request))[1]
parquet_groups.spread = lambda *given: (opened.add(given[-1]), spread(*given))[1]
statuses = [main([name, "--layout", "sharded", *sys.argv[1:]]) for name in ("in", "vec", "bad")]
Path(f"rank{MPI.COMM_WORLD.rank}").write_text(" ".join(map(str, statuses + sorted(opened))))
"""


def test_ranks_read_only_their_share_of_the_files(folder):
    rows, y = blobs((600, 400, 200))
    for n, part in enumerate(np.split(rows, 4)):
        save(f"in/{n}.csv", pd.DataFrame(part, columns=["a", "b"]).assign(note="x"))
        save(f"vec/{n}.parquet", pd.DataFrame({"v": list(part)}))
    save("bad/0.csv", FRAME), Path("bad/1.csv").write_text(FRAME.to_csv(index=False) + "1,2,3,4\n")
    outcome = run_script(SHARDED, folder, *FLAGS[2:], ranks=2)
    assert outcome.stderr.count("column 'note'") == outcome.stderr.count("bad/1.csv is ragged") == 1
    assert (
        Path("rank0").read_text() == "0 0 2 bad/0.csv in/0.csv in/1.csv vec/0.parquet vec/1.parquet"
    )
    shared = "vec/0.parquet"  # the ranks compare its first rows
    expected = f"0 0 2 bad/1.csv in/2.csv in/3.csv {shared} vec/2.parquet vec/3.parquet"
    assert Path("rank1").read_text() == expected
    for name in ("in", "vec"):
        labels = read(f"{name}.clusters.h5", "labels")
        assert np.array_equal(labels[labels >= 0], y[labels >= 0]) and np.mean(labels >= 0) > 0.99
