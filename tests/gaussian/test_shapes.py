"""Wide and sparse rows, identifiers and long runs. The size limits are shrunk to keep it quick."""

import numpy as np
import pandas as pd
import pytest
from samples import assert_alike, memory
from scipy import sparse

import ovig
from ovig import DataError, GaussianClassifier
from ovig.sums import numbers
from ovig.sums.pooled import PooledMoments


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(numbers, "MOST_COLUMNS", 12)
    monkeypatch.setattr(numbers, "MOST_CELLS", 3 * 10**2)
    monkeypatch.setattr(numbers, "BUCKETS", 32)


def wide(width, classes=3, rows=240, gaps=0.0):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = rng.normal(size=(rows, width)) + rng.normal(5, 1.5, (classes, width))[y]
    X[rng.random(X.shape) < gaps] = np.nan
    return pd.DataFrame(X).add_prefix("c"), y


def sums(model):
    return memory(model)["numbers"].moments


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize(
    ("width", "classes", "pooled", "kept"),
    [
        (10, 3, False, 10),
        (10, 4, True, 10),
        (13, 2, True, 13),
        (32, 3, True, 32),
        (90, 3, True, 32),
    ],
)
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_every_form_is_reached_alike_from_any_side(width, classes, pooled, kept, gaps, tmp_path):
    X, y = wide(width, classes, gaps=gaps)
    X.iloc[:60, 8:], X.iloc[60:120, 20:], y[:60] = np.nan, np.nan, y[:60] % 2
    whole = GaussianClassifier().fit(X, y)
    assert (isinstance(sums(whole), PooledMoments), sums(whole).mean.shape[1]) == (pooled, kept)
    assert whole.score(X[120:], y[120:]) > 0.85

    shards = [(X.iloc[:60, :8], y[:60]), (X.iloc[60:120, :20], y[60:120]), (X[120:], y[120:])]
    grown = GaussianClassifier()
    for shard in shards:
        grown.partial_fit(*shard).save(tmp_path / "m.ovig")
        grown = ovig.load(tmp_path / "m.ovig")
    a, b, c = (GaussianClassifier().fit(*shard) for shard in shards)
    for model in (grown, a.merge(b, c), c.merge(a, b)):
        assert_alike(model, whole, X)
    fewer = GaussianClassifier().fit(X[:200], y[:200])
    assert_alike(whole.unlearn(X[200:], y[200:]), fewer, X)


@pytest.mark.usefixtures("small_limits")
def test_a_shared_covariance_gives_the_marginal_when_a_column_is_a_gap():
    X, y = wide(13)
    model, values = GaussianClassifier().fit(X, y), np.linspace(-60, 70, 5001)
    line = X.iloc[[0] * len(values)].assign(c3=values)
    integral = np.trapezoid(np.exp(model.score_samples(line)), values)
    assert model.score_samples(X[:1].assign(c3=np.nan)) == pytest.approx(np.log(integral))


@pytest.mark.usefixtures("small_limits")
def test_pooled_sums_refuse_rows_that_were_learned_under_another_class():
    X, y = wide(13)
    X["c0"] += 100 * y
    model = GaussianClassifier().fit(X, y)
    with pytest.raises(DataError, match="never"):
        model.unlearn(X[:3], np.roll(y[:3], 1))


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("width", [10, 20, 200])
def test_sparse_rows_are_their_dense_twins(width):
    X, y = wide(width)
    X = X.to_numpy() * (X.to_numpy() > 6)
    dense, compact = (
        GaussianClassifier().fit(X, y),
        GaussianClassifier().fit(sparse.csr_array(X), y),
    )
    found = compact.predict_proba(sparse.csr_array(X))
    np.testing.assert_allclose(found, dense.predict_proba(X), atol=1e-9)


def test_a_million_sparse_columns_are_learned_in_bounded_memory():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    words = np.c_[
        rng.integers(10**6, size=(600, 10)), rng.integers(5, size=(600, 3)) + 5 * y[:, None]
    ]
    cells = (np.ones(words.size), (np.repeat(np.arange(600), 13), words.ravel()))
    X = sparse.csr_array(cells, shape=(600, 10**6))
    model = GaussianClassifier().fit(X[:400], y[:400])
    assert sum(array.nbytes for array in memory(model).arrays().values()) < 20e6
    assert model.score(X[400:], y[400:]) > 0.85


@pytest.mark.parametrize("rows", [300, 200_000])
def test_an_identifier_costs_bounded_memory_and_little_accuracy(rows):
    X, y = wide(1, classes=2, rows=rows + 2000)
    named = X.assign(id=[f"user {i}" for i in range(len(X))])
    model = GaussianClassifier().fit(named[:rows], y[:rows])
    plain = GaussianClassifier().fit(X[:rows], y[:rows])
    assert len(set(memory(model)["categories"].counts.buckets)) <= 2**16
    change = model.predict_proba(named[rows:]) - plain.predict_proba(X[rows:])
    assert np.abs(change).mean() < 0.002


def test_a_class_that_is_only_declared_changes_no_probability():
    X, y = wide(3, rows=30, gaps=0.1)
    X["colour"] = np.array(["red", "green", "blue"])[(y + (np.arange(30) % 4 == 0)) % 3]
    declared = GaussianClassifier().partial_fit(X, y, classes=[0, 1, 2, 3]).predict_proba(X)
    np.testing.assert_allclose(declared[:, :3], GaussianClassifier().fit(X, y).predict_proba(X))


def test_a_sliding_window_does_not_drift():
    X, y = wide(4, rows=100_000, gaps=0.05)
    model = GaussianClassifier().fit(X[:500], y[:500])
    for start in range(500, len(y), 500):
        new, old = slice(start, start + 500), slice(start - 500, start)
        model.partial_fit(X[new], y[new]).unlearn(X[old], y[old])
    assert_alike(model, GaussianClassifier().fit(X[-500:], y[-500:]), X[:200], tolerance=1e-9)
