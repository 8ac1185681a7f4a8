"""Random grids over the logarithms of the values. Saved models depend on every constant here."""

import numpy as np

from ovig.arrays import Ints
from ovig.hashing import mix, uniform
from ovig.kernels.cells import BUCKET_BITS, locate
from ovig.learners.projected import Rows
from ovig.tables.columns import Columns

GRIDS = 32
BUCKETS = GRIDS << BUCKET_BITS

# The chance that a grid takes a column, and its typical number of cells to a factor of e.
_SHARES = np.resize([1, 0.65, 0.8, 0.5], GRIDS)
_FINENESS = np.geomspace(1, 14, GRIDS)


class Grids:
    """Every draw is a hash of a column's name. A change of unit only shifts a grid."""

    def __init__(self, columns: Columns) -> None:
        names = np.append(columns.number_keys, columns.string_keys)
        keys = mix(names[:, None], 1, np.arange(GRIDS))
        taken = uniform(keys) < _SHARES
        multipliers = np.array([mix(keys, 1), mix(keys, 2)]).view(np.int64) * taken
        keys = keys[: len(columns.numbers)]
        # Gamma with shape 2 and mean 1: a grid is fine in some columns and coarse in others.
        stretch = -np.log(uniform(mix(keys, 3)) * uniform(mix(keys, 4))) / 2
        self._draws = stretch * _FINENESS, uniform(mix(keys, 5)), multipliers

    def buckets(self, rows: Rows) -> Ints:
        """(rows, GRIDS) where each row's cells are counted."""
        return locate(rows.numbers, rows.categories, *self._draws)
