"""The declarations at the top of a Weka ARFF file, or of a KEEL file, and how both quote."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

from ovig.errors import DataError
from ovig.limits import MAX_COLUMNS
from ovig.reading.formats.java_dates import DateFormat
from ovig.tables.cell_text import clean
from ovig.wording import shown

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|[^,'"%][^,%]*+|)\s*+(,|%.*|$)""")
_SPACED_CELL = re.compile(rf"{_QUOTED}|[^\s,]+")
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


class Attribute(NamedTuple):
    name: str
    kind: str
    """"number", "date" or "string"."""
    levels: tuple[str, ...] = ()
    """The values of a nominal attribute."""
    date_format: DateFormat | None = None


@dataclass
class Header:
    attributes: list[Attribute] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    label_count: int = 1
    data_line: int = 0
    """The first line below @data."""


def unquote(cell: str) -> str:
    cell = cell.strip()
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), cell[1:-1])


def cell_value(cell: str) -> str:
    """A cell of the data without its quotes. Only a bare ? is a gap, which becomes empty."""
    return "" if cell.strip() == "?" else unquote(cell)


def split_cells(line: str, most: int = MAX_COLUMNS) -> list[str] | None:
    """The first cells between commas, still quoted. None if a quote is out of place."""
    cells, position = [], 0
    while match := _CELL.match(line, position):
        cells.append(match[1])
        if match[2] != "," or len(cells) == most:
            return cells
        position = match.end()
    return None


def split_at_spaces(line: str, most: int = MAX_COLUMNS) -> list[str]:
    """Weka takes spaces and tabs for commas."""
    cells = (match[0] for match in islice(_SPACED_CELL.finditer(line), most))
    return list(takewhile(lambda cell: cell[0] != "%", cells))


def split_weight(line: str) -> tuple[str, float]:
    """A row or a declaration without the {weight} that may end it, and that weight."""
    match = _WEIGHTED.match(line) if "}" in line else None
    return (match[1].rstrip().removesuffix(","), float(match[3])) if match else (line, 1.0)


def read_header(lines: Iterable[tuple[int, str]], file: str) -> Header:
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
    # Braces at the end are the attribute's weight if it has a type without them.
    readings = (it for it in (split_weight(text)[0], text) if "{" in it or len(it) < _LONGEST_NAME)
    match = next(filter(None, map(_ATTRIBUTE.fullmatch, readings)), None)
    if not match:
        raise DataError(
            f"{place}: {shown(text)} is not a name and a type such as numeric or {{a,b}}"
        )
    name, kind = unquote(match[1]), (match[3] or "string").lower()
    if kind == "relational":
        raise DataError(f"{place}: {shown(name)} holds a table in each row: flatten it first")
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
