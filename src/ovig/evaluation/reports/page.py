"""The parts of a report, and the one HTML file that they make. All text in them is escaped."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from ovig.extras import require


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
    """Whether the text is a phrase, which may wrap."""


@dataclass(frozen=True)
class Listing:
    """A table in which each row is a name and its cells. The header covers the names too."""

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


@dataclass(frozen=True)
class Report:
    """A whole page, which shows its notes and headlines before its sections."""

    title: str
    notes: Sequence[str]
    sections: Sequence[Section]
    headlines: Sequence[tuple[str, str]] = ()
    """Pairs of a figure, which is shown large, and its name."""

    def html(self, footer: str) -> str:
        """Return the report as one HTML document that loads nothing from elsewhere."""
        jinja2 = require("jinja2", "plot")
        source = (files(__package__) / "page.html.jinja").read_text(encoding="utf-8")
        environment = jinja2.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
        )
        return str(environment.from_string(source).render(report=self, footer=footer))
