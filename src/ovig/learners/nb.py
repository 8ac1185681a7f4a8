"""Discrete naive Bayes (eq. 8). Every distinct string or number of a column is a category."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ovig.arrays import Flags, Floats, Ints, Keys, State, nest, pick, unnest
from ovig.kernels.naive_bayes import add_column_scores, running_log_counts
from ovig.learners.base import Additive
from ovig.learners.settings import number
from ovig.statistics.counts import Counts
from ovig.statistics.weights import remaining
from ovig.tables.columns import Columns
from ovig.tables.table import GAP, Table


def _cells(table: Table) -> Iterator[tuple[Keys, Flags]]:
    """For each column, numbers first: the keys of its values, and which rows have one."""
    for column in table.dense().T:
        there = ~np.isnan(column)
        # A number's key is its bits. Adding zero makes the two zeros one.
        yield (column[there] + 0.0).view(np.uint64), there
    for strings in table.strings:
        there = strings.codes != GAP
        yield strings.keys()[there], there


class NBLearner(Additive):
    mixed = True

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        smoothing: float = 1.0
        """Added to the count of every value in every class; 1 is Laplace's rule, as in MOA."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._smoothing = number("smoothing", settings.smoothing, 1e-100, 1e100)
        self.counts = np.zeros(0)
        self.tallies: list[Counts] = []
        """One for each column, in the order of `_cells`."""

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        values = sum(len(tally.keys) for tally in self.tallies)
        empty_tally = 500
        return empty_tally * (len(columns.numbers) + len(columns.strings)) + 8 * values * classes

    def arrange_classes(self, source: Ints) -> None:
        self.counts = pick(self.counts, source, 0)
        for tally in self.tallies:
            tally.arrange_classes(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        split = len(self.columns.numbers)
        of_numbers, of_strings = self.tallies[:split], self.tallies[split:]
        self.tallies = [of_numbers[i] if i >= 0 else self._new(columns.sparse) for i in numbers]
        self.tallies += [of_strings[i] if i >= 0 else self._new(zeros=False) for i in strings]
        self.columns = columns

    def _new(self, zeros: bool) -> Counts:
        """The tally of a column in which every row so far held a zero, or else a gap."""
        tally = Counts(len(self.counts))
        if zeros:
            seen = np.flatnonzero(self.counts)
            tally.learn(np.zeros(len(seen), np.uint64), seen, self.counts[seen])
        return tally

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        self.counts = self.counts + np.bincount(classes, weights, len(self.counts))
        for tally, (keys, there) in zip(self.tallies, _cells(table), strict=True):
            tally.learn(keys, classes[there], weights[there])

    def scores(self, table: Table) -> Floats:
        with np.errstate(divide="ignore"):
            scores = np.tile(np.log(self.counts), (len(table), 1))
        return self._add_columns(scores, table, np.empty(0, np.int64), np.empty(0))

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        priors = running_log_counts(self.counts, classes, weights)
        scores = self._add_columns(priors, table, classes, weights)
        self.learn(table, classes, weights)
        return scores

    def _add_columns(self, scores: Floats, table: Table, classes: Ints, weights: Floats) -> Floats:
        """The kernel counts as it goes, in a copy of the cells that these rows touch."""
        for tally, (keys, there) in zip(self.tallies, _cells(table), strict=True):
            places = np.full(len(table), -1)
            distinct, places[there] = np.unique(keys, return_inverse=True)
            cells = pick(tally.weights, tally.find(distinct), 0)
            sums = (cells, tally.weights.sum(axis=0), len(tally.keys))
            add_column_scores(places, classes, weights, self._smoothing, *sums, scores)
        return scores

    def add(self, other: Self) -> None:
        self.counts = self.counts + other.counts
        for tally, more in zip(self.tallies, other.tallies, strict=True):
            tally.add(more)

    def subtract(self, other: Self) -> None:
        self.counts = remaining(self.counts, other.counts)
        for tally, less in zip(self.tallies, other.tallies, strict=True):
            tally.subtract(less)
            # What is left of a class in a column's gaps cannot be negative either.
            remaining(self.counts, tally.weights.sum(axis=0))

    def scale(self, factor: float) -> None:
        self.counts = self.counts * factor
        for tally in self.tallies:
            tally.scale(factor)

    def empty_columns(self) -> Sequence[str]:
        names = (*self.columns.numbers, *self.columns.strings)
        return [name for name, t in zip(names, self.tallies, strict=True) if not len(t.keys)]

    def state(self) -> State:
        """The columns' arrays are joined end to end: thousands of members would open slowly."""
        state: State = {"counts": self.counts}
        states = [tally.state() for tally in self.tallies]
        for name, empty in Counts().state().items():
            arrays = [each[name] for each in states]
            sizes = np.array([len(array) for array in arrays], np.int64)
            state |= nest(name, {"joined": np.concatenate([empty, *arrays]), "sizes": sizes})
        return state

    def restore(self, state: State) -> None:
        self.counts = state["counts"].reshape(self.counts.shape)
        states: list[State] = [{} for _ in self.tallies]
        for name in Counts().state():
            saved = unnest(name, state)
            arrays = np.split(saved["joined"], np.cumsum(saved["sizes"]))[:-1]
            for each, array in zip(states, arrays, strict=True):
                each[name] = array
        for tally, each in zip(self.tallies, states, strict=True):
            tally.restore(each)
