"""One sheet of an Excel workbook, a row at a time through openpyxl."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice, repeat
from typing import Any

from ovig.errors import DataError, SettingError
from ovig.extras import require
from ovig.reading.cells import clean, listed, name_key, shown, text_of
from ovig.reading.formats.base import Block, Format, Request, block_rows, in_groups, stored_cell
from ovig.reading.formats.furniture import block_without_furniture
from ovig.reading.formats.layout import SAMPLE_ROWS, find_layout
from ovig.reading.streams import PIECE_BYTES, library_errors

Row = tuple[int, list[Any]]
"""A row's number and its cells."""

_LAST_ROW = 2**20
# A formula that a program wrote and no spreadsheet has worked out. Empty text is a result.
_UNCOMPUTED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f\b[^<]*+(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
# A sheet this many times smaller than another is taken for notes.
_NOTES = 5


class Xlsx(Format):
    title = "xlsx"
    place = "row"
    typed = True

    def inspect(self) -> None:
        self._path = self.stream.seekable_path()
        with self._workbook() as book:
            self._sheet, sample = self._choose_sheet(book)
            if len(book.worksheets) > 1:
                self.notes.append(f"sheet {shown(self._sheet)}")
        if not sample:
            raise DataError(f"{self.stream.name}: the sheet {shown(self._sheet)} is empty")
        self._margin = min(_filled(cells)[0] for _, cells in sample)
        width = max(_filled(cells)[-1] for _, cells in sample) + 1
        texts = [[*map(text_of, _padded(cells, width)[self._margin :])] for _, cells in sample]
        numbers = [number for number, _ in sample]
        below_blanks = [at for at in range(1, len(sample)) if numbers[at] > numbers[at - 1] + 1]
        layout = find_layout(texts, self.options, self.precedent, below_blanks=below_blanks)
        self.adopt(layout, numbers)
        self._rows_above = sample[layout.start - 1][0] if layout.start else 0

    @contextmanager
    def _workbook(self, *, formulas: bool = False) -> Iterator[Any]:
        openpyxl = require("openpyxl", "xlsx")
        with library_errors(self.stream.name, "an xlsx workbook"), self._path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):  # Of styles and the like.
                book = openpyxl.load_workbook(
                    file, read_only=True, data_only=not formulas, keep_links=False
                )
            with closing(book):
                yield book

    def _choose_sheet(self, book: Any) -> tuple[str, list[Row]]:
        names, wanted = [sheet.title for sheet in book.worksheets], self.options.sheet
        if wanted is not None:
            by_key = {name_key(name): name for name in names}
            by_key = {str(at): name for at, name in enumerate(names, 1)} | by_key
            chosen = wanted if wanted in names else by_key.get(name_key(str(wanted)))
            if chosen is None:
                raise SettingError(
                    f"--sheet {wanted}: {self.stream.name} has only {listed(names, 12)}"
                )
            return str(chosen), _sample(book[chosen])
        visible = [name for name in names if book[name].sheet_state == "visible"] or names
        samples = {name: _sample(book[name]) for name in visible}
        known = {name_key(str(name)) for name in (*self.precedent.order[:50], self.options.target)}
        known -= {"none"}
        fitting = [name for name in visible if _mentions(samples[name], known)] or visible
        sizes = {
            name: sum(len(_filled(cells)) - 1 for _, cells in samples[name]) for name in fitting
        }
        first, *others = [name for name in fitting if _NOTES * sizes[name] >= max(sizes.values())]
        if others and sizes[first]:
            self.warn(f": reading {shown(first)}; for {listed(others)}, pass --sheet")
        return first, samples[first]

    def blocks(self, request: Request) -> Iterator[Block]:
        for rows in in_groups(self._table_rows(request), block_rows(len(self.names))):
            yield block_without_furniture(self.names, rows)

    def _table_rows(self, request: Request) -> Iterator[tuple[int, list[Any] | str]]:
        start, stop = self._margin, self._margin + len(self.names)
        warned = False
        with self._workbook() as book:
            last = book[self._sheet].max_row or _LAST_ROW
            for (number, cells), formulas in zip(
                _rows(book[self._sheet]), self._formulas(), strict=False
            ):
                if number <= self._rows_above:
                    continue
                self.report_share_read(number / last)
                if not warned and _filled(cells[:start] + cells[stop:]):
                    warned = True
                    self.warn(
                        f", row {number}: cells beside the table, under no name, are passed over"
                    )
                cells = _padded(cells, stop)[start:]
                lacking = [
                    name
                    for name, cell, formula in zip(
                        self.names, cells, formulas[start:], strict=False
                    )
                    if cell == "" and formula != "" and request.wants(name)
                ]
                yield number, _no_result(lacking[0]) if lacking else cells

    def _formulas(self) -> Iterator[list[Any]]:
        """Each row as it was typed, if some formula lacks a result. That reads as an empty cell."""
        if not self._has_uncomputed_formula():
            yield from repeat([])
        with self._workbook(formulas=True) as book:
            yield from (cells for _, cells in _rows(book[self._sheet]))

    def _has_uncomputed_formula(self) -> bool:
        with zipfile.ZipFile(self._path) as archive:
            for name in archive.namelist():
                with archive.open(name) as part:
                    tail = b""
                    while "worksheets/" in name and (piece := part.read(PIECE_BYTES)):
                        if b"<f" in tail + piece and _UNCOMPUTED.search(tail + piece):
                            return True
                        tail = piece[-10_000:]
        return False


def _no_result(name: str) -> str:
    return f"the formula in {shown(name)} has no saved result: open the workbook and save it again"


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state a size that is too small.
    rows = islice(sheet.iter_rows(values_only=True), _LAST_ROW)
    number = 0
    while True:
        with warnings.catch_warnings(action="ignore"):  # Of features that openpyxl drops.
            group = list(islice(rows, 256))
        if not group:
            return
        yield from enumerate(([*map(_cell, values)] for values in group), number + 1)
        number += len(group)


def _sample(sheet: Any) -> list[Row]:
    return list(islice((row for row in _rows(sheet) if _filled(row[1])), SAMPLE_ROWS))


def _cell(value: Any) -> str | float:
    """A number, or text as the sheet shows it."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.date | datetime.time):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    return stored_cell(value) if isinstance(value, int | float | None) else str(value)


def _filled(cells: list[Any]) -> list[int]:
    return [at for at, cell in enumerate(cells) if not isinstance(cell, str) or clean(cell)]


def _padded(cells: list[Any], width: int) -> list[Any]:
    return cells[:width] + [""] * (width - len(cells))


def _mentions(sample: list[Row], keys: set[str]) -> bool:
    """Whether one of the first rows could be a header with one of these names."""
    rows = (cells for _, cells in sample[:20])
    return any(name_key(cell) in keys for cells in rows for cell in cells if isinstance(cell, str))
