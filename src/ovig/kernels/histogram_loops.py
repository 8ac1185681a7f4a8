"""Loops over grids and histograms. `sums/grid.py` says what keys, levels, edges and rooms are."""

import math

import numpy as np

from ovig.arrays import Floats, Ints, Shorts
from ovig.kernels.compiling import strict_kernel

# Level 0 has steps of 2**-_FINEST, which separate any two keys. The last level keeps only the sign.
_FINEST = 330
LEVELS = 2 * (_FINEST + 86)


@strict_kernel
def _steps(level: int) -> tuple[float, float, bool]:
    """Return a level's step, the step's inverse, and whether the level is halfway to the next step.

    The step doubles every second level.
    """
    power = (level >> 1) - _FINEST
    return math.ldexp(1.0, power), math.ldexp(1.0, -power), level & 1 == 1


@strict_kernel
def _edge(key: float, step: float, inverse: float, halfway: bool) -> float:
    """Return the key, rounded away from zero to a multiple of `step`.

    At a `halfway` level, every other pair of neighbouring bins is already joined.

    `inverse` is 1 / `step`.
    """
    cell = np.ceil(abs(key) * inverse)
    pair = np.ceil(cell / 2)
    if halfway and pair != 2 * np.floor(pair / 2):
        cell = 2 * pair
    return math.copysign(cell * step, key) + 0.0


@strict_kernel
def snap_to_edges(keys: Floats, level: int) -> Floats:
    """Return the edge of each key's bin at this level."""
    step, inverse, halfway = _steps(level)
    edges = np.empty(len(keys))
    for i in range(len(keys)):
        edges[i] = _edge(keys[i], step, inverse, halfway)
    return edges


@strict_kernel
def coarsen(edges: Floats, starts: Ints, levels: Ints, rooms: Ints) -> tuple[Floats, Ints, Ints]:
    """Raise each column's level until its bins fit its room. Return new edges, starts and levels.

    Column j has the rising edges `edges[starts[j]:starts[j + 1]]`, the level `levels[j]` at least,
    and room for `rooms[j]` bins.
    """
    kept, new_starts, new_levels = np.empty(len(edges)), np.zeros_like(starts), levels.copy()
    for j in range(len(levels)):
        low, high, at = levels[j], LEVELS - 1, new_starts[j]
        level = low  # A binary search, which tries the likeliest answer first.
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
def find_bins(keys: Floats, level: int, edges: Floats) -> Ints:
    """Return each key's bin among one column's rising `edges`, or -1 if its edge is not there."""
    keys = snap_to_edges(keys, level)
    bins, span = np.zeros(len(keys), np.int64), len(edges)
    if not span:
        return bins - 1
    # All the binary searches take each step together, so that none waits for its memory.
    while span > 1:
        half = span // 2
        for i in range(len(keys)):
            bins[i] += half * (edges[np.uint64(bins[i] + half)] <= keys[i])
        span -= half
    for i in range(len(keys)):
        if edges[np.uint64(bins[i])] != keys[i]:
            bins[i] = -1
    return bins


@strict_kernel
def count_rows(
    bins: Shorts, weights: Ints, runs: Ints, axes: Ints, shapes: Ints, offsets: Ints, counts: Ints
) -> None:
    """Add rows, which are sorted by class, to the histograms in `counts`, (classes, cells).

    One class of one histogram is counted at a time, so that it stays in the cache.

    bins : (columns + 1, rows), each cell's bin. The last line is zeros, for the axis -1.
    weights : (rows,), in whole units.
    runs : (classes + 1,). Class k has the rows `runs[k]:runs[k + 1]`.
    axes, shapes : (histograms, 3), the columns of each histogram, and their numbers of bins.
    offsets : where each histogram starts among the cells.
    """
    places = np.empty(bins.shape[1], np.uint32)
    for k in range(len(runs) - 1):
        start, stop = runs[k], runs[k + 1]
        if start == stop:
            continue
        amounts = weights[start:stop]
        for h in range(len(axes)):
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
    """Add histograms from `counts` to those in `out`, which have other bins.

    counts, out : (classes, cells).
    offsets, targets : (histograms,), where each starts in `counts` and in `out`.
    axes : (histograms, 3), the columns of each.
    starts, moves : bin b of column j goes to bin `moves[starts[j] + b]`, or is dropped if that is
        -1.
    shapes : (histograms, 3), the numbers of bins in `out`.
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
