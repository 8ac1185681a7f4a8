"""What the default model promises beyond the invariants."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.ensemble import RandomForestClassifier

from ovig import GaussianClassifier, LosslessClassifier


def held_out_error(model, X, y):
    return 1 - model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])


def parity():
    X = pd.DataFrame(np.random.default_rng(0).choice(["x", "o"], (600, 5)), columns=[*"abcde"])
    return X, (X[["a", "b", "c"]] == "x").sum(axis=1) % 2


@pytest.mark.parametrize(("X", "y"), [make_moons(1000, noise=0.1, random_state=0), parity()])
def test_it_learns_what_no_gaussian_can(X, y):
    assert held_out_error(LosslessClassifier(), X, y) < 0.02
    assert held_out_error(GaussianClassifier(), X, y) > 0.1


@pytest.mark.parametrize("unit", [1, 1000, 0.001])
def test_it_matches_a_forest_on_digits_in_any_unit(unit):
    X, y = load_digits(return_X_y=True)
    forest = held_out_error(RandomForestClassifier(30, random_state=0), X, y)
    assert held_out_error(LosslessClassifier(), X * unit, y) <= forest


def test_an_identifier_costs_little():
    X, y = make_moons(2000, noise=0.25, random_state=0)
    X = pd.DataFrame(X, columns=["a", "b"])
    plain = held_out_error(LosslessClassifier(), X, y)
    for ids in (np.arange(2000) + 10**6, [f"u{n}" for n in range(2000)]):
        assert held_out_error(LosslessClassifier(), X.assign(id=ids), y) < plain + 0.02


def test_probabilities_are_nearer_the_true_ones_than_a_forests():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (8000, 2))
    truth = 1 / (1 + np.exp(-2 * X[:, 0] * X[:, 1]))
    y = rng.random(6000) < truth[:6000]
    ours, forest = (
        np.abs(model.fit(X[:6000], y).predict_proba(X[6000:])[:, 1] - truth[6000:]).mean()
        for model in (LosslessClassifier(), RandomForestClassifier(random_state=0))
    )
    assert ours < forest


def test_the_file_of_20_columns_and_10_classes_is_under_10_mb(tmp_path):
    rng = np.random.default_rng(0)
    model = LosslessClassifier().fit(rng.normal(size=(60_000, 20)), rng.integers(10, size=60_000))
    model.save(tmp_path / "m.ovig")
    assert (tmp_path / "m.ovig").stat().st_size < 10e6


def test_a_large_batch_gets_the_answers_of_small_ones():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 6, (5000, 3))
    model = LosslessClassifier().fit(X, (X.prod(axis=1) + rng.integers(2, size=5000)) % 11)
    small = np.vstack([model.predict_proba(part) for part in np.split(X, 5)])
    np.testing.assert_allclose(model.predict_proba(X), small, atol=1e-9)


def test_rows_that_wait_are_copied_and_never_pickled():
    rng, model, row = np.random.default_rng(0), LosslessClassifier(), np.empty((1, 3))
    X, y = rng.normal(size=(20, 3)), np.arange(20) % 2
    for values, label in zip(X, y, strict=True):
        row[:] = values
        model.partial_fit(row, [label])
    assert X[-1].tobytes() not in pickle.dumps(model)
    wanted = LosslessClassifier().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), wanted, atol=1e-6)
