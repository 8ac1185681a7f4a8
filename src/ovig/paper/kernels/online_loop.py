"""The row loop of Algorithm 2, on the precision factors that `factors` describes.

Published factors seldom change, so rows are scored a tile at a time. A tile is a few rows,
transposed so that each row is in one lane of a vector. After a mistake, only the class that changed
scores the tile again. A live factor is not read until then, so its rows queue up and go in
together, while it is in cache.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import helper, inlined, kernel
from ovig.kernels.lanes import (
    WIDE_REGISTERS,
    aligned_zeros,
    load,
    multiply_add,
    peek,
    peek_scalar,
    poke,
    store,
    zeros,
)
from ovig.paper.kernels.factors import (
    COUNT,
    HALF_LOG_DET,
    absorb,
    absorb_block,
    pad,
    publish,
    whiten,
)

# The rows in a tile. Four sums of this many lanes fill half the vector registers.
_TILE = 32 if WIDE_REGISTERS else 8
# A queue is absorbed as a block if it has more than `_FEW_ROWS` rows plus one for every 8 columns.
_FEW_ROWS, _LONGEST_QUEUE = 4, 127
# A misclassified row of weight w is learned a unit at a time and tested again, as w copies of it
# would be. After this many retests, the rest of its weight goes in at once.
_MOST_RETESTS = 100
# The determinant's growth is multiplied up to this before its logarithm is taken, to save time.
_LARGEST_GROWTH = 1e6


@inlined
def _allocate(n: int, size: int, classes: int, more: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return scratch space for a tile, its centred copy, the densities, and `more` numbers.

    All four are views of one array, because allocating is much of the cost of a call with one row.
    n is the number of rows in the call.
    """
    span = size * (_TILE if n > 1 else 3)
    scratch = aligned_zeros(2 * span + classes * _TILE + more)
    return scratch, scratch[span:], scratch[2 * span :], scratch[2 * span + classes * _TILE :]


@inlined
def _fill_tile(rows: Floats, start: int, tile: Floats) -> int:
    """Copy the rows from `start` into the tile's lanes, and return how many there were.

    If the call has only one row, it is padded instead of being transposed.
    """
    if len(rows) == 1:
        pad(rows, 0, tile, 0)
        return 1
    filled = min(_TILE, rows.shape[0] - start)
    for lane in range(filled):
        for j in range(rows.shape[1]):
            poke(tile, j * _TILE + lane, peek_scalar(rows, (start + lane) * rows.shape[1] + j))
    return int(filled)


@inlined
def _score_tile(
    factors: Floats, k: int, width: int, tile: Floats, centred: Floats, densities: Floats
) -> None:
    """Write class k's log density for each lane to `densities`, which is (classes, `_TILE`).

    The constant that all classes share is left out. `centred` is scratch space.
    """
    size = factors.shape[2]
    base = k * (size + 3) * size
    mean = base + size * size
    pivots, numbers = mean + size, mean + 2 * size
    for j in range(width):
        column = load(tile, j * _TILE, _TILE)
        store(centred, j * _TILE, multiply_add(-1.0, peek(factors, mean + j), column))
    distance = zeros(_TILE)
    for i in range(0, width, 4):
        # Four rows of U at once. The diagonal is 1, so each sum starts as its own column.
        a, b = load(centred, i * _TILE, _TILE), load(centred, (i + 1) * _TILE, _TILE)
        c, d = load(centred, (i + 2) * _TILE, _TILE), load(centred, (i + 3) * _TILE, _TILE)
        row = base + i * size
        d = multiply_add(peek(factors, row + 3 * size + i + 2), c, d)
        d = multiply_add(peek(factors, row + 3 * size + i + 1), b, d)
        d = multiply_add(peek(factors, row + 3 * size + i), a, d)
        c = multiply_add(peek(factors, row + 2 * size + i + 1), b, c)
        c = multiply_add(peek(factors, row + 2 * size + i), a, c)
        b = multiply_add(peek(factors, row + size + i), a, b)
        for j in range(i):  # Each column that is loaded feeds four sums.
            column = load(centred, j * _TILE, _TILE)
            a = multiply_add(peek(factors, row + j), column, a)
            b = multiply_add(peek(factors, row + size + j), column, b)
            c = multiply_add(peek(factors, row + 2 * size + j), column, c)
            d = multiply_add(peek(factors, row + 3 * size + j), column, d)
        distance = multiply_add(multiply_add(peek(factors, pivots + i), a, 0.0), a, distance)
        distance = multiply_add(multiply_add(peek(factors, pivots + i + 1), b, 0.0), b, distance)
        distance = multiply_add(multiply_add(peek(factors, pivots + i + 2), c, 0.0), c, distance)
        distance = multiply_add(multiply_add(peek(factors, pivots + i + 3), d, 0.0), d, distance)
    half_log_det = peek(factors, numbers + HALF_LOG_DET)
    store(densities, k * _TILE, multiply_add(-0.5, distance, half_log_det))


@inlined
def _score_single_row(
    factors: Floats, k: int, width: int, row: Floats, work: Floats, densities: Floats
) -> None:
    """Write class k's log density of one padded row to its first lane in `densities`.

    It spares the work of a whole tile, whose other lanes would be idle. `work` is scratch space.
    """
    size = factors.shape[2]
    whiten(factors, k, width, row, 0, work)
    distance = 0.0
    for i in range(width):
        distance += factors[k, size + 1, i] * peek(work, size + i) ** 2
    densities[k * _TILE] = factors[k, size + 2, HALF_LOG_DET] - 0.5 * distance


@inlined
def _is_mistake(
    densities: Floats, lane: int, log_counts: Floats, truth: int, scores: Floats, place: int
) -> bool:
    """Return whether eq. 1 gives the row in `lane` another class than `truth`.

    A tie goes to the first class. The row's scores are written to `scores`, from the offset
    `place`.
    """
    own, ties = peek(densities, truth * _TILE + lane) + peek(log_counts, truth), 0
    for k in range(len(log_counts)):
        rival = peek_scalar(densities, k * _TILE + lane) + peek(log_counts, k)
        poke(scores, place + k, rival)
        ties += rival >= own
    # The true class ties with itself, so a count of 1 means that it is strictly ahead.
    for k in range(len(log_counts) if ties > 1 else 0):
        rival = peek(scores, place + k)
        if rival > own or (rival == own and k < truth):
            return True
    return bool(own == -np.inf)


@helper
def _absorb_queue(
    live: Floats, k: int, width: int, rows: Floats, weights: Floats, beta0: float, work: Floats
) -> None:
    """Add class k's queued rows, which are padded, to its live factor."""
    size, growth, count = live.shape[2], 1.0, len(weights)
    if count > _FEW_ROWS + width // 8 and absorb_block(live, k, width, rows, weights, beta0, work):
        return
    for i in range(count):
        growth *= absorb(live, k, width, rows, i * size, weights[i], beta0, work)
        if growth > _LARGEST_GROWTH or i == count - 1:
            live[k, size + 2, HALF_LOG_DET] -= 0.5 * np.log(growth)
            growth = 1.0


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
    """Run Algorithm 2 on the rows, updating the `live` and `published` factors in place.

    A class is published after a mistake on it or, if `always`, after each of its rows. Each row's
    log scores from before it is learned go to `scores`, which is (rows, classes) or else empty.
    """
    (n, width), (class_count, _, size) = rows.shape, live.shape
    # Each class has a queue for `depth` padded rows and their weights.
    depth = min(1 + n // class_count, _LONGEST_QUEUE)
    queues, spare = class_count * depth, size * (size + depth + 6 if depth > _FEW_ROWS else 3)
    tile, centred, densities, rest = _allocate(n, size, class_count, spare + queues * (size + 1))
    work, queue, queue_weights = rest[:spare], rest[spare:], rest[spare + queues * size :]
    queued, by_class = np.zeros(class_count, np.int64), np.empty((3, class_count))
    counts, log_counts, unwanted_scores = by_class[0], by_class[1], by_class[2]
    for k in range(class_count):
        counts[k] = live[k, size + 2, COUNT]
        log_counts[k] = np.log(counts[k])

    def drain(k: int) -> None:
        first, stop, queued[k] = k * depth, k * depth + queued[k], 0
        _absorb_queue(live, k, width, queue[first * size :], queue_weights[first:stop], beta0, work)

    for start in range(0, n, _TILE):
        filled = _fill_tile(rows, start, tile)
        # The classes from `first` to `last` have yet to score this tile as they are now.
        t, first, last = start, 0, class_count
        left, retests = weights[t], 0
        while t < start + filled:
            for k in range(first, last):
                if n == 1:
                    _score_single_row(published, k, width, tile, work, densities)
                else:
                    _score_tile(published, k, width, tile, centred, densities)
            truth, lane = classes[t], t - start
            if len(scores) and retests == 0:
                mistake = _is_mistake(densities, lane, log_counts, truth, scores, t * class_count)
            else:
                mistake = _is_mistake(densities, lane, log_counts, truth, unwanted_scores, 0)
            mistake &= not always
            weight = min(left, 1.0) if mistake and retests < _MOST_RETESTS else left
            pad(rows, t, queue, (truth * depth + queued[truth]) * size)
            queue_weights[truth * depth + queued[truth]] = weight
            queued[truth] += 1
            counts[truth] += weight
            log_counts[truth] = np.log(counts[truth])
            if mistake or always or queued[truth] == depth:
                drain(truth)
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
            drain(k)


@kernel
def score(rows: Floats, published: Floats, counts: Floats, scores: Floats) -> None:
    """Write the rows' log scores by eqs 1-2 to `scores`, (rows, classes), and learn nothing."""
    (n, width), (class_count, _, size) = rows.shape, published.shape
    tile, centred, densities, _ = _allocate(n, size, class_count, 0)
    for start in range(0, n, _TILE):
        filled = _fill_tile(rows, start, tile)
        for k in range(class_count):
            if n == 1:
                _score_single_row(published, k, width, tile, centred, densities)
            else:
                _score_tile(published, k, width, tile, centred, densities)
            log_count = np.log(counts[k])
            for lane in range(filled):
                scores[start + lane, k] = peek_scalar(densities, k * _TILE + lane) + log_count
