"""ONBG against eqs 6-7 as printed, and discrete naive Bayes against plain counting."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.naive_bayes import CategoricalNB

import ovig
from ovig.baselines import NB, ONBG


def naive_onbg(X, y):
    """Each row's scores before it is learned, then the scores of all rows at the end."""
    count, mean, variance = np.zeros(3), np.zeros((3, X.shape[1])), np.ones((3, X.shape[1]))

    def scores(x):
        with np.errstate(divide="ignore"):
            return np.log(count) + stats.norm.logpdf(x, mean, np.sqrt(variance)).sum(axis=1)

    before = []
    for x, k in zip(X, y, strict=True):
        before.append(scores(x))
        count[k] += 1
        t = count[k]
        mean[k] = (t - 1) / t * mean[k] + x / t
        if t > 1:
            variance[k] = (t - 1) / t * variance[k] + (x - mean[k]) ** 2 / (t - 1)
    return np.array(before), np.array([scores(x) for x in X])


def naive_nb(frame, y):
    """Each row's scores, counted afresh from the rows before it."""
    before = np.zeros((len(y), 3))
    for t, k in np.ndindex(before.shape):
        with np.errstate(divide="ignore"):
            before[t, k] = np.log(np.sum(y[:t] == k))
        for column in frame.to_numpy().T:
            seen = [(value, c) for value, c in zip(column[:t], y, strict=False) if pd.notna(value)]
            values, own = {value for value, _ in seen}, [value for value, c in seen if c == k]
            if column[t] in values:
                before[t, k] += np.log((own.count(column[t]) + 1) / (len(own) + len(values)))
    return before


def assert_graded_as(evaluation, scores, y):
    own = scores[np.arange(len(y)), y]
    known = own > -np.inf
    losses = np.full(len(y), -np.log(1e-15))
    losses[known] = special.logsumexp(scores[known], axis=1) - own[known]
    assert evaluation.log_loss == pytest.approx(np.minimum(losses, -np.log(1e-15)).mean())
    # Within the margin, rounding decides a tie.
    behind = np.where(known, scores.max(axis=1) - np.where(known, own, 0), np.inf)
    tied = np.sort(scores, axis=1)[:, -2] > scores.max(axis=1) - 1e-9
    assert np.mean(behind > 1e-9) <= evaluation.error + 1e-12
    assert evaluation.error <= np.mean((behind > 1e-9) | tied) + 1e-12


def test_onbg_follows_equations_6_and_7():
    random = np.random.default_rng(0)
    y = random.integers(3, size=150)
    X = np.c_[random.normal(y[:, None], [1, 2, 30], (150, 3)), np.full(150, 7.0)]
    before, after = naive_onbg(X, y)
    model = ONBG()
    assert_graded_as(ovig.prequential(model, X, y), before, y)
    assert ONBG().fit(X, y).predict_proba(X) == pytest.approx(special.softmax(after, axis=1))


def test_nb_counts_strings_and_numbers_around_gaps():
    random = np.random.default_rng(1)
    y = random.integers(3, size=80)
    codes = y[:, None] + random.integers(3, size=(80, 2))
    frame = pd.DataFrame({"size": codes[:, 0] / 2, "kind": np.array(list("abcde"))[codes[:, 1]]})
    frame = frame.mask(random.random(frame.shape) < 0.15)
    assert_graded_as(ovig.prequential(NB(), frame, y), naive_nb(frame, y), y)


def test_nb_agrees_with_scikit_learn():
    random = np.random.default_rng(2)
    y = random.integers(3, size=400)
    X = (y[:, None] + random.integers(3, size=(400, 4))) % 4
    expected = CategoricalNB(alpha=0.5).fit(X, y).predict_proba(X)
    assert NB(smoothing=0.5).fit(X, y).predict_proba(X) == pytest.approx(expected)


def test_nb_takes_the_two_zeros_for_one_value():
    model = NB().fit([[0.0], [0.0], [1.0]], ["a", "a", "b"])
    assert model.predict_proba([[-0.0]]) == pytest.approx(model.predict_proba([[0.0]]))
