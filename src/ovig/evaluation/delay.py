"""Test-then-train with labels that come late."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.model.alignment import align
from ovig.model.labels import Label, sources
from ovig.model.model import Model
from ovig.tables.table import Table

_ONCE = np.ones(1)


class LateLabels:
    """Learns each row only once `delay` more rows have been scored."""

    def __init__(self, model: Model, delay: int) -> None:
        self._model, self._delay = model, delay
        self._blocks: deque[tuple[Table, Ints, Sequence[Label]]] = deque()
        self._learned = 0
        """How many rows of the oldest block."""
        self._waiting = 0

    def test_then_train(self, table: Table, classes: Ints) -> Floats:
        """As `Model.test_then_train`."""
        model = self._model
        self._blocks.append((table, classes, model.labels))
        due = self._due()
        scores = np.full((len(table), len(model.labels)), -np.inf)
        started = bool(model.counts.any())
        for t in range(len(table)):
            if started:
                scores[t] = model.learner.recent_scores(self._row(table, t))
            self._waiting += 1
            if self._waiting > self._delay:
                next(due)
                started = True
        return scores

    def finish(self) -> None:
        """Learn the rows whose labels are still to come."""
        due = self._due()
        while self._waiting:
            next(due)

    def _due(self) -> Iterator[None]:
        """Learns the oldest row at each step, by the classes and columns that the model now has."""
        model = self._model
        while True:
            table, classes, labels = self._blocks[0]
            table, classes = align(table, model.columns), sources(model.labels, labels)[classes]
            while (t := self._learned) < len(table):
                model.learner.learn(self._row(table, t), classes[t : t + 1], _ONCE)
                model.counts[classes[t]] += 1
                self._learned, self._waiting = t + 1, self._waiting - 1
                yield
            self._blocks.popleft()
            self._learned = 0

    def _row(self, table: Table, t: int) -> Table:
        rows = slice(t, t + 1)
        numbers = table.numbers[rows]
        if not (self._model.learner.sparse or isinstance(numbers, np.ndarray)):
            numbers = numbers.toarray()
        return Table(table.columns, numbers, tuple(column[rows] for column in table.strings))
