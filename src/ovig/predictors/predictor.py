"""What every predictor does."""

from typing import NamedTuple, Protocol

import numpy as np

from ovig.arrays import Flags, Floats, Ints, pick
from ovig.tables.alignment import align
from ovig.tables.columns import Columns
from ovig.tables.table import Table


class Predictor(Protocol):
    """A function of sums that will not change again, so it may share their arrays.

    It changes nothing when it answers, beyond remembering what it has worked out. One that models
    the rows too also has the `log_density`, `novelty` and `separation` of `GaussianPredictor`.
    """

    def scores(self, table: Table) -> Floats:
        """Log probabilities, (rows, classes), up to a constant for each row, in a new array.

        A class with no row scores -inf. No score is NaN, and a row's best is finite.
        """


def patience(count: int) -> int:
    """How many rows a predictor of so many classes, or columns, may go on without a new one.

    A solve's cost grows with the count, so this keeps the cost of each row in bounds.
    """
    return max(0, count - 64)


class Lagging(NamedTuple):
    """A predictor that stays in use while more rows come, because a solve for each is too slow."""

    predictor: Predictor
    due: int
    """How many rows the model will have taken when it is solved again."""
    seen: Flags
    """The classes that have had rows. The first row of any other brings `due` forward."""
    classes: Ints | None = None
    """Where each class stands among the predictor's, if classes have come since."""
    columns: Columns | None = None
    """The predictor's, if columns have come since."""

    def scores(self, table: Table) -> Floats:
        scores = self.predictor.scores(align(table, self.columns) if self.columns else table)
        return scores if self.classes is None else pick(scores, self.classes, 1, fill=-np.inf)

    def reindexed(self, indices: Ints) -> "Lagging":
        """For the classes that `pick` makes with these indices."""
        known = np.arange(len(self.seen)) if self.classes is None else self.classes
        seen, classes = pick(self.seen, indices, 0), pick(known, indices, 0, fill=-1)
        return self._replace(seen=seen, classes=classes)

    def widened(self, old: Columns, clock: int) -> "Lagging | None":
        """For more columns than the `old` ones, or None if they end its use."""
        if not (rows := patience(len(old.numbers) + len(old.strings))):
            return None
        return self._replace(due=min(self.due, clock + rows), columns=self.columns or old)

    def after(self, classes: Ints, clock: int) -> "Lagging | None":
        """Once rows of these classes have followed the `clock`, or None if they end its use."""
        if (known := self.seen[classes]).all():
            return self
        if not (rows := patience(int(np.count_nonzero(self.seen)))):
            return None
        (seen := self.seen.copy())[classes] = True
        return self._replace(due=min(self.due, clock + int(known.argmin()) + 1 + rows), seen=seen)


def rows_until_due(classes: Ints, seen: Flags, most: int) -> int:
    """How many of the next rows a lagging predictor answers: up to the first of a new class."""
    known = seen[classes[:most]]
    return len(known) if known.all() else int(known.argmin()) + 1
