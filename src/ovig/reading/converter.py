"""Blocks of cells become numbers and strings, by conventions that settle as the file is read."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataWarning
from ovig.reading.cells import category, clean, shown, text_of
from ovig.reading.dates import parse_date
from ovig.reading.formats.base import Block, Cells, Format
from ovig.reading.numbers import parse_number
from ovig.reading.roles import Roles
from ovig.reading.spelling import (
    AmbiguousCellError,
    CellError,
    Spelling,
    guess_spelling,
    proven_date_order,
    proven_decimal,
)
from ovig.tables.table import GAP, Coded

STRING = Spelling("string")
Faults = dict[int, tuple[str, bool]]
"""By row: the rest of a sentence that starts with the place, and whether it may be skipped."""


def recode(cells: Cells, meaning: Callable[[str], str | None]) -> Coded:
    """A column of strings, from what each distinct cell means. None is a gap."""
    if not isinstance(cells, Coded):
        distinct, codes = np.unique(cells, return_inverse=True)
        cells = Coded(codes, distinct.tolist())
    index: dict[str, int] = {}
    meanings = (meaning(text_of(value)) for value in cells.values)
    new = [GAP if text is None else index.setdefault(text, len(index)) for text in meanings]
    if len(index) == len(new):
        return Coded(cells.codes, list(index))
    return Coded(np.array([*new, GAP], np.int64)[cells.codes], list(index))


class Converter:
    """Knows each feature's spelling so far. It is also what the format takes its orders from."""

    def __init__(self, file: Format, roles: Roles) -> None:
        self._file, self._roles, self._options = file, roles, file.options
        precedent = file.precedent
        self.spellings: dict[str, Spelling] = {}
        self.decimal = self._options.decimal or file.decimal
        self._remembered = precedent.source.get("spellings", {})
        self._model_strings = set(precedent.columns.strings)
        self._model_numbers = set(() if file.all_sparse else precedent.columns.numbers)
        self.missing = {*precedent.source.get("missing", ()), *self._options.missing}
        sentinels = (parse_number(mark) for mark in self.missing)
        self._sentinels = [
            written.with_point or written.with_comma or 0 for written in sentinels if written
        ]
        if self.decimal is None and precedent.source.get("delimiter") == file.delimiter:
            self._usual_decimal = precedent.source.get("decimal")
        else:
            self._usual_decimal = None
        self._checked_for_numbers: set[str] = set()
        self._looked_ahead: set[tuple[str, str]] = set()

    def wants(self, name: str) -> bool:
        roles = self._roles
        return name in roles.features or name == roles.target or name in roles.kept

    def wants_text(self, name: str) -> bool:
        if name not in self._roles.features or name in self._roles.kept or self._is_string(name):
            return True
        spelling = self.spellings.get(name) or self._prior(name) or Spelling()
        plain = spelling.kind == "number" and spelling.unit != "%"
        return not plain or spelling.decimal not in (None, self.decimal or ".")

    def memory(self) -> dict[str, Any]:
        """The conventions that a later file needs, as JSON."""
        spellings = dict(self._remembered)
        for name, spelling in self.spellings.items():
            if spelling.kind in ("date", "flag") or spelling.unit:
                spellings[self._roles.title(name)] = asdict(replace(spelling, decimal=None))
        marks = Counter(
            spelling.decimal for spelling in self.spellings.values() if spelling.decimal
        )
        decimal = self.decimal or next(iter(marks), self._usual_decimal)
        return {"decimal": decimal, "missing": sorted(self.missing), "spellings": spellings}

    def convert(self, columns: dict[str, Cells], faults: Faults) -> dict[str, Cells]:
        """The features of known kind. Each row with a cell that does not fit is put in `faults`."""
        features = {name: columns[name] for name in self._roles.features if name in columns}
        for name, cells in features.items():
            if name not in self.spellings and (spelling := self._guess(name, cells)):
                self.spellings[name] = spelling
            if name in self.spellings:
                self._settle(name, cells)
        return {
            name: self._strings(name, cells)
            if self.spellings[name].kind == "string"
            else self._numbers(name, cells, faults)
            for name, cells in features.items()
            if name in self.spellings
        }

    def _is_string(self, name: str) -> bool:
        title = self._roles.title(name)
        if title in self._model_strings or name in self._roles.categorical:
            return True
        return self.spellings.get(name) == STRING

    def _prior(self, name: str) -> Spelling | None:
        """How the model's own file spelled a number column."""
        title = self._roles.title(name)
        if title in self._remembered:
            return Spelling(**self._remembered[title])
        return Spelling() if title in self._model_numbers and self._file.precedent.source else None

    def _texts(self, cells: Cells) -> Counter[str]:
        """How often each clean text is in a column. Stored numbers count as text that shows none."""
        counts: Counter[str] = Counter()
        if not isinstance(cells, Coded):
            counts["0"] = int(np.count_nonzero(~np.isnan(cells)))
            return +counts
        tally = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1)[1:].tolist()
        for value, count in zip(cells.values, tally, strict=True):
            text = clean(value) if isinstance(value, str) else f"{value:e}"
            if count and text not in self.missing:
                counts[text] += count
        return counts

    def _guess(self, name: str, cells: Cells) -> Spelling | None:
        if self._is_string(name):
            return STRING
        numeric = self._roles.title(name) in self._model_numbers
        declared, texts = self._file.declared.get(name), self._texts(cells)
        if declared and declared != STRING:
            return declared
        if declared and not numeric and (not self._file.dates_as_text or not _has_dates(texts)):
            return STRING
        guess = guess_spelling(texts, numeric=numeric)
        if prior := self._prior(name):
            return _reconciled(guess or prior, prior)
        if guess is None and not numeric and any(map(category, texts)):
            # So far only words such as "none", which are gaps among numbers and categories else.
            later = (guess_spelling(self._texts(cells)) for cells in self._read_ahead(name))
            return next(filter(None, later), STRING)
        return guess

    def _settle(self, name: str, cells: Cells) -> None:
        """Fix the decimal mark, or the order of day and month, once the cells show it."""
        spelling = self.spellings[name]
        if spelling.kind == "date" and spelling.dates is None:
            order = self._options.dates or proven_date_order(self._texts(cells))
            self.spellings[name] = replace(spelling, dates=order)
        elif spelling.kind == "number" and spelling.decimal is None:
            if isinstance(cells, Coded):
                mark = proven_decimal(v for v in map(clean, filter(_is_text, cells.values)))
            else:
                mark = (
                    (self.decimal or ".")
                    if (cells != np.floor(cells))[cells == cells].any()
                    else None
                )
            self.spellings[name] = replace(spelling, decimal=self._options.decimal or mark)

    def _resolve(self, name: str, text: str) -> None:
        """Find other grounds for a column whose cells so far could be read two ways."""
        spelling = self.spellings[name]
        if (name, spelling.kind) in self._looked_ahead:
            return
        self._looked_ahead.add((name, spelling.kind))
        if spelling.kind == "date":
            later = (proven_date_order(self._texts(cells)) for cells in self._read_ahead(name))
            others = [
                other.dates for other in (*self.spellings.values(), self._prior(name)) if other
            ]
            order = next(filter(None, later), None) or next(filter(None, others), None)
            self.spellings[name] = replace(spelling, dates=order)
            return
        delimiter = self._file.delimiter
        marks = (other.decimal for other in self.spellings.values())
        mark = self.decimal or next(filter(None, marks), self._usual_decimal)
        if mark is None and "." in text and delimiter != ";":
            mark = "."
        if mark is None:
            later = (proven_decimal(self._texts(cells)) for cells in self._read_ahead(name))
            mark = next(filter(None, later), None)
        if mark is None and delimiter == ",":
            mark = "."
            self._warn(name, f"{shown(text)} is read as thousands: if not, pass --decimal comma")
        self.spellings[name] = replace(spelling, decimal=mark)

    def _read_ahead(self, name: str) -> Iterator[Cells]:
        """One column of the whole file, if the file can be read twice."""
        stream = self._file.stream
        if stream.repeatable:
            progress = stream.bytes_read
            blocks: Iterator[Block] = self._file.blocks(_AsText(name, self))
            yield from (block.columns[name] for block in blocks if name in block.columns)
            stream.bytes_read = progress

    def _numbers(self, name: str, cells: Cells, faults: Faults) -> Floats:
        if isinstance(cells, Coded):
            parsed = [self._number(name, value) for value in cells.values]
            errors = {code: it for code, it in enumerate(parsed) if isinstance(it, CellError)}
            for row in np.flatnonzero(np.isin(cells.codes, list(errors))) if errors else ():
                code = cells.codes[row]
                faults.setdefault(int(row), self._fault(name, cells.values[code], errors[code]))
            values = [math.nan if isinstance(it, CellError) else it for it in parsed]
            cells = np.array([*values, math.nan])[cells.codes]
        if self._sentinels:
            cells = np.where(np.isin(cells, self._sentinels), np.nan, cells)
        infinite = np.isinf(cells)
        if infinite.any():
            error = CellError("is not a finite number")
            for row in np.flatnonzero(infinite):
                faults.setdefault(int(row), self._fault(name, cells[row], error))
            cells = np.where(infinite, np.nan, cells)
        return cells

    def _number(self, name: str, value: str | float) -> float | CellError:
        if not isinstance(value, str):
            if self.spellings[name].kind != "date" or value != value:
                return value
            value = text_of(value)
        text = clean(value)
        if text in self.missing:
            return math.nan
        try:
            try:
                return self.spellings[name].number(text)
            except AmbiguousCellError:
                self._resolve(name, text)
                return self.spellings[name].number(text)
        except CellError as error:
            return error

    def _fault(self, name: str, value: str | float, error: CellError) -> tuple[str, bool]:
        title = self._roles.title(name)
        fault = f", column {shown(title)}: {shown(clean(text_of(value)))} {error}"
        if isinstance(error, AmbiguousCellError):
            return fault, False
        as_strings = (
            "" if title in self._model_numbers else ", the column's kind with --categorical"
        )
        return f"{fault}; name a gap's mark with --missing{as_strings}", True

    def _strings(self, name: str, cells: Cells) -> Coded:
        column = recode(cells, lambda text: category(text, self.missing))
        chosen = name in self._roles.categorical or name in self._file.declared
        if not (chosen or self._model_strings or name in self._checked_for_numbers):
            numbers = [text for text in column.values[:50] if parse_number(text)]
            measured = len(numbers) > 12 or any("." in text for text in numbers)
            if measured and 2 * len(numbers) >= len(column.values[:50]):
                self._checked_for_numbers.add(name)
                self._warn(
                    name,
                    "numbers and text are mixed, and all are read as strings: "
                    "pass --categorical if they are, or name the marks for a gap with --missing",
                )
        return column

    def _warn(self, name: str, message: str) -> None:
        place = f"{self._file.stream.name}, column {shown(self._roles.title(name))}"
        warnings.warn(f"{place}: {message}", DataWarning, stacklevel=2)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _has_dates(texts: Counter[str]) -> bool:
    filled = [text for text in texts if category(text)]
    return bool(filled) and all(map(parse_date, filled))


def _reconciled(guess: Spelling, prior: Spelling) -> Spelling:
    """A file may write true for 1, or add a currency. It may not change what a number means."""
    if "date" in (guess.kind, prior.kind):
        return Spelling(prior.kind, unit=prior.unit)
    kind = "flag" if "flag" in (guess.kind, prior.kind) else "number"
    return Spelling(kind, unit=prior.unit or guess.unit.replace("%", ""))


class _AsText:
    """A request for one column, as text."""

    def __init__(self, name: str, converter: Converter) -> None:
        self._name, self._converter, self.decimal = name, converter, converter.decimal

    def wants(self, name: str) -> bool:
        return name == self._name

    def wants_text(self, name: str) -> bool:
        return name == self._name or self._converter.wants_text(name)
