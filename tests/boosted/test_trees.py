"""The trees of `boosted`: what they learn, and that nothing but the rows decides it."""

import copy
import math
import pickle
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from samples import assert_alike, forest_of_lightgbm, memory
from scipy.special import softmax
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from ovig import BoostedClassifier, LosslessClassifier, load
from ovig.model.admission import conform
from ovig.predictors.boosted_trees import BoostedTrees
from ovig.predictors.standins import StandIns
from ovig.recipes import boosted
from ovig.tables.frames import to_table


def table(seed, rows):
    """The class hangs on three columns together, and on a column of many categories."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["a", "b", "c", "noise"])
    shops = rng.integers(60, size=rows)
    odds = 3 * np.sign(X.a * X.b * X.c) + 1.5 * np.sin(shops)
    X["shop"] = pd.Categorical([f"s{shop}" for shop in shops], [f"s{n}" for n in range(60)])
    return X, (odds > rng.logistic(size=rows)).to_numpy()


X, y = table(0, 2500)
TEST, TRUTH = table(1, 2000)


@pytest.fixture(scope="module")
def model():
    return BoostedClassifier().fit(X, y)


def test_it_beats_lightgbm_and_the_default_model_where_columns_interact(model):
    peers = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1), LosslessClassifier()
    ours, peer, default = (
        log_loss(TRUTH, each.predict_proba(TEST)) for each in (model, *(p.fit(X, y) for p in peers))
    )
    assert ours < min(peer, default)


def test_standins_have_the_histograms_of_the_rows():
    rng = np.random.default_rng(0)
    values = rng.integers(4, size=(4000, 3))
    values[:, 2] = (values[:, 0] + values[:, 1] + (rng.random(4000) < 0.1)) % 4
    histograms = memory(BoostedClassifier().fit(values, np.zeros(4000)))["histograms"]
    drawn, real = np.zeros((2, 4, 4, 4))
    np.add.at(drawn, tuple(StandIns(histograms).draws(1e9)[0]), 1)
    np.add.at(real, tuple(values.T[histograms.order]), 1)
    assert np.abs(drawn - real).sum() / 2 < 0.02 * 4000


@pytest.mark.parametrize("unit", [1e-3, 1, 1000])
def test_uneven_weights_get_a_standin_for_each_row(unit):
    weights = np.random.default_rng(0).exponential(unit, len(y))
    if unit > 1:
        weights = weights.round() + 10
    standins = StandIns(memory(BoostedClassifier().fit(X, y, weights))["histograms"])
    assert len(standins.y) == pytest.approx(len(y), rel=0.2)


def test_one_light_row_does_not_refine_the_bins():
    weights = np.append(1e-4, np.ones(299))
    plain, weighted = (
        StandIns(memory(BoostedClassifier().fit(X[:300], y[:300], w))["histograms"]).pair_grid
        for w in (None, weights)
    )
    assert weighted.sizes.sum() < 1.2 * plain.sizes.sum()


@pytest.mark.parametrize("unit", [1e-40, 1e-310])
def test_the_trees_read_a_column_in_a_tiny_unit(unit):
    rows = X[["a", "b"]] * [1, unit]
    model = BoostedClassifier().fit(rows[:200], X.b[:200] > 0.5)
    assert model.score(rows[200:], X.b[200:] > 0.5) > 0.95


def test_shards_unlearning_column_order_and_threads_change_no_probability(model):
    extra, labels = table(2, 100)
    with threadpool_limits(1):
        north = BoostedClassifier().fit(X[:700].iloc[::-1, ::-1], y[:700][::-1])
        south = BoostedClassifier().fit(extra, labels).partial_fit(X[700:], y[700:])
        other = south.merge(north).unlearn(extra, labels)
        other.predict(TEST[:1])
    assert_alike(model, other, TEST)


def test_a_saved_or_pickled_model_never_solves(model, tmp_path, monkeypatch):
    model.save(tmp_path / "m.ovig")
    frozen = pickle.dumps(model)
    monkeypatch.delattr(boosted, "solve_trees")
    for twin in load(tmp_path / "m.ovig"), pickle.loads(frozen):
        assert_alike(model, twin, TEST, 0)


def test_pickling_solves_first_but_copying_does_not(monkeypatch):
    fresh = BoostedClassifier().fit(X[:300], y[:300])
    with monkeypatch.context() as patch:
        patch.delattr(boosted, "solve_trees")
        copies = copy.copy(fresh), copy.deepcopy(fresh)
    frozen, expected = pickle.dumps(fresh), copies[1].predict_proba(TEST)
    monkeypatch.delattr(boosted, "solve_trees")
    np.testing.assert_array_equal(pickle.loads(frozen).predict_proba(TEST), expected)


def test_parts_are_saved_merged_and_erased_without_a_solve(model, ovig, monkeypatch):
    rows = X.assign(y=y)
    rows[1000:].to_csv("tuesday.csv", index=False)
    rows[:3].to_csv("request.csv", index=False)
    Path("days").mkdir()
    with monkeypatch.context() as patch:
        patch.delattr(boosted, "solve_trees")
        rows[:1000].to_csv("monday.csv", index=False)
        BoostedClassifier().learn_files("monday.csv").save("days/monday.ovig", solve=False)
        ovig("learn", "tuesday.csv", "--model", "boosted", "--no-solve", "-o", "days/tuesday.ovig")
        ovig("merge", "days", "--no-solve", "-o", "both.ovig")
        ovig("unlearn", "days", "request.csv")
        ovig("unlearn", "both.ovig", "request.csv", "--no-solve", "-o", "fewer.ovig")
    np.testing.assert_allclose(
        load("both.ovig").predict_proba(TEST), model.predict_proba(TEST), atol=1e-6
    )


def test_the_probabilities_come_from_one_forest_of_ordinary_trees(model):
    """A naive walk, which sends a gap one way, gives them from the features alone."""
    trees = model._model.solved().predictor.trees
    rows = TEST[:40].mask(np.random.default_rng(0).random((40, 5)) < 0.2)
    inner = model._model
    features = trees.features.of_table(conform(inner.recipe, inner.schema, to_table(rows)))
    forest, scores = trees.forest, np.tile(trees.base, (40, 1))
    for row, out in zip(features.tolist(), scores, strict=True):
        for root, output in zip(forest.roots, forest.outputs, strict=False):
            node = root
            while forest.children[node]:
                x = row[forest.features[node]]
                right = forest.gaps_go_right[node] if math.isnan(x) else x > forest.values[node]
                node = root + forest.children[node] + right
            out[output] += forest.values[node]
    ours = model.predict_proba(rows)[:, trees.classes]
    np.testing.assert_allclose(ours, softmax(scores, axis=1), atol=1e-12)


def test_a_column_that_goes_missing_costs_little_more_than_never_having_had_it():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=6000)
    rows = pd.DataFrame({"sharp": cause, "blurred": cause + rng.normal(0, 0.5, 6000)})
    labels = 4 * cause > rng.logistic(size=6000)
    whole = BoostedClassifier().fit(rows[:3000], labels[:3000])
    peer = lightgbm.LGBMClassifier(n_estimators=40, num_leaves=6, verbose=-1, n_jobs=1)
    without = peer.fit(rows[["blurred"]][:3000], labels[:3000]).predict_proba(rows[["blurred"]])
    ours = whole.predict_proba(rows[3000:].assign(sharp=np.nan))
    assert log_loss(labels[3000:], ours) < 1.05 * log_loss(labels[3000:], without[3000:])


def test_categories_with_long_names_are_learned_like_any_others():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(1500, 2))
    names = np.array([f"one of the long answers, number {n}" for n in range(4)])
    rows, labels = pd.DataFrame(names[codes], columns=["q1", "q2"]), codes.sum(axis=1) % 2
    assert BoostedClassifier().fit(rows[:1000], labels[:1000]).score(rows, labels) == 1


@pytest.mark.parametrize("classes", [2, 4])
def test_our_walk_gives_lightgbm_s_own_answers(classes):
    rng = np.random.default_rng(classes)
    rows = rng.normal(size=(600, 5))
    labels = np.argmax(rows[:, :classes] + rng.normal(size=(600, classes)), axis=1)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    peer = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(rows, labels)
    forest = forest_of_lightgbm(peer.booster_, classes)
    ours = softmax(forest.scores(rows, classes), axis=1)
    np.testing.assert_allclose(ours, peer.predict_proba(rows), 0, 1e-12)


def test_damaged_trees_are_refused_or_harmless():
    small = BoostedClassifier().fit(X[:200], X.a[:200] > X.b[:200])._model
    arrays, layout = small.recipe.solution(small.solved().predictor), small.state.memory.layout
    rows = conform(small.recipe, small.schema, to_table(X[:8]))
    rng, refused = np.random.default_rng(0), 0
    for name, array in arrays.items():
        for value in (-1, 1, 7, 2**31 - 1, np.nan, None):
            wrong = np.array(array, float if value is np.nan else array.dtype)
            if value is None or not wrong.size:
                wrong = wrong.reshape(-1)[1:]
            else:
                wrong.reshape(-1)[rng.integers(wrong.size)] = np.array(value).astype(wrong.dtype)
            try:
                with np.errstate(all="ignore"):
                    trees = BoostedTrees.load(arrays | {name: wrong}, layout)
            except ValueError:
                refused += 1
                continue
            with np.errstate(all="ignore"):
                assert trees.scores(rows).shape == (8, 2)
    assert refused > 2 * len(arrays)


def test_row_by_row_use_solves_at_growing_intervals(monkeypatch):
    from ovig.river import Classifier

    sizes, solve = [], boosted.solve_trees
    monkeypatch.setattr(boosted, "solve_trees", lambda *a, **k: sizes.append(1) or solve(*a, **k))
    stream = Classifier(BoostedClassifier())
    for row, label in zip(X[:400].to_dict("records"), X.a > 0, strict=False):
        answer = stream.predict_one(row)
        stream.learn_one(row, label)
    assert answer == label
    assert 5 < len(sizes) < 25
