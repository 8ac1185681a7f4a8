"""What every predictor does."""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Arrays, Flags, Floats, Ints, pick
from ovig.errors import SettingError
from ovig.tables.alignment import align
from ovig.tables.columns import Columns
from ovig.tables.table import Table

INSEPARABLE = (
    "this model's predictor is its memory, and cannot be saved apart from it; "
    "those of lossless, boosted and gaussian can"
)


class Predictor:
    """The base class of everything that a recipe solves from its sums.

    A subclass must write `scores`. The other methods are for what only some predictors can do, and
    each has a default, so a caller never needs to ask which kind of predictor it has.

    The sums that a predictor is solved from must not change again, since it may share their arrays.
    Answering changes nothing but caches, so any number of threads may use one predictor. Every
    method takes a table with at least one row, and with the columns of the sums.
    """

    __slots__ = ()

    def scores(self, table: Table) -> Floats:
        """Return log probabilities, up to a constant for each row, in a new (rows, classes) array.

        A class with no row scores -inf. No score is NaN, and each row's best score is finite.
        """
        raise NotImplementedError

    def log_density(self, table: Table) -> Floats:
        """Return log p(row) for each row. By default, raise `SettingError`."""
        raise SettingError("this model has no log density; lossless, boosted and gaussian do")

    def novelty(self, table: Table) -> Floats:
        """Return each row's p-value: the chance that a row of a known class is at least as strange.

        By default, raise `SettingError`.
        """
        raise SettingError("this model has no novelty; lossless, boosted and gaussian do")

    def separation(self) -> dict[str, float]:
        """Return how well each column alone tells the classes apart, from 0 to 1, by its name.

        A column that the predictor cannot judge is left out. By default, they all are.
        """
        return {}

    def arrays(self) -> Arrays:
        """Return all that answering needs, for `Recipe.load_predictor` to rebuild without the sums.

        By default, raise `SettingError`. A subclass gets the real method from `Storable`.
        """
        raise SettingError(INSEPARABLE)

    def has_contributions(self) -> bool:
        """Return whether one head's scores can be split exactly among the columns, as trees' can.

        Only if so may `contributions` and `scores_given` be called. By default, they may not.
        """
        return False

    def contributions(self, table: Table) -> Floats:
        """Return what each cell adds to that head's scores, as (rows, columns + 1, classes).

        The last column is the base, and the sum over the columns is the head's scores.
        """
        raise NotImplementedError

    def scores_given(self, table: Table, contributed: Floats) -> Floats:
        """Return what `scores` would be if that head answered `contributed`, which is changed."""
        raise NotImplementedError

    def gains(self) -> Floats | None:
        """Return how much the predictor relies on each column, in any unit, or by default None."""
        return None

    def surrogate(self) -> "Surrogate | None":
        """Return a predictor to explain in place of this one, or by default None.

        An explanation asks about rows in which any of the cells have been made gaps. A predictor
        that answers such rows badly names a simpler one that answers them well.
        """
        return None


class Surrogate(NamedTuple):
    """A simpler predictor that ignores gaps, and the counts that show what gaps have meant."""

    predictor: Predictor
    present: Floats
    """(classes, columns): the weight of the learned rows that have a value."""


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
