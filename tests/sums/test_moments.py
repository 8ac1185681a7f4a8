"""Moments against the definitions (eqs 16-17), written out naively."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovig.errors import DataError, PrecisionError
from ovig.sums.base import Layout
from ovig.sums.counts import Counts
from ovig.sums.fields import NUMBER
from ovig.sums.moments import DiagonalMoments, Moments
from ovig.sums.pooled import PooledMoments
from ovig.tables.columns import Columns, numbered
from ovig.tables.table import Rows, Table

CLASSES, WIDTH = 3, 4
seeds = st.integers(0, 10**6)


def draw(seed, rows=60, gaps=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, WIDTH)) * [1, 1e3, 1e-3, 1] + [0, 1e4, 0, 5]
    X[:, 3] = X[:, 3].round()
    X[rng.random(X.shape) < gaps] = np.nan
    return X, rng.integers(CLASSES, size=rows), rng.uniform(0.1, 3, rows)


def layout(width):
    return Layout(CLASSES, Columns(numbered(width)))


def learned(X, y, w=None, diagonal=False, **options):
    moments = (DiagonalMoments if diagonal else Moments)(layout(X.shape[1]), **options)
    moments.add_rows(np.ascontiguousarray(X), y, np.ones(len(y)) if w is None else w)
    return moments


def assert_defined_by(moments, X, y, w):
    unit = np.nanmax(np.abs(X), axis=0)
    for k in range(CLASSES):
        rows, weights = X[y == k], w[y == k]
        present = weights @ ~np.isnan(rows)
        mean = weights @ np.nan_to_num(rows) / np.where(present > 0, present, 1)
        centred = np.nan_to_num(rows - mean) / unit
        scatter = (centred.T * weights) @ centred
        np.testing.assert_allclose(moments.present[k], present, atol=1e-10)
        np.testing.assert_allclose(moments.mean[k] / unit, mean / unit, atol=1e-11)
        np.testing.assert_allclose(moments.squares()[k] / unit**2, np.diag(scatter), atol=1e-9)
        if not moments.diagonal:
            np.testing.assert_allclose(
                moments.scatter[k] / np.outer(unit, unit), scatter, atol=1e-9
            )


@given(seeds, st.sampled_from([0, 0.02, 0.4]), st.booleans(), st.integers(1, 60))
def test_any_chunking_gives_the_definition(seed, gaps, diagonal, chunk):
    X, y, w = draw(seed, gaps=gaps)
    moments = (DiagonalMoments if diagonal else Moments)(layout(WIDTH))
    for start in range(0, len(y), chunk):
        moments.add_rows(*(part[start : start + chunk] for part in (X, y, w)))
    assert_defined_by(moments, X, y, w)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_batch_of_several_slabs_gives_the_definition(gaps):
    X, y, w = draw(0, rows=600_000, gaps=gaps)
    assert_defined_by(learned(X, y, w / 1e4), X, y, w / 1e4)


@given(seeds, st.sampled_from([0, 0.02, 0.4]), st.booleans(), st.integers(1, 55))
def test_subtracting_leaves_the_other_rows(seed, gaps, diagonal, cut):
    X, y, w = draw(seed, gaps=gaps)
    X[-1] = 1, 2, 3e-3, 4
    moments = learned(X, y, w, diagonal=diagonal)
    moments.subtract(learned(X[:cut], y[:cut], w[:cut], diagonal=diagonal))
    assert_defined_by(moments, X[cut:], y[cut:], w[cut:])


@pytest.mark.parametrize("gaps", [True, False])
def test_a_late_column_held_gaps_or_zeros(gaps):
    X, y, w = draw(1, gaps=0.1)
    moments = learned(X[:30, [2, 0, 3]], y[:30], w[:30], gaps=gaps)
    moments.reindex(layout(4), {NUMBER: np.array([1, -1, 0, 2])})
    X[:30, 1] = np.nan if gaps else 0
    moments.add_rows(X[30:], y[30:], w[30:])
    assert_defined_by(moments, X, y, w)


def test_a_large_offset_costs_no_digits_even_with_gaps():
    X, y, w = draw(2, gaps=0.2)
    X = (X / [1, 1e3, 1e-3, 1] * 64).round() / 64
    far = learned(X[:30] + 1e9, y[:30], w[:30])
    far.add(learned(X[30:] + 1e9, y[30:], w[30:]))
    np.testing.assert_allclose(far.scatter, learned(X, y, w).scatter, atol=1e-4)


@pytest.mark.parametrize("rows", [2, 200])
def test_taking_out_a_huge_value_is_refused_when_it_drowned_the_rest(rows):
    X = np.random.default_rng(0).normal(size=(rows, WIDTH))
    X[0, 2], y = 1e12, np.zeros(rows, int)
    with pytest.raises(PrecisionError) as refusal:
        learned(X, y).subtract(learned(X[:1], y[:1]))
    assert refusal.value.column == "x3"


@pytest.mark.parametrize("constant", [0.0, 0.1, -250.0])
def test_a_column_that_becomes_constant_is_exactly_constant(constant):
    X, y, _ = draw(3)
    X[:, 0] = constant
    X[:3, 0] = 1e12, 1, np.pi
    moments = learned(X, y)
    moments.subtract(learned(X[:3], y[:3]))
    assert (moments.mean[:, 0] == constant).all()
    assert not moments.scatter[:, 0].any()


@pytest.mark.parametrize(
    ("taken", "cause"),
    [
        ([[0, 0]] * 4, "negative count"),
        ([[9, 9]], "negative variance"),
        ([[0.5, 1.5]], "negative variance"),
        ([[0, 0], [1, 1], [2, 3]], "values behind"),
    ],
)
def test_rows_that_cannot_have_been_learned_are_refused(taken, cause):
    moments = learned(np.array([[0.0, 0], [1, 1], [2, 2]]), np.zeros(3, int))
    with pytest.raises(DataError, match=cause):
        moments.subtract(learned(np.array(taken, float), np.zeros(len(taken), int)))


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_pooling_late_equals_pooling_from_the_start(gaps):
    X, y, w = draw(4, gaps=gaps)
    late = PooledMoments.of(learned(X[:40], y[:40], w[:40]))
    late.learn(Rows(Table(late.layout.columns, X[40:]), y[40:], w[40:]))
    filled = np.where(np.isnan(X), w @ np.nan_to_num(X) / (w @ ~np.isnan(X)), X)
    np.testing.assert_allclose(late.within(), learned(filled, y, w).scatter.sum(axis=0), rtol=1e-7)


def as_dict(counts):
    keys = list(zip(*(array.tolist() for array in counts.entries[:3]), strict=True))
    assert keys == sorted(set(keys))
    return dict(zip(keys, counts.weights.tolist(), strict=True))


@given(seeds, st.sampled_from([3, 1000, 2**62]), st.booleans())
def test_sparse_counts_equal_a_counter(seed, span, weighted):
    rng = np.random.default_rng(seed)
    buckets = rng.choice(rng.integers(-span * (span > 1000), span, 20), 200)
    columns, classes = rng.integers(3, size=(2, 200))
    entries = columns, buckets, classes, rng.integers(1, 4, 200) / 10 if weighted else np.ones(200)

    def naive(rows, to_column=range(3), to_class=range(3)):
        totals = Counter()
        for j, bucket, k, weight in zip(*(array[rows].tolist() for array in entries), strict=True):
            if to_column[j] >= 0 and to_class[k] >= 0:
                totals[to_column[j], bucket, to_class[k]] += weight
        return pytest.approx(dict(totals))

    first, rest, whole = (Counts.of(*(a[rows] for a in entries)) for rows in np.s_[:70, 70:, :])
    assert as_dict(first + rest) == naive(np.s_[:])
    assert as_dict(whole.without(first, 0)) == naive(np.s_[70:])
    moves = [2, -1, 0], [0, 3, -1]
    assert as_dict(whole.moved(*map(np.array, moves))) == naive(np.s_[:], *moves)
    with pytest.raises(DataError, match="negative count"):
        rest.without(whole, 0)
