"""The compiled linear baselines against LIBOL's rules, written out as they are printed."""

import math

import numpy as np
import pytest
from scipy import sparse, stats

import ovig
from ovig.baselines import AROW, OGD, PA, SCW

RULES = {"pa": PA, "ogd": OGD, "arow": AROW, "scw": SCW}
PHI = stats.norm.ppf(0.75)
PSI, ZETA = 1 + PHI**2 / 2, 1 + PHI**2


def naive_step(rule, m, v, t, binary):
    """α and β for the margin m and the variance v at row t."""
    loss = max(0.0, 1 - m)
    if rule == "pa":
        return loss / (v if binary else 2 * v), 0.0
    if rule == "ogd":
        return (loss > 0) / math.sqrt(t), 0.0
    if rule == "arow":
        return loss / (v + 1), (loss > 0) / (v + 1)
    if m >= PHI * math.sqrt(v):
        return 0.0, 0.0
    if binary:
        alpha = (-m * PSI + math.sqrt(m**2 * PHI**4 / 4 + v * PHI**2 * ZETA)) / (v * ZETA)
        alpha = min(1.0, max(0.0, alpha))
        u = (-alpha * v * PHI + math.sqrt(alpha**2 * v**2 * PHI**2 + 4 * v)) ** 2 / 4
        return alpha, alpha * PHI / (math.sqrt(u) + alpha * PHI * v)
    root = math.sqrt(m**2 * PSI**2 - m**2 * PSI + 2 * v * PHI**2 * PSI)
    alpha = min(1.0, max(0.0, (-m * PSI + root) / (2 * v * PSI)))
    u = (-alpha * v * PHI + math.sqrt(alpha**2 * v**2 * PHI**2 + 8 * v)) ** 2 / 8
    return alpha, alpha * PHI / (math.sqrt(2 * u) + alpha * PHI * v)


def naive_binary(rule, X, signs):
    """The one weight vector, Σ, and each row's margin before it was learned."""
    w, sigma, margins = np.zeros(X.shape[1]), np.eye(X.shape[1]), []
    for t, (x, sign) in enumerate(zip(X, signs, strict=True), start=1):
        margins.append(sign * w @ x)
        along = sigma @ x
        alpha, beta = naive_step(rule, margins[-1], x @ along, t, binary=True)
        w, sigma = w + alpha * sign * along, sigma - beta * np.outer(along, along)
    return w, sigma, np.array(margins)


def naive_multiclass(rule, X, y):
    """The first two rows have the classes 0 and 1, and take the binary rule. Then comes class 2."""
    w, sigma, _ = naive_binary(rule, X[:2], [1, -1])
    W = np.array([w / 2, -w / 2, *np.zeros((y.max() - 1, X.shape[1]))])
    for t, (x, true) in enumerate(zip(X[2:], y[2:], strict=True), start=3):
        scores, along = W @ x, sigma @ x
        rival = max(sorted(set(y[:t]) - {true}), key=scores.__getitem__)
        alpha, beta = naive_step(rule, scores[true] - scores[rival], x @ along, t, binary=False)
        W[true] += alpha * along
        W[rival] -= alpha * along
        sigma = sigma - beta * np.outer(along, along)
    return W


def overlapping(classes, rows=300):
    random = np.random.default_rng(classes)
    y = np.r_[np.arange(classes), random.integers(classes, size=rows - classes)]
    X = random.normal(size=(classes, 6))[y] + random.normal(size=(rows, 6))
    X[:, 1:] *= random.random((rows, 5)) < 0.6
    return X, y


def margins(model, X):
    logs = model.predict_log_proba(X)
    return logs - logs[:, :1]


@pytest.mark.parametrize("rule", RULES)
def test_two_classes_follow_the_binary_rule(rule):
    X, y = overlapping(2)
    w, _, before = naive_binary(rule, X, 2 * y - 1)
    assert margins(RULES[rule]().fit(X, y), X)[:, 1] == pytest.approx(X @ w, abs=1e-9)
    # The first row of each class cannot be predicted.
    mistakes = 2 + np.count_nonzero(before[2:] < 0)
    assert ovig.prequential(RULES[rule](), X, y).error == pytest.approx(mistakes / len(y))


@pytest.mark.parametrize("rule", RULES)
def test_more_classes_follow_the_multiclass_rule(rule):
    X, y = overlapping(4)
    scores = X @ naive_multiclass(rule, X, y).T
    assert margins(RULES[rule]().fit(X, y), X) == pytest.approx(scores - scores[:, :1], abs=1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_sparse_rows_in_chunks_learn_as_dense_ones(rule):
    X, y = overlapping(3)
    chunked = RULES[rule]()
    for rows in np.array_split(np.arange(len(y)), 7):
        chunked.partial_fit(sparse.csr_array(X[rows]), y[rows])
    assert margins(chunked, X) == pytest.approx(margins(RULES[rule]().fit(X, y), X), abs=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rule", RULES)
def test_a_weight_is_that_many_copies(rule, classes):
    X, y = overlapping(classes, rows=40)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    copied = RULES[rule]().fit(X.repeat(weights, axis=0), y.repeat(weights))
    weighted = RULES[rule]().fit(X, y, sample_weight=weights)
    assert margins(weighted, X) == pytest.approx(margins(copied, X), abs=1e-6)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [0.0, 1e-170, 1e90])
def test_rows_of_extreme_size_leave_probabilities_finite(rule, size):
    X, y = overlapping(3, rows=60)
    X[::5] *= size
    assert RULES[rule]().fit(X, y).predict_proba(X).sum(axis=1) == pytest.approx(np.ones(60))


@pytest.mark.parametrize("model", [OGD(rate=0), AROW(r=-1), SCW(C="1"), SCW(eta=0.5)])
def test_a_setting_out_of_range_is_refused(model):
    with pytest.raises(ovig.SettingError, match="must be a number above"):
        model.fit([[0.0], [1.0]], [0, 1])
