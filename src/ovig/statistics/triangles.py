"""Symmetric and triangular matrices, stored as their lower halves."""

import numpy as np

from ovig.arrays import Floats


def pack(matrices: Floats) -> Floats:
    """(..., D, D) to (..., D(D+1)/2), row by row."""
    return matrices[..., np.tri(matrices.shape[-1], dtype=bool)]


def unpack(halves: Floats, width: int, *, mirror: bool = True) -> Floats:
    """Undo `pack`. Without `mirror` the upper half is zero."""
    lower = np.tri(width, dtype=bool)
    matrices = np.zeros((*halves.shape[:-1], width, width))
    for index in np.ndindex(halves.shape[:-1]):
        matrices[index][lower] = halves[index]
        if mirror:
            matrices[index].T[lower] = halves[index]
    return matrices
