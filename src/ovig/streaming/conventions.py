"""What a live cell means, when there is no block of rows to guess from.

A column's kind is that of its first value in a row that is learned. Other rows settle nothing, so
all that is known is in the model, and a resumed stream reads as the uninterrupted one does.
"""

import logging
import math
import warnings
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

from ovig.errors import DataError, DataWarning
from ovig.model.model import Model
from ovig.reading.cells import category, clean, listed, shown, text_of
from ovig.reading.numbers import parse_number
from ovig.reading.options import Options
from ovig.reading.spelling import (
    STRING,
    AmbiguousCellError,
    CellError,
    Spelling,
    guess_spelling,
    proven_date_order,
    proven_decimal,
    sentinels,
)

Findings = dict[str, Spelling]
"""What one row shows of its columns that was not known."""

# A string column whose next values are so many numbers began with a stray.
_SUSPECT_NUMBERS = 20


class Conventions:
    """The spelling of each column, in a stream with this delimiter; None is JSON."""

    def __init__(self, model: Model, options: Options, delimiter: str | None) -> None:
        self._model, self._options, self._typed = model, options, delimiter is None
        source = model.source
        usual = source.get("decimal") if source.get("delimiter") == delimiter else None
        self._decimal = options.decimal or usual or ("." if delimiter in (",", None) else None)
        self._point_is_likely = delimiter != ";"
        self._missing = {*source.get("missing", ()), *options.missing}
        self._sentinels = sentinels(self._missing)
        self._from_python = "spellings" not in source
        self._spellings = dict.fromkeys(model.columns.numbers, Spelling())
        self._spellings |= dict.fromkeys(model.columns.strings, STRING)
        self._spellings |= {
            name: Spelling(**it) for name, it in source.get("spellings", {}).items()
        }
        self._number_streaks: Counter[str] = Counter()

    def is_plain(self, name: str) -> bool:
        """Whether Python's `float` reads the column as it is meant, where it reads it at all."""
        plain = self._spellings.get(name) == Spelling() and not self._sentinels
        return plain and self._decimal == "."

    def value(self, name: str, cell: Any, found: Findings, chosen: bool) -> float | str | None:
        """A cell's number or string, or None for a gap. `chosen` columns are strings if new."""
        known = self._spellings.get(name)
        if cell is None:
            return None
        stored = not isinstance(cell, str)
        text = text_of(cell) if stored else clean(cell)
        if text in self._missing:
            return None
        spelling = known or (STRING if chosen else self._guess(text, stored))
        if spelling is None:
            return None
        if spelling.kind == "string":
            if known is None and category(text):
                found[name] = spelling
                self._number_streaks.update(() if chosen else [name])
            elif name in self._number_streaks:
                self._watch(name, text)
            return category(text)
        try:
            if stored and spelling.kind != "date":
                number = float(text or "nan")
            else:
                number, spelling = self._number(spelling, text)
        except CellError as error:
            hint = "" if isinstance(error, AmbiguousCellError) else self._hint(text)
            raise DataError(f"column {shown(name)}: {shown(text)} {error}{hint}") from None
        if math.isnan(number) or number in self._sentinels:
            return None
        if spelling != known:
            found[name] = spelling
        return number

    def _guess(self, text: str, stored: bool) -> Spelling | None:
        if stored:
            return Spelling()
        guess = guess_spelling({text: 1})
        # JSON would have written a number as one: this is a code, such as a postcode.
        return STRING if self._typed and guess and guess.kind == "number" else guess

    def _number(self, spelling: Spelling, text: str) -> tuple[float, Spelling]:
        """The cell's value, and the spelling with whatever the cell proves."""
        if spelling.kind == "date":
            order = self._options.dates or spelling.dates or proven_date_order([text])
            spelling = spelling if order == spelling.dates else replace(spelling, dates=order)
            return spelling.number(text), spelling
        decimal = self._decimal
        if decimal is None:
            likely = "." if self._point_is_likely and "." in text else None
            decimal = proven_decimal([text]) or likely
            spelling = replace(spelling, decimal=decimal)
        try:
            return Spelling(spelling.kind, decimal, spelling.unit).number(text), spelling
        except CellError:
            # True may stand for 1, and a model of a data frame does not say which were dates.
            other = guess_spelling({text: 1}) if spelling == Spelling() else None
            if other and (other.kind == "flag" or (other.kind == "date" and self._from_python)):
                return self._number(other, text)
            raise

    def _hint(self, text: str) -> str:
        return "; see --decimal" if parse_number(text) else "; name a gap's mark with --missing"

    def _watch(self, name: str, text: str) -> None:
        streak = self._number_streaks.pop(name)
        if streak == _SUSPECT_NUMBERS:
            message = (
                f"column {shown(name)} began with text, so its numbers are read as strings: if "
                "that was a gap's mark, name it with --missing and start a new model"
            )
            warnings.warn(message, DataWarning, stacklevel=1)
        elif parse_number(text) or not category(text):
            self._number_streaks[name] = streak + bool(category(text))

    def settle(self, found: Findings) -> None:
        """Take up what a row showed, once the model has learned it, and note it in the model."""
        source = self._model.source
        remembered = source.setdefault("spellings", {})
        new: dict[str, list[str]] = {}
        for name, spelling in found.items():
            if name not in self._spellings:
                new.setdefault(spelling.kind, []).append(name)
            self._decimal = self._decimal or spelling.decimal
            self._spellings[name] = spelling = replace(spelling, decimal=None)
            if spelling.worth_remembering:
                remembered[name] = asdict(spelling)
        source["missing"] = sorted(self._missing)
        source["decimal"] = source.get("decimal") or self._decimal
        for kind, names in new.items():
            logging.getLogger("ovig").info("new %s columns: %s", kind, listed(names))
