"""The parts of a report, and the one HTML file that they make. All text in them is escaped."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from ovig.extras import require


def shown(value: float, form: str = ".4f") -> str:
    """A number as text; nothing for NaN."""
    return "" if math.isnan(value) else format(value, form)


def with_spread(mean: float, deviation: float) -> str:
    return shown(mean) + ("" if math.isnan(deviation) else f" ± {shown(deviation)}")


@dataclass(frozen=True)
class Cell:
    text: str = ""
    paper: str = ""
    """The paper's figure for the same thing."""
    strong: bool = False
    failed: bool = False
    """Then `text` is the reason."""
    mark: str = ""
    """A sign that hangs in the margin, so that the digits stay in line."""
    shade: float = 0
    """From 0 to 1, how deeply the cell is coloured."""
    bar: float | None = None
    """From 0 to 1, the length of a bar beside it."""
    alarm: bool = False
    """Whether that bar has the colour of a warning."""
    prose: bool = False
    """Whether the text is a phrase, which may wrap."""


@dataclass(frozen=True)
class Listing:
    """A table whose rows start with a name."""

    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    totals: Sequence[tuple[str, Sequence[Cell]]] = ()

    def is_text(self, place: int) -> bool:
        """Whether the cells at this place in each row start at the left."""
        cells = (cell for _, row in self.rows for cell in row[place : place + 1])
        return any(cell.prose or cell.bar is not None for cell in cells)


@dataclass(frozen=True)
class Picture:
    title: str
    svg: bytes
    note: str = ""
    filename: str = ""
    """Its name in the folder of figures, if it is kept there too."""

    @property
    def address(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    thumbnails: bool = False
    """Whether the pictures are many and small."""


@dataclass(frozen=True)
class Report:
    title: str
    notes: Sequence[str]
    sections: Sequence[Section]
    headlines: Sequence[tuple[str, str]] = ()
    """Figures to show large, each with its name."""

    def html(self, footer: str) -> str:
        jinja2 = require("jinja2", "plot")
        source = (files(__package__) / "page.html.jinja").read_text(encoding="utf-8")
        environment = jinja2.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
        )
        return str(environment.from_string(source).render(report=self, footer=footer))
