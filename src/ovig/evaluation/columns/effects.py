"""How far two samples differ, and whether chance could explain it.

Every size is √(8 × Bhattacharyya's distance). For a shift that is Cohen's d, in deviations; for two
shares it is near Cohen's h; and its square is near the population stability index.
"""

import math
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats

LARGEST = 10.0
"""The size of a difference between samples that have nothing in common."""

LEAST_EXPECTED = 5
"""Categories are pooled until the smaller sample can expect this many rows of each."""


class Effect(NamedTuple):
    size: float = 0.0
    chance: float = 1.0
    """The p-value."""


def _size(overlap: float) -> float:
    return math.sqrt(min(-8 * math.log(min(max(overlap, 1e-300), 1)), LARGEST**2)) + 0.0


def _chance(difference: float, variance: float) -> float:
    return math.erfc(abs(difference) / math.sqrt(2 * variance)) if variance > 0 else 0.0


class Sample(NamedTuple):
    """The numbers of one column."""

    rows: float
    mean: float
    variance: float
    kurtosis: float
    """NaN if it is not known."""


def of_means(old: Sample, new: Sample) -> Effect:
    """A sample may have missed a rare, far value, so the larger variance stands for both."""
    step, deviation = abs(new.mean - old.mean), math.sqrt((old.variance + new.variance) / 2)
    if step <= 1e-12 * abs(old.mean):
        return Effect()
    variance = max(old.variance, new.variance) * (1 / old.rows + 1 / new.rows)
    # Two samples differ by no more than their pooled spread allows, however few rows they have.
    variance += step**2 / (old.rows + new.rows)
    return Effect(min(step / deviation, LARGEST) if deviation else LARGEST, _chance(step, variance))


def of_spreads(old: Sample, new: Sample) -> Effect:
    """As `of_means`, for the squares. Without a sample's kurtosis, only a wider rival is judged."""
    wide, narrow = (old, new) if old.variance > new.variance else (new, old)
    if not (math.isfinite(wide.kurtosis) and wide.variance > (1e-12 * wide.mean) ** 2):
        return Effect()
    ratio = narrow.variance / wide.variance
    other = (narrow.kurtosis - 1) * ratio**2 if math.isfinite(narrow.kurtosis) else 0
    share = 1 / old.rows + 1 / new.rows
    # The second term is the error of the means, which is all there is for a fair coin.
    variance = max(wide.kurtosis - 1, other) * share + 16 * share**2
    return Effect(
        _size(math.sqrt(2 * math.sqrt(ratio) / (1 + ratio))), _chance(1 - ratio, variance)
    )


def of_counts(old: Floats, new: Floats) -> Effect:
    """The G-test of two histograms. The size is less what chance alone would give."""
    from scipy.special import chdtrc, xlogy

    counts, rows = np.array([old, new]), np.array([[old.sum()], [new.sum()]])
    if not rows.all():
        return Effect()
    if len(old) > 2:
        rare = counts.sum(axis=0) * rows.min() < LEAST_EXPECTED * rows.sum()
        counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    counts = counts[:, counts.any(axis=0)]
    if (freedom := counts.shape[1] - 1) < 1:
        return Effect()
    expected = rows * counts.sum(axis=0) / rows.sum()
    statistic = max(2 * float(xlogy(counts, counts / expected).sum()), 0)
    size = _size(float(np.sqrt((counts / rows).prod(axis=0)).sum()))
    noise = (freedom - 1) * float((1 / rows).sum())
    return Effect(math.sqrt(max(size**2 - noise, 0)), float(chdtrc(freedom, statistic)))


def of_shares(old: float, old_rows: float, new: float, new_rows: float) -> Effect:
    """`of_counts` for two shares of so many rows."""
    shares = np.clip([[old, 1 - old], [new, 1 - new]], 0, 1)
    return of_counts(shares[0] * old_rows, shares[1] * new_rows)
