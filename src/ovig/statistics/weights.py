"""Subtracting sums of weights."""

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataError

# Fractional weights summed in two orders differ by about this share of their sum.
_ROUNDING = 1e-11


def remaining(held: Floats, taken: Floats) -> Floats:
    """`held - taken`, exactly zero where the last row has gone. A negative count is refused."""
    left = held - taken
    left[np.abs(left) <= _ROUNDING * held] = 0
    if (left < 0).any():
        raise DataError(
            "these rows were never all learned: taking them out leaves a negative count"
        )
    return left
