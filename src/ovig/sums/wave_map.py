"""The cosine and sine of random phases. Saved models depend on every constant here.

A wave takes some of the columns, or their signed square roots, as a vector u. Its phase is
w·u/|u| + r·log|u|, plus a shift for each category. These are log-polar coordinates: they need no
centre or scale from the data, do not grow with the number of columns, and a change of unit only
turns each (cosine, sine) pair by a constant angle, which the ridge does not notice.
"""

from functools import lru_cache

import numpy as np

from ovig.arrays import Floats, Ints, Keys
from ovig.hashing import mix, normal, uniform
from ovig.kernels import wave_loops as kernels
from ovig.tables.columns import Columns

WAVES = 432
"""The first half read the values, and the second half their roots."""
FEATURES = 2 * WAVES

_EACH = np.arange(WAVES)
_RADIAN = 1 / (2 * np.pi)
# The chance that a wave takes a number column, and a string column.
_NUMBER_SHARES = np.resize([1, 0.5, 0.25, 1, 0.5, 0.1], WAVES)
_STRING_SHARES = np.resize([0.6, 0.3, 0.15, 0.3, 0.08], WAVES)
_FREQUENCIES = np.tile(np.geomspace(0.9, 20, WAVES // 2), 2) * _NUMBER_SHARES**0.1 * _RADIAN
# Slopes have heavy tails, so that many waves lean on a few columns, as a tree's splits do.
_TAILS = 0.9
# Halved, because it multiplies the logarithm of a squared length.
_RADIAL = normal(mix(1, _EACH)) * _FREQUENCIES / 2
_SHIFTS = 0.15 * 10 ** uniform(mix(2, _EACH)) / np.sqrt(_STRING_SHARES) * _RADIAN


def _taken(keys: Keys, shares: Floats) -> Floats:
    return (uniform(mix(keys, 1)) < shares).astype(np.float64)


class WaveMap:
    """Every draw is a hash of a column's name. A gap, a zero and no column all add nothing."""

    def __init__(self, columns: Columns) -> None:
        keys = mix(columns.number_keys[:, None], _EACH)
        taken = _taken(keys, _NUMBER_SHARES)
        tails = np.exp(_TAILS * normal(mix(keys, 2)) - _TAILS**2)
        slopes = normal(keys) * tails * taken * _FREQUENCIES
        self._slopes = np.array(np.hsplit(slopes, 2))
        # Waves that take the same columns, as a third take all, share the lengths of their vectors.
        halves = np.array(np.hsplit(taken, 2))
        marks = mix(np.arange(2)[:, None, None], keys[:, :1]) * halves.astype(np.uint64)
        _, firsts, self._places = np.unique(marks.sum(axis=(0, 1)), True, True)
        self._subsets = halves.take(firsts, axis=2)
        keys = mix(columns.string_keys[:, None], _EACH)
        self._shifts = keys.view(np.int64), _taken(keys, _STRING_SHARES) * _SHIFTS
        self.taken = np.vstack([taken, self._shifts[1]]) != 0
        """(number columns + string columns, WAVES)"""

    def features(self, numbers: Floats, categories: Ints, out: Floats | None = None) -> Floats:
        """(rows, FEATURES): the cosines, then the sines. `categories` are `category_keys`."""
        if out is None:
            out = np.empty((len(numbers), FEATURES))
        powers = kernels.values_and_roots(numbers)
        along, squares = powers[:2] @ self._slopes, powers[2:] @ self._subsets
        kernels.write_features(
            along, squares, self._places, _RADIAL, categories, *self._shifts, out
        )
        return out


wave_map = lru_cache(maxsize=4)(WaveMap)
