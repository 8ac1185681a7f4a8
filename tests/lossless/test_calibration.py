"""The default model's probabilities can be acted on."""

import importlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.naive_bayes import CategoricalNB

from ovig import LosslessClassifier, SettingError
from ovig.predictors import blend
from ovig.predictors.calibration import BlendConstants, calibrate

LEARNED = 8000


def gaussian_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2 * LEARNED, 20)), rng.integers(3, size=2 * LEARNED)
    for k in range(3):
        X[y == k] = X[y == k] @ rng.normal(np.eye(20), 0.07) + rng.normal(0, 0.2, 20)
    return X, y


@pytest.mark.parametrize("shift", [-5.2, -4.0, -2.4])
def test_a_rare_class_gets_its_rate_on_average(shift):
    """The rates are 1%, 3% and 12%."""
    rng, rows = np.random.default_rng(0), 20_000
    z, plan = rng.normal(size=(3, rows)), rng.integers(4, size=rows)
    X = pd.DataFrame({"age": 40 + 9 * z[0], "bill": np.exp(4 + z[1]), "calls": z[2].round() ** 2})
    X["plan"] = np.array([*"abcd"])[plan]
    y = rng.random(rows) < expit(shift + 0.7 * z[0] - 0.6 * z[1] + 0.5 * (plan - 1.5))
    mean = LosslessClassifier().fit(X, y).predict_proba(X.assign(age=X["age"] + 0.01))[:, 1].mean()
    assert mean == pytest.approx(y.mean(), rel=0.1)


def test_with_nothing_to_go_by_each_class_gets_its_share():
    y = np.repeat([0, 1, 2], [900, 90, 10])
    chances = LosslessClassifier().fit(np.ones((1000, 1)), y).predict_proba([[1]])
    np.testing.assert_allclose(chances, [[0.9, 0.09, 0.01]], rtol=1e-3)


def test_gaussian_rows_get_the_accuracy_of_quadratic_discriminant_analysis():
    X, y = gaussian_rows()
    ours, best = (
        model.fit(X[:LEARNED], y[:LEARNED]).score(X[LEARNED:], y[LEARNED:])
        for model in (LosslessClassifier(), QuadraticDiscriminantAnalysis())
    )
    assert ours > best - 0.01


def test_normal_columns_do_not_hide_what_no_covariance_shows():
    X = np.random.default_rng(0).normal(size=(LEARNED, 3))
    y = X.prod(axis=1) > 0
    assert LosslessClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_an_outlier_that_is_unlearned_leaves_gaussian_rows_gaussian():
    X, y = gaussian_rows()
    model, outlier = LosslessClassifier().fit(X[:LEARNED], y[:LEARNED]), X[:1].copy()
    before, outlier[0, :10] = model.predict_proba(X[-100:]), 1e5
    model.partial_fit(outlier, y[:1]).predict(X[:1])
    np.testing.assert_allclose(
        model.unlearn(outlier, y[:1]).predict_proba(X[-100:]), before, 0, 1e-6
    )


@pytest.mark.parametrize("question", ["is_novel", "score_samples"])
def test_a_model_of_words_alone_refuses_to_judge_novelty(question):
    X = pd.DataFrame({"text": [f"where is my parcel number {n} today" for n in range(40)]})
    y = np.arange(40) % 2
    for words in X, X.assign(language="en"):
        with pytest.raises(SettingError, match="encoder"):
            getattr(LosslessClassifier().fit(words, y), question)(words)
    model = LosslessClassifier().fit(X.assign(days=np.arange(40)), y)
    assert len(set(getattr(model, question)(X[:2].assign(days=[20, 10**6])))) == 2


def test_dozens_of_weak_categories_get_the_accuracy_of_naive_bayes():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    X = (rng.integers(4, size=(4000, 60)) * (rng.random((4000, 60)) > 0.15 * y[:, None])).astype(
        str
    )
    best = CategoricalNB().fit(X[::2].astype(int), y[::2]).score(X[1::2].astype(int), y[1::2])
    X = pd.DataFrame(X).add_prefix("c").map("level_{}".format)
    assert LosslessClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > best - 0.02


@pytest.fixture
def tuning(monkeypatch):
    """The script that fits the constants."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.tuning")


def tuning_split():
    """Rows to learn and rows to test, with normal numbers, a category and a rare class."""
    rng, rows = np.random.default_rng(0), 4000
    y = rng.choice(3, rows, p=[0.85, 0.1, 0.05])
    X = pd.DataFrame(rng.normal(size=(rows, 3)) + 1.5 * np.eye(3)[y]).add_prefix("x")
    X["ward"] = [f"w{code}" for code in (y + rng.poisson(1, rows)) % 4]
    return X[:3000], y[:3000], X[3000:], y[3000:]


def test_the_tuning_script_scores_any_constants_as_the_model_does(tuning, monkeypatch):
    X, y, test, truth = tuning_split()
    case = tuning.record(X, y, test, truth)
    blind = log_loss(truth, np.tile(np.bincount(y) / len(y), (len(truth), 1)))
    shipped = BlendConstants()
    for constants in shipped, BlendConstants(*(0.7 * value for value in shipped)):
        monkeypatch.setattr(blend, "calibrate", partial(calibrate, constants=constants))
        chances = LosslessClassifier().fit(X, y).predict_proba(test)
        np.testing.assert_allclose(np.exp(case.log_probabilities(constants)), chances, 0, 1e-12)
        assert case.loss(constants) == pytest.approx(log_loss(truth, chances) / blind)


def test_every_constant_reaches_the_probabilities(tuning):
    case, shipped = tuning.record(*tuning_split()), BlendConstants()
    for name, value in shipped._asdict().items():
        assert case.loss(shipped._replace(**{name: value / 4})) != case.loss(shipped), name


def test_the_tuning_script_refuses_rows_that_the_blend_alone_does_not_answer(tuning):
    X, y, test, truth = tuning_split()
    with pytest.raises(RuntimeError, match="not just the blend"):
        tuning.record(X, y, test.assign(x0=test["x0"].where(truth > 0)), truth)


def test_the_tuning_script_recovers_from_spoiled_constants(tuning):
    X, y, test, truth = tuning_split()
    # Cubed numbers are not normal, so the Gaussian head does not take over and hide the damage.
    X, test = (rows.assign(x0=rows["x0"] ** 3) for rows in (X, test))
    tuned_on = tuning.record(X, y, test[:500], truth[:500])
    held_back = tuning.record(X, y, test[500:], truth[500:])
    shipped = BlendConstants()
    spoiled = shipped._replace(vote_weight=2.5, discriminant_weight=1.5, offset_per_reach=1.5)
    fitted = tuning.fit([tuned_on], spoiled, iterations=15)
    assert held_back.loss(spoiled) > 1.3 * held_back.loss(shipped)
    assert held_back.loss(fitted) < 1.05 * held_back.loss(shipped)
    assert tuned_on.loss(fitted) < tuned_on.loss(shipped)
