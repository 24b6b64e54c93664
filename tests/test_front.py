import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score
from support import ROOT, blobs, read

from benchmarks.data import nested, planted
from ecsago_islands import ECSAGO
from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_front_steps
from ecsago_islands.backends.front_steps import CROSS, MERGE, MOST_PARTS, MOVE, SPLIT
from ecsago_islands.cli import main
from ecsago_islands.linking.front.groupings import greedy_merging, scored, scorer
from ecsago_islands.linking.front.levels import Front
from ecsago_islands.linking.front.parts import USUAL_PARTS, make_parts
from ecsago_islands.linking.front.search import RUNS, search_groupings
from ecsago_islands.mixture.model import NearestModel
from ecsago_islands.parallel.hosts import Hosts

seeds = st.integers(0, 2**32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parts_of(centers, rows, least=1, cluster=None):
    count = len(rows)
    ones, cluster = np.ones(count), np.array(cluster or [0] * count)
    model = NearestModel(np.float32(centers).reshape(count, -1), ones, ones, cluster)
    return make_parts(model, np.array(rows), least)


def random_parts(seed, count):
    rng = np.random.default_rng(seed)
    cluster = [*range(count)] if count > USUAL_PARTS else None  # or else some would be pooled
    return parts_of(10 * rng.random((count, 3)), rng.integers(1, 100, count), 1, cluster)[0]


def all_groupings(count):
    found = [[]]
    for _ in range(count):
        found = [[*names, name] for names in found for name in range(max(names, default=-1) + 2)]
    return np.array(found)


def test_the_misfit_by_hand():
    # Ten rows of scale 1 at each of 0, 2 and 8. The path from 0 to 8 costs 4 + 36, not 64.
    # Alone, a part's misfit is 10. Together, 0 and 2 add 100 * 4 / 20, and all three 100 * 80 / 30.
    parts = parts_of([0, 2, 8], [10, 10, 10])[0]
    found = scored(greedy_merging(parts), parts)
    assert found.genes.tolist() == [[0, 0, 0], [0, 0, 2], [0, 1, 2]]
    whole = 30 + 8000 / 30
    assert np.allclose(found.objectives, [[1, 1], [2, 50 / whole], [3, 30 / whole]])


def test_a_small_prototype_joins_the_nearest_of_its_own_cluster():
    parts, part = parts_of([0, 7, 8, 9], [30, 10, 40, 0], least=20, cluster=[0, 0, 1, 1])
    assert (part.tolist(), parts.rows.tolist()) == ([0, 0, 1, 1], [40, 40])


@given(seeds, st.integers(1, 200))
@example(0, MOST_PARTS)
def test_scores_follow_the_definition(steps, seed, count):
    parts, rng = random_parts(seed, count), np.random.default_rng(seed)
    genes = rng.integers([[0], [count // 2], [count - 1], [count]], count + 1, (4, count), np.int16)
    found = scorer(parts, steps)(steps.put(genes))
    assert len(parts.rows) == count
    for names, renamed, objectives in zip(
        genes, *map(steps.get, vars(found).values()), strict=True
    ):
        groups = [names == name for name in set(names)]
        misfit = sum(parts.pairs[g][:, g].sum() / parts.rows[g].sum() for g in groups)
        assert np.allclose(objectives, [len(groups), misfit], 1e-12, 0)
        assert np.array_equal(renamed, (names[:, None] == names).argmax(axis=1))


def test_the_four_changes_by_hand(steps):
    mothers, fathers = np.int16([[0, 0, 0, 3, 3]] * 4), np.int16([[0, 1, 1, 1, 4]] * 4)
    changes = np.array([[MOVE, 2, 4], [MERGE, 2, 4], [SPLIT, 2, 0], [CROSS, 2, 0]])
    line = np.float32([0, 2, 3, 4, 5])
    inputs = map(steps.put, (mothers, fathers, changes, np.abs(line[:, None] - line)))
    expected = [[0, 0, 3, 3, 3], [3, 3, 3, 3, 3], [0, 5, 5, 3, 3], [0, 5, 5, 5, 3]]
    assert steps.regroup(*inputs).tolist() == expected


@given(seeds, st.integers(2, 9))
def test_greedy_merging_takes_the_cheapest_pair_each_time(seed, count):
    parts = random_parts(seed, count)
    greedy = scored(greedy_merging(parts), parts)
    for finer, objectives in zip(greedy.genes[1:], greedy.objectives, strict=False):
        merges = [np.where(finer == a, b, finer) for a in set(finer) for b in set(finer) - {a}]
        assert np.allclose(scored(np.array(merges), parts).objectives.min(axis=0), objectives)


@settings(max_examples=5)
@given(seeds)
def test_the_search_finds_the_best_grouping_of_each_count(steps, seed):
    parts = random_parts(seed, 8)
    counts, misfits = scored(all_groupings(8), parts).objectives.T
    found = search_groupings(parts, greedy_merging(parts), seed, Hosts(RUNS), steps)
    best = [[count, misfits[counts == count].min()] for count in range(1, 9)]
    assert np.allclose(scored(found, parts).objectives, best)


def test_the_search_improves_on_greedy_merging_and_is_nowhere_worse(steps):
    parts = random_parts(0, 60)
    greedy = greedy_merging(parts)
    found = search_groupings(parts, greedy, 0, Hosts(RUNS), steps)
    before, after = (scored(groupings, parts).objectives[:, 1] for groupings in (greedy, found))
    assert np.all(after <= before)
    assert np.any(after < 0.98 * before)


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 2, 45, 301])
def test_both_backends_find_the_very_same_front(count):
    parts, found = random_parts(1, count), []
    for name in ("cpu", "cuda"):
        with open_front_steps(Device(name)) as steps:
            found.append(search_groupings(parts, greedy_merging(parts), 2, Hosts(RUNS), steps))
    assert np.array_equal(*found)


@pytest.mark.parametrize("columns", [2, 40])
def test_groups_and_their_clusters_come_from_one_run(columns, backend_name):
    X, groups, clusters = nested(3, 4, columns, 3000, 0)
    fit = ECSAGO(front=True, backend=backend_name, random_state=0).fit(X)
    assert {3, 12} <= set(fit.distinct_levels_)
    assert adjusted_rand_score(groups, fit.predict(X, n_clusters=3)) >= 0.95
    assert adjusted_rand_score(clusters, fit.predict(X, n_clusters=12)) >= 0.95


def test_a_level_keeps_curves_whole():
    X, y = make_circles(2000, noise=0.04, factor=0.4, random_state=0)
    fit = ECSAGO(front=True, random_state=0).fit(X)
    assert adjusted_rand_score(y, fit.predict(X, n_clusters=2)) > 0.95


@pytest.mark.parametrize("options", [{"min_cluster_size": 150}, {"preset": "thesis"}], ids=str)
def test_every_level_has_its_count_by_falling_size_and_the_same_noise(options):
    X = planted(3000, 2, 5, 0.2, 10, 3, 0)[0] * [1, 3]
    fit = ECSAGO(front=True, random_state=0, **options).fit(X)
    assert np.array_equal(fit.labels_, ECSAGO(random_state=0, **options).fit_predict(X))
    assert len(fit.levels_) >= 4
    for level in fit.levels_:
        labels = fit.predict(X, n_clusters=level)
        sizes = np.bincount(labels[labels >= 0])
        assert len(sizes) == level
        assert np.all(np.diff(sizes) <= 0)
        assert sizes[-1] >= options.get("min_cluster_size", 1)
        assert np.array_equal(labels < 0, fit.labels_ < 0)


@pytest.mark.parametrize("X", [np.ones((30, 2)), [[0.0], [1.0]], blobs([400])[0]], ids=range(3))
def test_one_cluster_is_a_front_of_one_level(X):
    fit = ECSAGO(front=True, random_state=0).fit(X)
    assert fit.levels_.tolist() == fit.distinct_levels_.tolist() == [1]
    fit.save("result.h5")
    assert main(["report", "result.h5"]) == 0


def test_the_commands_store_show_and_use_the_front(capsys, tmp_path):
    X, groups, _ = nested(3, 4, 2, 3000, 0)
    np.save("rows.npy", X)
    assert main(["rows.npy", "-o", "result.h5", "--front", "--seed", "0"]) == 0
    assert "most distinct: " in capsys.readouterr().out
    assert np.all(np.diff(read("result.h5", "front/misfit")) < 0)

    assert main(["predict", "result.h5", "rows.npy", "-o", "three.h5", "--clusters", "3"]) == 0
    assert "clusters  3\n" in capsys.readouterr().out
    assert adjusted_rand_score(groups, read("three.h5", "labels")) > 0.99
    assert np.all(read("three.h5", "membership") >= read("result.h5", "membership") - 1e-6)
    loaded = ECSAGO.load("result.h5")
    assert np.array_equal(loaded.predict(X, n_clusters=3), read("three.h5", "labels"))

    assert main(["predict", "result.h5", "rows.npy", "--clusters", "99"]) == 2
    assert "no level of 99 clusters; its levels are 1, 2, 3, " in capsys.readouterr().err
    assert main(["report", "result.h5", "-o", "page.html"]) == 0
    assert "The misfit at each count of clusters" in (tmp_path / "page.html").read_text()


def test_a_level_needs_a_front(capsys, tmp_path):
    X = blobs()[0]
    np.save("rows.npy", X)
    (tmp_path / "front.toml").write_text("front = true")
    assert main(["rows.npy", "-o", "result.h5", "--config", "front.toml", "--no-front"]) == 0
    assert main(["predict", "result.h5", "rows.npy", "--clusters", "2"]) == 2
    assert "cluster again with --front" in capsys.readouterr().err
    fit = ECSAGO(front=np.True_).fit(X)
    with pytest.raises(ValueError, match="n_clusters must be a whole number"):
        fit.predict(X, n_clusters="2")
    assert not hasattr(fit.set_params(front=False).fit(X), "levels_")
    with pytest.raises(ValueError, match="front must be true or false"):
        ECSAGO(front=1).fit(X)


def test_long_stretches_of_levels_are_given_by_their_ends():
    clusters = np.r_[1:40, 41, 42]
    front = Front(clusters, 1 / clusters, clusters == 7, np.empty(0), np.empty(0))
    assert front.describe() == "1 to 39, 41, 42 (most distinct: 7)"


def test_a_stored_front_of_format_1_still_labels():
    fit = ECSAGO.load(ROOT / "tests/formats/result-1-front.h5")
    assert fit.levels_.tolist() == [1, 2, 3]
    assert fit.predict([[0, 0], [20, 20], [100, 100]], n_clusters=2).tolist() == [0, 0, 1]
