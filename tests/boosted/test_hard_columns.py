"""Ordinary columns that histograms could miss, with default LightGBM on the rows as the measure."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from ovig import BoostedClassifier, DataWarning


def noisy(rng, odds):
    return (odds > rng.logistic(size=len(odds))).astype(int)


def city(rng, rows=12_000, share=0.95):
    """A share of the places are in one city, and the rest anywhere."""
    inside = rng.random((rows, 1)) < share
    places = rng.normal([40.7, -74], 0.05, (rows, 2)), rng.uniform(-90, 90, (rows, 2))
    X = pd.DataFrame(np.where(inside, *places), columns=["lat", "lon"])
    return X, noisy(rng, 3 * np.sin((X["lat"] - 40.7) * 60)), None


def junk(rng, rows=12_000):
    X = pd.DataFrame(rng.normal(50, 1, (rows, 3)), columns=["sensor", "b", "c"])
    y = noisy(rng, 3 * (X["sensor"] - 50))
    X["sensor"] = X["sensor"].where(rng.random(rows) > 0.05, rng.uniform(1e8, 1e10, rows))
    return X, y, None


def tiny_values(rng, rows=8000):
    x = 10 ** rng.uniform(-20, 0, rows)
    return pd.DataFrame({"p": x, "b": rng.normal(size=rows)}), (x < 1e-15).astype(int), None


def one_heavy_row(rng, rows=4000):
    X = rng.normal(size=(rows, 4))
    return X, (X[:, 0] > 0.2).astype(int), np.append(600, np.ones(rows - 1))


def spread_weights(rng, rows=4000):
    return *one_heavy_row(rng)[:2], rng.lognormal(0, 2, rows)


def spread_weights_and_noise(rng, rows=4000):
    X = rng.normal(size=(rows, 5))
    return X, noisy(rng, 2 * X[:, 0] + X[:, 1]), rng.lognormal(0, 2, rows)


def telling_gaps(rng):
    """Only 19 of the rows that are learned have a gap, and only they are of class 1."""
    X, y = rng.normal(size=(2000, 4)), np.zeros(2000, int)
    y[:19] = y[1500:1750] = 1
    X[y == 1, 0] = np.nan
    return X, y, None


def repeated_rows(rng, distinct=1500):
    X = rng.normal(size=(3 * distinct, 8))
    y, learned = noisy(rng, 1.5 * X[:, 0] + X[:, 1] * X[:, 2]), rng.integers(distinct, size=7500)
    rows = np.append(learned, distinct + np.arange(2500))
    return X[rows], y[rows], None


def many_columns(rng, rows=1200):
    X = rng.normal(size=(rows, 725))
    return X, noisy(rng, 3 * X[:, 700] - 2 * X[:, 3]), None


def split(make):
    X, y, weights = make(np.random.default_rng(0))
    cut = len(y) * 3 // 4
    return (X[:cut], y[:cut], None if weights is None else weights[:cut]), X[cut:], y[cut:]


@pytest.mark.filterwarnings("ignore:outliers have taken:ovig.DataWarning")
@pytest.mark.parametrize(
    "make",
    [
        city,
        junk,
        tiny_values,
        one_heavy_row,
        spread_weights,
        spread_weights_and_noise,
        telling_gaps,
        repeated_rows,
        many_columns,
    ],
)
def test_it_comes_close_to_lightgbm(make):
    learned, X, y = split(make)
    models = BoostedClassifier(), lightgbm.LGBMClassifier(verbose=-1, n_jobs=1)
    ours, peer = (model.fit(*learned).predict_proba(X) for model in models)
    assert np.mean(ours.argmax(axis=1) != y) <= np.mean(peer.argmax(axis=1) != y) + 0.02
    # Where the classes never overlap, both losses are near 0 and their ratio says nothing.
    assert log_loss(y, ours) <= max(1.15 * log_loss(y, peer), 0.03)


@pytest.mark.parametrize(("width", "share"), [(20, 0.5), (60, 0.5), (60, 0.35)])
def test_it_finds_the_parity_of_three_columns_among_many(width, share):
    X = np.random.default_rng(width).binomial(1, share, size=(5000, width))
    y = X[:, [2, 7, 13]].sum(axis=1) % 2
    assert BoostedClassifier(effort=0.5).fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.98


@pytest.mark.parametrize(("make", "names"), [(city, ["'lat'", "'lon'"]), (junk, ["'sensor'"])])
def test_a_column_whose_bins_outliers_have_taken_is_named_until_it_is_clipped(make, names):
    (X, y, _), *_ = split(make)
    with pytest.warns(DataWarning, match="outliers have taken the bins.*clip such a") as caught:
        BoostedClassifier(effort=0.2).fit(X, y).predict(X[:1])
    (warning,) = caught
    assert [repr(name) for name in X if repr(name) in str(warning.message)] == names
    with warnings.catch_warnings(action="error"):
        clipped = X.clip(X.quantile(0.06), X.quantile(0.94), axis=1)
        BoostedClassifier(effort=0.2).fit(clipped, y).predict(X[:1])


def test_a_smaller_crowd_is_named_too():
    X, y, _ = city(np.random.default_rng(0), 4000, share=0.3)
    with pytest.warns(DataWarning, match="outliers have taken the bins of 'l"):
        BoostedClassifier(effort=0.2).fit(X, y).predict(X[:1])


def test_a_common_value_a_steady_rate_or_a_long_tail_is_no_cause_for_a_warning():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.lognormal(10, 1.5, 3000), "days": rng.uniform(0, 30, 3000)})
    X["days"] = X["days"].where(rng.random(3000) < 0.2, 999)
    X["spent"] = X["income"] * (X.index < 600)
    steady, moving = 4.96 + rng.integers(12, size=3000) / 1e4, rng.uniform(0.6, 4, 3000).round(2)
    X["rate"] = np.where(rng.random(3000) < 0.4, steady, moving)
    with warnings.catch_warnings(action="error"):
        BoostedClassifier(effort=0.2).fit(X, rng.integers(2, size=3000)).predict(X[:1])
