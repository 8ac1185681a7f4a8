"""The loops of the cell head."""

import math

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import kernel
from ovig.kernels.lanes import LINE, aligned, load, multiply_add, peek, poke, store

BUCKET_BITS = 12
"""The cells of one grid share 2¹² counts for each class. Saved models depend on it."""

_MOST_DENSE_CLASSES = 32


@kernel
def locate(
    numbers: Floats, categories: Ints, fineness: Floats, offsets: Floats, multipliers: Ints
) -> Ints:
    """(rows, grids): each row's bucket, numbered on from grid to grid.

    A cell's hash is a sum over columns, so their order is irrelevant, and a zero, a gap or a
    multiplier of 0 adds nothing. `multipliers` is (2, number columns + string columns, grids).
    """
    width, grids = fineness.shape
    buckets = np.zeros((len(numbers), grids), np.int64)
    for t in range(len(numbers)):
        hashes = buckets[t]
        for j in range(width):
            x = numbers[t, j]
            if abs(x) > 0:
                size, sign = math.log(abs(x)), 1 if x > 0 else -1
                for g in range(grids):
                    step = np.int64(np.floor(size * fineness[j, g] + offsets[j, g]))
                    hashes[g] += step * multipliers[0, j, g] + sign * multipliers[1, j, g]
        for j in range(categories.shape[1]):
            for g in range(grids):
                hashes[g] += categories[t, j] * multipliers[0, width + j, g]
        for g in range(grids):
            stirred = (hashes[g] ^ (hashes[g] >> 29)) * 0x2545F4914F6CDD1D
            hashes[g] = (g << BUCKET_BITS) + ((stirred >> 40) & (2**BUCKET_BITS - 1))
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
