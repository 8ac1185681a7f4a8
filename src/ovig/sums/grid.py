"""Bins for a table's columns that depend on the set of values alone, never on their order.

Each cell becomes a *key*: a number's signed fourth root, which suits even spreads and heavy tails
alike, or a category's hash, which is negative if the category is prose. A *level* rounds keys away
from zero to the *edges* of their bins, and each level joins bins of the one before. A column's
*room* is the most bins that it may have, and it takes the first level at which its occupied bins
fit. More rows can only raise that level, so any two grids can be coarsened to a common one.

A plan fixes its bins instead, and joins them into runs of its own choosing. Such a column has the
level `RUNS`, at which a bin holds every key from the edge before it up to its own.

Saved models depend on every rule here.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, is_close_in_float32, nearest
from ovig.hashing import text_keys
from ovig.kernels import histogram_loops as kernels
from ovig.sums.tokens import is_prose
from ovig.tables.columns import Columns
from ovig.tables.table import Coded, Table

GAP_KEY = 2.0**100
"""The key of a gap. It is above every other key, and is an edge at every level."""

RUNS = -1
"""The level of a column whose edges were given outright. It cannot be coarsened."""


def column_order(columns: Columns) -> Ints:
    """Return the places in `columns.names`, in an order that depends on the names alone."""
    return np.argsort(columns.all_keys, kind="stable")


def number_keys(numbers: Floats) -> Floats:
    """Return the key of each number or gap."""
    keys = np.abs(numbers)  # The later steps are in place, since allocating takes longer.
    np.copysign(np.sqrt(np.sqrt(keys, out=keys), out=keys), numbers, out=keys)
    return np.fmin(keys, GAP_KEY, out=keys)


def keys_of(table: Table, order: Ints) -> Floats:
    """Return (columns, rows): the key of each cell, with the columns in `order`."""
    numbers, places = table.dense().T, np.argsort(order)
    keys = np.empty((len(order), len(table)))
    keys[places[: len(numbers)]] = number_keys(numbers)
    for place, column in zip(places[len(numbers) :], table.strings, strict=True):
        keys[place] = category_keys(column)
    return keys


def category_keys(column: Coded) -> Floats:
    """Return the key of each cell of a string column."""
    column = column.compact()
    return np.asarray(np.append(keys_of_categories(column.values), GAP_KEY)[column.codes])


def keys_of_categories(names: Sequence[str]) -> Floats:
    """Return the key of each of these categories."""
    hashes: Floats = (text_keys(names) >> np.uint64(12)) + 1.0
    hashes[np.array([*map(is_prose, names)], bool)] *= -1
    return hashes


def numbers_of(keys: Floats) -> Floats:
    """Return the numbers that have these keys, to within rounding, and NaN for `GAP_KEY`."""
    return np.where(keys == GAP_KEY, np.nan, np.copysign(np.square(np.square(keys)), keys))


class Grid(NamedTuple):
    """The occupied bins of every column.

    Column j has the rising edges `edges[starts[j]:starts[j + 1]]`, at the level `levels[j]`.
    """

    edges: Floats
    starts: Ints
    levels: Ints

    @classmethod
    def of(cls, columns: Sequence[Floats], levels: Ints) -> "Grid":
        """Build a grid from each column's edges and level."""
        return cls(np.concatenate([[], *columns]), np.cumsum([0, *map(len, columns)]), levels)

    @property
    def sizes(self) -> Ints:
        """The number of bins in each column."""
        return np.diff(self.starts)

    def cells(self, axes: Ints) -> int:
        """Return how many cells one class has in the histograms of these sets of columns."""
        return int(np.append(self.sizes, 1)[axes].prod(axis=1).sum())

    def column(self, j: int) -> Floats:
        """Return the edges of column j."""
        return self.edges[self.starts[j] : self.starts[j + 1]]

    def columns(self) -> list[Floats]:
        """Return the edges of each column."""
        return [self.column(j) for j in range(len(self.levels))]

    def equals(self, other: "Grid") -> bool:
        """Return whether both grids have the same bins and levels."""
        return all(map(np.array_equal, self, other))

    def locate(self, j: int, keys: Floats) -> Ints:
        """Return each key's bin in column j, or -1 if the grid has no bin for it."""
        edges = self.column(j)
        if self.levels[j] != RUNS:
            return kernels.find_bins(keys, self.levels[j], edges)
        bins = edges.searchsorted(keys)
        return np.where(bins < len(edges), bins, -1)

    def numbers(self, j: int) -> Floats:
        """Return the number in the middle of each bin of column j, and NaN for that of a gap."""
        edges = self.column(j)
        centres = kernels.bin_centres(edges, self.levels[j])
        return numbers_of(np.where(edges == GAP_KEY, GAP_KEY, centres))

    def restore_digits(self, j: int, numbers: Floats) -> Floats:
        """Return the numbers, with any that just misses column j's bins moved into the nearest.

        While a column has few values each has a bin of its own, which a rounded copy would miss.
        """
        numbers, edges = numbers.copy(), self.column(j)
        missed = np.flatnonzero(self.locate(j, number_keys(numbers)) < 0)
        if len(missed) and len(edges):
            given = numbers[missed]
            edge = numbers_of(nearest(edges, number_keys(given)))
            # A fourth power is rounded, so the edge's own key may be a float or two away. An edge
            # is the outer end of its bin, so the last guess serves a miss at the inner end.
            guesses = [edge + steps * np.spacing(edge) for steps in (0, -1, 1, -2, 2)]
            for guess in reversed([*guesses, given * (1 + 2.0**-24)]):
                fits = (self.locate(j, number_keys(guess)) >= 0) & is_close_in_float32(given, guess)
                numbers[missed[fits]] = guess[fits]
        return numbers

    def bin_map(self, target: "Grid") -> Ints:
        """Return, for each of `edges`, its bin within its column of `target`, or -1.

        `target` must be no finer than this grid.
        """
        found = (target.locate(j, edges) for j, edges in enumerate(self.columns()))
        return np.concatenate([np.zeros(0, np.int64), *found])

    def coarsened(self, rooms: Ints, levels: Ints) -> "Grid":
        """Return the finest grid in which column j has at most `rooms[j]` bins.

        No column's level is lower, and so finer, than in this grid or in `levels`.
        """
        levels = np.maximum(self.levels, levels)
        return Grid(*kernels.coarsen(self.edges, self.starts, levels, rooms))

    def with_keys(self, keys: Sequence[Floats]) -> "Grid":
        """Return a grid at the same levels that has bins for more keys of each column.

        The result may have more bins than a column has room for.

        `keys[j]` has the keys to add to column j.
        """
        columns = self.columns()
        for j, more in enumerate(keys):
            if len(more):
                columns[j] = np.union1d(columns[j], kernels.snap_to_edges(more, self.levels[j]))
        return Grid.of(columns, self.levels)

    def keep_edges(self, kept: Flags) -> "Grid":
        """Return the grid with only those of `edges` that are `kept`."""
        return Grid(self.edges[kept], np.append(0, kept.cumsum())[self.starts], self.levels)

    def check_levels(self, width: int) -> None:
        """Raise `ValueError` unless each of `width` columns has a level."""
        levels = self.levels
        if levels.shape != (width,) or ((levels < 0) | (levels >= kernels.LEVELS)).any():
            raise ValueError("a grid's levels do not fit its columns")

    def check(self, width: int) -> None:
        """Raise `ValueError` unless this is a grid of `width` columns."""
        self.check_levels(width)
        sound = (
            self.starts.shape == (width + 1,)
            and self.edges.shape == (self.starts[-1],)
            and self.starts[0] == 0
            and (self.sizes >= 0).all()
            and (np.abs(self.edges) <= GAP_KEY).all()
            and self.equals(self.coarsened(self.sizes, self.levels))
            and all((np.diff(edges) > 0).all() for edges in self.columns())
        )
        if not sound:
            raise ValueError("a grid's edges do not fit its columns")
