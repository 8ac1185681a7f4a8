"""Parse the text of an ARFF or KEEL file: the declarations at its top, and each of its rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

from ovig.errors import DataError
from ovig.limits import MAX_COLUMNS
from ovig.reading.formats.dialect import UNCLOSED_QUOTE
from ovig.reading.formats.java_dates import DateFormat
from ovig.tables.cell_text import GAP_MARKS, clean
from ovig.tables.faults import Fault
from ovig.wording import counted, shown

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|[^,'"%][^,%]*+|)\s*+(,|%.*|$)""")
_SPACED_CELL = re.compile(rf"{_QUOTED}|[^\s,]+")
_PAIR = re.compile(
    rf"""\s*+(\d{{1,9}})\s++({_QUOTED}|[^,'"}}][^,}}]*+)\s*+(?:,|(?=\}}))""", re.ASCII
)
_SPARSE_END = re.compile(r"\s*\}\s*(%.*)?")
_ATTRIBUTE = re.compile(
    rf"({_QUOTED}|[^{{]+?)\s*(?:\{{(.*)\}}|(?<=[\s'\"])(numeric|real|integer|string|date|relational)"
    r"\b\s*(\[.*\]|['\"].*['\"]|[yYMdEHh][^\s{]*)?)\s*(?:%.*)?",
    re.IGNORECASE,
)
_WEIGHT = r"\{\s*+([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)\s*+\}\s*+(?:%.*)?$"
_WEIGHTED = re.compile(rf"""((?:{_QUOTED}|[^%{{'"]++|(?!{_WEIGHT})[{{'"])++){_WEIGHT}""")
_KEYWORD = re.compile(r"@([a-z]+)\s*(.*)", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
# How MEKA marks a file in which several attributes are labels.
_LABEL_COUNT = re.compile(r":.*-C +-?(\d{1,9})\b")
_LONGEST_NAME = 1000
_ZEROS = {"number": "0", "date": "1970-01-01T00:00", "string": ""}

ArffRow = dict[int, str] | Fault
"""The cell at each position that a row gives, or the reason why the row has none."""


class Attribute(NamedTuple):
    """The declaration of one column."""

    name: str
    kind: str
    """One of "number", "date" and "string"."""
    levels: tuple[str, ...] = ()
    """The values of a nominal attribute."""
    date_format: DateFormat | None = None

    @property
    def default(self) -> str:
        """The cell that a sparse row leaves out: 0, or the first of the attribute's values."""
        return self.levels[0] if self.levels else _ZEROS[self.kind]

    def meaning(self, cell: str) -> str | None:
        """Return a date's cell in ISO form, and a string's as it is, or None if that is a gap."""
        text = clean(cell)
        if self.kind == "date":
            # One that does not fit its format is left to be judged like a date in any other file.
            return (self.date_format and self.date_format.in_iso(text)) or cell
        # <null> is KEEL's gap. A mark such as NA is one if it is not among the listed values.
        is_mark = text in GAP_MARKS and text != "?" if self.levels else text in ("", "<null>")
        return None if is_mark and text not in self.levels else cell


@dataclass
class Header:
    """The declarations above @data. Only KEEL lists the names of `inputs` and `outputs`."""

    attributes: list[Attribute] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    label_count: int = 1
    """How many attributes are labels, as MEKA states in the relation's name."""
    data_line: int = 0
    """The number of the first line below @data."""


def unquote(cell: str) -> str:
    """Return a cell without padding, and without its quotes and escapes if it is quoted."""
    cell = cell.strip()
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), cell[1:-1])


def cell_value(cell: str) -> str:
    """Return a cell of the data without its quotes. A bare ? is a gap, and becomes empty."""
    return "" if cell.strip() == "?" else unquote(cell)


def split_cells(line: str, most: int = MAX_COLUMNS) -> list[str] | None:
    """Return up to `most` cells between commas, still quoted, or None if a quote is misplaced."""
    cells, position = [], 0
    while match := _CELL.match(line, position):
        cells.append(match[1])
        if match[2] != "," or len(cells) == most:
            return cells
        position = match.end()
    return None


def split_at_spaces(line: str, most: int = MAX_COLUMNS) -> list[str]:
    """Return up to `most` cells between spaces or tabs, which Weka accepts for commas."""
    cells = (match[0] for match in islice(_SPACED_CELL.finditer(line), most))
    return list(takewhile(lambda cell: cell[0] != "%", cells))


def split_weight(line: str) -> tuple[str, float]:
    """Return a row or a declaration without its final {weight}, and that weight or else 1."""
    match = _WEIGHTED.match(line) if "}" in line else None
    return (match[1].rstrip().removesuffix(","), float(match[3])) if match else (line, 1.0)


def parse_row(line: str, width: int) -> ArffRow:
    """Parse a dense or a sparse row, without its weight, of a file with `width` attributes."""
    return _sparse_row(line, width) if line.startswith("{") else _dense_row(line, width)


def _dense_row(line: str, width: int) -> ArffRow:
    """Split a row at its commas, or else at its spaces."""
    most = 2 * width + 2
    cells = split_cells(line, most)
    if cells and len(cells) == width + 1 and not cells[-1]:
        cells.pop()
    if cells and len(cells) == width:
        return dict(enumerate(map(cell_value, cells)))
    if "," not in line and len(spaced := split_at_spaces(line, most)) == width:
        return dict(enumerate(map(cell_value, spaced)))
    if cells is None:
        return Fault(UNCLOSED_QUOTE)
    given = counted(len(cells), "cell") + (" or more" if len(cells) == most else "")
    return Fault(f"{given} where the header has {counted(width, 'attribute')}")


def _sparse_row(line: str, width: int) -> ArffRow:
    """Parse a row such as {0 1.5, 3 red}."""
    cells, position = {}, 1
    while match := _PAIR.match(line, position):
        index, position = int(match[1]), match.end()
        if index in cells or index >= width:
            return Fault(f"index {index} is given twice, or is past the last attribute")
        cells[index] = cell_value(match[2])
    if not _SPARSE_END.fullmatch(line, position):
        return Fault(f"{shown(line[position:])} is not an index and a value, or a closing brace")
    return cells


def read_header(lines: Iterable[tuple[int, str]], file: str) -> Header:
    """Parse numbered lines up to @data, and take no more. `file` is the name for errors."""
    header, pending = Header(), ""
    for number, line in lines:
        line = clean(line)
        if not line or line.startswith(("%", "#", "```")):
            continue
        # A long list of values may run over several lines.
        line, pending = f"{pending} {line}" if pending else line, ""
        match = _KEYWORD.match(line)
        keyword, rest = (match[1].lower(), match[2]) if match else ("", "")
        if keyword == "attribute" and rest.endswith((",", "{")):
            pending = line
        elif keyword == "attribute":
            header.attributes.append(_attribute(rest, f"{file}, line {number}"))
        elif keyword in ("input", "inputs", "output", "outputs"):
            listed = header.inputs if keyword.startswith("in") else header.outputs
            listed += map(unquote, split_cells(rest) or ())
        elif keyword == "relation":
            labels = _LABEL_COUNT.search(rest[:_LONGEST_NAME])
            header.label_count = int(labels[1]) if labels else 1
        elif keyword == "data" and header.attributes:
            header.data_line = number + 1
            return header
        else:
            raise DataError(f"{file}, line {number}: {shown(line)} is not @attribute or @data")
    raise DataError(f"{file} has no @data line: it may be cut short")


def _attribute(text: str, place: str) -> Attribute:
    """Parse the text that follows @attribute. `place` is its file and line, for errors."""
    # Braces at the end are the attribute's weight if it has a type without them.
    forms = split_weight(text)[0], text
    readings = (form for form in forms if "{" in form or len(form) < _LONGEST_NAME)
    match = next(filter(None, map(_ATTRIBUTE.fullmatch, readings)), None)
    if not match:
        raise DataError(
            f"{place}: {shown(text)} is not a name and a type such as numeric or {{a,b}}"
        )
    name, kind = unquote(match[1]), (match[3] or "string").lower()
    if kind == "relational":
        raise DataError(f"{place}: {shown(name)} holds a table in each row", "flatten it first")
    if kind == "date":
        try:
            return Attribute(name, kind, (), DateFormat(unquote(match[4])) if match[4] else None)
        except ValueError as error:
            raise DataError(f"{place}: the date format of {shown(name)} {error}") from None
    if kind == "string":
        listed = match[2] or ""
        levels = split_cells(listed) or split_at_spaces(listed) if listed else ()
        return Attribute(name, kind, tuple(map(unquote, levels)))
    return Attribute(name, "number")
