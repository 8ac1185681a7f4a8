"""The batch kernel at awkward widths, and the third and fourth powers, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import stats

from ovig.sums import moments as module
from ovig.sums.base import Layout
from ovig.sums.moments import DiagonalMoments, Moments


@pytest.fixture(autouse=True, params=["tiles", "plain loop"])
def way_of_learning(request, monkeypatch):
    """These tables are small enough for the plain loop, so run each test with tiles as well."""
    if request.param == "tiles":
        monkeypatch.setattr(module, "_LITTLE_WORK", 0)


def draw(width, rows=700, gaps=0.0):
    rng = np.random.default_rng(width)
    X = rng.standard_t(8, (rows, width)) + rng.normal(0, 100, width)
    X[rng.random(X.shape) < gaps] = np.nan
    return X, rng.integers(2, size=rows), rng.integers(1, 4, rows)


def learned(X, y, w, chunk=10**9, kind=Moments):
    moments = kind(Layout.unnamed(2, X.shape[1]), tails=True)
    for start in range(0, len(y), chunk):
        moments.add_rows(*(part[start : start + chunk] for part in (X, y, w.astype(float))))
    return moments


def assert_defined_by(moments, X, y, w):
    for k in range(2):
        rows = np.repeat(X[y == k], w[y == k], axis=0)
        centred = np.nan_to_num(rows - np.nanmean(rows, axis=0))
        np.testing.assert_allclose(moments.scatter[k], centred.T @ centred, atol=1e-7)
        kurtosis = stats.kurtosis(rows, nan_policy="omit")
        np.testing.assert_allclose(moments.excess_kurtosis()[k], kurtosis, atol=1e-7)


@pytest.mark.parametrize("chunk", [1, 20, 10**9])
@pytest.mark.parametrize("gaps", [0, 0.02])
def test_a_diagonal_scatter_gives_the_same_kurtosis_in_any_chunks(chunk, gaps):
    X, y, w = draw(5, gaps=gaps)
    wanted = stats.kurtosis(np.repeat(X, w, axis=0), fisher=False, nan_policy="omit")
    moments = learned(X, y, w, chunk, DiagonalMoments)
    np.testing.assert_allclose(moments.column_moments().kurtosis, wanted)


@pytest.mark.parametrize("width", [1, 3, 8, 15, 16, 17, 37, 520])
@pytest.mark.parametrize(("gaps", "chunk"), [(0, 10**9), (0, 300), (0.0005, 10**9), (0.2, 300)])
def test_a_batch_of_any_width_gives_the_definition(width, gaps, chunk):
    data = draw(width, gaps=gaps)
    assert_defined_by(learned(*data, chunk), *data)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_single_rows_give_the_sums_of_a_batch(gaps):
    data = draw(5, gaps=gaps)
    single, batch = learned(*data, chunk=1).arrays(), learned(*data).arrays()
    for name, array in batch.items():
        np.testing.assert_allclose(single[name], array, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_powers_survive_merging_and_subtracting(gaps):
    data = draw(5, gaps=gaps)
    first, second, third = ([part[i::3].copy() for part in data] for i in range(3))
    moments = learned(*first)
    moments.add(learned(*second))
    moments.add(learned(*third))
    assert_defined_by(moments, *data)
    moments.subtract(learned(*first))
    moments.subtract(learned(*third))
    assert_defined_by(moments, *second)


def test_threads_give_the_same_sums(monkeypatch):
    data = draw(40, rows=40_000)
    monkeypatch.setattr(module, "thread_count", lambda: 3)
    assert_defined_by(learned(*data), *data)


@pytest.mark.parametrize("chunk", [1, 10**9])
def test_fourth_powers_that_overflow_poison_nothing(chunk):
    X, y, w = draw(3)
    moments = learned(X * 1e95, y, w, chunk)
    moments.add(learned(X * -1e95, y, w))
    assert all(np.isfinite(array).all() for array in moments.arrays().values())
    assert np.isfinite(moments.excess_kurtosis()).all()
