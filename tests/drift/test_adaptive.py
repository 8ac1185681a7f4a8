"""The adaptive model on streams that drift, and on streams that are cut, saved or spoiled."""

import numpy as np
import pandas as pd
import pytest
from samples import arrays, assert_alike, probe, table
from scipy import sparse

from ovig import AdaptiveClassifier, GaussianClassifier, load, prequential
from ovig.recipes.drift.recent import MOST_CORRELATED
from ovig.sums.numbers import BUCKETS

# MOA's adaptive random forest of 100 trees.
FOREST = {
    "electricity": 0.118,
    "weather": 0.205,
    "outdoor": 0.368,
    "keystroke": 0.078,
    "occupancy": 0.009,
    "gas-sensor": 0.071,
}


def blobs(rows, seed=0, width=4):
    """Two classes that one straight line tells apart 98% of the time."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    return rng.normal(size=(rows, width)) + 4 * np.outer(y, np.arange(width) == 0), y


def late_error(model, X, y, start):
    return prequential(model.fit(X[:start], y[:start]), X[start:], y[start:]).error


def test_real_streams_against_the_forest_and_the_previous_label(shared):
    results = []
    for name in FOREST:
        frame = pd.read_csv(shared / "data" / "drift" / f"{name}.csv.gz")
        results.append(prequential(AdaptiveClassifier(), frame.iloc[:, :-1], frame["class"]))
    errors = np.array([result.error for result in results])
    assert errors.mean() <= 0.085
    assert (errors <= np.array([*FOREST.values()]) + 0.005).sum() >= 5
    assert sum(result.error < result.previous_label_error for result in results) >= 5


def test_it_loses_little_where_nothing_drifts():
    X, y = table("adaptive", seed=1, rows=2000)
    errors = [prequential(kind(), X, y).error for kind in (AdaptiveClassifier, GaussianClassifier)]
    assert errors[0] < errors[1] + 0.02


def test_it_recovers_when_the_classes_swap():
    X, y = blobs(3600)
    y[3000:] ^= 1
    assert late_error(GaussianClassifier(), X, y, 3100) > 0.9
    assert late_error(AdaptiveClassifier(), X, y, 3100) < 0.05


def test_it_recovers_when_categories_swap_beside_an_identifier():
    rng = np.random.default_rng(0)
    shop = rng.integers(6, size=2600)
    X = pd.DataFrame({"shop": shop.astype(str), "id": [f"u{n}" for n in range(2600)]})
    y = (shop + (np.arange(2600) >= 2000)) % 3
    assert late_error(GaussianClassifier(), X, y, 2100) > 0.9
    assert late_error(AdaptiveClassifier(), X, y, 2100) < 0.02


def test_it_follows_a_sensor_that_wanders():
    X, y = blobs(2000)
    X += np.random.default_rng(1).normal(0, 0.3, X.shape).cumsum(axis=0)
    assert late_error(GaussianClassifier(), X, y, 500) > 0.2
    assert late_error(AdaptiveClassifier(), X, y, 500) < 0.07


def test_it_learns_which_label_follows_which():
    X, _ = blobs(500)
    assert late_error(AdaptiveClassifier(), X, np.arange(500) % 5, 100) == 0


@pytest.mark.parametrize("wild", [1e9, -1e99])
def test_one_wild_cell_is_soon_forgotten(wild):
    X, y = blobs(1200)
    X[600, 0] = wild
    assert late_error(AdaptiveClassifier(), X, y, 800) < 0.06


def test_units_and_offsets_change_nothing():
    X, y = blobs(400)
    moved = X * [1e-20, 1e30, 3, 1] + [0, 0, 1e6, -50]
    expected = AdaptiveClassifier().fit(X, y).predict_proba(X)
    got = AdaptiveClassifier().fit(moved, y).predict_proba(moved)
    np.testing.assert_allclose(got, expected, atol=1e-6)


def test_rows_one_at_a_time_with_late_columns_classes_and_reloads_equal_one_call(tmp_path):
    X, y = table("adaptive", seed=2, rows=130)
    X.loc[:59, ["price", "colour"]] = np.nan
    y[100::7] = "asp"
    model = AdaptiveClassifier()
    for t in range(len(y)):
        model.partial_fit(X.iloc[[t]].dropna(axis=1).iloc[:, ::-1], y[[t]])
        if t % 19 == 0:
            model.save(tmp_path / "m.ovig")
            model = load(tmp_path / "m.ovig")
    assert_alike(model, AdaptiveClassifier().fit(X, y), probe("adaptive"), 1e-8)


def test_asking_changes_nothing_and_gives_what_test_then_train_gives():
    X, y = blobs(150)
    model, loss = AdaptiveClassifier().fit(X[:100], y[:100]), 0.0
    for t in range(100, 150):
        loss -= model.predict_log_proba(X)[t, y[t]] / 50
        model.partial_fit(X[[t]], y[[t]])
    unasked = AdaptiveClassifier().fit(X[:100], y[:100])
    assert prequential(unasked, X[100:], y[100:]).log_loss == pytest.approx(loss)


def test_a_late_sparse_column_was_zeros_before(ovig, tmp_path):
    X, y = blobs(120)
    X[:60, 2:] = 0
    lines = [
        f"{label} " + " ".join(f"{j + 1}:{value}" for j, value in enumerate(row) if value) + "\n"
        for row, label in zip(X, y, strict=True)
    ]
    for name, part in (("early", lines[:60]), ("late", lines[60:]), ("all", lines)):
        (tmp_path / f"{name}.libsvm").write_text("".join(part))
    ovig("learn", "early.libsvm", "late.libsvm", "--model", "adaptive", "-o", "parts.ovig")
    ovig("learn", "all.libsvm", "--model", "adaptive", "-o", "whole.ovig")

    assert_alike(load("parts.ovig"), load("whole.ovig"), sparse.csr_array(X), 1e-8)


@pytest.mark.parametrize("width", [MOST_CORRELATED + 1, BUCKETS + 1])
def test_a_stream_may_grow_wide_and_be_saved(width, tmp_path):
    X, y = blobs(400)
    y[200:] ^= 1
    narrow = pd.DataFrame(X).add_prefix("c")
    wide = narrow.reindex(columns=[f"c{j}" for j in range(width)], fill_value=0.0)
    AdaptiveClassifier().fit(narrow[:100], y[:100]).partial_fit(wide[100:300], y[100:300]).save(
        tmp_path / "m.ovig"
    )
    assert prequential(load(tmp_path / "m.ovig"), wide[300:], y[300:]).error < 0.1


def test_what_has_long_been_away_leaves_only_ordinary_numbers():
    """No NaN, and no subnormal number, which would make every later row slow."""
    X, y = blobs(4000)
    X[50:, 1], X[50:, 2], y[:50:5] = 0, np.nan, 2
    X = pd.DataFrame(X).add_prefix("c").assign(shop=np.where(np.arange(4000) < 50, "old", "new"))
    model = AdaptiveClassifier().fit(X, y)
    for name, array in arrays(model).items():
        if np.asarray(array).dtype.kind == "f":
            assert ((array == 0) | (np.abs(array) > 1e-300)).all(), name
    assert np.isfinite(model.predict_log_proba(X[:50])).all()
