"""Class counts for every distinct value of every column: the table of eq. 8."""

import numpy as np

from ovig.arrays import Flags, Floats, Ints, is_close_in_float32, nearest
from ovig.hashing import text_keys
from ovig.sums.base import Layout, Sums
from ovig.sums.counts import Counts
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

    def restore_digits(self, numbers: Floats, classes: Ints) -> None:
        for column, counts in zip(numbers.T, self.by_column(), strict=False):
            if len(counts):
                held = nearest(np.unique(counts.buckets.view(np.float64)), column)
                np.copyto(column, held, where=is_close_in_float32(column, held))

    def check_column_weights(self, counts: Floats, slack: float) -> None:
        self.numbers.check_within(counts, slack)
        self.strings.check_within(counts, slack)

    def zero_columns(self) -> Flags:
        others = self.numbers.columns[self.numbers.buckets != 0]
        return np.isin(np.arange(len(self.layout.columns.numbers)), others, invert=True)

    def has_string(self, column: int, text: str) -> bool:
        return self.strings.has(column, int(text_keys([text]).view(np.int64)[0]))
