"""Exact Shapley values of decision trees, where a feature that is left out goes both ways.

These are TreeSHAP's values, which LightGBM calls contributions. Let z be the share of rows that a
feature's splits let through on the way to a leaf, and o the share of this row that they do. The
leaf is worth its score times the product of z + (o - z)t over the features, and a feature's value
is the integral over t in [0, 1] of that, times (o - z) / (z + (o - z)t). That is a
polynomial in t, so Gauss-Legendre quadrature gives it from a few points.
"""

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints, Singles
from ovig.kernels.compiling import kernel
from ovig.kernels.tree_walk import Trees

_TILE_ROWS = 64


@kernel
def _paths(
    features: NDArray[np.int32], children: NDArray[np.int32], covers: Singles
) -> tuple[Ints, Ints, Floats, Floats, int]:
    """Describe the path from the root to each node of one tree.

    Four arrays over the nodes are returned, and then the most distinct features on any path:

    parents : the node's parent.
    earlier : the nearest ancestor that was also reached by a split on the parent's feature, or 0.
    shares : the node's share of its parent's cover.
    z : the product of those shares over the path's splits on the parent's feature.
    """
    size = len(children)
    parents, earlier, distinct = np.zeros((3, size), np.int64)
    shares, z = np.ones(size), np.ones(size)
    for parent in np.flatnonzero(children):
        above, left = parent, children[parent]
        while above and features[parents[above]] != features[parent]:
            above = parents[above]
        for node in range(left, left + 2):
            parents[node], earlier[node] = parent, above
            shares[node] = covers[node] / (np.float64(covers[left]) + covers[left + 1])
            z[node], distinct[node] = z[above] * shares[node], distinct[parent] + (above == 0)
    return parents, earlier, shares, z, distinct.max()


@kernel
def add_contributions(trees: Trees, columns: Floats, rules: Floats, out: Floats) -> None:
    """Add each feature's Shapley value for each row to `out`, (outputs, features + 1, rows).

    The extra feature gets the trees' mean score. `columns` is (features, rows). `rules[n]` has the
    points and then the weights of an n-point quadrature on [0, 1].
    """
    roots, outputs, features, children, values, gaps, covers = trees
    for tree in range(len(outputs)):
        own, sums = slice(roots[tree], roots[tree + 1]), out[outputs[tree]]
        splits, lefts, scores, gap_sides = features[own], children[own], values[own], gaps[own]
        parents, earlier, shares, z, depth = _paths(splits, lefts, covers[own])
        size, points = len(lefts), min((depth + 1) // 2, len(rules) - 1)
        reach = shares.copy()
        for node in range(1, size):
            reach[node] *= reach[parents[node]]
        sums[-1] += (reach * scores)[lefts == 0].sum()
        tile = size, _TILE_ROWS
        o, product, inverse = np.ones(tile), np.ones(tile), np.ones(tile)
        for start in range(0, columns.shape[1], _TILE_ROWS):
            count = min(_TILE_ROWS, columns.shape[1] - start)
            # From the root down, o for each node and each row of the tile.
            for node in range(1, size):
                parent, before, now = parents[node], o[earlier[node]], o[node]
                side, edge = node - lefts[parent], scores[parent]
                xs = columns[splits[parent], start:]
                of_gap = 1.0 if gap_sides[parent] == (side == 1) else 0.0
                for i in range(count):
                    taken = 1.0 if (xs[i] > edge) == (side == 1) else 0.0
                    now[i] = before[i] * (of_gap if np.isnan(xs[i]) else taken)
            for point in range(points):
                t, weight = rules[points, 0, point], rules[points, 1, point]
                # From the root down, the product over the features so far. A feature that comes
                # again replaces its earlier factor, whose inverse is kept for that.
                product[0] = 1
                for node in range(1, size):
                    above, last = product[parents[node]], inverse[earlier[node]]
                    here, mine, now, rest = product[node], inverse[node], o[node], z[node] * (1 - t)
                    for i in range(count):
                        factor = rest + now[i] * t
                        here[i], mine[i] = above[i] * factor * last[i], 1 / factor
                # From the leaves up, `product` becomes the sum over the leaves below each node.
                for node in range(size - 1, 0, -1):
                    here, left, up, score = product[node], lefts[node], earlier[node], scores[node]
                    if left:
                        one, other = product[left], product[left + 1]
                        for i in range(count):
                            here[i] = one[i] + other[i]
                    else:
                        for i in range(count):
                            here[i] *= score
                    total, z_now, z_up = sums[splits[parents[node]], start:], z[node], z[up]
                    now, mine, before, last = o[node], inverse[node], o[up], inverse[up]
                    for i in range(count):
                        change = (now[i] - z_now) * mine[i] - (before[i] - z_up) * last[i]
                        total[i] += weight * here[i] * change
