"""Exact Shapley values of decision trees, where a feature that is left out goes both ways.

These are TreeSHAP's values, which LightGBM calls contributions. Let z be the share of rows that a
feature's splits let through on the way to a leaf, and o the share of this row that they do. The
leaf is worth its score times the product of z + (o - z)t over the features, and a feature's value
is the integral over t in [0, 1] of that, times (o - z) / (z + (o - z)t). A few points give it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints, Singles
from ovig.kernels.compiling import kernel
from ovig.kernels.tree_walk import BOTH

_TILE = 64


@kernel
def _paths(features: Any, children: Any, covers: Any) -> tuple[Ints, Ints, Floats, Floats, int]:
    """For each node: its parent, the last node above it that the parent's feature led to (or 0),
    its share of its parent, and z. Then the most features on one path.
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
def add_contributions(
    roots: Ints,
    outputs: Ints,
    features: NDArray[np.int32],
    children: NDArray[np.int32],
    values: Floats,
    gaps: NDArray[Any],
    covers: Singles,
    columns: Floats,
    rules: Floats,
    out: Floats,
) -> None:
    """Add to `out`, (outputs, features + 1, rows), whose last feature takes the mean score.

    `columns` is (features, rows). `rules[n]` has the points and weights of an n-point quadrature.
    """
    for tree in range(len(outputs)):
        own, sums = slice(roots[tree], roots[tree + 1]), out[outputs[tree]]
        splits, below, scores, ways = features[own], children[own], values[own], gaps[own]
        parents, earlier, shares, z, depth = _paths(splits, below, covers[own])
        size, points = len(below), min((depth + 1) // 2, len(rules) - 1)
        reach = shares.copy()
        for node in range(1, size):
            reach[node] *= reach[parents[node]]
        sums[-1] += (reach * scores)[below == 0].sum()
        o, product, inverse = np.ones((size, _TILE)), np.ones((size, _TILE)), np.ones((size, _TILE))
        for start in range(0, columns.shape[1], _TILE):
            count = min(_TILE, columns.shape[1] - start)
            for node in range(1, size):
                parent, before, now = parents[node], o[earlier[node]], o[node]
                side, edge = node - below[parent], scores[parent]
                xs = columns[splits[parent], start:]
                of_gap = shares[node] if ways[parent] == BOTH else 1.0 * (ways[parent] == side)
                for i in range(count):
                    taken = 1.0 if (xs[i] > edge) == (side == 1) else 0.0
                    now[i] = before[i] * (taken if xs[i] == xs[i] else of_gap)
            for point in range(points):
                t, weight = rules[points, 0, point], rules[points, 1, point]
                product[0] = 1
                for node in range(1, size):
                    above, last = product[parents[node]], inverse[earlier[node]]
                    here, mine, now, rest = product[node], inverse[node], o[node], z[node] * (1 - t)
                    for i in range(count):
                        factor = rest + now[i] * t
                        here[i], mine[i] = above[i] * factor * last[i], 1 / factor
                # From the leaves up, `product` becomes the sum over the leaves below each node.
                for node in range(size - 1, 0, -1):
                    here, left, up, score = product[node], below[node], earlier[node], scores[node]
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
