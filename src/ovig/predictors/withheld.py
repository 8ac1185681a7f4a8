"""What a solve must leave out of its predictor: whole columns, and whatever too few rows support.

Every solve leaves out the identifiers. The solve for an export also leaves out what could give away
the few rows that it rests on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, runs, sum_by
from ovig.sums.counts import Counts
from ovig.sums.description import ColumnMoments
from ovig.sums.moments import Moments
from ovig.sums.numbers import NumberSums
from ovig.sums.pooled import PooledMoments

# A variance comes from a few far rows, and not just from a small sample, above this kurtosis.
_HEAVY_TAILS = 10


class Withheld(NamedTuple):
    """What a predictor may not use. By default that is nothing."""

    identifiers: frozenset[str] = frozenset()
    """Columns that get no say, though most rows have them."""
    seldom_filled: frozenset[str] = frozenset()
    """Columns that get no say because too few rows have them."""
    least: float = 0.0
    """The weight of the rows that a category, a word, a cell or a leaf must at least have."""
    least_rows: int = 0
    """The number of rows that this weight stands for."""

    def flags(self, names: Sequence[str]) -> Flags:
        """Return which of these columns get no say."""
        silent = self.identifiers | self.seldom_filled
        if not silent:
            return np.zeros(len(names), bool)
        return np.array([name in silent for name in names], bool)

    def is_common(self, counts: Counts) -> Flags:
        """Return which entries of the counts are in a bucket that has enough rows."""
        buckets = runs((counts.columns.astype(np.int64) << 32) + counts.buckets)[1]
        common: Flags = sum_by(buckets, counts.weights)[buckets] >= self.least
        return common

    def common(self, counts: Counts) -> Counts:
        """Return the counts without the buckets that have too few rows."""
        return counts[self.is_common(counts)] if self.least else counts

    def moments_of(self, numbers: NumberSums) -> Moments | PooledMoments:
        """Return the moments as if the withheld values had been gaps. They serve only to solve."""
        moments, columns = numbers.moments, numbers.layout.columns
        silent = self.flags(moments.layout.columns.numbers) & moments.layout.named
        if not (silent.any() or self.least):
            return moments
        moments = moments.copy()
        whole = moments.total if isinstance(moments, PooledMoments) else moments
        if self.least:
            silent |= self.rest_on_few_rows(whole.column_moments(), columns.sparse)
            silent |= (moments.present < self.least).all(axis=0)
        for part in (moments,) if whole is moments else (moments, whole):
            gone = silent | (part.present < self.least)
            part.present, part.mean = part.present * ~gone, part.mean * ~gone
        whole.clear(whole.present == 0)
        if self.least:
            self._drop_thin_products(whole)
        return moments

    def _drop_thin_products(self, moments: Moments) -> None:
        """Zero, in place, the products of two columns that come from too few rows.

        If one row stands far out in a column, that column's covariances are the row's other
        numbers, times a constant.
        """
        with np.errstate(all="ignore"):
            variance, kurtosis = moments.squares() / moments.present, moments.excess_kurtosis() + 3
        by_class = ColumnMoments(moments.present, moments.mean, variance, 0 * kurtosis, kurtosis)
        few = self.rest_on_few_rows(by_class, is_sparse=False)
        thin = few[:, :, None] | few[:, None, :]
        if moments.pairs is not None:
            thin |= moments.pairs[:, 0] < self.least
        moments.scatter *= ~thin | np.eye(moments.width, dtype=bool)

    @np.errstate(all="ignore")
    def rest_on_few_rows(self, moments: ColumnMoments, is_sparse: bool) -> Flags:
        """Return the columns whose mean and variance would show the values of a few rows.

        Such a column is zero in all the other rows, or has one value that dwarfs the rest.
        """
        behind_variance = moments.present / moments.kurtosis  # Kish's effective weight, again.
        is_heavy = (moments.kurtosis > _HEAVY_TAILS) & (behind_variance < self.least)
        few: Flags = (moments.behind_sum() < self.least) & (is_heavy | is_sparse)
        few |= is_heavy & (behind_variance < 2 * self.least / max(self.least_rows, 1))
        return few | self.are_rare_flags(moments)

    def are_rare_flags(self, moments: ColumnMoments) -> Flags:
        """Return the columns of zeros and ones in which too few rows have one of the two."""
        spread = moments.mean * (1 - moments.mean)
        is_flag = (spread > 1e-12) & np.isclose(moments.variance, spread, rtol=1e-6, atol=0)
        rare: Flags = moments.present * np.minimum(moments.mean, 1 - moments.mean) < self.least
        return is_flag & rare


NOTHING = Withheld()
