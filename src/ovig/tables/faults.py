"""Why a row cannot be read."""

from dataclasses import dataclass
from typing import TypeAlias

from ovig.errors import DataError, Option
from ovig.wording import shown


@dataclass(frozen=True)
class Fault:
    """What is wrong with one row. It is not raised at once, since the row may be skipped."""

    cause: str
    column: str | None = None
    """The column of the cell that is at fault, or None if the fault is the whole row's."""
    remedies: tuple[str | Option, ...] = ()
    skippable: bool = True
    """False if skipping would be the wrong cure, as for a date that has two readings."""

    def error(self, place: str, *more_remedies: Option) -> DataError:
        """Return the error for this fault in the row at `place`, such as "iris.csv, line 12"."""
        if self.column is not None:
            place += f", column {shown(self.column)}"
        return DataError(self.cause, *self.remedies, *more_remedies).at(place)


Faults: TypeAlias = dict[int, Fault]
"""The fault of each bad row in a block, by the row's index in that block."""
