"""The sums of a table's number columns, in a form that depends on the shape alone.

Saved models depend on the three sizes below: never change them.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ovig.arrays import Floats, Ints, Keys, Matrix, State
from ovig.kernels.threads import slices
from ovig.statistics.moments import Moments
from ovig.statistics.pooled import PooledMoments
from ovig.tables.columns import Columns
from ovig.tables.table import Table

MOST_COLUMNS = 800
MOST_CELLS = 2**25
"""Up to these columns, and these classes × columns², each class has a scatter of its own."""

BUCKETS = 2048
"""Past this many columns, each is added into one of this many buckets, chosen by its name."""

_BLOCK_CELLS = 2**22


def _fold(keys: Keys) -> Matrix:
    """The sparse (columns, BUCKETS) matrix that adds each column into its bucket."""
    from scipy.sparse import csr_array

    buckets = (keys % np.uint64(BUCKETS)).astype(np.int32)
    starts = np.arange(len(keys) + 1, dtype=np.int32)
    return csr_array((np.ones(len(keys)), buckets, starts), shape=(len(keys), BUCKETS))


def _is_pooled(classes: int, width: int) -> bool:
    return width > MOST_COLUMNS or classes * width**2 > MOST_CELLS


def is_hashed(columns: Columns) -> bool:
    """Whether the number columns go into buckets."""
    return len(columns.numbers) > BUCKETS


def dense_blocks(numbers: Matrix, columns: Columns) -> Iterable[tuple[slice, Floats]]:
    """The rows as the sums see them, in blocks of bounded size wherever a copy is needed."""
    if isinstance(numbers, np.ndarray) and numbers.shape[1] <= BUCKETS:
        return ((slice(None), numbers),)
    return _copied_blocks(numbers, columns)


def _copied_blocks(numbers: Matrix, columns: Columns) -> Iterator[tuple[slice, Floats]]:
    dense, hashed = isinstance(numbers, np.ndarray), is_hashed(columns)
    width = numbers.shape[1] if dense else min(numbers.shape[1], BUCKETS)
    for rows in slices(numbers.shape[0], max(1, _BLOCK_CELLS // max(1, width))):
        block = numbers[rows]
        if not hashed:
            yield rows, block.toarray()
        elif dense:
            yield rows, np.ascontiguousarray(np.nan_to_num(block) @ _fold(columns.number_keys))
        else:
            # Only the columns that occur are looked at, so a row's cost ignores the width.
            buckets = (columns.number_keys[block.indices] % np.uint64(BUCKETS)).astype(np.int32)
            cells = (np.nan_to_num(block.data), buckets, block.indptr)
            yield rows, type(block)(cells, shape=(block.shape[0], BUCKETS)).toarray()


class NumberSums:
    """A part of a `Solved` learner. Late columns or classes carry it past any size without loss.

    There is no way back: sums that were pooled or hashed stay so when rows are unlearned.
    """

    def __init__(self) -> None:
        self.columns = Columns()
        self.moments: Moments | PooledMoments = Moments(tails=True)

    @staticmethod
    def bytes_needed(classes: int, columns: Columns) -> int:
        """With room for the sums that gaps need, and for the keys of the names."""
        width = min(len(columns.numbers), BUCKETS)
        scatters = 1 if _is_pooled(classes, width) else classes
        return 8 * (3 * scatters * width**2 + 7 * classes * width + len(columns.numbers))

    def _pool(self) -> PooledMoments:
        self.moments = pooled = PooledMoments.of(self.moments)
        return pooled

    def arrange_classes(self, source: Ints) -> None:
        if _is_pooled(len(source), len(self.columns.numbers)):
            self._pool()
        self.moments.arrange_classes(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        if _is_pooled(len(self.moments.count), len(numbers)):
            self._pool()
        if not is_hashed(columns):
            self.moments.arrange_columns(numbers, gaps=not columns.sparse)
        elif not is_hashed(self.columns):
            self.moments = self._pool().folded(_fold(self.columns.number_keys))
        self.columns = columns

    def empty_columns(self) -> Sequence[str]:
        """Buckets cannot tell which of their columns are empty."""
        if is_hashed(self.columns):
            return ()
        empty = np.flatnonzero(~self.moments.present.any(axis=0))
        return [self.columns.numbers[j] for j in empty.tolist()]

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        for rows, block in dense_blocks(table.numbers, self.columns):
            self.moments.learn(block, classes[rows], weights[rows])

    def add(self, other: "NumberSums") -> None:
        if isinstance(self.moments, Moments) and isinstance(other.moments, Moments):
            self.moments.add(other.moments)
        else:
            self._pool().add(PooledMoments.of(other.moments))

    def subtract(self, other: "NumberSums") -> None:
        if isinstance(self.moments, Moments) and isinstance(other.moments, Moments):
            self.moments.subtract(other.moments)
        else:
            self._pool().subtract(PooledMoments.of(other.moments))

    def scale(self, factor: float) -> None:
        self.moments.scale(factor)

    def state(self) -> State:
        return self.moments.state()

    def restore(self, state: State) -> None:
        if "total.count" in state:
            self._pool()
        self.moments.restore(state)
