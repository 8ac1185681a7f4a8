"""The loop behind `PairCounts`."""

import numpy as np

from ovig.arrays import Floats, Keys
from ovig.kernels.compiling import kernel


@kernel
def merged(keys: Keys, weights: Floats, more: Keys, more_weights: Floats) -> tuple[Keys, Floats]:
    """Two sets of counts as one. The keys of each are distinct, and in rising order."""
    both, sums = np.empty(len(keys) + len(more), np.uint64), np.empty(len(keys) + len(more))
    old = size = 0
    for new in range(len(more)):
        while old < len(keys) and keys[old] < more[new]:
            both[size], sums[size] = keys[old], weights[old]
            old, size = old + 1, size + 1
        both[size], sums[size] = more[new], more_weights[new]
        if old < len(keys) and keys[old] == more[new]:
            sums[size] += weights[old]
            old += 1
        size += 1
    for rest in range(old, len(keys)):
        both[size], sums[size] = keys[rest], weights[rest]
        size += 1
    return both[:size], sums[:size]
