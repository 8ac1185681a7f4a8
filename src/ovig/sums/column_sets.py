"""Which sets of columns get a joint histogram. The sets are drawn from hashes of the names.

Each function returns one line for each set, as `Marginals.axes` has them. A set that is chosen
from more columns, or from columns with more values, always lies within one that is chosen from
fewer. So its counts can be added up from those of any part of the rows.

Saved models depend on every rule here.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from ovig.arrays import Flags, Ints, Keys
from ovig.hashing import mix
from ovig.sums.grid import Grid
from ovig.sums.rooms import GROUP_ROOM, MOST_GROUPS

NO_AXIS = -1
"""Pads the columns of a smaller set, in front. As an axis of a histogram, it has one bin."""

GROUP_AXES = 15
"""The length of a group's line. No group is longer, and counting takes the axes in threes."""

# What a column of many values counts as. It is more than the column's room, so that three of them
# fill a group. A table of nothing else is served as well by its triples, and so has no groups.
_MANY_VALUES = 24


def every_set(width: int, size: int) -> Ints:
    """Return every set of `size` columns out of `width`, for a size of at most three."""
    axes = np.full((1, 3), NO_AXIS)
    for _ in range(size):
        rows, last = np.nonzero(axes[:, 2:] < np.arange(width))
        axes = np.column_stack([axes[rows, 1:], last])
    return axes


def lowest_sets(keys: Keys, size: int, most: int) -> Ints:
    """Return the `most` pairs or triples whose names hash lowest. `keys` has the names' hashes."""
    return _lowest_sets(keys.tobytes(), size, most)


@lru_cache(8)
def _lowest_sets(keys: bytes, size: int, most: int) -> Ints:
    """Do the work of `lowest_sets`, whose keys are given as bytes so that they can be cached."""
    names = np.frombuffer(keys, np.uint64)
    every = every_set(len(names) if most else 0, size)
    if len(every) <= most:
        return every
    return every[np.sort(np.argpartition(mix(*names[every[:, -size:]].T), most)[:most])]


def has_few_values(singles: Grid) -> Flags:
    """Return which columns have so few values that each keeps a bin of its own in a group."""
    few: Flags = (singles.levels == 0) & (singles.sizes <= GROUP_ROOM)
    return few


def choose_groups(
    keys: Keys, singles: Grid, cells: float, held: Iterable[Ints] = (), new: Flags | None = None
) -> Ints:
    """Return the groups: sets of as many columns as fit in a histogram of so many `cells`.

    Each of `MOST_GROUPS` hashes puts the columns in an order, and its group is the longest prefix
    of that order which fits. A group that lies within another is left out.

    keys : the hashes of the columns' names.
    singles : the grid of the single columns, which shows how many values each has.
    held : the groups of each model that the counts must come from. A prefix ends where it would no
        longer lie within one group of each.
    new : the columns that those models lack. Their rows all have one bin there, so a group may
        take these columns freely.
    """
    # The number of bins could fall as a column gets more values, so the values are counted.
    sizes = np.where(has_few_values(singles), np.maximum(singles.sizes, 2), _MANY_VALUES)
    if len(keys) < 3 or np.sort(sizes)[:3].prod() * 2 > cells:
        return np.zeros((0, GROUP_AXES), np.int64)
    new = np.zeros(len(keys), bool) if new is None else new
    holdings = tuple(np.ascontiguousarray(axes, np.int64).tobytes() for axes in held)
    return _groups(keys.tobytes(), tuple(sizes.tolist()), cells, holdings, new.tobytes())


@lru_cache(32)
def _groups(
    keys: bytes, sizes: tuple[int, ...], cells: float, held: tuple[bytes, ...], new: bytes
) -> Ints:
    """Do the work of `choose_groups`, with arrays as bytes so that they can be cached."""
    width, is_new = len(sizes), np.frombuffer(new, bool)
    hashes = mix(np.arange(MOST_GROUPS)[:, None], np.frombuffer(keys, np.uint64))
    orders = np.argsort(hashes, axis=1, kind="stable")[:, :GROUP_AXES]
    order_sizes = np.array(sizes, float)[orders]
    taken = order_sizes.cumprod(axis=1) <= cells
    for holding in held:
        covers = members(np.frombuffer(holding, np.int64).reshape(-1, GROUP_AXES), width) | is_new
        within = np.logical_and.accumulate(covers.T[orders], axis=1).any(axis=2)
        # Up to two old columns can be had from the pairs.
        taken &= within | ((~is_new[orders]).cumsum(axis=1) <= 2)
    # A prefix of three is worth keeping only if a column that comes later could still join it.
    lengths, has_room = taken.sum(axis=1), 2 * order_sizes[:, :3].prod(axis=1) <= cells
    axes = np.full((MOST_GROUPS, GROUP_AXES), NO_AXIS)
    axes[:, : orders.shape[1]] = np.where(taken, orders, NO_AXIS)
    groups = np.unique(np.sort(axes[(lengths >= 3) & has_room], axis=1), axis=0)
    return np.asarray(groups[contains(groups, groups, width).sum(axis=0) == 1])


def members(axes: Ints, width: int) -> Flags:
    """Return (sets, width): whether each of the sets has each column."""
    has = np.zeros((len(axes), width + 1), bool)
    np.put_along_axis(has, axes, True, axis=1)
    return has[:, :width]


def contains(larger: Ints, smaller: Ints, width: int) -> Flags:
    """Return whether each of the `larger` sets has all the columns of each of the `smaller`."""
    lacks, has = ~members(larger, width), members(smaller, width)
    within: Flags = lacks.astype(np.float32) @ has.T.astype(np.float32) == 0
    return within
