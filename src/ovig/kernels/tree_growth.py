"""The steps of gradient boosting, on features that have been coded as small integers.

A feature's *code* is 0 for a gap, and otherwise counts its bins from 1. The trees are grown leaf by
leaf from histograms of gradients, as in LightGBM (Ke et al., 2017), on a sample of the rows that
favours large gradients (Ibragimov and Gusev, 2019).

A gradient and its hessian are rounded to whole numbers and *packed* into the two halves of one
64-bit integer. One addition then sums both, and the sums are exact on any machine.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Bytes, Floats, Ints, Keys, Singles
from ovig.kernels.compiling import strict_kernel, strict_loop
from ovig.kernels.random_bits import random_bits
from ovig.kernels.tree_walk import Trees

MOST_LEAVES = 128
"""The most leaves of a tree, so that a byte can number its nodes."""

_HESSIAN_BITS = 2**32 - 1
# Newton's step for a rare class can be huge, so no leaf's score may be larger than this.
_LONGEST_STEP = 2.0
_LEAST_HESSIAN = np.float32(1e-3)
_ROWS_AT_ONCE = 4096

# The unit of the packed sums, the penalty, and the least and greatest score that a leaf may have.
_Terms = tuple[np.float32, np.float32, np.float32, np.float32]


class Rules(NamedTuple):
    """How a tree is to grow."""

    sizes: Ints
    """How many codes each feature has, with that of a gap."""
    directions: Ints
    """For each feature, 1 if the score may only rise with it, -1 if only fall, and else 0."""
    leaves: int
    rate: float
    penalty: float
    """The L2 penalty on the leaves' scores."""
    node_share: float
    """The chance that a node may use one of its tree's features."""


@strict_kernel
def set_codes(values: Floats, cuts: Floats, codes: Bytes) -> None:
    """Set the code of each value of one feature, given the rising thresholds between its bins."""
    codes[:], span = 0, len(cuts)
    # All the binary searches take each step together, so that none waits on a guessed branch.
    while span:
        half = (span + 1) // 2
        for i in range(len(values)):
            codes[i] += half * (cuts[np.uint64(codes[i] + half - 1)] < values[i])
        span -= half
    for i in range(len(values)):
        codes[i] = 0 if np.isnan(values[i]) else codes[i] + 1


@strict_kernel
def set_chances(scores: Singles, chances: Singles) -> None:
    """Set `chances` to the softmax of `scores`. Both are (classes, rows).

    The exponential is a power of a short series, since libraries differ in its last bit.
    """
    highest, totals = scores[0].copy(), np.zeros(scores.shape[1], np.float32)
    for k in range(1, len(scores)):
        for i in range(len(highest)):
            highest[i] = max(highest[i], scores[k, i])
    one = np.float32(1)
    for k in range(len(scores)):
        for i in range(len(highest)):
            x = max(scores[k, i] - highest[i], np.float32(-30)) * np.float32(1 / 64)
            power = one + x * (one + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
            for _ in range(6):
                power *= power
            chances[k, i] = power
            totals[i] += power
    for k in range(len(scores)):
        for i in range(len(highest)):
            chances[k, i] /= totals[i]


@strict_kernel
def _sampled(
    chances: Singles, is_own: Bytes, weights: Singles, state: Keys
) -> tuple[NDArray[np.uint32], Ints, float]:
    """Draw the rows for one tree. Return them, their packed gradients, and what 1 stands for there.

    A row whose gradient and hessian are of the mean size, or larger, is always drawn. Any other has
    a chance in proportion to its size, by which its values are then divided. So most rows that are
    already classed well are passed over, without any bias.
    """
    count = len(chances)
    gradients, hessians = np.empty(count, np.float32), np.empty(count, np.float32)
    total, learned = np.int64(0), 0
    for i in range(count):
        p = chances[i]
        gradients[i], hessians[i] = weights[i] * (p - is_own[i]), weights[i] * (p - p * p)
        total += np.int64((abs(gradients[i]) + hessians[i]) * np.float32(2**24))
        learned += weights[i] > 0
    certain = np.float32((total + 1) / 2**24 / learned)
    rows, found = np.empty(count + 1, np.uint32), 0
    step, local = certain / np.float32(2**32), state.copy()
    for i in range(count):
        rows[found] = i
        found += np.float32(random_bits(local)) * step < abs(gradients[i]) + hessians[i]
    state[0] = local[0]
    # No row counts for more than its own size plus `certain`, so no sum can pass 2**30.
    unit = ((total + count) / 2**24 + found * certain) / 2**30
    packed = np.empty(found, np.int64)
    for n in range(found):
        g, h = gradients[rows[n]], hessians[rows[n]]
        scale = max(certain / (abs(g) + h), np.float32(1)) * np.float32(1 / unit)
        packed[n] = (np.int64(np.rint(g * scale)) << 32) + np.int64(np.rint(h * scale))
    return rows[:found], packed, float(unit)


@strict_loop
def _fill_histograms(
    codes: Bytes, chosen: Ints, starts: Ints, rows: NDArray[np.uint32], packed: Ints, out: Ints
) -> None:
    """Sum the packed gradients of `rows` by the codes of each `chosen` feature, into `out`.

    The histogram of `chosen[n]` begins at `starts[n]`.
    """
    out[: starts[-1]] = 0
    last = len(chosen) - len(chosen) % 4
    for n in range(0, last, 4):  # Four features at once share the reading of the rows.
        a, b = codes[chosen[n]], codes[chosen[n + 1]]
        c, d = codes[chosen[n + 2]], codes[chosen[n + 3]]
        w, x = out[starts[n] :], out[starts[n + 1] :]
        y, z = out[starts[n + 2] :], out[starts[n + 3] :]
        for i in range(len(rows)):
            row, both = rows[i], packed[i]
            w[a[row]] += both
            x[b[row]] += both
            y[c[row]] += both
            z[d[row]] += both
    for n in range(last, len(chosen)):
        a, w = codes[chosen[n]], out[starts[n] :]
        for i in range(len(rows)):
            w[a[rows[i]]] += packed[i]


@strict_kernel
def _leaf(packed: int, terms: _Terms) -> tuple[np.float32, np.float32]:
    """Return the best score of a leaf with these packed sums, and how much it lowers the loss."""
    unit, penalty, low, high = terms
    gradient = np.float32(np.int32(packed >> 32)) * unit
    curvature = np.float32(np.int32(packed & _HESSIAN_BITS)) * unit + penalty
    score = min(max(-gradient / curvature, low), high)
    return score, -score * (gradient + gradient + curvature * score)


@strict_kernel
def _best_split(
    histograms: Ints,
    starts: Ints,
    directions: Singles,
    total: int,
    terms: _Terms,
    node_share: float,
    state: Keys,
    space: tuple[Ints, Singles],
) -> tuple[np.float32, int, bool, int]:
    """Return a leaf's best split: its gain, last left bin, way for gaps and left sums.

    The bin is a place in `histograms`, and so has each of `directions`. The way is true if gaps go
    right. `total` is the leaf's packed sums, and `space` is scratch.
    """
    (lefts, gains), size, has_gaps = space, starts[-1], False
    for n in range(len(starts) - 1):
        # A feature that this node may not use has nothing on the left, and so no split.
        is_used, running = random_bits(state) < node_share * 2**32, 0
        has_gaps |= histograms[starts[n]] != 0
        for b in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
            running += histograms[b] * is_used
            lefts[b] = running
    unsplit, least = _leaf(total, terms)[1], np.int64(_LEAST_HESSIAN / terms[0]) + 1
    best = np.float32(0), 0, False, 0
    for gaps_go_right in range(1 + has_gaps):
        if gaps_go_right:
            for n in range(len(starts) - 1):
                gaps = lefts[starts[n]]
                for b in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
                    lefts[b] -= gaps
        for b in range(size):
            left, right = lefts[b], total - lefts[b]
            (low, one), (high, other) = _leaf(left, terms), _leaf(right, terms)
            is_sound = (min(left & _HESSIAN_BITS, right & _HESSIAN_BITS) >= least) & (
                directions[b] * (high - low) >= 0
            )
            gains[b] = max(one + other - unsplit, np.float32(0)) if is_sound else np.float32(0)
        # Floats that are not negative have the order of their bits, whose maximum vectorises.
        bits, most, first = gains.view(np.int32), np.int32(0), 0
        for b in range(size):
            most = max(most, bits[b])
        while bits[first] != most:
            first += 1
        if gains[first] > best[0]:
            last = first  # Across empty bins, the split goes in the middle.
            while lefts[last + 1] == lefts[first]:
                last += 1
            best = gains[first], (first + last) // 2, gaps_go_right == 1, lefts[first]
    return best


@strict_loop
def _partition(
    codes: Bytes, code: int, gaps_go_right: bool, rows: NDArray[np.uint32], packed: Ints
) -> int:
    """Move the `rows` that go left at a split to the front, with `packed`. Return their number."""
    lefts = np.uint64(0)
    for i in range(len(rows)):
        row, both = rows[i], packed[i]
        rows[i], packed[i] = rows[lefts], packed[lefts]
        rows[lefts], packed[lefts] = row, both
        lefts += np.uint64((codes[row] <= code) & ((codes[row] != 0) | (not gaps_go_right)))
    return int(lefts)


@strict_kernel
def grow_tree(
    codes: Bytes,
    chosen: Ints,
    chances: Singles,
    is_own: Bytes,
    weights: Singles,
    rules: Rules,
    state: Keys,
    histograms: Ints,
    tree: Trees,
) -> int:
    """Grow a tree for one class into the blank arrays of `tree`, and return its number of nodes.

    Its splits have codes for thresholds, and its covers are left as they were.

    codes : (features, rows).
    chosen : the features that the tree may use.
    chances, is_own : for each row, the class's present probability, and 1 if it is the row's class.
    weights : the rows' weights. A row of weight 0 is not learned.
    state : the random generator's state, which is advanced in place.
    histograms : scratch, of the shape (leaves, the codes of all the features).
    """
    rows, packed, unit = _sampled(chances, is_own, weights, state)
    starts = np.zeros(len(chosen) + 1, np.int64)
    owners = np.empty(histograms.shape[1], np.int64)
    directions = np.empty(histograms.shape[1], np.float32)
    for n, f in enumerate(chosen):
        starts[n + 1] = starts[n] + rules.sizes[f]
        owners[starts[n] : starts[n + 1]] = n
        directions[starts[n] : starts[n + 1]] = rules.directions[f]
    space = np.zeros(starts[-1] + 1, np.int64), np.empty(starts[-1], np.float32)

    # What is known of each node: its run of `rows`, its packed sums, its line of `histograms`, the
    # bounds of its score, and its best split.
    size = 2 * rules.leaves - 1
    firsts, ends, totals, lines, places, left_totals = np.zeros((6, size), np.int64)
    lows, highs, gains = np.zeros((3, size), np.float32)
    ends[0], totals[0], lows[0], highs[0] = len(rows), packed.sum(), -_LONGEST_STEP, _LONGEST_STEP
    _fill_histograms(codes, chosen, starts, rows, packed, histograms[0])
    known, count, step, penalty = 0, 1, np.float32(unit), np.float32(rules.penalty)
    while True:
        for node in range(known, count):
            terms = step, penalty, lows[node], highs[node]
            tree.values[node] = rules.rate * _leaf(totals[node], terms)[0]
            if count < size and ends[node] - firsts[node] > 1:
                own, total = histograms[lines[node]], totals[node]
                split = _best_split(
                    own, starts, directions, total, terms, rules.node_share, state, space
                )
                gains[node], places[node], tree.gaps_go_right[node], left_totals[node] = split
        node = int(gains[:count].argmax())
        if count == size or gains[node] <= 0:
            return count
        left, right, known, count = count, count + 1, count, count + 2
        n, first, end = owners[places[node]], firsts[node], ends[node]
        f, code, gains[node] = chosen[n], places[node] - starts[n], 0
        tree.features[node], tree.children[node], tree.values[node] = f, left, code
        way, run = tree.gaps_go_right[node], slice(first, end)
        middle = first + _partition(codes[f], code, way, rows[run], packed[run])
        firsts[left], ends[left], firsts[right], ends[right] = first, middle, middle, end
        totals[left], totals[right] = left_totals[node], totals[node] - left_totals[node]
        if histograms[lines[node], starts[n]] == 0:  # A gap that was not seen follows most rows.
            tree.gaps_go_right[node] = end - middle > middle - first
        lows[left:count], highs[left:count] = lows[node], highs[node]
        if rules.directions[f]:
            # Every later leaf stays on its own side of the mean, so the whole tree is monotonic.
            terms = step, penalty, lows[node], highs[node]
            mean = (_leaf(totals[left], terms)[0] + _leaf(totals[right], terms)[0]) / np.float32(2)
            lower, upper = (left, right) if rules.directions[f] > 0 else (right, left)
            highs[lower], lows[upper] = mean, mean
        # Only the smaller child is counted. The larger has what is left of the parent's histograms.
        small, large = (left, right) if middle - first < end - middle else (right, left)
        lines[small], lines[large], run = count // 2, lines[node], slice(firsts[small], ends[small])
        counted, rest = histograms[lines[small]], histograms[lines[large]]
        _fill_histograms(codes, chosen, starts, rows[run], packed[run], counted)
        for b in range(starts[-1]):
            rest[b] -= counted[b]


@strict_kernel
def add_coded_scores(trees: Trees, codes: Bytes, scores: Singles, counts_rows: bool) -> None:
    """Add to `scores`, (classes, rows), the answers of trees that have codes for thresholds.

    `codes` is (features, rows). With `counts_rows`, the rows are also added to the trees' covers.
    Each split is applied to a whole block of rows at once, which vectorises where a walk cannot.
    """
    roots, outputs, features, children, values, gaps_go_right, covers = trees
    nodes, leaves = np.empty(_ROWS_AT_ONCE, np.uint8), np.empty(2 * MOST_LEAVES, np.float32)
    for start in range(0, codes.shape[1], _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, codes.shape[1] - start)
        for tree in range(len(outputs)):
            root, own = roots[tree], scores[outputs[tree], start:]
            nodes[:count] = 0
            for node in range(roots[tree + 1] - root):
                leaves[node] = values[root + node]
                if children[root + node]:
                    column, here = codes[features[root + node], start:], np.uint8(node)
                    code, left = np.uint8(values[root + node]), np.uint8(children[root + node])
                    right = np.uint8(left + 1)
                    of_gap = right if gaps_go_right[root + node] else left
                    for i in range(count):
                        child = right if column[i] > code else left
                        child = of_gap if column[i] == 0 else child
                        nodes[i] = child if nodes[i] == here else nodes[i]
            for i in range(count):
                own[i] += leaves[nodes[i]]
            if counts_rows:
                for i in range(count):
                    covers[np.uint64(root + nodes[i])] += 1
                for node in range(roots[tree + 1] - 1, root - 1, -1):
                    if children[node]:
                        covers[node] = covers[root + children[node] :][:2].sum()
