"""The declarations at the top of a Weka ARFF file, or of a KEEL file, and how both quote."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ovig.errors import DataError
from ovig.reading.cells import clean, shown

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|[^,'"%][^,%]*+|)\s*+(,|%.*|$)""")
_SPACED_CELL = re.compile(rf"{_QUOTED}|[^\s,]+")
_ATTRIBUTE = re.compile(
    rf"({_QUOTED}|[^{{]+?)\s*(?:\{{(.*)\}}|(?<=[\s'\"])"
    r"(numeric|real|integer|string|date|relational)\b\s*(\[.*\]|['\"].*['\"]|[yMd]\S*)?)\s*(?:%.*)?",
    re.IGNORECASE,
)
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
    date_format: str = ""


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


def split_cells(line: str) -> list[str] | None:
    """The cells between commas, up to any comment. None if a quote is out of place."""
    cells, position = [], 0
    while match := _CELL.match(line, position):
        cells.append(unquote(match[1]))
        if match[2] != ",":
            return cells
        position = match.end()
    return None


def split_at_spaces(line: str) -> list[str]:
    """Weka takes spaces and tabs for commas."""
    return [unquote(cell) for cell in _SPACED_CELL.findall(line)]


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
            listed += split_cells(rest) or ()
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
    match = _ATTRIBUTE.fullmatch(text) if "{" in text or len(text) < _LONGEST_NAME else None
    if not match:
        raise DataError(
            f"{place}: {shown(text)} is not a name and a type such as numeric or {{a,b}}"
        )
    name, kind = unquote(match[1]), (match[3] or "string").lower()
    if kind == "relational":
        raise DataError(f"{place}: {shown(name)} holds a table in each row: flatten it first")
    if kind == "date":
        return Attribute(name, kind, date_format=unquote(match[4] or ""))
    if kind == "string":
        levels = split_cells(match[2]) or split_at_spaces(match[2]) if match[2] else ()
        return Attribute(name, kind, tuple(levels))
    return Attribute(name, "number")
