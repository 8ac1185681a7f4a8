"""Predicting with decision trees that are held as plain arrays."""

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints, Singles
from ovig.kernels.compiling import strict_kernel

LEFT, RIGHT, BOTH = range(3)
"""Where a node sends a gap. `BOTH` splits the row in proportion to the children's covers."""

_ROWS_AT_ONCE = 256


@strict_kernel
def add_tree_scores(
    roots: Ints,
    outputs: Ints,
    features: NDArray[np.int32],
    children: NDArray[np.int32],
    values: Floats,
    gaps: NDArray[np.uint8],
    covers: Singles,
    rows: Floats,
    scores: Floats,
) -> None:
    """Add to `scores`, (rows, outputs), the value of the leaf that each row reaches in each tree.

    The first seven arguments are the fields of `predictors.trees.Forest`, which describes and
    checks them. `rows` is (rows, features).
    """
    largest = np.diff(roots).max() if len(roots) > 1 else 0
    # A stack of the right children that a gap has yet to visit, with their shares of the row.
    waiting, shares = np.empty(largest, np.int64), np.empty(largest)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        for tree in range(len(outputs)):
            root = roots[tree]
            for i in range(start, min(start + _ROWS_AT_ONCE, len(rows))):
                node, share, depth, total = np.uint64(root), 1.0, 0, 0.0
                while True:
                    if children[node]:
                        x, left = rows[i, np.uint32(features[node])], root + children[node]
                        if not np.isnan(x):
                            node = np.uint64(left + (x > values[node]))
                        elif gaps[node] != BOTH:
                            node = np.uint64(left + gaps[node])
                        else:
                            right = share * covers[left + 1] / (covers[left] + covers[left + 1])
                            waiting[depth], shares[depth] = left + 1, right
                            node, share, depth = np.uint64(left), share - right, depth + 1
                    else:
                        total += share * values[node]
                        if not depth:
                            break
                        depth -= 1
                        node, share = np.uint64(waiting[depth]), shares[depth]
                scores[i, outputs[tree]] += total
