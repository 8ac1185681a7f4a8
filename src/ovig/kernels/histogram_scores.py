"""What each histogram says about the classes, so that a solve can spend its work on the best.

The arguments that the functions share describe some `Marginals`:

counts : (classes, cells).
offsets : where each histogram starts among the cells, and where the last ends.
classes : the classes to look at, in the order in which their terms are summed.
scales : for each of those classes, the number of rows that a count of 1 stands for.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import strict_kernel


@strict_kernel
def _in_rows(count: int, scale: float) -> float:
    """Return a count as rows, rounded to 64ths to hide how fractional weights were rounded."""
    return float(np.rint(count * scale * 64) / 64)


@strict_kernel
def class_agreement(
    counts: Ints, offsets: Ints, classes: Ints, scales: Floats, chance: float
) -> Floats:
    """Return, for each histogram, how often rows that share a cell also share their class.

    The result is (3, histograms). The first line has the number of rows that would be classed
    rightly by another row of their cell, less the share `chance` of them. Its mean is 0 if the
    cells tell nothing, however sparse they are. The second line has the number of cells with two
    rows or more, and the third the number with any.
    """
    scores = np.zeros((3, len(offsets) - 1))
    longest = np.diff(offsets).max() if len(offsets) > 1 else 0
    rows, squares = np.empty(longest), np.empty(longest)
    for h in range(len(offsets) - 1):
        size = offsets[h + 1] - offsets[h]
        rows[:size], squares[:size] = 0, 0
        for place, k in enumerate(classes):
            cells, scale = counts[k, offsets[h] :], scales[place]
            for c in range(size):
                own = _in_rows(cells[c], scale)
                rows[c] += own
                squares[c] += own * max(own - 1, 0)
        right, shared, filled = 0.0, 0, 0
        for c in range(size):
            filled += rows[c] > 0
            if rows[c] >= 2:
                right += squares[c] / (rows[c] - 1) - chance * rows[c]
                shared += 1
        scores[0, h], scores[1, h], scores[2, h] = right, shared, filled
    return scores


@strict_kernel
def pair_dependence(
    counts: Ints, offsets: Ints, classes: Ints, scales: Floats, shapes: Ints
) -> Floats:
    """Return, for each pair of columns, how far they depend on each other within the classes.

    The result is (2, pairs): Pearson's χ² less its degrees of freedom, and the standard deviation
    of that under independence. `shapes` has the numbers of bins, as `Marginals.shapes` does.
    """
    scores = np.zeros((2, len(shapes)))
    longest = shapes.max() if len(shapes) else 0
    down, across = np.empty(longest), np.empty(longest)
    for h in range(len(shapes)):
        high, wide, excess, freedom = shapes[h, 1], shapes[h, 2], 0.0, 1
        for place, k in enumerate(classes):
            cells, scale = counts[k, offsets[h] :], scales[place]
            down[:high], across[:wide] = 0, 0
            for a in range(high):
                for b in range(wide):
                    own = _in_rows(cells[a * wide + b], scale)
                    down[a] += own
                    across[b] += own
            total, ratios, lines, columns = 0.0, 0.0, -1, -1
            for b in range(wide):
                columns += across[b] > 0
            for a in range(high):
                total, lines = total + down[a], lines + (down[a] > 0)
                for b in range(wide):
                    own = _in_rows(cells[a * wide + b], scale)
                    if own > 0:
                        ratios += own * own / (down[a] * across[b])
            if total > 0:
                excess += total * (ratios - 1) - lines * columns
                freedom += lines * columns
        scores[0, h], scores[1, h] = excess, np.sqrt(2.0 * freedom)
    return scores
