"""The sums of a table's number columns, in a form that depends only on its classes and columns.

Saved models depend on the sizes below: never change them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from ovig.arrays import Arrays, Floats, Keys, Matrix
from ovig.kernels.threads import slices
from ovig.sums.base import Layout, Sum
from ovig.sums.erasable import ErasableMoments
from ovig.sums.fields import CLASS, Indices
from ovig.sums.moments import Moments
from ovig.sums.pooled import PooledMoments
from ovig.tables.columns import Columns
from ovig.tables.table import Rows, Table

MOST_NARROW = 256
"""With more number columns than this, rows are wide, and have no waves or cells."""

MOST_COLUMNS = 800
MOST_CELLS = 2**25
"""Each class has a scatter of its own up to `MOST_COLUMNS` columns, and up to `MOST_CELLS` for
classes × columns². Past either, the classes share one."""

BUCKETS = 2048
"""Past this many columns, each is added into one of this many buckets, chosen by its name."""

# Rows that must be made dense are copied in blocks of about this many cells.
_BLOCK_CELLS = 2**22


def _bucket_matrix(keys: Keys) -> Matrix:
    """Return the sparse (columns, BUCKETS) matrix that adds each column into its key's bucket."""
    from scipy.sparse import csr_array

    buckets = (keys % np.uint64(BUCKETS)).astype(np.int32)
    starts = np.arange(len(keys) + 1, dtype=np.int32)
    return csr_array((np.ones(len(keys)), buckets, starts), shape=(len(keys), BUCKETS))


def _is_pooled(layout: Layout) -> bool:
    """Return whether the layout is too large for each class to have a scatter of its own."""
    width = len(layout.columns.numbers)
    return width > MOST_COLUMNS or layout.classes * width**2 > MOST_CELLS


def is_wide(columns: Columns) -> bool:
    """Return whether there are too many number columns for waves and cells."""
    return len(columns.numbers) > MOST_NARROW


def is_hashed(columns: Columns) -> bool:
    """Return whether there are so many number columns that they are added into buckets."""
    return len(columns.numbers) > BUCKETS


def dense_blocks(numbers: Matrix, columns: Columns) -> Iterable[tuple[slice, Floats]]:
    """Return the rows as the sums see them, as pairs of a slice of rows and a dense array.

    Sparse rows are made dense, and hashed columns are added into their buckets, with 0 for a gap.
    Either is done in blocks of bounded size. Other rows are one block, and are not copied.
    """
    if isinstance(numbers, np.ndarray) and numbers.shape[1] <= BUCKETS:
        return ((slice(None), numbers),)
    return _copied_blocks(numbers, columns)


def _copied_blocks(numbers: Matrix, columns: Columns) -> Iterator[tuple[slice, Floats]]:
    """Yield slices of the rows with a dense copy of each, hashed to fewer columns if need be."""
    dense, hashed = isinstance(numbers, np.ndarray), is_hashed(columns)
    width = numbers.shape[1] if dense else min(numbers.shape[1], BUCKETS)
    for rows in slices(numbers.shape[0], max(1, _BLOCK_CELLS // max(1, width))):
        block = numbers[rows]
        if not hashed:
            yield rows, block.toarray()
        elif dense:
            hashed_block = np.nan_to_num(block) @ _bucket_matrix(columns.number_keys)
            yield rows, np.ascontiguousarray(hashed_block)
        else:
            # Only the columns that occur are looked at, so a row's cost ignores the width.
            buckets = (columns.number_keys[block.indices] % np.uint64(BUCKETS)).astype(np.int32)
            cells = (np.nan_to_num(block.data), buckets, block.indptr)
            yield rows, type(block)(cells, shape=(block.shape[0], BUCKETS)).toarray()


class NumberSums(Sum):
    """Keeps `Moments`, or `PooledMoments` once there are too many classes or columns.

    Past `BUCKETS` columns, those are hashed too. When later rows bring the classes or columns, the
    sums are converted to what they would have been from the start. There is no way back: sums that
    were pooled or hashed stay so when rows are unlearned.
    """

    def __init__(self) -> None:
        super().__init__(moments=ErasableMoments(gaps=True, tails=True))

    @property
    def moments(self) -> Moments | PooledMoments:
        moments: Moments | PooledMoments = self["moments"]
        return moments

    def _pool(self) -> PooledMoments:
        """Convert the moments to pooled ones, if they are not already, and return them."""
        self.parts["moments"] = pooled = PooledMoments.of(self.moments)
        return pooled

    def bytes_needed(self, layout: Layout) -> int:
        """Estimate the bytes needed. Pooled sums allow for a hash of each column's name too."""
        if not _is_pooled(layout):
            return super().bytes_needed(layout)
        columns = len(layout.columns.numbers)
        width = min(columns, BUCKETS)
        return 8 * (3 * width**2 + 2 * layout.classes * width + columns)

    def reindex(self, layout: Layout, indices: Indices) -> None:
        if _is_pooled(layout):
            self._pool()
        if not is_hashed(layout.columns):
            super().reindex(layout, indices)
            return
        if not is_hashed(self.layout.columns):
            fold = _bucket_matrix(self.layout.columns.number_keys)
            self.parts["moments"] = self._pool().folded(fold)
        if CLASS in indices:
            buckets = replace(self.moments.layout, classes=layout.classes)
            self.moments.reindex(buckets, {CLASS: indices[CLASS]})
        self.layout = layout

    def mixed_columns(self) -> set[str]:
        return {*self.layout.columns.numbers} if is_hashed(self.layout.columns) else set()

    def learn(self, rows: Rows) -> None:
        for part, block in dense_blocks(rows.table.numbers, self.layout.columns):
            table = Table(self.moments.layout.columns, block)
            self.moments.learn(Rows(table, rows.classes[part], rows.weights[part]))

    def _paired(self, other: Self) -> list[tuple[Sum, Sum]]:
        """Pair the moments. If only one side's are pooled, pool both, but leave `other` alone."""
        if type(self.moments) is type(other.moments):
            return super()._paired(other)
        return [(self._pool(), PooledMoments.of(other.moments))]

    def restore(self, arrays: Arrays) -> None:
        if "moments.total.count" in arrays:
            self._pool()
        super().restore(arrays)
