"""The parts of a report, and the one HTML file that they make. All text in them is escaped."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from itertools import zip_longest

from ovig.extras import require

# In em: the width of a digit in the widest of the usual fonts, a cell's padding, and a bar.
_CHARACTER, _PADDING, _BAR = 0.64, 0.9, 6.6
_BOLD = 1.2  # Bold text is up to this much wider.
# Names and phrases wrap anywhere, but get room for at least this many characters on a line.
_WRAPPED = 16


def as_text(value: float | None, form: str = ".4f") -> str:
    """Return a number in the given format, or an empty string for None or NaN."""
    return "" if value is None or math.isnan(value) else format(value, form)


def with_spread(mean: float, deviation: float) -> str:
    """Return "mean ± deviation", or only the mean if the deviation is NaN."""
    return as_text(mean) + ("" if math.isnan(deviation) else f" ± {as_text(deviation)}")


@dataclass(frozen=True)
class Cell:
    """One cell of a `Listing`."""

    text: str = ""
    """An empty text is shown as a dash."""
    paper: str = ""
    """The paper's figure for the same thing, which is shown beneath the text."""
    strong: bool = False
    """Whether the text is bold."""
    failed: bool = False
    """Whether the cell says "failed", and unfolds to show `text` as the reason."""
    mark: str = ""
    """A symbol after the text. It hangs in the margin, so that the digits stay in line."""
    shade: float = 0
    """How deeply the background is coloured, from 0 to 1."""
    bar: float | None = None
    """The length of a bar beside the text, from 0 to 1, or None for no bar."""
    alarm: bool = False
    """Whether that bar has the colour of a warning."""
    prose: bool = False
    """Whether the text is a phrase or a name, which may wrap anywhere."""
    faint: bool = False
    """Whether the cell is a zero, which is pale in a table and is left out of a stacked one."""

    @property
    def width(self) -> float:
        """The least width of the cell's contents, in em. A number is never broken."""
        words = ["> failed"] if self.failed else f"{self.text} {self.paper}".split()
        length = min(len(self.text), _WRAPPED) if self.prose else max(map(len, words), default=1)
        return _CHARACTER * (length + 0.3) + (0 if self.bar is None else _BAR)


@dataclass(frozen=True)
class Listing:
    """A table in which each row is a name and its cells. The header covers the names too.

    Where the screen or the paper is too narrow for it, the table is stacked: each row becomes a
    block, in which each cell stands under its own heading. So nothing is ever cut off.
    """

    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    totals: Sequence[tuple[str, Sequence[Cell]]] = ()
    """Rows for the foot of the table."""

    def is_text(self, place: int) -> bool:
        """Return whether the column of cells at this index is aligned left, unlike numbers."""
        cells = (cell for _, row in self.rows for cell in row[place : place + 1])
        return any(cell.prose or cell.bar is not None for cell in cells)

    @cached_property
    def widths(self) -> list[float]:
        """The least width of each column, in em and with its padding, starting with the names."""
        # A heading wraps between its words, and only a long word is broken.
        words = (max(text.split(), key=len, default="") for text in self.header)
        headings = [_BOLD * Cell(word, prose=True).width for word in words]
        rows = [[Cell(name, prose=True), *cells] for name, cells in (*self.rows, *self.totals)]
        columns = zip_longest(
            headings, *([cell.width for cell in row] for row in rows), fillvalue=0
        )
        return [round(max(column) + _PADDING, 1) for column in columns]


@dataclass(frozen=True)
class Picture:
    """An SVG drawing that is embedded in the page."""

    title: str
    svg: bytes
    note: str = ""
    filename: str = ""
    """Its name in the folder of figures, if it is kept there too."""

    @property
    def address(self) -> str:
        """The drawing as a data URL."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


@dataclass
class Section:
    """A titled part of a report, which shows its notes, then its pictures, then its listings."""

    title: str
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    thumbnails: bool = False
    """Whether the pictures are many and small."""
    remarks: Sequence[str] = ()
    """What a reader must know so as not to misread the figures. It stands out in a box."""


@dataclass(frozen=True)
class Report:
    """A whole page, which shows its notes and headlines before its sections."""

    title: str
    notes: Sequence[str]
    sections: Sequence[Section]
    headlines: Sequence[tuple[str, str, str]] = ()
    """Each is a figure, which is shown large, its name, and any words on what it is of."""
    remarks: Sequence[str] = ()
    """As in a `Section`, but for the whole page. They stand beneath the headlines."""

    def html(self, footer: str) -> str:
        """Return the report as one HTML document that loads nothing from elsewhere."""
        jinja2 = require("jinja2", "plot")
        source = (files(__package__) / "page.html.jinja").read_text(encoding="utf-8")
        environment = jinja2.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
        )
        environment.filters["css"] = _css_escaped
        return str(environment.from_string(source).render(report=self, footer=footer))


def _css_escaped(text: str) -> str:
    """Return a text as it may stand between quotes in a style sheet."""
    return "".join(c if c.isalnum() else f"\\{ord(c):06x} " for c in text)
