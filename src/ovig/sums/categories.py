"""Class counts for the categories of a table's string columns, kept by hash and not by text."""

from collections.abc import Iterable, Sequence

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.hashing import text_key, text_keys
from ovig.sums.base import Sum
from ovig.sums.counts import Counts
from ovig.sums.description import Description
from ovig.sums.fields import STRING, sparse
from ovig.tables.table import GAP, Coded, Rows, Table

BUCKETS = 2**16
"""The categories of one column share this many counts. Saved models depend on it."""


def buckets_of(categories: Iterable[str], buckets: int = BUCKETS) -> Ints:
    """Each category's bucket within its column."""
    return (text_keys(categories) % np.uint64(buckets)).astype(np.int64)


def category_buckets(strings: Sequence[Coded], buckets: int) -> Ints:
    """(columns, rows): each cell's bucket, numbered on from column to column, or `GAP`."""
    if len(strings[0].codes) == 1:  # A live row, for which each call of NumPy counts.
        cells = enumerate((column.values, column.codes.item()) for column in strings)
        own = [GAP if k == GAP else text_key(v[k]) % buckets + j * buckets for j, (v, k) in cells]
        return np.array(own, np.int64)[:, None]
    strings = [column.compact_if_oversized() for column in strings]
    sizes = np.array([len(column.values) for column in strings])
    found = buckets_of((value for column in strings for value in column.values), buckets)
    found += np.repeat(np.arange(len(strings)) * buckets, sizes)
    codes = np.array([column.codes for column in strings])
    places = np.where(codes == GAP, GAP, codes + (sizes.cumsum() - sizes)[:, None])
    return np.append(found, GAP)[places]


def category_keys(table: Table, buckets: int = 2**32) -> Ints:
    """(rows, string columns): a hash of each string from 1 to `buckets`, or 0 for a gap."""
    if not table.strings:
        return np.empty((len(table), 0), np.int64)
    found = category_buckets(table.strings, buckets)
    return np.ascontiguousarray(np.where(found == GAP, 0, found % buckets + 1).T)


def distinct_cells(rows: Rows) -> tuple[Counts, list[str]]:
    """The weight of each string in each class, with places in the list of strings for buckets."""
    strings = [column.compact_if_oversized() for column in rows.table.strings]
    sizes = np.array([len(column.values) for column in strings])
    codes = np.array([column.codes for column in strings])
    places = np.where(codes == GAP, 0, codes + (sizes.cumsum() - sizes + 1)[:, None])
    counts = Counts.of(0, places, rows.classes, rows.weights)
    _, places, classes, weights = counts[counts.buckets > 0].entries
    columns = np.repeat(np.arange(len(strings), dtype=np.int32), sizes)[places - 1]
    values = [value for column in strings for value in column.values]
    return Counts(columns, places - 1, classes, weights), values


class CategoryCounts(Sum):
    """The weight of each class in each hashed category of each string column."""

    counts: Counts = sparse(STRING, BUCKETS)

    def learn(self, rows: Rows) -> None:
        if rows.table.strings:
            cells, values = distinct_cells(rows)
            buckets = buckets_of(values)[cells.buckets]
            self.counts += Counts.of(cells.columns, buckets, cells.classes, cells.weights)

    def describe(self) -> Description:
        return Description(categories=self.counts.by_name(self.layout.columns.strings))

    def check_column_weights(self, counts: Floats, slack: float) -> None:
        self.counts.check_within(counts, slack)

    def has_string(self, column: int, text: str) -> bool:
        return self.counts.has(column, int(buckets_of([text])[0]))
