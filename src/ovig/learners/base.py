"""What a learner must do.

The model above a learner checks every row first, and lines the table up with `columns`. So a
learner gets at least one row, finite numbers of at most 1e100 in size, and positive weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from ovig.arrays import Floats, Ints, State
from ovig.tables.columns import Columns
from ovig.tables.table import Table


class Learner(ABC):
    """Starts with no class and no column; both arrive through the two `arrange` calls."""

    Settings: ClassVar[type[Any]]
    """A `@dataclass(kw_only=True, eq=False, repr=False)` of JSON values with defaults. It checks
    nothing, because the scikit-learn estimator inherits it: `__init__` here does the checking."""

    mixed = False
    """Whether it takes gaps and string columns."""

    sparse = False
    """Whether `Table.numbers` may be a CSR array. Otherwise it is made dense, block by block."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        self.columns = Columns()

    @abstractmethod
    def bytes_needed(self, classes: int, columns: Columns) -> int:
        """Roughly the memory that this shape takes, so that too large a model is refused early."""

    @abstractmethod
    def arrange_classes(self, source: Ints) -> None:
        """Renumber the classes: class i was class `source[i]`, or is new and empty at -1."""

    @abstractmethod
    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        """Take up `columns`, whose sources are given as in `arrange_classes`.

        In the rows learned so far, a new number column held gaps if the learner is `mixed` and
        the columns are not `sparse`, and zeros otherwise.
        """

    @abstractmethod
    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        """Learn the rows, in order."""

    @abstractmethod
    def scores(self, table: Table) -> Floats:
        """Log probabilities, (rows, classes), up to a constant for each row.

        A class with no row scores -inf. No score is NaN, and a row's best is finite.
        """

    def recent_scores(self, table: Table) -> Floats:
        """`scores` for row-at-a-time use, from a predictor that may lag the statistics."""
        return self.scores(table)

    @abstractmethod
    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        """Score each row, then learn it. The scores must not depend on how rows are chunked.

        Before any row is learned, every class scores -inf.
        """

    @abstractmethod
    def state(self) -> State:
        """The arrays that the model file stores."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take back a `state`, once the classes and columns have been arranged as they were."""


class Additive(Learner):
    """A learner that is a sum over its rows. `other` has the same settings, classes and columns."""

    @abstractmethod
    def add(self, other: Self) -> None:
        """Become the model of both sets of rows, sharing no array with `other`."""

    @abstractmethod
    def subtract(self, other: Self) -> None:
        """Take out the rows of `other`.

        Raises `DataError` if they provably were never learned, or if too few digits would be
        left. It is called on a copy, so it may fail half done.
        """

    @abstractmethod
    def scale(self, factor: float) -> None:
        """Multiply the weight of every row learned so far by `factor`, in (0, 1]."""

    def empty_columns(self) -> Sequence[str]:
        """The columns in which no learned row has a value. They are dropped after unlearning."""
        return ()

    def keeps_columns(self) -> bool:
        """Whether the position in a `PrecisionError` is that of one of the table's numbers."""
        return True
