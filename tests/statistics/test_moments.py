"""Moments against the definitions (eqs 16-17), written out naively."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovig.errors import DataError, PrecisionError
from ovig.statistics.counts import Counts
from ovig.statistics.moments import Moments
from ovig.statistics.pooled import PooledMoments

CLASSES, WIDTH = 3, 4
seeds = st.integers(0, 10**6)


def draw(seed, rows=60, gaps=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, WIDTH)) * [1, 1e3, 1e-3, 1] + [0, 1e4, 0, 5]
    X[:, 3] = X[:, 3].round()
    X[rng.random(X.shape) < gaps] = np.nan
    return X, rng.integers(CLASSES, size=rows), rng.uniform(0.1, 3, rows)


def learned(X, y, w=None, **options):
    moments = Moments(CLASSES, X.shape[1], **options)
    moments.learn(np.ascontiguousarray(X), y, np.ones(len(y)) if w is None else w)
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
    moments = Moments(CLASSES, WIDTH, diagonal=diagonal)
    for start in range(0, len(y), chunk):
        moments.learn(*(part[start : start + chunk] for part in (X, y, w)))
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
    moments = learned(X[:30, [2, 0, 3]], y[:30], w[:30])
    moments.arrange_columns(np.array([1, -1, 0, 2]), gaps=gaps)
    X[:30, 1] = np.nan if gaps else 0
    moments.learn(X[30:], y[30:], w[30:])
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
    assert refusal.value.column == 2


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
    late.learn(X[40:], y[40:], w[40:])
    filled = np.where(np.isnan(X), w @ np.nan_to_num(X) / (w @ ~np.isnan(X)), X)
    np.testing.assert_allclose(late.within(), learned(filled, y, w).scatter.sum(axis=0), rtol=1e-7)


def test_counts_forget_a_key_with_its_last_row():
    keys, classes = np.array([9, 2, 9, 5], np.uint64), np.array([0, 1, 1, 0])
    counts, taken = Counts(2), Counts(2)
    counts.learn(keys, classes, np.array([1, 2, 3, 0.1 + 0.2]))
    taken.learn(keys[3:], classes[3:], np.array([0.3]))
    counts.subtract(taken)
    assert counts.keys.tolist() == [2, 9]
    assert counts.weights.tolist() == [[0, 2], [1, 3]]
    with pytest.raises(DataError, match="negative count"):
        counts.subtract(taken)
