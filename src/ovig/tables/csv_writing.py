"""Writing CSV in which a user's text stays text, even in a spreadsheet."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from ovig.arrays import Floats
from ovig.tables.table import Coded

Column: TypeAlias = Coded | Floats
"""Texts or labels with `GAP` for an empty cell, or numbers with NaN for one."""

_FORMULA_START = re.compile(r"[\t\r]|[\s\0]*[-=+@－＝＋＠]")
# Labels such as +1, -0.5 and a bare sign can compute nothing, so they stay as typed.
_HARMLESS = re.compile(r"[-+]+|[-+][0-9.,]+([eE][-+]?[0-9]+)?%?")
# Spreadsheets in many countries cut at semicolons.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
_EMPTY_ROW = '""'


def answer_header(kept: Sequence[str], answers: Sequence[str]) -> list[str]:
    """Return the kept names and then the answers'. A kept one that clashes gets "input_"."""
    return [*(f"input_{name}" if name in answers else name for name in kept), *answers]


def is_formula(text: str) -> bool:
    """Return whether a spreadsheet could run a cell with this text."""
    return bool(_FORMULA_START.match(text) and not _HARMLESS.fullmatch(text))


def csv_cell(value: object) -> str:
    """Return a value as a cell, empty for None. Text that would be a formula gets a ' in front."""
    if value is None:
        return ""
    text = str(value)
    if is_formula(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_line(values: Iterable[object]) -> str:
    """Return one row with its line end. It is never a blank line, which readers would skip."""
    return (",".join(map(csv_cell, values)) or _EMPTY_ROW) + "\n"


def csv_lines(columns: Sequence[Column]) -> str:
    """Return the rows of these columns. Numbers get the fewest digits that read back exactly."""
    parts: list[list[str]] = []
    for are_texts, run in groupby(columns, key=lambda column: isinstance(column, Coded)):
        alike = list(run)
        parts += map(_text_cells, alike) if are_texts else [_number_cells(alike)]
    rows = parts[0] if len(parts) == 1 else map(",".join, zip(*parts, strict=True))
    return "".join([f"{row or _EMPTY_ROW}\n" for row in rows])


def _text_cells(column: Any) -> list[str]:
    """Return the cell of each row of a `Coded` column."""
    cells = np.array([*map(csv_cell, column.values), ""], object)
    return list(cells[column.codes])


def _number_cells(columns: list[Any]) -> list[str]:
    """Return each row's cells in these columns of numbers, joined by commas."""
    # pyarrow prints floats several times faster than Python does.
    import pyarrow as pa
    from pyarrow import csv

    from ovig.tables.arrow import float_array

    table = pa.Table.from_arrays([*map(float_array, columns)], [""] * len(columns))
    sink = pa.BufferOutputStream()
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return str(sink.getvalue(), "ascii").split("\n")[:-1]
