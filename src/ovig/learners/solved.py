"""Learners whose predictor is solved from their statistics, and when they solve it."""

import math
from abc import abstractmethod
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from ovig.arrays import Floats, Ints, State, nest, pick, unnest
from ovig.learners.base import Additive
from ovig.statistics.weights import remaining
from ovig.tables.columns import Columns
from ovig.tables.table import Table


class Predictor(Protocol):
    """A function of the statistics as they were, sharing no array that learning changes."""

    def scores(self, table: Table) -> Floats:
        """As `Learner.scores`."""


class Statistics(Protocol):
    """A sum over rows. The methods mean what they do on `Additive`."""

    def arrange_classes(self, source: Ints) -> None: ...
    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None: ...
    def learn(self, table: Table, classes: Ints, weights: Floats) -> None: ...
    def add(self, other: Any) -> None: ...
    def subtract(self, other: Any) -> None: ...
    def scale(self, factor: float) -> None: ...
    def state(self) -> State: ...
    def restore(self, state: State) -> None: ...


P = TypeVar("P", bound=Predictor)


class Solved(Additive, Generic[P]):
    """Keeps named `parts` of statistics. A subclass fills `parts` and writes `solve`.

    `scores` answers from a fresh solve. `recent_scores` and `test_then_train` solve again once
    the rows have grown by the share `lag`, or a class has had its first row.
    """

    lag: float

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        self.parts: dict[str, Statistics] = {}
        self.counts = np.zeros(0)
        self._rows = 0.0
        self._fresh: P | None = None
        self._recent: P | None = None
        # Where each class stands among those that `_recent` was solved for.
        self._recent_classes: Ints | None = None
        self._rows_until_due = 0

    @abstractmethod
    def solve(self) -> P:
        """The predictor of the statistics. At least one class has a row."""

    def predictor(self) -> P:
        """The up-to-date predictor, solved once for each change of the statistics."""
        if self._fresh is None:
            self._fresh = self.solve()
        return self._fresh

    def arrange_classes(self, source: Ints) -> None:
        for part in self.parts.values():
            part.arrange_classes(source)
        known = (
            np.arange(len(self.counts)) if self._recent_classes is None else self._recent_classes
        )
        self._recent_classes = pick(known, source, 0, fill=-1)
        self.counts = pick(self.counts, source, 0)
        self._fresh = None

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        for part in self.parts.values():
            part.arrange_columns(columns, numbers, strings)
        self.columns = columns
        self._fresh = self._recent = None

    def learn_parts(self, table: Table, classes: Ints, weights: Floats) -> None:
        """Give the rows to each part."""
        for part in self.parts.values():
            part.learn(table, classes, weights)

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        self.learn_parts(table, classes, weights)
        if len(classes) == 1:  # A live stream's row, for which whole-array calls cost too much.
            k = classes.item()
            new_class = self.counts.item(k) == 0
            self.counts[k] += weights.item()
        else:
            new_class = not self.counts[classes].all()
            self.counts += np.bincount(classes, weights, len(self.counts))
        self._rows += len(classes)
        self._rows_until_due -= len(classes)
        self._fresh = None
        if self._rows_until_due <= 0 or new_class:
            self._recent = None

    def scores(self, table: Table) -> Floats:
        return self.predictor().scores(table)

    def recent_scores(self, table: Table) -> Floats:
        scores = self._recent_predictor().scores(table)
        if self._recent_classes is None:
            return scores
        return pick(scores, self._recent_classes, 1, fill=-np.inf)

    def _recent_predictor(self) -> P:
        if self._recent is None:
            self._recent, self._recent_classes = self.predictor(), None
            self._rows_until_due = max(1, math.ceil(self.lag * self._rows))
        return self._recent

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        scores = np.full((len(table), len(self.counts)), -np.inf)
        start = 0
        while start < len(table):
            stop = start + 1
            if self.counts.any():
                self._recent_predictor()
                ahead = classes[start : start + self._rows_until_due]
                new = np.flatnonzero(self.counts[ahead] == 0)
                stop = start + (int(new[0]) + 1 if len(new) else len(ahead))
            block = table[start:stop]
            if self.counts.any():
                scores[start:stop] = self.recent_scores(block)
            self.learn(block, classes[start:stop], weights[start:stop])
            start = stop
        return scores

    def add(self, other: Self) -> None:
        for name, part in self.parts.items():
            part.add(other.parts[name])
        self.counts = self.counts + other.counts
        self._rows += other._rows
        self._fresh = self._recent = None

    def subtract(self, other: Self) -> None:
        for name, part in self.parts.items():
            part.subtract(other.parts[name])
        self.counts = remaining(self.counts, other.counts)
        self._rows = max(0.0, self._rows - other._rows)
        self._fresh = self._recent = None

    def scale(self, factor: float) -> None:
        for part in self.parts.values():
            part.scale(factor)
        self.counts = self.counts * factor
        # The lag is a share of the rows that still count.
        self._rows *= factor
        self._fresh = None

    def state(self) -> State:
        state: State = {"counts": self.counts, "rows": np.array(self._rows)}
        for name, part in self.parts.items():
            state |= nest(name, part.state())
        return state

    def restore(self, state: State) -> None:
        for name, part in self.parts.items():
            part.restore(unnest(name, state))
        self.counts, self._rows = state["counts"], float(state["rows"])
        self._fresh = self._recent = None

    def __getstate__(self) -> dict[str, Any]:
        # Predictors can be solved again, so copies and pickles travel without them.
        return self.__dict__ | {"_fresh": None, "_recent": None}


class Density(Predictor, Protocol):
    """A predictor that models the rows too. The methods mean what they do on `Generative`."""

    def log_density(self, table: Table) -> Floats: ...
    def novelty(self, table: Table) -> Floats: ...
    def separation(self) -> dict[str, float]: ...


D = TypeVar("D", bound=Density)


class Generative(Solved[D]):
    """Also answers questions about the rows themselves, from a fresh solve."""

    def log_density(self, table: Table) -> Floats:
        """log p(row), in the data's units."""
        return self.predictor().log_density(table)

    def novelty(self, table: Table) -> Floats:
        """A p-value for each row: flag those below the false-alarm rate that you can afford."""
        return self.predictor().novelty(table)

    def separation(self) -> dict[str, float]:
        """How well each column alone tells the classes apart, from 0 to 1."""
        return self.predictor().separation()
