"""Blocks of cells become numbers and strings."""

import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats
from ovig.limits import LARGEST_VALUE
from ovig.reading.cells import category, clean, shown, text_of
from ovig.reading.conventions import Conventions
from ovig.reading.dates import iso_days
from ovig.reading.formats.base import Cells, Format, coded_numbers
from ovig.reading.numbers import parse_number
from ovig.reading.roles import Roles
from ovig.reading.spelling import SCALE_STEPS, STRING, AmbiguousCellError, CellError, sentinels
from ovig.tables.table import GAP, Coded

_VALUES_CHECKED = 50


class Fault(NamedTuple):
    """Why a row cannot be read."""

    cause: str
    """The rest of a sentence that starts with the row's place."""
    remedies: tuple[str, ...] = ()
    skippable: bool = True


Faults = dict[int, Fault]


def recode(cells: Cells, meaning: Callable[[str], str | None]) -> Coded:
    """A column of strings, from what each distinct cell means. None is a gap."""
    if not isinstance(cells, Coded):
        cells = coded_numbers(cells)
    index: dict[str, int] = {}
    meanings = (meaning(text_of(value)) for value in cells.values)
    new = [GAP if text is None else index.setdefault(text, len(index)) for text in meanings]
    if len(index) == len(new):
        return Coded(cells.codes, list(index))
    return Coded(np.array([*new, GAP], np.int64)[cells.codes], list(index))


class Converter:
    """Applies a file's conventions to each distinct cell."""

    def __init__(self, file: Format, roles: Roles, conventions: Conventions) -> None:
        self._file, self._roles, self._conventions = file, roles, conventions
        self._spellings, self._missing = conventions.spellings, conventions.missing
        self._sentinels = sentinels(self._missing)
        self._checked: set[str] = set()

    def convert(self, columns: dict[str, Cells], faults: Faults) -> dict[str, Cells]:
        """The features of known kind. Each row with a cell that does not fit is put in `faults`."""
        features = {name: columns[name] for name in self._roles.features if name in columns}
        for name, cells in features.items():
            self._conventions.see(name, cells)
        return {
            name: self._strings(name, cells)
            if self._spellings[name] == STRING
            else self._numbers(name, cells, faults)
            for name, cells in features.items()
            if name in self._spellings
        }

    def _numbers(self, name: str, cells: Cells, faults: Faults) -> Floats:
        numbers = self._parsed(name, cells, faults) if isinstance(cells, Coded) else cells
        if self._sentinels and self._spellings[name].kind == "number":
            numbers = np.where(np.isin(numbers, self._sentinels), np.nan, numbers)
        huge = np.abs(numbers) > LARGEST_VALUE
        if huge.any():
            error = CellError(f"is not a finite number within ±{LARGEST_VALUE:g}")
            for row in np.flatnonzero(huge):
                faults.setdefault(int(row), self._fault(name, float(numbers[row]), error))
            numbers = np.where(huge, np.nan, numbers)
        return numbers

    def _parsed(self, name: str, cells: Coded, faults: Faults) -> Floats:
        cells = cells.compact()
        if self._spellings[name].kind == "date":
            if not self._missing and (days := iso_days(cells.values)) is not None:
                return np.append(days, np.nan)[cells.codes]
            self._conventions.see_dates(name, cells)
        parsed = [self._number(name, value) for value in cells.values]
        errors = {code: it for code, it in enumerate(parsed) if isinstance(it, CellError)}
        for row in np.flatnonzero(np.isin(cells.codes, list(errors))) if errors else ():
            code = cells.codes[row]
            faults.setdefault(int(row), self._fault(name, cells.values[code], errors[code]))
        values = [math.nan if isinstance(it, CellError) else it for it in parsed]
        return np.array([*values, math.nan], float)[cells.codes]

    def _number(self, name: str, value: str | float) -> float | CellError:
        if not isinstance(value, str) and self._spellings[name].kind != "date":
            return value
        text = clean(text_of(value))
        if text in self._missing:
            return math.nan
        try:
            try:
                return self._spellings[name].number(text)
            except AmbiguousCellError:
                self._conventions.resolve(name, text)
                return self._spellings[name].number(text)
        except CellError as error:
            return error

    def _fault(self, name: str, value: str | float, error: CellError) -> Fault:
        fault = f", column {shown(self._roles.title(name))}: {shown(clean(text_of(value)))} {error}"
        if isinstance(error, AmbiguousCellError):
            return Fault(fault, skippable=False)
        as_strings = ("--categorical if the column is text",) * self._conventions.is_guessed(name)
        return Fault(fault, ("--missing if that marks a gap", *as_strings))

    def _strings(self, name: str, cells: Cells) -> Coded:
        column = recode(cells, lambda text: category(text, self._missing))
        if name not in self._checked and self._conventions.is_guessed(name):
            self._checked.add(name)
            if _may_be_numbers(column):
                self._file.warn(
                    f", column {shown(self._roles.title(name))}: numbers and text are mixed, and "
                    "all are read as strings: pass --categorical if they are, or name the marks "
                    "for a gap with --missing"
                )
        return column


def _may_be_numbers(column: Coded) -> bool:
    """Whether a string column is more like measurements with marks in it than like a scale."""
    first = column.values[:_VALUES_CHECKED]
    numeric = np.array([parse_number(text) is not None for text in first], bool)
    counts = np.bincount(column.codes + 1, minlength=len(first) + 1)[1 : len(first) + 1]
    fractions = any("." in text for text in compress(first, numeric))
    if fractions or numeric.sum() > SCALE_STEPS:
        return bool(2 * numeric.sum() >= len(first))
    return bool(numeric.sum() > 1 and 5 * counts[~numeric].sum() < counts.sum())
