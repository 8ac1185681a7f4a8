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
"""The categories of one column are hashed into this many buckets. Saved models depend on it."""


def buckets_of(categories: Iterable[str], buckets: int = BUCKETS) -> Ints:
    """Return the bucket that each string hashes to, out of a column's `buckets`."""
    return (text_keys(categories) % np.uint64(buckets)).astype(np.int64)


def _number_strings(strings: Sequence[Coded]) -> tuple[list[str], Ints, Ints]:
    """Return the columns' distinct strings in one list, the column of each, and the cells' places.

    The places are (columns, rows), and index that list, with `GAP` for a gap.
    """
    strings = [column.compact_if_oversized() for column in strings]
    values = [value for column in strings for value in column.values]
    sizes = np.array([len(column.values) for column in strings])
    codes = np.array([column.codes for column in strings])
    places = np.where(codes == GAP, GAP, codes + (sizes.cumsum() - sizes)[:, None])
    return values, np.repeat(np.arange(len(strings)), sizes), places


def category_buckets(strings: Sequence[Coded], buckets: int) -> Ints:
    """Return (columns, rows): each cell's bucket, or `GAP`. Column j's start at `j * buckets`."""
    if len(strings[0].codes) == 1:  # For a single row, NumPy's overhead would dominate.
        cells = enumerate((column.values, column.codes.item()) for column in strings)
        own = [GAP if k == GAP else text_key(v[k]) % buckets + j * buckets for j, (v, k) in cells]
        return np.array(own, np.int64)[:, None]
    values, columns, places = _number_strings(strings)
    return np.append(buckets_of(values, buckets) + columns * buckets, GAP)[places]


def category_keys(table: Table, buckets: int = 2**32) -> Ints:
    """Return (rows, string columns): a hash of each string from 1 to `buckets`, or 0 for a gap."""
    if not table.strings:
        return np.empty((len(table), 0), np.int64)
    found = category_buckets(table.strings, buckets)
    return np.ascontiguousarray(np.where(found == GAP, 0, found % buckets + 1).T)


def distinct_cells(rows: Rows) -> tuple[Counts, list[str]]:
    """Return the weight of each class in each distinct string, and a list of those strings.

    The buckets of the counts are not hashes, but places in that list. Gaps are left out.
    """
    values, columns, places = _number_strings(rows.table.strings)
    # Buckets that are not negative are counted faster, so a gap goes from -1 to 0.
    counts = Counts.of(0, places + 1, rows.classes, rows.weights)
    _, places, classes, weights = counts[counts.buckets > 0].entries
    return Counts(columns[places - 1].astype(np.int32), places - 1, classes, weights), values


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
