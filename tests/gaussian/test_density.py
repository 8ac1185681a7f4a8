"""The Gaussian model's densities against SciPy, and against the laws of probability."""

import numpy as np
import pandas as pd
import pytest
from naive import naive_classes, naive_joint, scatter_evidence
from scipy import integrate, special, stats

from ovig import GaussianClassifier
from ovig.kernels.evidence import dirichlet_evidence, wishart_evidence


def classes_of(width, rows=(150, 60, 9), seed=0):
    """Correlated classes that differ in mean and covariance, in columns of unlike units."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(width, width))
    parts = [
        rng.normal(size=(n, width)) @ (shared + 0.4 * rng.normal(size=(width, width))) + k
        for k, n in enumerate(rows)
    ]
    X = np.concatenate(parts) * 10.0 ** rng.integers(-2, 3, width)
    return X, np.repeat(np.arange(len(rows)), rows)


@pytest.mark.parametrize("width", [1, 2, 7, 16, 19, 50])
@pytest.mark.parametrize("gaps", [0, 0.2, 0.8])
def test_it_is_a_mixture_of_student_t_with_gaps_integrated_out(width, gaps):
    X, y = classes_of(width)
    model, classes = GaussianClassifier().fit(X, y), list(naive_classes(X, y))
    rows = X[::3] * 1.1
    rows[:, 1:][np.random.default_rng(1).random((len(rows), width - 1)) < gaps] = np.nan
    joint = np.array([naive_joint(classes, row) for row in rows])
    np.testing.assert_allclose(model.score_samples(rows), special.logsumexp(joint, 1), atol=1e-7)
    np.testing.assert_allclose(model.predict_proba(rows), special.softmax(joint, 1), atol=1e-7)


def test_a_row_is_answered_alike_alone_and_in_a_large_batch():
    X, y = classes_of(5)
    model = GaussianClassifier().fit(X, y)
    X[7, 2] = np.nan
    alone = np.concatenate([model.predict_proba(row[None]) for row in X])
    batch = model.predict_proba(np.tile(X, (100, 1)))
    np.testing.assert_allclose(batch, np.tile(alone, (100, 1)), atol=1e-12)


def test_a_row_of_gaps_gets_the_class_shares():
    X, y = classes_of(3)
    model, empty = GaussianClassifier().fit(X, y), np.full((1, 3), np.nan)
    np.testing.assert_allclose(model.predict_proba(empty)[0], np.bincount(y) / len(y))
    assert model.score_samples(empty) == pytest.approx(0, abs=1e-9)


def test_the_density_sums_to_one_over_numbers_and_categories():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=80)
    colours = np.array(["red", "green", "blue"])[(y + rng.poisson(0.5, 80)) % 3]
    X = pd.DataFrame({"a": rng.normal(3 * y, 2), "b": rng.normal(50, 10 + 5 * y), "c": colours})
    model = GaussianClassifier().fit(X.mask(rng.random(X.shape) < 0.2), y)
    a, b = np.linspace(-60, 60, 241), np.linspace(-300, 400, 241)
    grid = pd.DataFrame({"a": np.repeat(a, len(b)), "b": np.tile(b, len(a))})
    total = sum(
        np.exp(model.score_samples(grid.assign(c=colour))).reshape(len(a), len(b))
        for colour in ("red", "green", "blue", "any new one")
    )
    assert integrate.simpson(integrate.simpson(total, x=b), x=a) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("width", [2, 4, 19])
def test_the_evidence_for_covariances_is_the_inverse_wishart_marginal(width):
    rows = np.random.default_rng(0).normal(size=(12, width)) * np.resize([1, 2, 0.5, 0], width)
    scatter, ladder = rows.T @ rows, np.array([4.0, 30, 500])
    expected = np.array([scatter_evidence(scatter, 12, np.eye(width), rung) for rung in ladder])
    found = wishart_evidence(scatter[None], np.array([12.0]), ladder)
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


def test_the_evidence_for_categories_is_the_dirichlet_multinomial():
    counts = np.array([[3.0, 0, 1], [200, 70, 0], [1, 1, 1], [3, 5, 1]])
    shares, ladder = np.array([0.6, 0.3, 0.1]), np.array([0.1, 3, 1000])
    expected = np.array(
        [
            stats.dirichlet_multinomial.logpmf(counts, s * shares, counts.sum(1)).sum()
            for s in ladder
        ]
    )
    met = np.nonzero(counts)
    found = dirichlet_evidence(
        met[1].astype(np.uint16), counts[met], counts.sum(axis=1), shares, ladder
    )
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_units_and_offsets_change_nothing(gaps):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = np.round(rng.normal(y[:, None], 1 + y[:, None], (300, 4)) * 64) / 64
    X[rng.random(X.shape) < gaps] = np.nan
    expected = GaussianClassifier().fit(X, y).predict_proba(X)
    for moved in (X * [1e-60, 1e-3, -1000, 1e90], X + 1e9):
        found = GaussianClassifier().fit(moved, y).predict_proba(moved)
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_gaps_in_learning_do_not_fade_a_correlation():
    """Only the difference of two nearly equal columns tells these classes apart."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=6000)
    X = rng.normal(size=(6000, 1)) + rng.normal(0, 0.2, (6000, 2)) + np.outer(y, [0.5, 0])
    holed = np.where(rng.random(X.shape) < 0.4, np.nan, X)
    filled = np.where(np.isnan(holed), np.outer(y, [0.5, 0]), X)
    full, gapped, faded = (
        GaussianClassifier().fit(rows, y).predict_proba(X) for rows in (X, holed, filled)
    )
    assert np.abs(full - gapped).mean() < np.abs(full - faded).mean() / 3
