"""How many rows some histograms stand for, if rows were weighted or repeated.

A solve draws about one stand-in for each distinct row. One for each unit of a large weight would
repeat rows, and the trees would trust them too far. Too few would lose the rows that weigh little.
"""

import numpy as np

from ovig.arrays import Ints
from ovig.sums.histograms import UNIT
from ovig.sums.marginals import Marginals

# The weights of single rows show in a histogram with at least the first number of filled cells.
# With more than the second, some cell is likely to hold only one row.
_FEW_CELLS, _MANY_CELLS = 20, 200
# How many of the fullest histograms are examined for that.
_EXAMINED = 8


def rows_behind(marginals: Marginals, k: int) -> tuple[float, bool]:
    """Return about how many rows class k's counts are worth, and whether their weights were uneven.

    The fullest histogram, if it is mostly empty, shows what single rows weigh.
    """
    counts, offsets, shapes = marginals.counts[k], marginals.offsets, marginals.shapes
    filled = np.add.reduceat(counts > 0, offsets[:-1], dtype=np.int64)
    fullest = np.argsort(-filled, kind="stable")[:_EXAMINED]
    tables = [counts[offsets[h] : offsets[h + 1]].reshape(shapes[h, 1:]) for h in fullest]
    cells = np.sort(tables[0][tables[0] > 0]).tolist() or [UNIT]
    total, light = sum(cells), cells[len(cells) // 10]
    # Kish's effective sample size of the cells serves where the weights are far below 1.
    plain = float(max(total / UNIT, total**2 / sum(count * count for count in cells)))
    if not _FEW_CELLS <= len(cells) < tables[0].size / 2:
        return plain, False
    # Rows of weight 1 leave whole counts, and among many cells some hold only one.
    is_whole = not any(count % UNIT for count in cells)
    lone = [*map(_lone_cells, tables)]
    if is_whole and min(np.median(own) for own in lone) <= UNIT:
        return plain, False
    if any(count % cells[0] for count in cells) or len(cells) > _MANY_CELLS:
        if light == cells[0] == np.median(lone[0]):
            return float(total / light), False
        # Rows that share a cell pass for one heavy row, so the highest figure is the nearest.
        return max(len(cells), *(total * len(own) / int(own.sum()) for own in lone)), True
    return (float(total / light) if light > UNIT or light == cells[0] else plain), False


def _lone_cells(table: Ints) -> Ints:
    """Return the counts in the sparse part of a pair's histogram, where rows seldom share cells."""
    filled = table > 0
    lone = filled & (np.outer(filled.sum(axis=1), filled.sum(axis=0)) < filled.sum() / 3)
    return np.asarray(table[lone if lone.sum() >= _FEW_CELLS else filled])
