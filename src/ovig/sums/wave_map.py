"""The waves: features that are cosines and sines of random phases.

A wave takes some of the columns, or their signed square roots, as a vector u. Its phase is
w·u/|u| + r·log|u|, plus a shift for each category. These are log-polar coordinates: they need no
centre or scale from the data, do not grow with the number of columns, and a change of unit only
turns each (cosine, sine) pair by a constant angle, which the ridge does not notice.

Saved models depend on every constant here.
"""

from functools import lru_cache

import numpy as np

from ovig.arrays import Floats, Ints, Keys
from ovig.hashing import mix, normal, uniform
from ovig.kernels import wave_loops as kernels
from ovig.tables.columns import Columns

WAVES = 432
"""The number of waves. The first half read the values, and the second half their signed roots."""
FEATURES = 2 * WAVES

_WAVE_IDS = np.arange(WAVES)
# Phases are measured in turns, and this is one radian.
_RADIAN = 1 / (2 * np.pi)
# The chance that a wave takes a number column, and a string column.
_NUMBER_SHARES = np.resize([1, 0.5, 0.25, 1, 0.5, 0.1], WAVES)
_STRING_SHARES = np.resize([0.6, 0.3, 0.15, 0.3, 0.08], WAVES)
_FREQUENCIES = np.tile(np.geomspace(0.9, 20, WAVES // 2), 2) * _NUMBER_SHARES**0.1 * _RADIAN
# Slopes have heavy tails, so that many waves lean on a few columns, as a tree's splits do.
_TAILS = 0.9
# Each wave's r. It is halved, because it multiplies the logarithm of a squared length.
_RADIAL = normal(mix(1, _WAVE_IDS)) * _FREQUENCIES / 2
# The largest shift that a category gives each wave.
_SHIFTS = 0.15 * 10 ** uniform(mix(2, _WAVE_IDS)) / np.sqrt(_STRING_SHARES) * _RADIAN


def _taken(keys: Keys, shares: Floats) -> Floats:
    """Return 1 where a wave takes a column, with the chance in `shares`, and otherwise 0."""
    return (uniform(mix(keys, 1)) < shares).astype(np.float64)


class WaveMap:
    """Turns rows with these columns into the waves' features.

    Every random draw is a hash of a column's name. A gap, a zero and a column that is absent all
    add nothing to a phase.
    """

    def __init__(self, columns: Columns) -> None:
        keys = mix(columns.number_keys[:, None], _WAVE_IDS)
        taken = _taken(keys, _NUMBER_SHARES)
        tails = np.exp(_TAILS * normal(mix(keys, 2)) - _TAILS**2)
        slopes = normal(keys) * tails * taken * _FREQUENCIES
        self._slopes = np.array(np.hsplit(slopes, 2))
        # Waves that take the same columns share the work of finding |u|, and a third take them all.
        # Equal subsets are found by a hash of their columns' names.
        halves = np.array(np.hsplit(taken, 2))
        marks = mix(np.arange(2)[:, None, None], keys[:, :1]) * halves.astype(np.uint64)
        hashes = marks.sum(axis=(0, 1))
        _, firsts, self._places = np.unique(hashes, return_index=True, return_inverse=True)
        self._subsets = halves.take(firsts, axis=2)
        keys = mix(columns.string_keys[:, None], _WAVE_IDS)
        self._shifts = keys.view(np.int64), _taken(keys, _STRING_SHARES) * _SHIFTS
        self.taken = np.vstack([taken, self._shifts[1]]) != 0
        """(number columns + string columns, WAVES) whether each wave takes each column."""

    def features(self, numbers: Floats, categories: Ints, out: Floats | None = None) -> Floats:
        """Return (rows, FEATURES): the cosines, then the sines. They are written to `out` if given.

        `numbers` is (rows, number columns), and `categories` is from `category_keys`.
        """
        if out is None:
            out = np.empty((len(numbers), FEATURES))
        powers = kernels.values_and_roots(numbers)
        projections, squares = powers[:2] @ self._slopes, powers[2:] @ self._subsets
        kernels.write_features(
            projections, squares, self._places, _RADIAL, categories, *self._shifts, out
        )
        return out


wave_map = lru_cache(maxsize=4)(WaveMap)
