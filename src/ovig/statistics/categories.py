"""Class counts for the categories of a table's string columns, kept by hash and not by text."""

from collections.abc import Sequence

import numpy as np

from ovig.arrays import Floats, Ints, Keys, State, destinations
from ovig.hashing import text_keys
from ovig.statistics.counts import Counts
from ovig.tables.columns import Columns
from ovig.tables.table import GAP, Coded, Table

BUCKETS = 2**16
"""The categories of one column share this many counts. Saved models depend on it."""


def category_buckets(strings: Sequence[Coded], buckets: int) -> Ints:
    """(columns, rows): each cell's bucket, numbered on from column to column, or `GAP`."""
    strings = [c.compact() if len(c.values) > len(c.codes) else c for c in strings]
    sizes = np.array([len(column.values) for column in strings])
    keys = text_keys(value for column in strings for value in column.values)
    found = (keys % np.uint64(buckets)).astype(np.int64)
    found += np.repeat(np.arange(len(strings)) * buckets, sizes)
    codes = np.array([column.codes for column in strings])
    places = np.where(codes == GAP, GAP, codes + (sizes.cumsum() - sizes)[:, None])
    return np.append(found, GAP)[places]


def category_keys(table: Table, buckets: int) -> Ints:
    """(rows, string columns): a hash of each string from 1 to `buckets`, or 0 for a gap."""
    if not table.strings:
        return np.empty((len(table), 0), np.int64)
    found = category_buckets(table.strings, buckets)
    return np.ascontiguousarray(np.where(found == GAP, 0, found % buckets + 1).T)


def column_of(keys: Keys) -> Ints:
    """The string column that each key of the counts belongs to."""
    return keys.astype(np.int64) // BUCKETS


class CategoryCounts:
    """A part of a `Solved` learner. The keys are what `category_buckets` gives."""

    def __init__(self) -> None:
        self.names: Sequence[str] = ()
        self.counts = Counts()

    @staticmethod
    def bytes_needed(classes: int, columns: Columns) -> int:
        """For columns of a few hundred categories; an identifier can fill all its buckets."""
        return 8 * 256 * (classes + 1) * len(columns.strings)

    def arrange_classes(self, source: Ints) -> None:
        self.counts.arrange_classes(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        moved_to = destinations(strings, len(self.names))
        counts = self.counts
        keys = moved_to[column_of(counts.keys)] * BUCKETS + counts.keys.astype(np.int64) % BUCKETS
        order = np.argsort(keys)[np.count_nonzero(keys < 0) :]
        counts.keys, counts.weights = keys[order].astype(np.uint64), counts.weights[order]
        self.names = columns.strings

    def empty_columns(self) -> Sequence[str]:
        used = np.bincount(column_of(self.counts.keys), minlength=len(self.names))
        return [name for name, keys in zip(self.names, used, strict=True) if not keys]

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        if table.strings:
            buckets = category_buckets(table.strings, BUCKETS)
            there = buckets != GAP
            rows = np.nonzero(there)[1]
            self.counts.learn(buckets[there].astype(np.uint64), classes[rows], weights[rows])

    def add(self, other: "CategoryCounts") -> None:
        self.counts.add(other.counts)

    def subtract(self, other: "CategoryCounts") -> None:
        self.counts.subtract(other.counts)

    def scale(self, factor: float) -> None:
        self.counts.scale(factor)

    def state(self) -> State:
        return self.counts.state()

    def restore(self, state: State) -> None:
        self.counts.restore(state)
        if (self.counts.keys >= len(self.names) * BUCKETS).any():
            raise ValueError("a category belongs to no column")
