"""Walking decision trees. `predictors/trees.py` describes their arrays, and checks them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints, Singles
from ovig.kernels.compiling import strict_kernel

LEFT, RIGHT, BOTH = range(3)
"""Where a node sends a gap."""

_ROWS_AT_ONCE = 256


@strict_kernel
def walk(
    roots: Ints,
    outputs: Ints,
    features: NDArray[np.int32],
    children: NDArray[np.int32],
    values: Floats,
    gaps: NDArray[Any],
    covers: Singles,
    rows: Floats,
    scores: Floats,
) -> None:
    """Add each tree's leaf for each row to `scores`, (rows, outputs)."""
    largest = np.diff(roots).max() if len(roots) > 1 else 0
    waiting, shares = np.empty(largest, np.int64), np.empty(largest)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        for tree in range(len(outputs)):
            root = roots[tree]
            for i in range(start, min(start + _ROWS_AT_ONCE, len(rows))):
                node, share, depth, total = np.uint64(root), 1.0, 0, 0.0
                while True:
                    if children[node]:
                        x, left = rows[i, np.uint32(features[node])], root + children[node]
                        if x == x:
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
