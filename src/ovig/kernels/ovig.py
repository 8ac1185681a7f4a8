"""Algorithm 2's row loop, on the `sheets`.

Published sheets seldom change, so rows are scored a tile at a time, with one row in each lane.
After a mistake, only the class that changed scores the tile again. A live sheet is not read until
then, so its rows queue up and go in together, while it is in cache.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import inlined, kernel
from ovig.kernels.lanes import (
    WIDE_REGISTERS,
    aligned,
    load,
    multiply_add,
    peek,
    pluck,
    poke,
    store,
    zeros,
)
from ovig.kernels.sheets import COUNT, HALF_LOG_DET, absorb, pad, publish, whiten

# Four sums of this many lanes fill half the registers.
_TILE = 32 if WIDE_REGISTERS else 8
_LONGEST_QUEUE = 32
# A row of weight w is tested again after each unit of it, as w copies would be, this many times.
_MOST_RETESTS = 100


@inlined
def _fill_tile(rows: Floats, start: int, tile: Floats) -> int:
    """Put a row in each lane, and give their number. A call's only row is just padded."""
    if len(rows) == 1:
        pad(rows, 0, tile, 0)
        return 1
    filled = min(_TILE, rows.shape[0] - start)
    for lane in range(filled):
        for j in range(rows.shape[1]):
            poke(tile, j * _TILE + lane, pluck(rows, (start + lane) * rows.shape[1] + j))
    return int(filled)


@inlined
def _score_tile(
    sheets: Floats, k: int, width: int, tile: Floats, centred: Floats, densities: Floats
) -> None:
    """Class k's log density for each lane, less the constant that all classes share."""
    size = sheets.shape[2]
    factor = k * (size + 3) * size
    mean, pivots, numbers = (
        factor + size * size,
        factor + (size + 1) * size,
        factor + (size + 2) * size,
    )
    for j in range(width):
        column = load(tile, j * _TILE, _TILE)
        store(centred, j * _TILE, multiply_add(-1.0, peek(sheets, mean + j), column))
    distance = zeros(_TILE)
    for i in range(0, width, 4):
        # Four rows of U at once. The diagonal is 1, so each sum starts as its own column.
        a, b = load(centred, i * _TILE, _TILE), load(centred, (i + 1) * _TILE, _TILE)
        c, d = load(centred, (i + 2) * _TILE, _TILE), load(centred, (i + 3) * _TILE, _TILE)
        row = factor + i * size
        d = multiply_add(peek(sheets, row + 3 * size + i + 2), c, d)
        d = multiply_add(peek(sheets, row + 3 * size + i + 1), b, d)
        d = multiply_add(peek(sheets, row + 3 * size + i), a, d)
        c = multiply_add(peek(sheets, row + 2 * size + i + 1), b, c)
        c = multiply_add(peek(sheets, row + 2 * size + i), a, c)
        b = multiply_add(peek(sheets, row + size + i), a, b)
        for j in range(i):  # Each column that is loaded feeds four sums.
            column = load(centred, j * _TILE, _TILE)
            a = multiply_add(peek(sheets, row + j), column, a)
            b = multiply_add(peek(sheets, row + size + j), column, b)
            c = multiply_add(peek(sheets, row + 2 * size + j), column, c)
            d = multiply_add(peek(sheets, row + 3 * size + j), column, d)
        distance = multiply_add(multiply_add(peek(sheets, pivots + i), a, 0.0), a, distance)
        distance = multiply_add(multiply_add(peek(sheets, pivots + i + 1), b, 0.0), b, distance)
        distance = multiply_add(multiply_add(peek(sheets, pivots + i + 2), c, 0.0), c, distance)
        distance = multiply_add(multiply_add(peek(sheets, pivots + i + 3), d, 0.0), d, distance)
    half_log_det = peek(sheets, numbers + HALF_LOG_DET)
    store(densities, k * _TILE, multiply_add(-0.5, distance, half_log_det))


@inlined
def _score_alone(
    sheets: Floats, k: int, width: int, row: Floats, work: Floats, densities: Floats
) -> None:
    """`_score_tile` for a call with one padded row, which would leave all the other lanes idle."""
    size = sheets.shape[2]
    whiten(sheets, k, width, row, 0, work)
    distance = 0.0
    for i in range(width):
        distance += sheets[k, size + 1, i] * peek(work, size + i) ** 2
    densities[k * _TILE] = sheets[k, size + 2, HALF_LOG_DET] - 0.5 * distance


@inlined
def _is_mistake(densities: Floats, lane: int, log_counts: Floats, truth: int) -> bool:
    """Whether eq. 1 picks another class. A tie goes to the first."""
    own = peek(densities, truth * _TILE + lane) + log_counts[truth]
    beaten = own == -np.inf
    for k in range(len(log_counts)):
        rival = pluck(densities, k * _TILE + lane) + peek(log_counts, k)
        beaten |= (rival > own) | ((rival == own) & (k < truth))
    return bool(beaten)


@kernel
def _drain(
    live: Floats,
    k: int,
    width: int,
    queue: Floats,
    weights: Floats,
    queued: Ints,
    beta0: float,
    work: Floats,
) -> None:
    """Put class k's queued rows into its live sheet, in the order in which they came."""
    for i in range(queued[k]):
        place = (k * weights.shape[1] + i) * live.shape[2]
        absorb(live, k, width, queue, place, weights[k, i], beta0, work)
    queued[k] = 0


@kernel
def test_then_train(
    rows: Floats,
    classes: Ints,
    weights: Floats,
    live: Floats,
    published: Floats,
    beta0: float,
    v0: float,
    always: bool,
    scores: Floats,
) -> None:
    """Algorithm 2. Each row's scores, taken before it is learned, go to `scores` if it has rows."""
    (n, width), (class_count, _, size) = rows.shape, live.shape
    tile, centred = aligned(size * _TILE), aligned(size * _TILE)
    densities, work = aligned(class_count * _TILE), aligned(3 * size)
    depth = min(1 + n // class_count, _LONGEST_QUEUE)
    queue, queue_weights = aligned(class_count * depth * size), np.empty((class_count, depth))
    queued = np.zeros(class_count, np.int64)
    counts, log_counts = np.empty(class_count), np.empty(class_count)
    for k in range(class_count):
        counts[k] = live[k, size + 2, COUNT]
        log_counts[k] = np.log(counts[k])
    for start in range(0, n, _TILE):
        filled = _fill_tile(rows, start, tile)
        # The classes from `first` to `last` have yet to score this tile as they are now.
        t, first, last = start, 0, class_count
        left, retests = weights[t], 0
        while t < start + filled:
            for k in range(first, last):
                if n == 1:
                    _score_alone(published, k, width, tile, work, densities)
                else:
                    _score_tile(published, k, width, tile, centred, densities)
            truth, lane = classes[t], t - start
            if len(scores) and retests == 0:
                for k in range(class_count):
                    scores[t, k] = pluck(densities, k * _TILE + lane) + peek(log_counts, k)
            mistake = not always and _is_mistake(densities, lane, log_counts, truth)
            weight = min(left, 1.0) if mistake and retests < _MOST_RETESTS else left
            pad(rows, t, queue, (truth * depth + queued[truth]) * size)
            queue_weights[truth, queued[truth]] = weight
            queued[truth] += 1
            counts[truth] += weight
            log_counts[truth] = np.log(counts[truth])
            if mistake or always or queued[truth] == depth:
                _drain(live, truth, width, queue, queue_weights, queued, beta0, work)
            first = last = truth
            if mistake or always:
                publish(live, published, truth, width, v0)
                last += 1
            left, retests = left - weight, retests + 1
            if left <= 0:
                t += 1
                left, retests = weights[min(t, n - 1)], 0
    for k in range(class_count):
        if queued[k]:
            _drain(live, k, width, queue, queue_weights, queued, beta0, work)


@kernel
def score(rows: Floats, published: Floats, counts: Floats, scores: Floats) -> None:
    """Eqs 1-2 for every row, with nothing learned."""
    (n, width), (class_count, _, size) = rows.shape, published.shape
    tile, centred = aligned(size * _TILE), aligned(size * _TILE)
    densities = aligned(class_count * _TILE)
    for start in range(0, n, _TILE):
        filled = _fill_tile(rows, start, tile)
        for k in range(class_count):
            if n == 1:
                _score_alone(published, k, width, tile, centred, densities)
            else:
                _score_tile(published, k, width, tile, centred, densities)
            log_count = np.log(counts[k])
            for lane in range(filled):
                scores[start + lane, k] = pluck(densities, k * _TILE + lane) + log_count
