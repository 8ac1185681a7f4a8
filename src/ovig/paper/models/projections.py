"""Gaussian random projections (eq. 22) whose matrix is never held.

A column's row of the matrix is drawn from a hash of its name. Saved models depend on these draws.
"""

from functools import cache
from statistics import NormalDist

import numpy as np

from ovig.arrays import Floats, Keys, Matrix
from ovig.hashing import mix
from ovig.kernels.threads import slices

# The matrix is drawn for this many columns at a time.
_BAND = 8192
_DRAWS_IN_A_KEY = 4


@cache
def _quantiles() -> Floats:
    """A normal value for each 16-bit number: a look-up is several times cheaper than Box-Muller."""
    return np.array([NormalDist().inv_cdf((place + 0.5) / 2**16) for place in range(2**16)])


def matrix_rows(keys: Keys, seed: int, member: int, dimensions: int) -> Floats:
    """(columns, dimensions) standard normal draws. More dimensions keep the first ones."""
    salts = mix(seed, member, np.arange(-(-dimensions // _DRAWS_IN_A_KEY)))
    bits = mix(keys[:, None], salts).astype("<u8", copy=False).view("<u2")
    return _quantiles().take(bits[:, :dimensions])


class Projectable:
    """Rows cut once into bands of columns, for all members. Unused sparse columns are left out."""

    def __init__(self, rows: Matrix, keys: Keys) -> None:
        self.rows = rows.shape[0]
        if not isinstance(rows, np.ndarray):
            used, places = np.unique(rows.indices, return_inverse=True)
            rows = type(rows)((rows.data, places, rows.indptr), (self.rows, len(used)))
            keys = keys[used]
            rows = rows.tocsc() if len(keys) > _BAND else rows
        self._bands = [(rows[:, band], keys[band]) for band in slices(len(keys), _BAND)]

    def project(self, seed: int, member: int, dimensions: int) -> Floats:
        """x·R for each row, without eq. 22's factor."""
        projected = np.zeros((self.rows, dimensions))
        for rows, keys in self._bands:
            projected += rows @ matrix_rows(keys, seed, member, dimensions)
        return projected
