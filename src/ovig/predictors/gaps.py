"""What to do about gaps and values of a kind that the waves and cells have not learned.

To those two heads a gap is a zero. That serves for a column that often has gaps. In any other
column it puts the row where no learned row has been, and so does a value in a column that rarely
has one.
"""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints
from ovig.hashing import uniform
from ovig.kernels.scores import all_within
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.stored import CLASS, COLUMN, Storable, lazily, stored
from ovig.tables.table import Table

NO_COLUMN = -1
"""Stands for a column to leave out, where none is."""

# Values are few below the first share of the rows, and gaps recur above the second. Thresholds on
# counts are irrational, so that no sum of weights lands on one.
_FEW_VALUES, _RECURRING = 1 / np.pi, 0.02 / np.pi
# A number is filled in, and never left out, if the others explain this share of its variance.
_PREDICTABLE = 0.9


class Repair(NamedTuple):
    """How to ask the waves and cells about rows that have unfamiliar gaps."""

    to_fill: Flags
    """(rows, number columns): the gaps that are to be filled with their expected values."""
    left_out: Ints
    """For each row, the column that the heads must do without, or `NO_COLUMN`."""
    trust: Floats
    """For each row, the share of what the heads then read that is real, and not made up."""


class Gaps(Storable):
    """Finds unfamiliar gaps and values. The number columns are counted first, then the strings.

    Neither is unfamiliar in a column whose gaps told the classes apart, since the heads have then
    learned from them.
    """

    present: Floats = stored(CLASS, COLUMN)
    """The weight of each class's rows that have a value, by which a gap is explained."""
    _seldom_filled: Flags = stored(COLUMN, dtype=bool)
    """The columns in which a value is unfamiliar."""
    _seldom_empty: Flags = stored(COLUMN, dtype=bool)
    """The columns in which a gap is unfamiliar."""

    def __init__(self, gaussian: GaussianPredictor, counts: Floats, silent: Flags) -> None:
        """Find the columns that seldom have a gap or a value. `counts` is each class's weight.

        In the `silent` columns every value is taken as unfamiliar, and so never reaches the heads.
        """
        self._gaussian, rows = gaussian, float(counts.sum())
        self.present = np.where(silent, counts[:, None], gaussian.present())
        present, shares = self.present[counts > 0], counts[counts > 0, None] / rows
        values = present.sum(axis=0)
        # Pearson's test of whether the gaps fall among the classes by chance.
        variances = shares * (values * np.maximum(rows - values, 0) / rows + 1)
        chi_square = ((present - shares * values) ** 2 / variances).sum(axis=0)
        by_chance = chi_square < np.pi * (len(shares) + 2)
        self._seldom_filled = by_chance & (values < _FEW_VALUES * rows) | silent
        self._seldom_empty = by_chance & ~self._seldom_filled
        self._seldom_empty &= rows - values < np.sqrt(np.pi * rows)
        # A solve without a column is too slow to repeat for gaps that keep coming.
        self._recurring = rows - values > _RECURRING * rows
        width = len(gaussian.columns.numbers)
        self._seldom_empty[width:] &= ~self._recurring[width:]

    def without_rare_values(self, table: Table) -> Table:
        """Return the table with gaps for its unfamiliar values, or itself if it has none."""
        return table.with_gaps(self._seldom_filled)

    def repair(self, numbers: Floats, categories: Ints) -> Repair | None:
        """Say how to deal with the rows' unfamiliar gaps, or return None if they have none.

        `categories` are the rows' `category_keys`, in which a gap is 0.
        """
        has_every_string = np.count_nonzero(categories) == categories.size
        if has_every_string and all_within(numbers.ravel(), np.inf, False):
            return None
        gaps = np.concatenate([np.isnan(numbers), categories == 0], axis=1)
        unfamiliar = gaps & self._seldom_empty
        if not unfamiliar.any():
            return None
        # Only one column is left out, since more would take a solve for each pattern of gaps.
        worst = (unfamiliar * self._priorities).argmax(axis=1)
        place = np.arange(len(gaps)), worst
        left_out = np.where(unfamiliar[place] & (self._priorities[worst] > 0), worst, NO_COLUMN)
        unfamiliar[place] &= left_out == NO_COLUMN
        known, made_up = ~gaps @ self._importances, unfamiliar @ self._importances
        trust = 1 - made_up / (known + made_up + 1e-300)
        return Repair(unfamiliar[:, : numbers.shape[1]], left_out, trust)

    def choices(self) -> list[int]:
        """Return every value that `repair` can ever put in `Repair.left_out`."""
        return [NO_COLUMN, *np.flatnonzero(self._seldom_empty & (self._priorities > 0)).tolist()]

    @lazily(stored(COLUMN))
    def _importances(self) -> Floats:
        """How well each column alone tells the classes apart, plus a little so that none is 0."""
        columns, separation = self._gaussian.columns, self._gaussian.separation()
        weights: Floats = np.array([separation[name] for name in columns.names])
        # A column may matter only together with others. Names break ties, since order must not.
        weights += (0.01 + 1e-6 * uniform(columns.all_keys)) * (weights.max(initial=0) + 0.1)
        return weights

    @lazily(stored(COLUMN))
    def _priorities(self) -> Floats:
        """Each column's importance, or 0 if it is never left out because it is better filled in."""
        numbers, priorities = self._gaussian.numbers, self._importances.copy()
        priorities[self._recurring] = 0
        priorities[numbers.spread.used[numbers.explained() > _PREDICTABLE]] = 0
        return priorities
