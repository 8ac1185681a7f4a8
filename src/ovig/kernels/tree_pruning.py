"""Cutting the branches that too few rows reached out of decision trees."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import strict_kernel
from ovig.kernels.tree_walk import Trees


@strict_kernel
def prune_trees(trees: Trees, rows: Floats, least: float, out: Trees) -> None:
    """Write to `out` the same trees, without any node that fewer than `least` rows reached.

    The rows of such a node go the way of its sibling. If both are too small, their parent becomes a
    leaf with their mean score. `rows` has an entry for each node, and `out` has room for them all.
    """
    roots, outputs, features, children, values, gaps_go_right, covers = trees
    means, sources, end = values.copy(), np.empty(len(values), np.int64), 0
    for tree in range(len(outputs)):
        root, start = roots[tree], end
        for node in range(roots[tree + 1] - 1, root - 1, -1):
            if children[node]:
                left = root + children[node]
                total = rows[left] * means[left] + rows[left + 1] * means[left + 1]
                means[node] = total / (rows[left] + rows[left + 1])

        # The new nodes are a queue, in which each waits with the old node that it stands for.
        sources[end], new, end = root, end, end + 1
        while new < end:
            node = sources[new]
            left = root + children[node]
            while children[node] and (rows[left] < least) != (rows[left + 1] < least):
                node = left + (rows[left] < least)
                left = root + children[node]
            out.values[new], out.covers[new] = means[node], covers[node]
            if children[node] and rows[left] >= least:
                out.features[new], out.values[new] = features[node], values[node]
                out.children[new], out.gaps_go_right[new] = end - start, gaps_go_right[node]
                sources[end], sources[end + 1], end = left, left + 1, end + 2
            new += 1

        # The old covers would still show how many rows were cut away.
        for new in range(end - 1, start - 1, -1):
            if out.children[new]:
                left = start + out.children[new]
                out.covers[new] = out.covers[left] + out.covers[left + 1]
        out.roots[tree + 1] = end
