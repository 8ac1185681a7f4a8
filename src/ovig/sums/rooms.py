"""How the memory of `boosted` is shared out among its kinds of histogram.

A column's *room* is the most bins that it may have in one kind. No limit here rises with more
classes, columns or values, so a model that grows only ever has to add its counts up into fewer.
Saved models depend on these constants.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags

LEAST_ROOM = 4
"""The room that a column always has: enough for either sign, for zero and for a gap."""

PLAIN_ROOM = 1024
"""The room that suits a number column alone, unless its values crowd into a few of the bins."""

FINE_ROOM = 16_384
"""The room that is kept for a number column alone, so that outliers leave bins for the rest."""

GROUP_ROOM = 16
"""The largest room of a column in a group."""

MOST_GROUPS, MOST_TRIPLES = 512, 400
"""The most groups and triples that are counted."""

MOST_COLUMNS = 4096
"""The most columns of a table. Choosing among the pairs of more would take too long."""

# Rooms come in steps, so that one class or column more or less seldom changes them.
_ROOMS = sorted({m << e for m in (4, 5, 6, 7) for e in range(15)} - {5 << 14, 6 << 14, 7 << 14})
# The largest rooms: in a pair, in a triple, and in a triple if the table has at most five columns.
_PAIR_ROOM, _TRIPLE_ROOM, _FEW_TRIPLES_ROOM = 320, 24, 64
# A table of more columns than this has too many sets of them for triples or groups to be of use.
_WIDEST = 128
# With more cells than this in a class, counting leaves the cache and the trees gain little.
_PAIR_CELLS = _TRIPLE_CELLS = 2**22
# The most cells that one group may be given, and the fewest that are worth counting.
_GROUP_CELLS, _LEAST_GROUP_CELLS = 2**14, 2**7


class BinLimits(NamedTuple):
    """The most bins that a column may have in each kind of histogram, and the most histograms."""

    singles: int
    """0 if even the coarsest single columns do not fit."""
    pairs: int
    triples: int
    """0 if there is no space for triples."""
    most_pairs: int
    """If a table has more pairs of columns than this, only so many of them are counted."""

    @staticmethod
    @lru_cache(64)
    def of(classes: int, width: int, budget: int) -> "BinLimits":
        """Return the limits under which so many classes and columns fit in `budget` bytes."""
        for_singles, for_pairs, for_triples = _shares(_cells_in_class(classes, budget))
        single = _room(for_singles, 1, width, _ROOMS[-1])
        pair = _room(for_pairs, 2, math.comb(width, 2), min(single, _PAIR_ROOM))
        most = _FEW_TRIPLES_ROOM if width <= 5 else _TRIPLE_ROOM if width <= _WIDEST else 0
        triple = _room(for_triples, 3, min(math.comb(width, 3), MOST_TRIPLES), min(pair, most))
        return BinLimits(single, max(pair, LEAST_ROOM), triple, for_pairs // LEAST_ROOM**2)


def group_cells(classes: int, has_few_values: Flags, budget: int) -> int:
    """Return the most cells that one group may have, or 0 if there is no space for groups.

    The groups get what the other kinds cannot need. That is most where columns have few values,
    which is also where groups help most. `has_few_values` flags the columns that have at most
    `GROUP_ROOM` values.
    """
    width, cells = len(has_few_values), _cells_in_class(classes, budget)
    if not BinLimits.of(classes, width, budget).triples:
        return 0
    alone, in_pair, in_triple = (
        np.where(has_few_values, GROUP_ROOM, room)
        for room in (_ROOMS[-1], _PAIR_ROOM, _FEW_TRIPLES_ROOM)
    )
    largest_triple = np.sort(in_triple)[-3:].prod()
    needs = [
        alone.sum(),
        (in_pair.sum() ** 2 - in_pair @ in_pair) // 2,
        min(math.comb(width, 3), MOST_TRIPLES) * largest_triple,
    ]
    each = (cells - 1 - int(np.minimum(needs, _shares(cells)).sum())) // MOST_GROUPS
    return 0 if each < _LEAST_GROUP_CELLS else min(1 << each.bit_length() - 1, _GROUP_CELLS)


def _cells_in_class(classes: int, budget: int) -> int:
    """Return how many counts each class may have in `budget` bytes."""
    return budget // 8 // max(classes, 2)


def _shares(cells: int) -> tuple[int, int, int]:
    """Return how many of a class's `cells` its singles, its pairs and its triples may take."""
    return cells // 8, min(cells // 2, _PAIR_CELLS), min(cells * 3 // 8, _TRIPLE_CELLS)


def _room(cells: int, order: int, histograms: int, most: int) -> int:
    """Return the largest room, up to `most`, at which so many histograms fit in `cells`, or 0.

    `order` is the number of columns in each of them.
    """
    return max((r for r in _ROOMS if r <= most and histograms * r**order <= cells), default=0)
