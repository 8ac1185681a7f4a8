"""From cells to numbers, categories and gaps: one set of rules for files, lines and frames."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataWarning, Option
from ovig.limits import LARGEST_VALUE
from ovig.tables.cell_text import GAP_MARKS, clean, is_number_gap, respelled, text_of
from ovig.tables.columns import Columns
from ovig.tables.conventions import Conventions
from ovig.tables.dates import iso_days
from ovig.tables.faults import Fault, Faults
from ovig.tables.raw import Cells, recode
from ovig.tables.table import Coded
from ovig.tables.types import (
    NUMBER,
    PADDED_CODE,
    STRING,
    TEXT,
    AmbiguousCellError,
    CellError,
    ColumnType,
    doubt_about,
    guess_type,
    proven_date_order,
    proven_decimal,
    sentinels,
)
from ovig.wording import shown

MOST_DAYS = 1e7
"""As days since 1970, this is far past any date."""

_DATES_AS_DAYS = DataWarning("the model has numbers here, so these dates count days since 1970")
_ZEROS_LOST = DataWarning("its codes have leading zeros, which numbers lose", "give them as text")
_NOT_TRIMMED = DataWarning("this model, of format 1, trims the categories of files only")


@dataclass(frozen=True)
class InputConventions:
    """The way that cells come in, and what the user has said of them."""

    kind: Literal["python", "file", "line"] = "python"
    """Python declares each column's type. A file has conventions of its own, which its cells show.
    A line of a stream is too little for that, and keeps to the model's."""
    name: str = ""
    """For messages."""
    stores_numbers: bool = True
    """Whether a number that is no text shows no decimal mark."""
    quotes_text: bool = False
    """Whether text is marked as text, and gaps as nulls, as in JSON."""
    delimiter: str | None = None
    decimal: str | None = None
    likely_decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()


PYTHON_INPUT = InputConventions()


class Converter:
    """Reads one source's cells by a model's columns and conventions. `types` settle as it goes.

    `ahead` gives all the cells of a column, where the source can be read twice. Unless it is
    `learning`, it takes no new mark such as NA for a category of the model's.
    """

    def __init__(
        self,
        columns: Columns,
        conventions: Conventions,
        door: InputConventions = PYTHON_INPUT,
        ahead: Callable[[str], Iterable[Cells]] = lambda _: (),
        *,
        learning: bool = True,
    ) -> None:
        self._columns, self._before, self._door = columns, conventions, door
        self._ahead, self._learning = ahead, learning
        self.types: dict[str, ColumnType] = {}
        """Of each column that has had a value."""
        self.changed = False
        """Whether one of them has changed since `has_new_conventions` was asked."""
        self.missing = {*conventions.missing, *door.missing}
        self.marks = {""} if door.kind == "python" or door.quotes_text else GAP_MARKS
        """What is a gap in a column of any type."""
        self.sentinels = sentinels(self.missing)
        alike = door.kind == "python" or conventions.delimiter == door.delimiter
        self._usual_decimal = conventions.decimal if alike else None
        self._fixed_decimal = door.decimal
        if door.kind == "line" and not door.decimal:
            point = "." if door.delimiter in (",", None) else None
            self._fixed_decimal = self._usual_decimal or point
        self.decimal = self._fixed_decimal or door.likely_decimal
        self._declared = {*columns.strings} if door.kind == "python" or door.quotes_text else set()
        self._guessed: set[str] = set()
        self._resolved: set[str] = set()
        self._warned: set[str] = set()

    def conventions(self) -> Conventions:
        """Those given, with what the cells have added."""
        found = self._before.with_types({**self._before.types, **self.types})
        if self._door.kind == "python":
            return found
        decimal = self.decimal or self._decimal_of_others()
        return replace(found, missing=tuple(sorted(self.missing)), decimal=decimal)

    def has_new_conventions(self) -> bool:
        """Whether the cells have shown something that the model's conventions lack."""
        self.changed, found, before = False, self.conventions(), self._before
        return found.types != before.types or (not self.decimal and found.decimal != before.decimal)

    def known(self, name: str) -> ColumnType | None:
        """The type that the model has for a column, if it has the column and knows."""
        kind = self._columns.kinds.get(name)
        if kind == "string":
            return self._before.types.get(name, STRING)
        # Format 1 did not note which columns of a frame were dates.
        untold = self._before.cleaning == 1 and self._before.header is None
        return self._before.types.get(name, None if untold else NUMBER) if kind else None

    def column(
        self, name: str, cells: Cells, declared: ColumnType | None, faults: Faults
    ) -> Cells | None:
        """A column's values, or None while it has had none. Rows that do not fit go in `faults`."""
        if name not in self.types:
            if (first := self._first_type(name, cells, declared)) is None:
                return None
            self.types[name] = first
        if self.types[name].kind == "string":
            return recode(_as_written(cells, declared), lambda cell: self._category(name, cell))
        return self._numbers(name, cells, faults)

    def cell(self, name: str, cell: str | float) -> str | float | None:
        """One cell of a column that the model has: None for a gap, or else `CellError`."""
        kind = self.types.get(name) or self.types.setdefault(name, self.known(name) or NUMBER)
        if kind.kind == "string":
            return self._category(name, cell)
        number = self._number(name, cell)
        is_mark = kind.kind == "number" and number in self.sentinels
        return None if is_mark or number != number else number

    def _note(self, name: str, **found: Any) -> None:
        if (kind := replace(self.types[name], **found)) != self.types[name]:
            self.types[name], self.changed = kind, True

    def _warn(self, name: str, warning: DataWarning) -> None:
        warning = warning.at(", ".join(filter(None, [self._door.name, f"column {shown(name)}"])))
        if warning.cause not in self._warned:
            self._warned.add(warning.cause)
            warnings.warn(warning, stacklevel=2)

    def _first_type(
        self, name: str, cells: Cells, declared: ColumnType | None
    ) -> ColumnType | None:
        known, numeric = self.known(name), self._columns.kinds.get(name) == "number"
        if declared is not None and declared.kind == "string" and not declared.marked:
            self._declared.add(name)
        if known is not None and known.kind == "string":
            return known
        found = declared
        if declared is None or (declared.kind == "string" and numeric):
            found = self._guess(name, cells, numeric)
        if known is None or found is None:
            return found or known
        if declared is not None and declared.kind == "date" != known.kind:
            self._warn(name, _DATES_AS_DAYS)
        # A source may write true for 1, or add a currency. It may not change what a number means.
        if "date" in (found.kind, known.kind):
            dates = None if self._door.kind == "file" else found.dates or known.dates
            return replace(known, dates=dates)
        kind = "flag" if "flag" in (found.kind, known.kind) else "number"
        return ColumnType(kind, unit=known.unit or found.unit.replace("%", ""))

    def _guess(self, name: str, cells: Cells, numeric: bool) -> ColumnType | None:
        texts = self._texts(cells)
        stored = {*map(type, cells.values)} if isinstance(cells, Coded) else {float}
        quoted = self._door.quotes_text and stored == {str}
        guess = guess_type(texts, numeric=numeric, quoted=quoted)
        if guess is None and not numeric and texts.keys() - self.marks:
            # So far only words such as "none": gaps among numbers, and categories elsewhere.
            later = (guess_type(self._texts(cells)) for cells in self._ahead(name))
            guess = next(filter(None, later), TEXT)
        if guess is not None and not numeric:
            self._guessed.add(name)
            if guess.kind == "string" and self._door.quotes_text:
                self._declared.add(name)
                guess = STRING
            if doubt := doubt_about(guess, texts, quoted=quoted):
                self._warn(name, doubt)
        return guess

    def _texts(self, cells: Cells) -> Counter[str]:
        """How often each clean text is in a column. A stored number shows no decimal mark."""
        if not isinstance(cells, Coded):
            return +Counter({"0": int(np.count_nonzero(~np.isnan(cells)))})
        counts: Counter[str] = Counter()
        tally = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1)[1:].tolist()
        for value, count in zip(cells.values, tally, strict=True):
            text = clean(value) if isinstance(value, str) else f"{value:e}".replace(".", "")
            if count and text not in self.missing:
                counts[text] += count
        return counts

    def _category(self, name: str, cell: str | float) -> str | None:
        kind, door, given = self.types[name], self._door.kind, text_of(cell)
        if self._before.cleaning == 1:
            return self._category_of_format_1(name, given)
        text = clean(given)
        if not text or (self.missing and not self.missing.isdisjoint([text, respelled(text)])):
            return None
        if text in GAP_MARKS and text not in kind.literal:
            may_come = self._learning or name not in self._columns.kinds
            if kind.marked or name not in self._declared or not may_come:
                return None
            self._note(name, literal=tuple(sorted({*kind.literal, text})))
        if kind.zeros and given is not cell:
            self._warn(name, _ZEROS_LOST)
        elif text[0] == "0" and not kind.zeros and PADDED_CODE.fullmatch(text):
            self._note(name, zeros=True)
        if door == "file":  # Its batches may go to a model of either cleaning.
            return text
        if (text := respelled(text)) != given and not kind.respelled:
            self._note(name, respelled=door == "python" or text != clean(given))
        return text

    def _category_of_format_1(self, name: str, given: str) -> str | None:
        """Return a cell's category by version 1 of the cleaning, which `CLEANING` describes."""
        text = clean(given)
        if self._door.kind == "python":
            if text != given and self._before.header is not None:
                self._warn(name, _NOT_TRIMMED)
            text = given
        elif text in GAP_MARKS:
            return None
        return None if not text or text in self.missing else text

    def _numbers(self, name: str, cells: Cells, faults: Faults) -> Floats:
        kind = self.types[name]
        if kind.kind == "number" and kind.decimal is None:
            self._note(name, decimal=self._fixed_decimal or self._shown_mark(cells))
        numbers = self._parsed(name, cells, faults) if isinstance(cells, Coded) else cells
        if self.sentinels and kind.kind == "number":
            numbers = np.where(np.isin(numbers, self.sentinels), np.nan, numbers)
        limit, cause = LARGEST_VALUE, f"is not a finite number within ±{LARGEST_VALUE:g}"
        if kind.kind == "date":
            limit, cause = MOST_DAYS, "is not a date, nor a number of days since 1970"
        for row in np.flatnonzero(huge := np.abs(numbers) > limit).tolist():
            faults.setdefault(row, self._fault(name, float(numbers[row]), CellError(cause)))
        return np.where(huge, np.nan, numbers) if huge.any() else numbers

    def _shown_mark(self, cells: Cells) -> str | None:
        if isinstance(cells, Coded):
            return proven_decimal(clean(value) for value in cells.values if isinstance(value, str))
        fractions = not self._door.stores_numbers and (cells > np.floor(cells)).any()
        return (self.decimal or ".") if fractions else None

    def _parsed(self, name: str, cells: Coded, faults: Faults) -> Floats:
        cells = cells.compact()
        if self.types[name].kind == "date":
            if not self.missing and (days := iso_days(cells.values)) is not None:
                return np.append(days, np.nan)[cells.codes]
            if self.types[name].dates is None:
                self._note(name, dates=self._door.dates or proven_date_order(self._texts(cells)))
        numbers, errors = np.full(len(cells.values) + 1, np.nan), {}
        for code, value in enumerate(cells.values):
            try:
                numbers[code] = self._number(name, value)
            except CellError as error:
                errors[code] = self._fault(name, value, error)
        for row in np.flatnonzero(np.isin(cells.codes, list(errors))).tolist() if errors else ():
            faults.setdefault(row, errors[int(cells.codes[row])])
        return numbers[cells.codes]

    def _number(self, name: str, cell: str | float) -> float:
        kind, door = self.types[name], self._door
        if not isinstance(cell, str) and (kind.kind != "date" or door.kind == "python"):
            return cell
        text = clean(text_of(cell))
        if text in self.missing:
            return math.nan
        if door.kind == "line" and not (kind.dates if kind.kind == "date" else kind.decimal):
            # There is no block of cells to go by, so the first that shows a convention fixes it.
            if kind.kind == "date" and (order := door.dates or proven_date_order([text])):
                self._note(name, dates=order)
            elif kind.kind != "date" and not is_number_gap(text):
                self._note(name, decimal=self._fixed_decimal or proven_decimal([text]))
        try:
            return self.types[name].number(text)
        except AmbiguousCellError:
            self._resolve(name, text)
            return self.types[name].number(text)

    def _resolve(self, name: str, text: str) -> None:
        """Find other grounds for a column whose cells so far could be read two ways."""
        if name in self._resolved:
            return
        self._resolved.add(name)
        if self.types[name].kind != "date":
            self._note(name, decimal=self._likely_mark(name, text))
            return
        later = (proven_date_order(self._texts(cells)) for cells in self._ahead(name))
        others = (other.dates for other in (*self.types.values(), self.known(name)) if other)
        self._note(name, dates=next(filter(None, later), None) or next(filter(None, others), None))

    def _decimal_of_others(self) -> str | None:
        return next(filter(None, (it.decimal for it in self.types.values())), self._usual_decimal)

    def _likely_mark(self, name: str, text: str) -> str | None:
        delimiter = self._door.delimiter
        if mark := self.decimal or self._decimal_of_others():
            return mark
        if "." in text and delimiter != ";":
            return "."
        later = (proven_decimal(self._texts(cells)) for cells in self._ahead(name))
        mark = next(filter(None, later), None)
        if mark is None and delimiter == ",":
            remedy = Option("decimal", "comma", "if it is a fraction")
            self._warn(name, DataWarning(f"{shown(text)} is read as thousands", remedy))
            return "."
        return mark

    def _fault(self, name: str, value: str | float, error: CellError) -> Fault:
        is_ambiguous = isinstance(error, AmbiguousCellError)
        remedies = [*error.remedies]
        if self._door.kind == "python":  # An estimator's methods take no options for reading.
            remedies = ["convert the column to numbers or dates first"] if is_ambiguous else []
        elif not is_ambiguous:
            remedies.append(Option("missing", None, "if that marks a gap"))
            if name in self._guessed:
                remedies.append(Option("categorical", None, "if the column is text"))
        cause = f"{shown(clean(text_of(value)))} {error.cause}"
        return Fault(cause, name, tuple(remedies), skippable=not is_ambiguous)


def _as_written(cells: Cells, declared: ColumnType | None) -> Cells:
    """Flags and dates that are stored as numbers, as the texts that a file would have for them."""
    if isinstance(cells, Coded) or declared is None or declared.kind not in ("flag", "date"):
        return cells
    if declared.kind == "flag":
        return recode(cells, lambda flag: str(bool(flag)) if flag != "" else None)

    def written(days: Any) -> str:
        moment = np.datetime64(round(days * 86_400), "s").item()
        return str(moment).removesuffix(" 00:00:00")

    return recode(cells, lambda days: written(days) if days != "" else None)
