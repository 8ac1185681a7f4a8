"""Learning a large batch with no gaps: means, scatters and powers in one visit to each row.

A *tile* is some rows of one class, copied so that they stay in cache. It is a flat array of
*panels*, each of which holds `PANEL` columns of every row. Lanes past the last column hold whatever
followed in memory, and no result is taken from them. "Padded" below means D rounded up to whole
panels.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import helper, kernel
from ovig.kernels.lanes import (
    LINE,
    PANEL,
    aligned_zeros,
    load,
    multiply_add,
    peek,
    prefetch,
    store,
    zeros,
)
from ovig.kernels.moment_loops import MomentSums, fingerprint, finite_or_zero, shift_powers

_TILE_ROWS = 120
# A panel has one more row, which carries the rows learned before to the new mean (Chan's rule).
_PANEL_SIZE = (_TILE_ROWS + 1) * PANEL


@helper
def _copy_to_tile(rows: Floats, chosen: Ints, tile: Floats) -> None:
    """Copy the `chosen` rows into `tile`."""
    width = rows.shape[1]
    panels = -(-width // PANEL)
    for t in range(len(chosen)):
        source = chosen[t] * width
        if source + panels * PANEL <= rows.size:
            for p in range(panels):
                store(tile, p * _PANEL_SIZE + t * PANEL, load(rows, source + p * PANEL, PANEL))
        else:  # A whole vector would be read past the end of `rows`.
            for j in range(width):
                tile[j // PANEL * _PANEL_SIZE + t * PANEL + j % PANEL] = peek(rows, source + j)


@helper
def _sum_values(tile: Floats, weights: Floats, marks: Floats, sums: Floats) -> None:
    """Write three weighted sums for each column of the tile to `sums`, (3, padded).

    They are of the values less the column's first, of their fingerprints, and of the fingerprints'
    squares. `marks` is scratch space for one panel.

    `weights` has the weight of each of the tile's rows.
    """
    size = sums.shape[1]
    for first in range(0, size, PANEL):
        panel = first // PANEL * _PANEL_SIZE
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
def _centre_tile(tile: Floats, roots: Floats, sums: Floats) -> None:
    """Replace each row of the tile by √weight · (row - mean), and sum its higher powers.

    `roots` has each √weight. `sums` is (3, padded): the mean is read from its first line, and the
    weighted sums of third and fourth powers are written to the other two.
    """
    size = sums.shape[1]
    for first in range(0, size, PANEL):
        mean, cubes, fourths = load(sums, first, PANEL), zeros(PANEL), zeros(PANEL)
        for t in range(len(roots)):
            place = first // PANEL * _PANEL_SIZE + t * PANEL
            away = multiply_add(-1.0, mean, load(tile, place, PANEL))
            scaled = multiply_add(peek(roots, t), away, -0.0)
            store(tile, place, scaled)
            square = multiply_add(scaled, away, -0.0)
            cubes = multiply_add(square, scaled, cubes)
            fourths = multiply_add(square, square, fourths)
        store(sums, size + first, cubes)
        store(sums, 2 * size + first, fourths)


@helper
def _add_products(
    tile: Floats, filled: int, products: Floats, rows: Floats, next_rows: Ints
) -> None:
    """Add the Gram matrix of the tile's first `filled` rows to `products`.

    That is a flat (padded, padded) array, of which only the lower triangle is complete. Meanwhile
    the rows that the next tile needs, whose numbers are `next_rows`, are prefetched.
    """
    width = rows.shape[1]
    size = -(-width // PANEL) * PANEL
    blocks = max(1, (width + 3) // 4 * (size // PANEL + 1) // 2)
    fetched, per_block = 0, -(-len(next_rows) // blocks)
    for first in range(0, width, PANEL):
        right = first // PANEL * _PANEL_SIZE
        for i in range(first, width, 4):
            for t in range(fetched, min(fetched + per_block, len(next_rows))):
                for j in range(0, width + LINE - 1, LINE):
                    prefetch(rows, next_rows[t] * width + min(j, width - 1))
            fetched += per_block
            left, place = i // PANEL * _PANEL_SIZE + i % PANEL, i * size + first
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
    rows: Floats, order: Ints, starts: Ints, weights: Floats, moments: MomentSums, powers: Floats
) -> Ints:
    """Add the rows to the sums in place, a tile at a time. Return the numbers of the rows left out.

    A tile that has any gap is left out whole. `order` and `starts` are from
    `count_loops.group_by_class`. The other arguments are as in `moment_loops`, with a full scatter,
    and the sums must not have had a gap.
    """
    count, present, mean, scatter, fingerprints = moments
    width = rows.shape[1]
    size = -(-width // PANEL) * PANEL
    tile, marks, products = (
        aligned_zeros(size // PANEL * _PANEL_SIZE),
        aligned_zeros(_PANEL_SIZE),
        aligned_zeros(size * size),
    )
    sums, tile_weights, roots = np.zeros((3, size)), np.empty(_TILE_ROWS), np.empty(_TILE_ROWS)
    skipped, skipped_count = np.empty(len(order), np.int64), 0
    for k in range(len(count)):
        if starts[k] == starts[k + 1]:
            continue
        for start in range(starts[k], starts[k + 1], _TILE_ROWS):
            stop = min(start + _TILE_ROWS, starts[k + 1])
            filled, weight, gaps = stop - start, 0.0, False
            for t in range(filled):
                tile_weights[t] = weights[order[start + t]]
                roots[t] = np.sqrt(tile_weights[t])
                weight += tile_weights[t]
            _copy_to_tile(rows, order[start:stop], tile)
            _sum_values(tile, tile_weights[:filled], marks, sums)
            for j in range(width):
                gaps |= np.isnan(sums[0, j])
            if gaps:
                for t in range(start, stop):
                    skipped[skipped_count] = order[t]
                    skipped_count += 1
                continue

            before = count[k]
            count[k] += weight
            for j in range(width):
                place = j // PANEL * _PANEL_SIZE + j % PANEL
                tile_mean = tile[place] + sums[0, j] / weight
                shift = (mean[k, j] - tile_mean) * (weight / count[k]) if before > 0 else 0.0
                mean[k, j] = sums[0, j] = mean[k, j] - shift if before > 0 else tile_mean
                present[k, j] = count[k]
                fingerprints[k, 0, j] += sums[1, j]
                fingerprints[k, 1, j] += sums[2, j]
                tile[place + filled * PANEL] = np.sqrt(before) * shift
                squares = scatter[k, j, j] + products[j * size + j]
                powers[k, 0, j], powers[k, 1, j] = shift_powers(
                    before, squares, powers[k, 0, j], powers[k, 1, j], shift
                )
            _centre_tile(tile, roots[:filled], sums)
            for j in range(width):
                powers[k, 0, j] = finite_or_zero(powers[k, 0, j] + sums[1, j])
                powers[k, 1, j] = finite_or_zero(powers[k, 1, j] + sums[2, j])
            _add_products(tile, filled + 1, products, rows, order[stop : stop + _TILE_ROWS])

        for i in range(width):
            for j in range(i + 1):
                scatter[k, j, i] = scatter[k, i, j] = scatter[k, i, j] + products[i * size + j]
                products[i * size + j] = 0.0
    return skipped[:skipped_count]
