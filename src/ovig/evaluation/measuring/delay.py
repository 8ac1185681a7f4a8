"""Test-then-train with labels that come late."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.model.model import Model
from ovig.tables.alignment import align
from ovig.tables.labels import Label, indices_in
from ovig.tables.table import Rows, Table

_ONCE = np.ones(1)


class LateLabels:
    """Learns each row only once `delay` more rows have been scored."""

    def __init__(self, model: Model, delay: int) -> None:
        self._model, self._delay = model, delay
        self._blocks: deque[tuple[Table, Ints, Sequence[Label]]] = deque()
        self._learned = 0
        """How many rows of the oldest block."""
        self._waiting = 0

    def test_then_train(self, rows: Rows) -> Floats:
        """As `Model.test_then_train`."""
        model, table, classes = self._model, rows.table, rows.classes
        self._blocks.append((table, classes, model.labels))
        due = self._due()
        scores = np.full((len(table), len(model.labels)), -np.inf)
        started = model.has_rows
        for t in range(len(table)):
            if started:
                scores[t] = model.lagging_scores(_row(table, t))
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
            table, classes = (
                align(table, model.schema.columns),
                indices_in(model.labels, labels)[classes],
            )
            while (t := self._learned) < len(table):
                model.add(Rows(_row(table, t), classes[t : t + 1], _ONCE))
                self._learned, self._waiting = t + 1, self._waiting - 1
                yield
            self._blocks.popleft()
            self._learned = 0


def _row(table: Table, t: int) -> Table:
    rows = slice(t, t + 1)
    return Table(table.columns, table.numbers[rows], tuple(c[rows] for c in table.strings))
