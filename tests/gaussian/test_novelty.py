"""The novelty flag keeps to its false-alarm rate, and finds what is new."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ovig import GaussianClassifier


def blobs(rows, width, tails=None, seed=0):
    rng = np.random.default_rng(seed)
    y, X = rng.integers(3, size=rows), rng.normal(size=(rows, width))
    if tails:
        X /= np.sqrt(rng.chisquare(tails, (rows, 1)) / tails)
    return X + 8 * y[:, None], y


@pytest.mark.parametrize("tails", [None, 8])
@pytest.mark.parametrize("width", [2, 20])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_false_alarm_rate_is_near_the_one_asked_for(tails, width, gaps):
    X, y = blobs(30_000, width, tails)
    X[np.random.default_rng(1).random(X.shape) < gaps] = np.nan
    model = GaussianClassifier().fit(X[:15_000], y[:15_000])
    for rate in (0.05, 0.01):
        assert 0.5 * rate < model.is_novel(X[15_000:], rate).mean() < 1.5 * rate
    assert model.is_novel(X[:100] + 40)[~np.isnan(X[:100]).all(axis=1)].all()


def test_a_new_category_is_novel_unless_new_ones_are_common():
    X, y = blobs(2000, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(
        colour=np.array(["red", "blue"])[y % 2], id=[f"u{i}" for i in range(2000)]
    )
    model = GaussianClassifier().fit(table[:1000], y[:1000])
    assert model.is_novel(table[1000:]).mean() < 0.015
    assert model.is_novel(table[1000:].assign(colour="mauve")).all()


def test_a_change_in_a_column_that_never_varied_is_novel():
    X, y = blobs(1000, 3)
    X[:, 1] = 0.1
    model = GaussianClassifier().fit(X, y)
    assert model.is_novel(X).mean() < 0.015
    assert model.is_novel(X + np.array([0, 1, 0])).all()


def test_the_flag_is_as_lossless_as_the_probabilities():
    X, y = blobs(900, 4, tails=6)
    X[::7, 1] = np.nan
    pieces = GaussianClassifier().fit(X[300:], y[300:]).unlearn(X[800:], y[800:])
    for row in range(100):
        pieces.partial_fit(X[[row]], y[[row]])
    pieces = pieces.merge(GaussianClassifier().fit(X[100:300], y[100:300]))
    whole = GaussianClassifier().fit(X[:800], y[:800])
    for rate in (0.5, 0.2, 0.05, 0.01):
        np.testing.assert_array_equal(pieces.is_novel(X, rate), whole.is_novel(X, rate))


def test_each_digit_of_penbased_is_found_when_it_is_left_out(shared):
    frame = pd.read_csv(shared / "data/paper/penbased.csv.gz").sample(frac=1, random_state=0)
    y, X = frame.pop("class").to_numpy(), frame.to_numpy(float)
    learned, areas = np.arange(len(y)) % 2 == 0, []
    for digit in np.unique(y):
        rows = learned & (y != digit)
        density = GaussianClassifier().fit(X[rows], y[rows]).score_samples(X[~learned])
        areas.append(roc_auc_score(y[~learned] == digit, -density))
    assert np.mean(areas) >= 0.95
