"""Gaps and values that the waves and cells have not learned.

To those heads a gap is a zero. That serves for a column that often has gaps. For any other, it
puts the row where no learned row has been, and so does a value in a column that rarely has one.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.hashing import uniform
from ovig.kernels.scores import all_within
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.tables.table import GAP, Coded, Table

NO_COLUMN = -1

# Thresholds on counts are irrational, so that no sum of weights lands on one.
_FEW_VALUES, _RECURRING = 1 / np.pi, 0.02 / np.pi
# A number is filled in, and never left out, if the others explain this share of its variance.
_PREDICTABLE = 0.9


class Repair(NamedTuple):
    """How to ask the waves and cells about rows with unfamiliar gaps."""

    numbers: Floats
    """With those gaps filled in."""
    left_out: Ints
    """For each row, the column that the heads must do without, or `NO_COLUMN`."""
    trust: Floats
    """For each row, the share of what the heads then read that is not made up."""


class Gaps:
    """Columns are counted numbers first, then strings."""

    def __init__(self, gaussian: GaussianPredictor, counts: Floats) -> None:
        self._gaussian, rows = gaussian, float(counts.sum())
        present, shares = gaussian.present()[counts > 0], counts[counts > 0, None] / rows
        values = present.sum(axis=0)
        # Pearson's test: where gaps tell the classes apart, however few, the heads have used them.
        variances = shares * (values * np.maximum(rows - values, 0) / rows + 1)
        chi_square = ((present - shares * values) ** 2 / variances).sum(axis=0)
        by_chance = chi_square < np.pi * (len(shares) + 2)
        self._seldom_filled = by_chance & (values < _FEW_VALUES * rows)
        self._seldom_empty = by_chance & ~self._seldom_filled
        self._seldom_empty &= rows - values < np.sqrt(np.pi * rows)
        # A solve without a column is too slow to repeat for gaps that keep coming.
        self._recurring = rows - values > _RECURRING * rows
        width = len(gaussian.columns.numbers)
        self._seldom_empty[width:] &= ~self._recurring[width:]
        self._any_seldom_filled = bool(self._seldom_filled.any())

    def without_rare_values(self, table: Table) -> Table:
        """With gaps in the columns that seldom have a value; the same table if there are none."""
        if not self._any_seldom_filled:
            return table
        width, numbers = len(table.columns.numbers), table.dense()
        rare, gaps = self._seldom_filled, np.full(len(table), GAP)
        both = list(zip(table.strings, rare[width:], strict=True))
        if np.isnan(numbers[:, rare[:width]]).all() and not any(
            blank and (column.codes != GAP).any() for column, blank in both
        ):
            return table
        strings = tuple(Coded(gaps, ()) if blank else column for column, blank in both)
        return replace(table, numbers=np.where(rare[:width], np.nan, numbers), strings=strings)

    def repair(self, numbers: Floats, categories: Ints, gaussian: Floats) -> Repair | None:
        """None if every gap is familiar. `gaussian` is the two parts of that head's scores."""
        filled = np.count_nonzero(categories) == categories.size
        if filled and all_within(numbers.ravel(), np.inf, False):
            return None
        gaps = np.concatenate([np.isnan(numbers), categories == 0], axis=1)
        if not (strange := gaps & self._seldom_empty).any():
            return None
        # Leaving out every such column would take a solve for each pattern of gaps.
        weights, needs = self._importance
        worst = (strange * needs).argmax(axis=1)
        place = np.arange(len(gaps)), worst
        left_out = np.where(strange[place] & (needs[worst] > 0), worst, NO_COLUMN)
        strange[place] &= left_out == NO_COLUMN
        known, made_up = ~gaps @ weights, strange @ weights
        if (wanted := strange[:, : numbers.shape[1]]).any():
            numbers = self._gaussian.numbers.filled(numbers, wanted, gaussian.sum(axis=0))
        return Repair(numbers, left_out, 1 - made_up / (known + made_up + 1e-300))

    @cached_property
    def _importance(self) -> tuple[Floats, Floats]:
        """How much each column matters, and the same but 0 for one that is better filled in."""
        columns, numbers = self._gaussian.columns, self._gaussian.numbers
        separation = self._gaussian.separation()
        weights = np.array([separation[name] for name in (*columns.numbers, *columns.strings)])
        # A column can matter only together with others. Names break ties, as order must not.
        weights += (0.01 + 1e-6 * uniform(columns.all_keys)) * (weights.max() + 0.1)
        needs = weights * ~self._recurring
        needs[numbers.spread.used[numbers.explained() > _PREDICTABLE]] = 0
        return weights, needs
