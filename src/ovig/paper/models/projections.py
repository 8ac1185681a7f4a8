"""Gaussian random projections (eq. 22), without ever holding the projection matrix.

Each column's row of the matrix is drawn from a hash of the column's name. Saved models depend on
these draws, so they must not change.
"""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from ovig.arrays import Floats, Keys, Matrix
from ovig.hashing import mix
from ovig.kernels.threads import slices

# The matrix is drawn for a band of this many columns at a time.
_BAND = 8192
# A 64-bit hash gives four 16-bit draws.
_DRAWS_IN_A_KEY = 4


@cache
def _quantiles() -> Floats:
    """Return a normal quantile for each 16-bit number. That is much quicker than Box-Muller."""
    return np.array([NormalDist().inv_cdf((place + 0.5) / 2**16) for place in range(2**16)])


def matrix_rows(keys: Keys, seed: int, member: int, dimensions: int) -> Floats:
    """Return one member's standard normal draws for these columns, of shape (keys, dimensions).

    `keys` are hashes of the columns' names. Asking for more dimensions leaves the first ones as
    they were.
    """
    salts = mix(seed, member, np.arange(math.ceil(dimensions / _DRAWS_IN_A_KEY)))
    bits = mix(keys[:, None], salts).astype("<u8", copy=False).view("<u2")
    return _quantiles().take(bits[:, :dimensions])


class BandedRows:
    """Dense or sparse rows, cut once into bands of columns so that every member can project them.

    `keys` are hashes of the columns' names. Sparse columns that no row uses are left out.
    """

    def __init__(self, rows: Matrix, keys: Keys) -> None:
        self._row_count = rows.shape[0]
        if not isinstance(rows, np.ndarray):
            used, places = np.unique(rows.indices, return_inverse=True)
            rows = type(rows)((rows.data, places, rows.indptr), (self._row_count, len(used)))
            keys = keys[used]
            rows = rows.tocsc() if len(keys) > _BAND else rows
        self._bands = [(rows[:, band], keys[band]) for band in slices(len(keys), _BAND)]

    def project(self, seed: int, member: int, dimensions: int) -> Floats:
        """Return the rows times a member's matrix, as (rows, dimensions), without eq. 22's 1/√Q."""
        projected = np.zeros((self._row_count, dimensions))
        for rows, keys in self._bands:
            projected += rows @ matrix_rows(keys, seed, member, dimensions)
        return projected
