"""The adaptive model's row loops against plain versions that keep every row."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import t as student

from ovig.kernels import expert_weights, recent_counts, recent_means
from ovig.recipes.drift import recent
from ovig.sums.base import Layout
from ovig.tables.columns import Columns, numbered
from ovig.tables.table import GAP, Coded, Rows, Table

CLASSES = 3
NO_CLASSES = np.zeros(0, np.int64)


def started(kind, columns):
    return kind(Layout(CLASSES, columns))


def faded(weights, half_life):
    return weights * 0.5 ** (np.arange(len(weights))[::-1] / half_life)


def centred(scores):
    return scores - scores.mean(axis=-1, keepdims=True)


def plain_track(X, y, weights, half_life, gain):
    """Each class's mean and sum of squares, the level, and every row's miss, from the rows."""
    levelled, level, misses = X.copy(), np.zeros(X.shape[1]), np.full(X.shape, np.nan)
    for t in range(len(y)):
        levelled[t] -= level
        own = faded(weights[: t + 1], half_life) * (y[: t + 1] == y[t])
        if own[:-1].any():
            misses[t] = levelled[t] - np.average(levelled[:t], 0, own[:-1])
            level = level + gain * own[:-1].sum() / own.sum() * misses[t]
    owns = [faded(weights, half_life) * (y == k) for k in range(CLASSES)]
    means = [np.average(levelled, 0, own) for own in owns]
    squares = [own @ (levelled - mean) ** 2 for own, mean in zip(owns, means, strict=True)]
    # A class's sums fade when its next row comes.
    since = [0.5 ** ((y[::-1] == k).argmax() / half_life) for k in range(CLASSES)]
    held = np.sum(owns, axis=1) / since
    return np.array(means), np.array(squares) / np.c_[since], held, level, misses


def plain_covariance(X, weights, misses):
    weights, there = faded(weights, recent_means.MEMORY), ~np.isnan(misses[:, 0])
    overall = np.average((X - np.average(X, 0, weights)) ** 2, 0, weights)
    scatter, rows = (misses[there].T * weights[there]) @ misses[there], weights[there].sum()
    covariance = scatter / (rows + 1 + X.shape[1])
    variances = (scatter.diagonal() + overall) / (rows + 1) + recent_means.RIDGE * overall
    np.fill_diagonal(covariance, variances)
    return covariance


@pytest.mark.parametrize("correlated", [True, False])
def test_recent_means_equal_weighted_averages_with_gaps_integrated_out(correlated, monkeypatch):
    monkeypatch.setattr(recent, "MOST_CORRELATED", 4 if correlated else 3)
    rng = np.random.default_rng(0)
    y, weights = rng.integers(CLASSES, size=80), rng.uniform(0.5, 2, 80)
    X = (rng.normal(size=(80, 4)) + y[:, None]) @ rng.normal(size=(4, 4)) * [1, 10, 0.1, 1] + 5
    columns = Columns(numbered(4))
    part = started(recent.RecentMeans, columns)
    part.score_and_learn(Rows(Table(columns, X[:-1]), y[:-1], weights[:-1]))
    part.clock[recent_means.DUE] = 0
    part.score_and_learn(Rows(Table(columns, X[-1:]), y[-1:], weights[-1:]))
    asked = X[:3] + 0.01
    asked[1, 2] = asked[2, [0, 1, 3]] = np.nan
    got = part.score_and_learn(Rows(Table(columns, asked), NO_CLASSES, np.zeros(0)))

    expected = [[] for _ in asked]
    for half_life, gain, by_column in recent.TRACKS:
        means, squares, held, level, misses = plain_track(X, y, weights, half_life, gain)
        covariance = plain_covariance(X, weights, misses)
        pooled = covariance.diagonal()
        own = (squares + recent_means.POOLED_ROWS * pooled) / np.c_[held + recent_means.POOLED_ROWS]
        own += recent_means.POOLED_SHARE * (pooled - own)
        for row, experts in zip(asked, expected, strict=True):
            there = ~np.isnan(row)
            miss, tails = (row - level - means)[:, there], recent_means.TAILS
            marginal = (covariance if correlated else np.diag(pooled))[np.ix_(there, there)]
            squared = (miss @ np.linalg.inv(marginal) * miss).sum(axis=1)
            experts.append(-(tails + there.sum()) / 2 * np.log1p(squared / tails))
            if by_column:
                experts.append(student.logpdf(miss, 4, 0, np.sqrt(own[:, there] / 2)).sum(axis=1))
    np.testing.assert_allclose(centred(got), centred(np.array(expected)), atol=1e-9)


def test_recent_counts_equal_faded_sums_over_the_rows():
    rng = np.random.default_rng(1)
    y, weights = np.r_[0:3, rng.integers(CLASSES, size=57)], rng.uniform(0.5, 2, 60)
    codes = rng.integers(GAP, 4, (2, 60))
    columns = Columns((), ("a", "b"))
    table = Table(columns, np.zeros((60, 0)), tuple(Coded(column, "wxyz") for column in codes))
    got = started(recent.RecentCounts, columns).score_and_learn(Rows(table, y, weights))

    def lift(keys, t, half_life, shares):
        same = (keys[:t] == keys[t]) & (keys[t] != GAP)
        counts = np.bincount(y[:t], faded(weights[:t], half_life) * same, CLASSES)
        return np.log((counts + recent_counts.PRIOR_ROWS * shares) / shares)

    for t in range(3, 60):
        for h, half_life in enumerate(recent.HALF_LIVES):
            shares = np.bincount(y[:t], faded(weights[:t], half_life)) + 1 / CLASSES
            shares /= shares.sum()
            previous, a, b = (lift(keys, t, half_life, shares) for keys in (np.r_[GAP, y], *codes))
            expected = np.array([np.log(shares), previous, a + b])
            each = got[t, h :: len(recent.HALF_LIVES)]
            np.testing.assert_allclose(centred(each), centred(expected), atol=1e-10)


def test_a_frequent_category_outlives_any_number_of_rare_ones():
    rows = 4 * recent.SLOTS
    names = ["usual" if t % 100 == 0 else f"rare {t}" for t in range(rows)]
    values, codes = np.unique(names, return_inverse=True)
    columns = Columns((), ("a",))
    table = Table(columns, np.zeros((rows, 0)), (Coded(codes, values.tolist()),))
    part = started(recent.RecentCounts, columns)
    part.score_and_learn(Rows(table, np.zeros(rows, np.int64), np.ones(rows)))
    evidence = part.score_and_learn(Rows(table, NO_CLASSES, np.zeros(0)))[:, -1, 0]
    assert evidence[0] > evidence[-1] > 0
    assert np.count_nonzero(evidence[np.unique(codes, return_index=True)[1]]) == recent.SLOTS


def test_the_blend_is_a_newton_step_on_the_log_loss():
    """In information form, with matrix inverses, and the gradient of the softmax written out."""
    rng = np.random.default_rng(2)
    y, weights = rng.integers(CLASSES, size=200), rng.uniform(0.5, 2, 200)
    evidence = 3 * rng.normal(size=(200, 4, CLASSES + 1))
    evidence[np.arange(200), 1, y] += 4
    evidence[:, 0, CLASSES] = -np.inf
    start = np.array([1.0, 0, 0, 0])
    learned = start.copy()
    got = expert_weights.blend_experts(
        evidence, y, weights, start, learned, expert_weights.INITIAL_VARIANCE * np.eye(4)
    )

    trust, doubt = start, expert_weights.INITIAL_VARIANCE * np.eye(4)
    for t, scores in enumerate(evidence[:, :, :CLASSES]):
        behind = scores.max(axis=1, keepdims=True) - scores
        votes = -expert_weights.SOFTNESS * np.log1p(behind / expert_weights.SOFTNESS)
        np.testing.assert_allclose(got[t], [*(trust @ votes), -np.inf], atol=1e-8)
        p = softmax(trust @ votes)
        gradient, right = votes[:, y[t]] - votes @ p, p[y[t]]
        curvature = (
            np.outer(gradient, gradient) * max(right, expert_weights.LEAST_CURVATURE) / (1 - right)
        )
        doubt = np.linalg.inv(np.linalg.inv(doubt) + weights[t] * curvature)
        trust = trust + weights[t] * doubt @ gradient
        trust = trust + expert_weights.DRIFT / 2 * (start - trust)
        doubt = (
            1 - expert_weights.DRIFT
        ) * doubt + expert_weights.DRIFT * expert_weights.INITIAL_VARIANCE * np.eye(4)
    assert learned[1] > 3 * np.abs(learned[[0, 2, 3]]).max()
