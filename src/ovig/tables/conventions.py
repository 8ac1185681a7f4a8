"""How a table's cells and files are written: what a model must remember to read more alike."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ovig.errors import DataError, DataWarning
from ovig.tables.cell_text import name_key
from ovig.tables.columns import Columns
from ovig.tables.types import NUMBER, STRING, ColumnType

CLEANING = 2
"""The version of the rule for categories. Version 1, of model files in format 1, takes Python's
strings as they are, respells nothing, and takes NA in any file for a gap."""


@dataclass(frozen=True)
class Conventions:
    """The fields from `target` on are those of the first file, and are None if there was none."""

    types: Mapping[str, ColumnType] = field(default_factory=dict)
    """Of the columns that are more than a plain `NUMBER` or `STRING`."""
    missing: tuple[str, ...] = ()
    """The user's own marks for a gap."""
    ignored: tuple[str, ...] = ()
    decimal: str | None = None
    cleaning: int = CLEANING
    target: str | None = None
    header: bool | None = None
    layout: tuple[str, ...] | None = None
    """The names of all the file's columns, in order. Empty for sparse files and JSON streams."""
    delimiter: str | None = None
    encoding: str | None = None
    """As the user named it."""
    guessed_encoding: str | None = None

    def joined(self, other: "Conventions") -> "Conventions":
        """The conventions of both, with the cleaning of this one."""
        if other is self or other == _NONE:
            return self
        types = {**self.types, **other.types}
        types |= {n: self.types[n].joined(types[n]) for n in self.types.keys() & other.types.keys()}
        return replace(
            other if self.header is None else self,
            types=types,
            missing=tuple(sorted({*self.missing, *other.missing})),
            ignored=tuple(sorted({*self.ignored, *other.ignored})),
            decimal=other.decimal or self.decimal,
            cleaning=self.cleaning,
            guessed_encoding=self.guessed_encoding or other.guessed_encoding,
        )

    def with_types(self, types: Mapping[str, ColumnType]) -> "Conventions":
        """With these types in place of those it has. A decimal mark is a file's, not a column's."""
        plain = ((n, replace(it, decimal=None) if it.decimal else it) for n, it in types.items())
        kept = {name: kind for name, kind in plain if kind not in (NUMBER, STRING)}
        return self if kept == self.types else replace(self, types=kept)

    def only(self, columns: Columns) -> "Conventions":
        """Without the types of any other columns."""
        if all(name in columns.kinds for name in self.types):
            return self
        return self.with_types({n: it for n, it in self.types.items() if n in columns.kinds})

    def to_json(self) -> dict[str, Any]:
        """As the model file has them."""
        fields = {n: list(it) if isinstance(it, tuple) else it for n, it in asdict(self).items()}
        return {"spellings": fields.pop("types"), **fields}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Conventions":
        """Undo `to_json`."""

        def frozen(values: Mapping[str, Any]) -> dict[str, Any]:
            return {name: tuple(it) if isinstance(it, list) else it for name, it in values.items()}

        own = frozen(fields)
        types = {name: ColumnType(**frozen(it)) for name, it in own.pop("spellings", {}).items()}
        return cls(types, **own)


_NONE = Conventions()


def check_alike(one: Conventions, its: Columns, other: Conventions, theirs: Columns) -> None:
    """Refuse two models whose rows one reader would not have read as two parts of one table."""
    if one.cleaning != other.cleaning:
        new = one if one.cleaning > other.cleaning else other
        for name in sorted({*its.strings} & {*theirs.strings}):
            if new.types.get(name, STRING).respelled:
                _warn(
                    f"one model has trimmed or respelled categories of column {name!r}, which the "
                    "older one takes as they are, so they may count as two: learn both anew"
                )
    if its.sparse or theirs.sparse:
        return
    from_files = one.header is not None and other.header is not None
    if from_files and (one.target in theirs.names or other.target in its.names):
        raise DataError(f"the models' targets differ: {one.target!r} and {other.target!r}")
    for name in sorted({*one.types, *other.types}):
        kinds = [side.types.get(name, NUMBER).quantity for side in (one, other)]
        # A bare number may be in kg, as within one file; but it is no date, and 45 is not 45%.
        bare = NUMBER.quantity in kinds and not {"dates", "numbers in %"} & {*kinds}
        # A frame holds 45% as 0.45, and format 1 did not note which of its columns were dates.
        known = all(name in (side.layout or ()) for side in (one, other))
        known |= "dates" in kinds and min(one.cleaning, other.cleaning) > 1
        in_both = name in its.numbers and name in theirs.numbers
        if kinds[0] != kinds[1] and known and in_both and not bare:
            raise DataError(
                f"column {name!r} holds {kinds[0]} in one model, and {kinds[1]} in the other"
            )
    if its.names == theirs.names:
        return
    only_here = {name_key(name): name for name in {*its.names} - {*theirs.names}}
    for name in sorted({*theirs.names} - {*its.names}):
        if twin := only_here.get(name_key(name)):
            message = (
                f"one model has the column {twin!r} and the other {name!r}, and a model depends "
                "on its columns' exact names: spell it one way, and learn those rows again"
            )
            if from_files:
                raise DataError(message)
            _warn(message)


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
