"""Class counts for every distinct value of every column: the table of eq. 8."""

from typing import Self

import numpy as np

from ovig.arrays import Flags, Ints
from ovig.sums.base import Layout, Sums
from ovig.sums.counts import Counts, remaining
from ovig.sums.fields import NUMBER, STRING, Indices, sparse
from ovig.tables.table import GAP, Rows, Table


def value_keys(table: Table) -> tuple[Ints, Flags]:
    """(columns, rows), numbers first: a key for each cell's value, and whether it has one."""
    numbers = table.dense().T
    # A number's key is its bits. Adding zero makes the two zeros one.
    keys = [(numbers + 0.0).view(np.int64), *(c.keys().view(np.int64) for c in table.strings)]
    there = [~np.isnan(numbers), *(column.codes != GAP for column in table.strings)]
    return np.vstack(keys), np.vstack(there)


class ValueCounts(Sums):
    """Unlike any other sum, it grows with the distinct values."""

    numbers: Counts = sparse(NUMBER)
    strings: Counts = sparse(STRING)

    def by_column(self) -> list[Counts]:
        """In the order of `value_keys`."""
        columns = self.layout.columns
        numbers = self.numbers.by_column(len(columns.numbers))
        return numbers + self.strings.by_column(len(columns.strings))

    def learn(self, rows: Rows) -> None:
        (keys, there), split = value_keys(rows.table), len(self.layout.columns.numbers)
        for name, kind in (("numbers", slice(split)), ("strings", slice(split, None))):
            columns, t = np.nonzero(there[kind])
            found = Counts.of(columns, keys[kind][columns, t], rows.classes[t], rows.weights[t])
            setattr(self, name, getattr(self, name) + found)
        self.count(rows)

    def reindex(self, layout: Layout, indices: Indices) -> None:
        super().reindex(layout, indices)
        if NUMBER in indices and layout.columns.sparse:  # The new columns have held zeros so far.
            new, classes = np.nonzero((indices[NUMBER] < 0)[:, None] & (self.counts > 0))
            self.numbers += Counts.of(new, np.zeros_like(new), classes, self.counts[classes])

    def subtract(self, other: Self, slack: float = 0) -> None:
        super().subtract(other, slack)
        # What is left of a class in a column's gaps cannot be negative either.
        for column in self.by_column():
            remaining(self.counts, column.by_class(len(self.counts)), slack)
