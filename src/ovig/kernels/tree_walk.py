"""Predicting with decision trees that are held as plain arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Flags, Floats, Ints, Singles
from ovig.kernels.compiling import strict_kernel

_ROWS_AT_ONCE = 256


class Trees(NamedTuple):
    """The arrays of a `predictors.trees.Forest`, which describes and checks them."""

    roots: Ints
    outputs: Ints
    features: NDArray[np.int32]
    children: NDArray[np.int32]
    values: Floats
    gaps_go_right: Flags
    covers: Singles


@strict_kernel
def add_tree_scores(trees: Trees, rows: Floats, scores: Floats) -> None:
    """Add to `scores`, (rows, outputs), the value of the leaf that each row reaches in each tree.

    `rows` is (rows, features).
    """
    roots, outputs, features, children, values, gaps_go_right, _ = trees
    nodes = np.empty(_ROWS_AT_ONCE, np.uint64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        waiting = np.empty(len(block), np.uint64)
        for tree in range(len(outputs)):
            root = roots[tree]
            for i in range(len(block)):
                nodes[i], waiting[i] = root, i
            # The rows go down one level at a time, so that no step waits on a guessed branch.
            count = len(block) if children[root] else 0
            while count:
                walking, count = count, 0
                for n in range(walking):
                    row = waiting[n]
                    node = nodes[row]
                    x = block[row, np.uint32(features[node])]
                    goes_right = (x > values[node]) | (np.isnan(x) & gaps_go_right[node])
                    nodes[row] = node = np.uint64(root + children[node] + goes_right)
                    waiting[np.uint64(count)] = row
                    count += children[node] != 0
            for i in range(len(block)):
                scores[start + i, outputs[tree]] += values[nodes[i]]
