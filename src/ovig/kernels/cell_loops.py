"""The loops of the default model's cell head, which counts classes in the cells of random grids."""

import math

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import in_place, inlined, kernel
from ovig.kernels.lanes import LINE, aligned_zeros, load, multiply_add, peek, poke, store

BUCKET_BITS = 12
"""The cells of one grid share 2¹² counts for each class. Saved models depend on it."""

_MOST_DENSE_CLASSES = 32
_TILE_ROWS = 128
_BIAS = 2**31


@inlined
def _biased_floor(x: float) -> int:
    """Return floor(x) + `_BIAS`.

    It is read off a mantissa, because AVX2 cannot convert a vector of floats to 64-bit integers.
    """
    return int(np.float64(np.floor(x) + (2.0**52 + _BIAS)).view(np.int64) & (2**32 - 1))


@kernel
def find_buckets(
    numbers: Floats, categories: Ints, fineness: Floats, offsets: Floats, multipliers: Ints
) -> Ints:
    """Return (rows, grids): the bucket that each row's cell hashes to in each grid.

    Grid g has the buckets from `g << BUCKET_BITS` on. Along a number column, the cell of x is its
    sign and its step, floor(log|x| · fineness + offset). A cell's hash is a sum over the columns,
    so their order is irrelevant, and a zero, a gap or a multiplier of 0 adds nothing.

    numbers : (rows, number columns).
    categories : (rows, string columns), a hash of each string, or 0 for a gap.
    fineness, offsets : (number columns, grids). The offsets are in [0, 1).
    multipliers : (2, number columns + string columns, grids). The first plane multiplies the steps
        and the categories, and the second the signs.
    """
    rows, (width, grids) = len(numbers), fineness.shape
    buckets, tile_rows = np.empty((rows, grids), np.int64), min(rows, _TILE_ROWS)
    # The inner loops run over a tile of rows, so they vectorise, and a grid can skip a column.
    hashes, logs, values = (
        np.empty((grids, tile_rows), np.int64),
        np.empty(tile_rows),
        np.empty(tile_rows),
    )
    for start in range(0, rows, _TILE_ROWS):
        filled = min(_TILE_ROWS, rows - start)
        for g in range(grids):
            for t in range(filled):
                hashes[g, t] = 0
        for j in range(width):
            for t in range(filled):
                x = values[t] = numbers[start + t, j]
                logs[t] = math.log(abs(x)) if abs(x) > 0 else 0.0
            for g in range(grids):
                per_step, per_sign = multipliers[0, j, g], multipliers[1, j, g]
                scale, offset, bias = fineness[j, g], offsets[j, g], _BIAS * per_step
                if not (per_step or per_sign):
                    continue
                for t in range(filled):
                    side = per_sign if values[t] > 0 else -per_sign if values[t] < 0 else 0
                    step = _biased_floor(logs[t] * scale + offset)
                    hashes[g, t] += step * per_step - bias + side
        for t in range(filled):
            row = buckets[start + t]
            for g in range(grids):
                row[g] = hashes[g, t]
            for j in range(categories.shape[1]):
                for g in range(grids):
                    row[g] += categories[start + t, j] * multipliers[0, width + j, g]
            for g in range(grids):
                mixed = (row[g] ^ (row[g] >> 29)) * 0x2545F4914F6CDD1D
                row[g] = (g << BUCKET_BITS) + ((mixed >> 40) & (2**BUCKET_BITS - 1))
    return buckets


@in_place
def summarise_buckets(
    buckets: Ints, weights: Floats, starts: Ints, votes: Floats, agreement: Floats
) -> None:
    """Turn the counts of the cells into votes, and measure how well each grid groups the classes.

    `buckets` and `weights` have an entry for each (bucket, class) that has rows, sorted by bucket.
    The results are written to three arrays of zeros:

    starts : (all buckets + 1,). Bucket b has the entries `starts[b]:starts[b + 1]`.
    votes : (entries,), each entry's weight over 1 + the weight of its bucket.
    agreement : (3, grids), three sums over the rows that share their bucket with others: of 1, of
        the share of those others that have the row's class, and of the number of those others.
    """
    start, next_bucket = 0, 0
    while start < len(weights):
        bucket, stop = buckets[start], start
        rows, same_class = 0.0, 0.0
        while stop < len(weights) and buckets[stop] == bucket:
            rows += weights[stop]
            same_class += weights[stop] * max(weights[stop] - 1, 0.0)
            stop += 1
        for i in range(start, stop):
            votes[i] = weights[i] / (rows + 1)
        # With fractional weights, sharing a bucket with other rows is a matter of degree.
        others, grid = max(rows - 1, 0.0), bucket >> BUCKET_BITS
        agreement[0, grid] += rows * min(others, 1.0)
        agreement[1, grid] += same_class / max(others, 1.0)
        agreement[2, grid] += rows * others
        while next_bucket <= bucket:
            starts[next_bucket] = start
            next_bucket += 1
        start = stop
    for bucket in range(next_bucket, len(starts)):
        starts[bucket] = len(weights)


def add_votes(
    buckets: Ints, starts: Ints, classes: Ints, votes: Floats, trust: Floats, out: Floats
) -> None:
    """Add to `out`, (rows, classes), the votes in each row's buckets.

    buckets : (rows, grids), from `find_buckets`.
    starts, votes : from `summarise_buckets`.
    classes : (entries,), the class that each of `votes` is for.
    trust : (grids,), the weight of each grid's votes.
    """
    is_dense = len(out) >= 2**BUCKET_BITS and out.shape[1] <= _MOST_DENSE_CLASSES
    add = _add_dense_votes if is_dense else _add_sparse_votes
    add(buckets, starts, classes, votes, trust, out)


@in_place
def _add_sparse_votes(
    buckets: Ints, starts: Ints, classes: Ints, votes: Floats, trust: Floats, out: Floats
) -> None:
    """Do what `add_votes` does, by going through each bucket's own entries."""
    for t in range(len(out)):
        for g in range(len(trust)):
            for i in range(starts[buckets[t, g]], starts[buckets[t, g] + 1]):
                out[t, classes[i]] += trust[g] * votes[i]


@kernel
def _add_dense_votes(
    buckets: Ints, starts: Ints, classes: Ints, votes: Floats, trust: Floats, out: Floats
) -> None:
    """Do what `add_votes` does, for many rows.

    Each grid in turn becomes a dense table, which stays in cache and needs no branch.
    """
    rows, class_count = out.shape
    stride = -(-class_count // LINE) * LINE
    table, sums = aligned_zeros(stride << BUCKET_BITS), aligned_zeros(rows * stride)
    for g in range(len(trust)):
        first = g << BUCKET_BITS
        table[:] = 0.0
        for cell in range(2**BUCKET_BITS):
            for i in range(starts[first + cell], starts[first + cell + 1]):
                poke(table, cell * stride + classes[np.uint64(i)], peek(votes, i))
        for t in range(rows):
            source = (buckets[t, g] - first) * stride
            for k in range(0, stride, LINE):
                cell_votes, so_far = load(table, source + k, LINE), load(sums, t * stride + k, LINE)
                store(sums, t * stride + k, multiply_add(trust[g], cell_votes, so_far))
    for t in range(rows):
        for k in range(class_count):
            out[t, k] += sums[t * stride + k]
