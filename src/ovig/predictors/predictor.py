"""What every predictor does."""

from typing import Any, NamedTuple

from ovig.arrays import Arrays, Flags, Floats, Ints
from ovig.errors import SettingError
from ovig.tables.table import Table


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

        The predictor of a model that can be exported gets this method from `Storable`.
        """
        raise NotImplementedError

    def plain_trees(self) -> Any:
        """Return the `BoostedTrees` that give all the scores. By default, raise `SettingError`."""
        raise SettingError(
            "only the trees of boosted and private models can be written as ONNX",
            "export this model as a .ovig file",
        )

    def blurred_columns(self) -> list[str]:
        """Return the number columns whose covariances it has withheld. This reads the sums."""
        return []

    def known_categories(self, column: str, names: list[str]) -> list[str]:
        """Return those of the `names` that its trees know as categories of this string column."""
        return []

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
        """Return what `scores` would be if the head with contributions answered `contributed`.

        `contributed` is (rows, classes), and may be overwritten.
        """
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


def rows_until_due(classes: Ints, seen: Flags, most: int) -> int:
    """Return how many of the next rows one predictor can answer, if each is learned in turn.

    `classes` are those of the rows, and `seen` marks the classes that the predictor knows. The
    result is `most`, unless the rows end sooner or one brings a new class. That row is the last.
    """
    known = seen[classes[:most]]
    return len(known) if known.all() else int(known.argmin()) + 1
