"""The trees of `boosted`: what they learn, and that nothing but the rows decides it."""

import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
from samples import assert_alike, memory
from scipy.special import softmax
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from ovig import BoostedClassifier, LosslessClassifier, load
from ovig.predictors.boosted_trees import BoostedTrees
from ovig.predictors.standins import StandIns
from ovig.predictors.trees import read_lightgbm
from ovig.recipes import boosted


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
    np.add.at(drawn, tuple(StandIns(histograms).draw(0)), 1)
    np.add.at(real, tuple(values.T[histograms.order]), 1)
    assert np.abs(drawn - real).sum() / 2 < 0.02 * 4000


@pytest.mark.parametrize("unit", [1e-3, 1, 1000])
def test_uneven_weights_get_as_many_standins_as_the_rows_are_worth(unit):
    weights = np.random.default_rng(0).exponential(unit, len(y))
    if unit > 1:
        weights = weights.round() + 10
    standins = StandIns(memory(BoostedClassifier().fit(X, y, weights))["histograms"])
    assert len(standins.y) == pytest.approx(weights.sum() ** 2 / (weights @ weights), rel=0.2)


def test_one_light_row_does_not_refine_the_bins():
    weights = np.append(1e-4, np.ones(299))
    plain, weighted = (
        StandIns(memory(BoostedClassifier().fit(X[:300], y[:300], w))["histograms"]).work
        for w in (None, weights)
    )
    assert weighted < 1.2 * plain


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


def test_predicting_from_a_file_does_not_import_lightgbm(model, tmp_path):
    model.save(tmp_path / "m.ovig")
    TEST[:5].to_csv(tmp_path / "rows.csv", index=False)
    code = "import sys; from ovig.cli.main import main; status = main(sys.argv[1:]);"
    code += "sys.exit(status or 'lightgbm' in sys.modules)"
    command = sys.executable, "-c", code, "predict", "m.ovig", "rows.csv"
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize("classes", [2, 4])
def test_our_walk_gives_lightgbm_s_own_answers(classes):
    rng = np.random.default_rng(classes)
    rows = rng.normal(size=(600, 5))
    labels = np.argmax(rows[:, :classes] + rng.normal(size=(600, classes)), axis=1)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    peer = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(rows, labels)
    forest = read_lightgbm(peer.booster_.model_to_string(), classes, np.zeros(5, bool))
    ours = softmax(forest.scores(rows, classes), axis=1)
    np.testing.assert_allclose(ours, peer.predict_proba(rows), 0, 1e-12)


def test_damaged_trees_are_refused_or_harmless():
    small = BoostedClassifier().fit(X[:200], X.a[:200] > X.b[:200])._model
    arrays, layout = small.recipe.solution(small.solved().predictor), small.state.memory.layout
    rows = small.solved().predictor.trees.features.of_keys(np.ones((5, 8)))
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
            for forest in trees.forests:
                assert forest.scores(rows, 2).shape == (8, 2)
    assert refused > 2 * len(arrays)


def test_row_by_row_use_solves_at_growing_intervals(monkeypatch):
    from ovig.river import Classifier

    sizes, solve = [], boosted.solve_trees
    monkeypatch.setattr(boosted, "solve_trees", lambda h: sizes.append(h.totals.sum()) or solve(h))
    stream = Classifier(BoostedClassifier())
    for row, label in zip(X[:400].to_dict("records"), X.a > 0, strict=False):
        answer = stream.predict_one(row)
        stream.learn_one(row, label)
    assert answer == label
    assert 5 < len(sizes) < 25
