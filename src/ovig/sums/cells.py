"""Class counts in the cells of random grids over the logarithms of the values.

Saved models depend on every constant here.

Here a *grid* is a random partition of the space of rows, and a *cell* is one of its boxes. The
cells of each grid are hashed into a fixed number of *buckets*, which hold the counts.
"""

from functools import lru_cache

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.hashing import mix, uniform
from ovig.kernels.cell_loops import BUCKET_BITS, find_buckets
from ovig.sums.base import Layout, Sum
from ovig.sums.categories import category_keys
from ovig.sums.counts import Counts
from ovig.sums.fields import sparse
from ovig.sums.numbers import is_wide
from ovig.tables.columns import Columns
from ovig.tables.table import Rows

GRIDS = 32

# The chance that a grid takes a column, and its typical number of cells for each factor of e.
_SHARES = np.resize([1, 0.65, 0.8, 0.5], GRIDS)
_FINENESS = np.geomspace(1, 14, GRIDS)
# The cells of this many rows are sorted together, and merged into the counts in one pass.
_BLOCK_ROWS = 16384


class Grids:
    """The random grids for a table's columns.

    Every random draw is a hash of a column's name. The grids cut logarithms, so a change of unit
    only shifts them.
    """

    def __init__(self, columns: Columns) -> None:
        keys = mix(columns.all_keys[:, None], 1, np.arange(GRIDS))
        self.taken = uniform(keys) < _SHARES
        """(number columns + string columns, GRIDS) whether each grid takes each column."""
        multipliers = np.array([mix(keys, 1), mix(keys, 2)]).view(np.int64) * self.taken
        keys = keys[: len(columns.numbers)]
        # Gamma with shape 2 and mean 1: a grid is fine in some columns and coarse in others.
        stretch = -np.log(uniform(mix(keys, 3)) * uniform(mix(keys, 4))) / 2
        self._draws = stretch * _FINENESS, uniform(mix(keys, 5)), multipliers

    def buckets(self, numbers: Floats, categories: Ints) -> Ints:
        """Return (rows, GRIDS): the bucket of each row's cell in each grid.

        `numbers` is (rows, number columns), and `categories` is from `category_keys`.
        """
        return find_buckets(numbers, categories, *self._draws)


grids_of = lru_cache(maxsize=4)(Grids)


class CellCounts(Sum):
    """The weight of each class in each hashed cell, for patterns that are too local for the waves.

    However many rows come, a grid has at most 4,096 counts for each class.
    """

    counts: Counts = sparse(buckets=GRIDS << BUCKET_BITS)

    def suits(self, layout: Layout) -> bool:
        return not is_wide(layout.columns)

    def mixed_columns(self) -> set[str]:
        return {*self.layout.columns.names}

    def learn(self, rows: Rows) -> None:
        grids = grids_of(self.layout.columns)
        for block in rows.blocks(_BLOCK_ROWS):
            buckets = grids.buckets(block.table.dense(), category_keys(block.table))
            self.counts += Counts.of(0, buckets, block.classes[:, None], block.weights[:, None])
