"""Loops over grids and histograms. `sums/grid.py` says what keys, levels and edges are."""

import math

import numpy as np

from ovig.arrays import Floats, Ints, Shorts
from ovig.kernels.compiling import strict_kernel

# Level 0 has steps of 2**-_FINEST, which part any two keys; the last level leaves only the sign.
_FINEST = 330
LEVELS = 2 * (_FINEST + 86)


@strict_kernel
def _steps(level: int) -> tuple[float, float, bool]:
    power = (level >> 1) - _FINEST
    return math.ldexp(1.0, power), math.ldexp(1.0, -power), level & 1 == 1


@strict_kernel
def _edge(key: float, step: float, inverse: float, halfway: bool) -> float:
    """The key, rounded away from zero. Halfway to the next level, every other pair is joined."""
    cell = np.ceil(abs(key) * inverse)
    pair = np.ceil(cell / 2)
    if halfway and pair != 2 * np.floor(pair / 2):
        cell = 2 * pair
    return math.copysign(cell * step, key) + 0.0


@strict_kernel
def snap(keys: Floats, level: int) -> Floats:
    """The edge of each key's bin."""
    step, inverse, halfway = _steps(level)
    edges = np.empty(len(keys))
    for i in range(len(keys)):
        edges[i] = _edge(keys[i], step, inverse, halfway)
    return edges


@strict_kernel
def coarsen(edges: Floats, starts: Ints, levels: Ints, rooms: Ints) -> tuple[Floats, Ints, Ints]:
    """Raise each column's level until its bins fit its room. Gives the same three arrays, anew."""
    kept, new_starts, new_levels = np.empty(len(edges)), np.zeros_like(starts), levels.copy()
    for j in range(len(levels)):
        low, high, at = levels[j], LEVELS - 1, new_starts[j]
        level = low  # The likeliest answer is tried first.
        while True:
            step, inverse, halfway = _steps(level)
            size = 0
            for i in range(starts[j], starts[j + 1]):
                edge = _edge(edges[i], step, inverse, halfway)
                if size == 0 or edge != kept[at + size - 1]:
                    kept[at + size] = edge
                    size += 1
                    if size > rooms[j] and low < high:
                        break
            if low == high:
                break
            low, high = (low, level) if size <= rooms[j] else (level + 1, high)
            level = (low + high) // 2
        new_levels[j], new_starts[j + 1] = level, at + size
    return kept[: new_starts[-1]].copy(), new_starts, new_levels


@strict_kernel
def locate(keys: Floats, level: int, edges: Floats) -> Ints:
    """Each key's bin among one column's `edges`, or -1."""
    keys = snap(keys, level)
    bins, span = np.zeros(len(keys), np.int64), len(edges)
    if not span:
        return bins - 1
    while span > 1:  # All searches take each step together, so that none waits for its memory.
        half = span // 2
        for i in range(len(keys)):
            bins[i] += half * (edges[np.uint64(bins[i] + half)] <= keys[i])
        span -= half
    for i in range(len(keys)):
        if edges[np.uint64(bins[i])] != keys[i]:
            bins[i] = -1
    return bins


@strict_kernel
def count(
    bins: Shorts, weights: Ints, runs: Ints, axes: Ints, shapes: Ints, offsets: Ints, counts: Ints
) -> None:
    """Add rows to histograms. `bins` is (columns, rows); class k has rows `runs[k]:runs[k + 1]`.

    One class of one histogram is counted at a time, so that it stays in the cache.
    """
    places = np.empty(bins.shape[1], np.uint32)
    for k in range(len(runs) - 1):
        start, stop = runs[k], runs[k + 1]
        amounts = weights[start:stop]
        for h in range(len(axes) if stop > start else 0):
            a, b = bins[axes[h, 0], start:stop], bins[axes[h, 1], start:stop]
            c, cells = bins[axes[h, 2], start:stop], counts[k, offsets[h] :]
            plane, line = np.uint32(shapes[h, 1] * shapes[h, 2]), np.uint32(shapes[h, 2])
            for i in range(len(amounts)):
                places[i] = a[i] * plane + b[i] * line + c[i]
            for i in range(len(amounts)):
                cells[places[i]] += amounts[i]


@strict_kernel
def rebin(
    counts: Ints,
    offsets: Ints,
    axes: Ints,
    starts: Ints,
    moves: Ints,
    shapes: Ints,
    targets: Ints,
    out: Ints,
) -> None:
    """Add the histograms at `offsets` to those of `shapes` at `targets` in `out`.

    Bin b of column j goes to bin `moves[starts[j] + b]`, or is dropped if that is -1.
    """
    for k in range(len(counts)):
        for h in range(len(axes)):
            x, y, z = axes[h]
            last = moves[starts[z] : starts[z + 1]]
            at = offsets[h]
            for a in moves[starts[x] : starts[x + 1]]:
                for b in moves[starts[y] : starts[y + 1]]:
                    if a >= 0 and b >= 0:
                        line = out[k, targets[h] + (a * shapes[h, 1] + b) * shapes[h, 2] :]
                        cells = counts[k, at:]
                        for c in range(len(last)):
                            if cells[c] and last[c] >= 0:
                                line[last[c]] += cells[c]
                    at += len(last)
