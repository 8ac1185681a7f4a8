"""Hashing rows and watching for outliers as they are learned, so that they can be unlearned."""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import in_place, inlined

KEY_BITS = 40
"""The size of the hash by which a model knows a row."""
GAP_CODE = 0x7FFFFFFFF
"""What stands for a gap in a row's hash. No rounded number has these bits."""
_MAGNITUDE, _INFINITY = 0x7FFFFFFFFFFFFFFF, 0x7FF0000000000000


@inlined
def _rounded_bits(bits: int) -> int:
    """Return the leading bits of a float64, rounded to a float32's precision with ties to even.

    The float is given as its bits. Both zeros give 0, and NaN gives `GAP_CODE`.
    """
    magnitude = bits & _MAGNITUDE
    rounded = (bits + 0x0FFFFFFF + ((bits >> 29) & 1)) >> 29
    return 0 if magnitude == 0 else GAP_CODE if magnitude > _INFINITY else rounded


@in_place
def add_number_hashes(bits: Ints, multipliers: Ints, hashes: Ints) -> None:
    """Add to `hashes`, (rows,), the sum of each row's rounded numbers times their `multipliers`.

    `bits` is the (rows, columns) float64 numbers, viewed as integers. `multipliers` is (columns,).
    """
    for t in range(bits.shape[0]):
        total = 0
        for j in range(bits.shape[1]):
            total += multipliers[j] * _rounded_bits(bits[t, j])
        hashes[t] += total


@in_place
def finish_keys(hashes: Ints, offset: int) -> None:
    """Turn each hash, plus `offset`, into a key of `KEY_BITS` bits, in place (as in SplitMix64)."""
    for t in range(len(hashes)):
        key = np.uint64(hashes[t] + offset)
        key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        hashes[t] = key >> np.uint64(64 - KEY_BITS)


@in_place
def screen(rows: Floats, weights: Floats, fences: Floats, in_float32: Floats) -> bool:
    """Return whether any value lies below `fences[0]` or above `fences[1]` of its column.

    Also add to `in_float32`, (columns,), the weight of each column's values that a float32 holds
    exactly. `rows` is (rows, columns), `weights` (rows,) and `fences` (2, columns).
    """
    low, high, outside = fences[0], fences[1], 0
    for t in range(rows.shape[0]):
        weight = weights[t]
        for j in range(rows.shape[1]):
            value = rows[t, j]
            outside += (value < low[j]) | (value > high[j])
            in_float32[j] += weight if np.float32(value) == value else 0.0
    return outside > 0
