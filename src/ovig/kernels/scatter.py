"""Learning a batch with no gaps: means, scatters and powers in one visit to each row.

A tile is some rows of one class, copied into panels of `PANEL` columns that stay in cache. Lanes
past the last column hold whatever followed in memory, and nothing is taken from them.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import helper, kernel
from ovig.kernels.lanes import (
    LINE,
    PANEL,
    aligned,
    load,
    multiply_add,
    peek,
    prefetch,
    store,
    zeros,
)
from ovig.kernels.moment_loops import fingerprint, finite, moved_powers

_TILE = 120
# A panel has one more row, which carries the rows learned before to the new mean (Chan's rule).
_SPAN = (_TILE + 1) * PANEL


@helper
def _gather(rows: Floats, chosen: Ints, tile: Floats) -> None:
    width = rows.shape[1]
    panels = -(-width // PANEL)
    for t in range(len(chosen)):
        source = chosen[t] * width
        if source + panels * PANEL <= rows.size:
            for p in range(panels):
                store(tile, p * _SPAN + t * PANEL, load(rows, source + p * PANEL, PANEL))
        else:
            for j in range(width):
                tile[j // PANEL * _SPAN + t * PANEL + j % PANEL] = peek(rows, source + j)


@helper
def _sum_values(tile: Floats, weights: Floats, marks: Floats, sums: Floats) -> None:
    """Sum each column about its first value, then its fingerprints and their squares."""
    size = sums.shape[1]
    for first in range(0, size, PANEL):
        panel = first // PANEL * _SPAN
        for i in range(len(weights) * PANEL):
            marks[i] = fingerprint(peek(tile, panel + i))
        origin, values = load(tile, panel, PANEL), zeros(PANEL)
        fingerprints, squares = zeros(PANEL), zeros(PANEL)
        for t in range(len(weights)):
            weight, mark = peek(weights, t), load(marks, t * PANEL, PANEL)
            away = multiply_add(-1.0, origin, load(tile, panel + t * PANEL, PANEL))
            values = multiply_add(weight, away, values)
            fingerprints = multiply_add(weight, mark, fingerprints)
            squares = multiply_add(multiply_add(weight, mark, -0.0), mark, squares)
        store(sums, first, values)
        store(sums, size + first, fingerprints)
        store(sums, 2 * size + first, squares)


@helper
def _centre(tile: Floats, roots: Floats, sums: Floats) -> None:
    """Make each row √weight·(row - `sums[0]`), and sum its powers into the other two."""
    size = sums.shape[1]
    for first in range(0, size, PANEL):
        mean, cubes, fourths = load(sums, first, PANEL), zeros(PANEL), zeros(PANEL)
        for t in range(len(roots)):
            place = first // PANEL * _SPAN + t * PANEL
            away = multiply_add(-1.0, mean, load(tile, place, PANEL))
            scaled = multiply_add(peek(roots, t), away, -0.0)
            store(tile, place, scaled)
            square = multiply_add(scaled, away, -0.0)
            cubes = multiply_add(square, scaled, cubes)
            fourths = multiply_add(square, square, fourths)
        store(sums, size + first, cubes)
        store(sums, 2 * size + first, fourths)


@helper
def _add_products(tile: Floats, filled: int, products: Floats, rows: Floats, ahead: Ints) -> None:
    """Add the lower half of the tile's Gram matrix, fetching the rows `ahead` meanwhile."""
    width = rows.shape[1]
    size = -(-width // PANEL) * PANEL
    blocks = max(1, (width + 3) // 4 * (size // PANEL + 1) // 2)
    fetched, each = 0, -(-len(ahead) // blocks)
    for first in range(0, width, PANEL):
        right = first // PANEL * _SPAN
        for i in range(first, width, 4):
            for t in range(fetched, min(fetched + each, len(ahead))):
                for j in range(0, width + LINE - 1, LINE):
                    prefetch(rows, ahead[t] * width + min(j, width - 1))
            fetched += each
            left, place = i // PANEL * _SPAN + i % PANEL, i * size + first
            a, b = load(products, place, PANEL), load(products, place + size, PANEL)
            c, d = load(products, place + 2 * size, PANEL), load(products, place + 3 * size, PANEL)
            for t in range(0, filled * PANEL, PANEL):
                row = load(tile, right + t, PANEL)
                a = multiply_add(peek(tile, left + t), row, a)
                b = multiply_add(peek(tile, left + t + 1), row, b)
                c = multiply_add(peek(tile, left + t + 2), row, c)
                d = multiply_add(peek(tile, left + t + 3), row, d)
            store(products, place, a)
            store(products, place + size, b)
            store(products, place + 2 * size, c)
            store(products, place + 3 * size, d)


@kernel
def add_tiles(
    rows: Floats,
    order: Ints,
    starts: Ints,
    weights: Floats,
    count: Floats,
    present: Floats,
    mean: Floats,
    scatter: Floats,
    fingerprints: Floats,
    powers: Floats,
) -> Ints:
    """Learn the rows, which `group_by_class` has ordered. Gives back those of tiles with a gap."""
    width = rows.shape[1]
    size = -(-width // PANEL) * PANEL
    tile, marks, products = aligned(size // PANEL * _SPAN), aligned(_SPAN), aligned(size * size)
    sums, taken, roots = np.zeros((3, size)), np.empty(_TILE), np.empty(_TILE)
    left, left_count = np.empty(len(order), np.int64), 0
    for k in range(len(count)):
        for start in range(starts[k], starts[k + 1], _TILE):
            stop = min(start + _TILE, starts[k + 1])
            filled, weight, gaps = stop - start, 0.0, False
            for t in range(filled):
                taken[t] = weights[order[start + t]]
                roots[t] = np.sqrt(taken[t])
                weight += taken[t]
            _gather(rows, order[start:stop], tile)
            _sum_values(tile, taken[:filled], marks, sums)
            for j in range(width):
                gaps |= np.isnan(sums[0, j])
            if gaps:
                for t in range(start, stop):
                    left[left_count] = order[t]
                    left_count += 1
                continue

            before = count[k]
            count[k] += weight
            for j in range(width):
                place = j // PANEL * _SPAN + j % PANEL
                own = tile[place] + sums[0, j] / weight
                shift = (mean[k, j] - own) * (weight / count[k]) if before > 0 else 0.0
                mean[k, j] = sums[0, j] = mean[k, j] - shift if before > 0 else own
                present[k, j] = count[k]
                fingerprints[k, 0, j] += sums[1, j]
                fingerprints[k, 1, j] += sums[2, j]
                tile[place + filled * PANEL] = np.sqrt(before) * shift
                squares = scatter[k, j, j] + products[j * size + j]
                powers[k, 0, j], powers[k, 1, j] = moved_powers(
                    before, squares, powers[k, 0, j], powers[k, 1, j], shift
                )
            _centre(tile, roots[:filled], sums)
            for j in range(width):
                powers[k, 0, j] = finite(powers[k, 0, j] + sums[1, j])
                powers[k, 1, j] = finite(powers[k, 1, j] + sums[2, j])
            _add_products(tile, filled + 1, products, rows, order[stop : stop + _TILE])

        for i in range(width if starts[k + 1] > starts[k] else 0):
            for j in range(i + 1):
                scatter[k, j, i] = scatter[k, i, j] = scatter[k, i, j] + products[i * size + j]
                products[i * size + j] = 0.0
    return left[:left_count]
