"""A random generator for kernels that must give the same draws on any machine.

Its `state` is an array of one integer, which each draw advances in place.
"""

import numpy as np

from ovig.arrays import Ints, Keys
from ovig.kernels.compiling import strict_kernel, strict_loop


@strict_loop
def random_bits(state: Keys) -> int:
    """Return 32 random bits, from a linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(state[0] >> np.uint64(32))


@strict_kernel
def permutation(size: int, state: Keys) -> Ints:
    """Return `range(size)` in a random order."""
    order = np.arange(size)
    for i in range(1, size):
        other = random_bits(state) * (i + 1) >> 32
        order[i], order[other] = order[other], order[i]
    return order
