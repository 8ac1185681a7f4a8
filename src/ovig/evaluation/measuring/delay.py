"""Test-then-train evaluation in which each label arrives a fixed number of rows late."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.model.model import Model
from ovig.tables.alignment import align
from ovig.tables.labels import Label, indices_in
from ovig.tables.table import Rows, Table

_UNIT_WEIGHT = np.ones(1)


class LateLabels:
    """Has a model learn each row only after it has scored `delay` more rows."""

    def __init__(self, model: Model, delay: int) -> None:
        self._model, self._delay = model, delay
        self._blocks: deque[tuple[Table, Ints, Sequence[Label]]] = deque()
        """The blocks not yet wholly learned, each with the labels that its classes index."""
        self._learned = 0
        """The number of rows of the oldest block that have been learned."""
        self._waiting = 0
        """The number of rows that have been scored but not learned."""

    def test_then_train(self, rows: Rows) -> Floats:
        """Score each row, and after it learn the earlier row whose label then arrives.

        The rows must come from `Model.admit`. The scores have shape (rows, classes), and are all
        -inf in a row that comes before the model has learned anything.
        """
        model, table, classes = self._model, rows.table, rows.classes
        self._blocks.append((table, classes, model.labels))
        steps = self._learning_steps()
        scores = np.full((len(table), len(model.labels)), -np.inf)
        started = model.has_rows
        for t in range(len(table)):
            if started:
                scores[t] = model.lagging_scores(_row(table, t))
            self._waiting += 1
            if self._waiting > self._delay:
                next(steps)
                started = True
        return scores

    def finish(self) -> None:
        """Learn the rows whose labels are still to come."""
        steps = self._learning_steps()
        while self._waiting:
            next(steps)

    def _learning_steps(self) -> Iterator[None]:
        """Return a generator that learns the oldest waiting row at each step.

        It fits each block to the model's classes and columns, which later batches may have added
        to. So it must be made afresh after each batch is admitted.
        """
        model = self._model
        while True:
            table, classes, labels = self._blocks[0]
            table = align(table, model.schema.columns)
            classes = indices_in(model.labels, labels)[classes]
            while (t := self._learned) < len(table):
                model.learn_checked(Rows(_row(table, t), classes[t : t + 1], _UNIT_WEIGHT))
                self._learned, self._waiting = t + 1, self._waiting - 1
                yield
            self._blocks.popleft()
            self._learned = 0


def _row(table: Table, t: int) -> Table:
    """Return row `t` alone. It is quicker than indexing the table, which also tracks origins."""
    rows = slice(t, t + 1)
    return Table(table.columns, table.numbers[rows], tuple(c[rows] for c in table.strings))
