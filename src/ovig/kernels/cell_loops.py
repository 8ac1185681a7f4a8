"""The loops of the cell head."""

import math

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import inlined, kernel
from ovig.kernels.lanes import LINE, aligned, load, multiply_add, peek, poke, store

BUCKET_BITS = 12
"""The cells of one grid share 2¹² counts for each class. Saved models depend on it."""

_MOST_DENSE_CLASSES = 32
_TILE = 128
_LIFT = 2**31


@inlined
def _lifted_floor(x: float) -> int:
    """floor(x) + `_LIFT`, read off a mantissa: AVX2 cannot convert a vector to 64-bit integers."""
    return int(np.float64(np.floor(x) + (2.0**52 + _LIFT)).view(np.int64) & (2**32 - 1))


@kernel
def locate(
    numbers: Floats, categories: Ints, fineness: Floats, offsets: Floats, multipliers: Ints
) -> Ints:
    """(rows, grids): each row's bucket, numbered on from grid to grid.

    A cell's hash is a sum over columns, so their order is irrelevant, and a zero, a gap or a
    multiplier of 0 adds nothing. `multipliers` is (2, number columns + string columns, grids).
    """
    rows, (width, grids) = len(numbers), fineness.shape
    buckets, most = np.empty((rows, grids), np.int64), min(rows, _TILE)
    # One row in each lane, so that a grid skips a column that it does not take.
    hashes, sizes, signs = np.empty((grids, most), np.int64), np.empty(most), np.empty(most)
    for start in range(0, rows, _TILE):
        filled = min(_TILE, rows - start)
        hashes[:] = 0
        for j in range(width):
            for t in range(filled):
                x = signs[t] = numbers[start + t, j]
                sizes[t] = math.log(abs(x)) if abs(x) > 0 else 0.0
            for g in range(grids):
                per_step, per_sign = multipliers[0, j, g], multipliers[1, j, g]
                scale, offset, lifted = fineness[j, g], offsets[j, g], _LIFT * per_step
                for t in range(filled if per_step or per_sign else 0):
                    side = per_sign if signs[t] > 0 else -per_sign if signs[t] < 0 else 0
                    step = _lifted_floor(sizes[t] * scale + offset)
                    hashes[g, t] += step * per_step - lifted + side
        for t in range(filled):
            row = buckets[start + t]
            for g in range(grids):
                row[g] = hashes[g, t]
            for j in range(categories.shape[1]):
                for g in range(grids):
                    row[g] += categories[start + t, j] * multipliers[0, width + j, g]
            for g in range(grids):
                stirred = (row[g] ^ (row[g] >> 29)) * 0x2545F4914F6CDD1D
                row[g] = (g << BUCKET_BITS) + ((stirred >> 40) & (2**BUCKET_BITS - 1))
    return buckets


@kernel
def survey(buckets: Ints, weights: Floats, grids: int) -> tuple[Ints, Floats, Floats]:
    """From the sorted (bucket, class) counts: where each bucket starts, each count's vote, and
    for each grid three sums over the rows that share a bucket: 1, the share of the others there
    that have the row's class, and the number of those others.
    """
    starts = np.zeros((grids << BUCKET_BITS) + 1, np.int32)
    votes, company = np.empty(len(weights)), np.zeros((3, grids))
    start, reached = 0, 0
    while start < len(weights):
        bucket, stop = buckets[start], start
        rows, alike = 0.0, 0.0
        while stop < len(weights) and buckets[stop] == bucket:
            rows += weights[stop]
            alike += weights[stop] * max(weights[stop] - 1, 0.0)
            stop += 1
        for i in range(start, stop):
            votes[i] = weights[i] / (rows + 1)
        # With fractional weights, having company is a matter of degree.
        others, grid = max(rows - 1, 0.0), bucket >> BUCKET_BITS
        company[0, grid] += rows * min(others, 1.0)
        company[1, grid] += alike / max(others, 1.0)
        company[2, grid] += rows * others
        while reached <= bucket:
            starts[reached] = start
            reached += 1
        start = stop
    for bucket in range(reached, len(starts)):
        starts[bucket] = len(weights)
    return starts, votes, company  # type: ignore[return-value]


@kernel
def add_votes(
    buckets: Ints, starts: Ints, classes: Ints, votes: Floats, trust: Floats, out: Floats
) -> None:
    """Add to `out` the votes in each row's buckets, weighted by the trust in their grids."""
    rows, width = out.shape
    if rows < 2**BUCKET_BITS or width > _MOST_DENSE_CLASSES:
        for t in range(rows):
            for g in range(len(trust)):
                for i in range(starts[buckets[t, g]], starts[buckets[t, g] + 1]):
                    out[t, classes[i]] += trust[g] * votes[i]
        return
    # For many rows, one grid at a time as a dense table: it stays in cache, and needs no branch.
    size = -(-width // LINE) * LINE
    table, sums = aligned(size << BUCKET_BITS), aligned(rows * size)
    for g in range(len(trust)):
        first = g << BUCKET_BITS
        table[:] = 0.0
        for cell in range(2**BUCKET_BITS):
            for i in range(starts[first + cell], starts[first + cell + 1]):
                poke(table, cell * size + classes[np.uint64(i)], peek(votes, i))
        for t in range(rows):
            source = (buckets[t, g] - first) * size
            for k in range(0, size, LINE):
                cell_votes, so_far = load(table, source + k, LINE), load(sums, t * size + k, LINE)
                store(sums, t * size + k, multiply_add(trust[g], cell_votes, so_far))
    for t in range(rows):
        for k in range(width):
            out[t, k] += sums[t * size + k]
