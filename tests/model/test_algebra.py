"""Merging and unlearning where they must refuse, and over a long life."""

import numpy as np
import pandas as pd
import pytest
from samples import assert_alike, table

from ovig import OVIG, DataError, GaussianClassifier, SettingError


def test_models_that_differ_are_refused_by_the_difference():
    X, y = table("ovig", seed=0)
    numbers, strings = (GaussianClassifier().fit(X.assign(zip=code), y) for code in (1234, "N1"))
    for one, other, words in (
        (OVIG().fit(X, y), OVIG(update="always").fit(X, y), "update is 'conservative' in one and"),
        (OVIG().fit(X, y), numbers, "one is ovig and the other gaussian"),
        (OVIG().fit(X, y), OVIG().fit(X.drop(columns="tiny"), y), "'tiny'"),
        (numbers, strings, "column 'zip' holds numbers in the model, but text"),
    ):
        with pytest.raises(DataError, match=words):
            one.merge(other)
    with pytest.raises(SettingError, match="expected an ovig estimator"):
        numbers.merge("model.ovig")


def test_a_merged_model_shares_nothing_with_its_inputs():
    X, y = table("gaussian", seed=0)
    model, empty = GaussianClassifier().fit(X, y), GaussianClassifier()
    for merged in (model.merge(empty), empty.merge(model), model.merge()):
        assert_alike(merged, model, X)
        merged.partial_fit(X[:30], y[:30][::-1])
    assert_alike(model, GaussianClassifier().fit(X, y), X, tolerance=0)


def test_shards_with_different_columns_merge_as_gaps():
    X, y = table("gaussian", seed=1)
    north, south = X[:40].drop(columns=["price", "id"]), X[40:].drop(columns=["colour", "visits"])
    merged = GaussianClassifier().fit(north, y[:40]).merge(GaussianClassifier().fit(south, y[40:]))
    assert_alike(merged, GaussianClassifier().fit(pd.concat([north, south]), y), X)


def test_a_window_that_slid_over_a_million_rows_equals_a_fresh_one():
    """benchmarks/long_life.py does the same a row at a time, which takes too long for a test."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1_000_500)
    X = rng.normal(y[:, None], size=(len(y), 4)) * [1, 1e-3, 50, 1] + [0, 0, 0, 1e4]
    model = GaussianClassifier().fit(X[:500], y[:500])
    for start in range(0, 1_000_000, 500):
        old, new = slice(start, start + 500), slice(start + 500, start + 1000)
        model.partial_fit(X[new], y[new]).unlearn(X[old], y[old])
    assert_alike(model, GaussianClassifier().fit(X[-500:], y[-500:]), X[:200])
