"""AnnData, in memory and in files that the library itself writes and reads."""

import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from support import ROOT, blobs, read
from support.examples import follow

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_table
from ecsago_islands.readers.memory import table_of
from ecsago_islands.readers.table.columns import Request
from ecsago_islands.results.h5ad_copy import write_h5ad
from ecsago_islands.utils.errors import InputError

anndata = pytest.importorskip("anndata")
pd = pytest.importorskip("pandas")

POINTS, Y = blobs((120, 80, 50), columns=3)
GENES = np.maximum(np.random.default_rng(0).normal(size=(250, 12)) + 9 * np.eye(12)[Y] - 0.5, 0)
FORMS = {"dense": np.array, "csr": sp.csr_matrix, "csc": sp.csc_matrix}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(form="csr", **obsm):
    found = anndata.AnnData(FORMS[form](GENES), obsm=obsm)
    found.obs_names, found.var_names = [f"c{i}" for i in range(250)], [f"g{i}" for i in range(12)]
    return found


def table(path, **settings):
    return read_table(path.absolute(), Config(**settings))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5ad"


def test_the_default_matrix(path, caplog):
    caplog.set_level("INFO", "ecsago_islands")
    cells(X_pca=POINTS, X_umap=POINTS[:, :2]).write(path)
    assert np.array_equal(table(path).values[:], POINTS)
    assert "using obsm/X_pca" in caplog.text
    assert table(path, components=2).read_as == {"dataset": "X"}
    assert table(path, components=2, dataset="obsm/X_pca").shape == (250, 3)
    cells(X_umap=POINTS[:, :2]).write(path)
    with pytest.raises(InputError, match=r"add --components N.* obsm/X_umap \(250, 2\)$"):
        table(path)
    cells("dense", X_umap=POINTS[:, :2]).write(path)
    with pytest.raises(InputError, match=r"several arrays.* X \(250, 12\), obsm/X_umap"):
        table(path)


@pytest.mark.parametrize("role", ["ids", "truth", "described"])
def test_nullable_and_categorical_columns(path, role):
    data = cells()[:3].copy()
    columns = {
        "whole": (pd.array([7, None, 9], "Int64"), ["7", "", "9"]),
        "flag": (pd.array([True, None, False], "boolean"), ["True", "", "False"]),
        "text": (pd.array(["é", None, "b"], "string"), ["é", "", "b"]),
        "kind": (pd.Categorical(["T", None, "B"]), ["T", "", "B"]),
        "number": (pd.Categorical([5, None, 2]), ["5", "", "2"]),
        "newer": (pd.Categorical(pd.array(["T", None, "B"], "string")), ["T", "", "B"]),
        "none": (pd.Categorical([np.nan] * 3), ["", "", ""]),
    }
    data.obs = data.obs.assign(**{name: values for name, (values, _) in columns.items()})
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write(path, convert_strings_to_categoricals=False)
    setting = {"ids": "id_column", "truth": "truth", "described": "describe"}[role]
    for name, (_, texts) in columns.items():
        assert getattr(table(path, components=1, **{setting: name}), role)(0, 3).tolist() == texts
    with pytest.raises(InputError, match="no column 'other'; obs has"):
        table(path, components=1, **{setting: "other"})


@pytest.mark.parametrize("form", FORMS)
def test_genes_and_the_umap_come_with_an_embedding(path, form):
    data, rows = cells(form, X_pca=POINTS, X_umap=POINTS), np.array([0, 3, *range(100, 140)])
    data.raw = data
    data[:, :5].copy().write(path)
    found = table(path).cells
    assert found.genes == tuple(data.var_names)
    assert np.array_equal(found.expression(rows).toarray(), GENES[rows])
    assert np.array_equal(found.umap(rows), POINTS[rows, :2])


@pytest.mark.parametrize("form", FORMS)
def test_a_run_and_the_estimator_agree(path, form):
    cells(form, X_pca=POINTS).write(path)
    assert main(["a.h5ad", "--components=3", "--seed=0", "--no-front", "-o", "r.h5"]) == 0
    assert np.array_equal(read("r.h5", "labels"), Y)
    cells(form, X_pca=POINTS)[:, ::-1].copy().write("turned.h5ad")  # genes are matched by name
    assert main(["predict", "r.h5", "turned.h5ad", "-o", "labels.h5"]) == 0
    assert np.array_equal(read("labels.h5", "labels"), Y)
    backed = anndata.read_h5ad(path, backed="r")
    model = ECSAGO(n_components=3, random_state=0, front=False).fit(backed)
    assert np.array_equal(model.cluster_centers_, read("r.h5", "clusters/centers"))
    assert np.array_equal(model.predict(cells(form)[50:, ::-1]), Y[50:])


def test_the_estimator_takes_the_embedding():
    data = cells(X_pca=POINTS)
    model = ECSAGO(random_state=0, front=False).fit(data)
    assert model.n_features_in_ == 3
    assert np.array_equal(model.predict(data), Y)
    with pytest.raises(InputError, match="n_components"):
        model.fit(cells())
    with pytest.raises(InputError, match="several arrays; pass one of its matrices"):
        model.fit(data).predict(cells(X_tsne=POINTS))


def test_a_frame_of_sparse_columns_is_a_sparse_matrix():
    frame = pd.DataFrame(GENES).astype(pd.SparseDtype(float, 0))
    with pytest.raises(InputError, match="n_components"):
        ECSAGO().fit(frame)
    assert np.array_equal(ECSAGO(n_components=3, random_state=0, front=False).fit_predict(frame), Y)


@given(st.sampled_from(["csr", "csc"]), st.sampled_from(["data", "indices", "indptr"]), st.data())
def test_a_damaged_sparse_matrix_is_refused(path, form, name, data):
    matrix = FORMS[form](GENES[:9])
    arrays = {part: getattr(matrix, part) for part in ("data", "indices", "indptr")}
    place = data.draw(st.integers(0, len(arrays[name]) - 1))
    if name == "data" or data.draw(st.booleans()):
        arrays[name] = arrays[name][:place]
    else:
        arrays[name][place] = data.draw(st.sampled_from([-1, 999]))
    path.unlink(missing_ok=True)  # an earlier example may still have it open
    with h5py.File(path, "w") as file:
        file.create_group("X").update(arrays)
        file["X"].attrs.update({"encoding-type": f"{form}_matrix", "shape": matrix.shape})
    with pytest.raises(InputError, match=r"^the sparse matrix X in \S+ is damaged: [^\n]+$"):
        table(path, components=2).values[:]


def test_names_that_do_not_fit_are_refused(path):
    cells().write(path)
    with h5py.File(path, "r+") as file:
        del file["obs/_index"]
        file["obs/_index"] = ["a", "b"]
    with pytest.raises(InputError, match=r"obs in .* does not have 250 names"):
        table(path, components=2)


def batch(labels):
    return {"labels": labels, "membership": np.ones(len(labels), "f4")}


def test_two_cuts_stand_side_by_side(capsys):
    cells(X_pca=POINTS).write("a.h5ad")
    for line in (
        "a.h5ad --seed=0 -o r.h5",
        "edit r.h5 -o e.h5 --name 0=007 --name 2=007",
        "predict e.h5 a.h5ad -o b.h5ad --key type",
        "predict e.h5 b.h5ad -o c.h5ad --key coarse --clusters 2",
    ):
        assert main(line.split()) == 0
    obs = anndata.read_h5ad("c.h5ad").obs
    assert obs["type"].astype(int).tolist() == Y.tolist() and obs.coarse.nunique() == 2
    assert obs.type_name.tolist() == np.array(["007", "1", "007"])[Y].tolist()
    np.testing.assert_allclose(obs.type_membership, read("e.h5", "membership"), 1e-5)
    for line in ("-o d.h5ad --key a/b", "-o d.h5ad --key _index", "-o d.csv --key type"):
        assert main(["predict", "e.h5", "a.h5ad", *line.split()]) == 2
        assert "--key" in capsys.readouterr().err and not [*Path().glob("d.*")]


@pytest.mark.parametrize("form", FORMS)
def test_markers_are_genes_with_their_symbols_in_the_order_of_welchs_t(form):
    data = cells(form, X_pca=POINTS)
    data.var["feature_name"] = pd.Categorical([f"S{i}" for i in range(12)])
    data.write("a.h5ad")
    assert main(["a.h5ad", "--seed=0", "-o", "r.h5"]) == 0
    assert main(["export", "r.h5", "a.h5ad", "-o", "t", "--format=parquet"]) == 0
    assert pd.read_parquet("t/clusters.parquet").genes.str[:2].tolist() == ["S0", "S1", "S2"]
    for label, found in pd.read_parquet("t/markers.parquet").groupby("label"):
        inside = GENES[label == Y]
        order = np.argsort(-ttest_ind(inside, GENES[label != Y], equal_var=False).statistic)
        assert [*found.column, *found.symbol] == [f"{kind}{i}" for kind in "gS" for i in order]
        expected = inside.mean(axis=0), np.median(inside, axis=0), (inside > 0).mean(axis=0)
        np.testing.assert_allclose(
            found[["mean", "median", "share_above_zero"]], np.transpose(expected)[order]
        )


def test_labels_go_into_a_copy(path, tmp_path):
    data, labels = cells(X_pca=POINTS), np.arange(250, dtype=np.int32) % 14 - 2
    data.write(path)
    before, first, second = path.read_bytes(), tmp_path / "b.h5ad", tmp_path / "c.h5ad"
    write_h5ad(first, [batch(labels[:100]), batch(labels[100:])], path, "ecsago")
    copy = anndata.read_h5ad(first)
    assert copy.obs["ecsago"].cat.categories.tolist() == [*map(str, range(12)), "-2", "-1"]
    assert np.array_equal(copy.obs["ecsago"].astype(int), labels)
    assert np.array_equal(copy.X.toarray(), GENES)
    assert path.read_bytes() == before

    copy.obs["kind"] = Y
    copy.write(first)
    write_h5ad(second, [batch(Y)], first, "ecsago")
    again = anndata.read_h5ad(second).obs
    assert list(again) == ["ecsago", "ecsago_name", "ecsago_membership", "kind"]
    assert np.array_equal(again["ecsago"].astype(int), Y)


def test_only_a_whole_h5ad_is_copied(path, tmp_path):
    cells().write(path)
    np.save("a.npy", POINTS)
    with h5py.File("linked.h5ad", "w") as file:
        file.update({name: h5py.ExternalLink(str(path), name) for name in ("X", "obs", "var")})
    for name, problem in (("a.npy", "is none"), ("linked.h5ad", "refers to another file")):
        with pytest.raises(InputError, match=problem):
            write_h5ad(tmp_path / "b.h5ad", [batch(Y)], tmp_path / name, "ecsago")


def test_the_worked_example(capsys):
    names = follow("docs/single-cells.md", {}, capsys)
    found = (
        names["labels"],
        read("cells.clusters.h5", "labels"),
        read("texts.clusters.h5", "labels"),
    )
    assert min(adjusted_rand_score(names["kind"], labels) for labels in found) > 0.95
    assert names["labelled"].groupby("coarse_name", observed=True).fine.nunique().tolist() == [1, 2]
    assert "GENE25" in Path("cells.clusters.html").read_text()


def with_components(data):
    pca = PCA(3).fit(data.X.toarray())
    data.obsm["X_pca"], data.varm["PCs"] = pca.transform(data.X.toarray()), pca.components_.T
    return data


@pytest.mark.parametrize("loadings", [True, False])
def test_files_are_joined_only_on_shared_axes(loadings, caplog):
    whole, paths = with_components(cells()), [Path("0.h5ad"), Path("1.h5ad")]

    def joined(parts, **settings):
        for part, path in zip(parts, paths, strict=True):
            part.varm = part.varm if loadings else {}
            part.write(path)
        caplog.clear()
        return read_table(paths, Config(**settings))

    halves = [whole[:125].copy(), whole[125:].copy()]
    assert np.array_equal(joined(halves).values[:], whole.obsm["X_pca"])
    assert ("--components" in caplog.text) != loadings
    with pytest.raises(InputError, match=r"axes of its own.*--components"):
        joined(map(with_components, halves))
    assert joined(halves, dataset="obsm/X_pca").shape == (250, 3)
    assert "may have axes of its own" in caplog.text
    assert joined(halves, components=2).shape == (250, 12)


def test_predict_warns_of_other_axes(capsys, caplog):
    whole = with_components(cells())
    whole.write("a.h5ad")
    assert main(["a.h5ad", "--seed=0", "--backend=cpu"]) == 0
    model = ECSAGO.load("a.clusters.h5")
    for other, warned in ((whole[99:].copy(), False), (with_components(whole[99:].copy()), True)):
        other.write("b.h5ad")
        capsys.readouterr()
        assert main(["predict", "a.clusters.h5", "b.h5ad", "--overwrite"]) == 0
        assert ("--components" in capsys.readouterr().err) == warned
        caplog.clear()
        model.predict(other)
        assert ("--components" in caplog.text) == warned


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    ("used", "taken"), [("harmony", "harmony"), ("gone", "X_pca"), ("X", "X_pca")]
)
def test_the_embedding_of_the_neighbours_is_the_default(path, used, taken, as_frame):
    data, matrices = cells(), {"X_pca": POINTS, "harmony": -POINTS}
    for name, matrix in matrices.items():
        frame = pd.DataFrame(matrix, data.obs_names, ["z", "y", "x"]).assign(kind="T")
        data.obsm[name] = frame if as_frame else matrix
    data.uns["neighbors"] = {"params": {"use_rep": used}}
    data.write(path)
    for found in (table(path), table_of(data, Request(Config()))):
        assert found.read_as == {"dataset": f"obsm/{taken}"}
        assert np.array_equal(found.values[:], matrices[taken])


def test_anndata_0_7_gives_its_categories_and_takes_labels():
    old = ROOT / "tests/inputs/anndata-0.7.h5ad"
    assert table(old, truth="type").truth(0, 4).tolist() == ["B", "NK", "T", "B"]
    for source, copy in ((old, "a.h5ad"), (Path("a.h5ad"), "b.h5ad")):
        write_h5ad(Path(copy), [batch(np.arange(60) % 4 - 1)], source, "ecsago")
    with warnings.catch_warnings(action="ignore"):
        obs = anndata.read_h5ad("b.h5ad").obs
    assert obs.iloc[:3, :2].to_dict("list") == {
        "type": ["B", "NK", "T"],
        "ecsago": ["-1", "0", "1"],
    }
