"""Loops over grids and histograms. `sums/grid.py` says what keys, levels, edges and rooms are."""

import math

import numpy as np

from ovig.arrays import Floats, Ints, Shorts
from ovig.kernels.compiling import strict_kernel

# Level 0 has steps of 2**-_FINEST, which separate any two keys. The last level keeps only the sign.
_FINEST = 330
LEVELS = 2 * (_FINEST + 86)
# A table of a column's steps is worth making if it has at most this many for each key to be found.
_TABLE_STEPS = 4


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
def bin_centres(edges: Floats, level: int) -> Floats:
    """Return the key in the middle of each bin, given the bins' edges at this level."""
    step, inverse, halfway = _steps(level)
    centres = edges.copy()
    for i, edge in enumerate(edges):
        if edge:
            half = math.copysign(step / 2, edge)
            is_joined = halfway and _edge(edge - 3 * half, step, inverse, halfway) == edge
            centres[i] -= 2 * half if is_joined else half
    return centres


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
    # Edges are whole numbers of steps. If those are few, a table of them all is quicker than a
    # search. The last edge is left out of it, since a gap's is far from the rest.
    inverse, first, last = _steps(level)[1], edges[0], edges[-1]
    reach = (edges[max(span - 2, 0)] - first) * inverse + 1
    if reach < _TABLE_STEPS * len(keys):
        table = np.full(int(reach) + 1, -1, np.int32)
        for b in range(span - 1):
            table[int((edges[b] - first) * inverse)] = b
        for i in range(len(keys)):
            place = (keys[i] - first) * inverse
            found = table[np.uint64(place if 0 <= place < reach else reach)]
            bins[i] = span - 1 if keys[i] == last else found
        return bins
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
    axes, shapes : (histograms, a multiple of 3), the columns of each, and their numbers of bins.
    offsets : where each histogram starts among the cells.
    """
    places = np.empty(bins.shape[1], np.uint32)
    for k in range(len(runs) - 1):
        start, stop = runs[k], runs[k + 1]
        if start == stop:
            continue
        amounts = weights[start:stop]
        for h in range(len(axes)):
            # Three axes are taken at once, from the last to the first, so a pair needs one pass.
            last, stride = axes.shape[1] - 1, 1
            for z in range(last, 0, -3):
                if z < last and axes[h, z] < 0:
                    break
                a, b = bins[axes[h, z - 2], start:stop], bins[axes[h, z - 1], start:stop]
                c, step = bins[axes[h, z], start:stop], np.uint32(stride)
                line = np.uint32(stride * shapes[h, z])
                plane = np.uint32(line * shapes[h, z - 1])
                stride = plane * shapes[h, z - 2]
                if z == last:
                    for i in range(len(amounts)):
                        places[i] = a[i] * plane + b[i] * line + c[i]
                else:
                    for i in range(len(amounts)):
                        places[i] += np.uint32(a[i] * plane + b[i] * line + c[i] * step)
            cells = counts[k, offsets[h] :]
            for i in range(len(amounts)):
                cells[places[i]] += amounts[i]


@strict_kernel
def rebin(
    counts: Ints,
    offsets: Ints,
    axes: Ints,
    starts: Ints,
    moves: Ints,
    strides: Ints,
    targets: Ints,
    out: Ints,
) -> None:
    """Add histograms from `counts` to those in `out`, which have other bins or fewer axes.

    counts, out : (classes, cells).
    offsets, targets : (histograms,), where each starts in `counts` and in `out`.
    axes : (histograms, axes), the columns of each in `counts`.
    starts, moves : bin b of column j goes to bin `moves[starts[j] + b]`, or is dropped if that is
        -1.
    strides : like `axes`. The step in `out` along each axis, or 0 to add its bins together.
    """
    places = np.zeros(1, np.int64)
    for h in range(len(axes)):
        size = 1
        for j in axes[h]:
            size *= starts[j + 1] - starts[j] if j >= 0 else 1
        if size > len(places):
            places = np.empty(2 * size, np.int64)
        # Each cell's place in `out` is built up from the last axis. A dropped cell's is negative.
        places[0], done = 0, 1
        for z in range(axes.shape[1] - 1, -1, -1):
            j = axes[h, z]
            if j < 0 or size == 0:
                break
            for b in range(starts[j + 1] - starts[j] - 1, -1, -1):
                move = moves[starts[j] + b]
                shift, block = move * strides[h, z] if move >= 0 else -(2**40), places[b * done :]
                for c in range(done):
                    block[c] = places[c] + shift
            done *= starts[j + 1] - starts[j]
        for k in range(len(counts)):
            cells, into = counts[k, offsets[h] :], out[k, targets[h] :]
            for c in range(size):
                if cells[c] and places[c] >= 0:
                    into[np.uint64(places[c])] += cells[c]
