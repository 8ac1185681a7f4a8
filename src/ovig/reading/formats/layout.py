"""Find where a table starts among the first rows of a text file or a sheet, and its names."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from ovig.reading.formats.header import FirstRows, is_rule
from ovig.reading.options import Options
from ovig.tables.cell_text import clean, column_names, unnamed
from ovig.tables.schema import Schema
from ovig.tables.types import proven_decimal
from ovig.wording import counted, shown

SAMPLE_ROWS = 200
# Such as 12 and 1.234, which are passed over only because that is quicker than parsing them.
_TELLS_NO_DECIMAL = re.compile(r"-?(\d+|[1-9]\d?\d?[.,]\d{3})")
_COMMENT_MARK = re.compile(r"^#+ +(?=\S)")


@dataclass(frozen=True)
class TableLayout:
    """What the first rows of a text file or a sheet show about its table."""

    names: list[str]
    named: bool
    """Whether the `names` come from a header, rather than being made up."""
    start: int
    """How many of the given rows come before the data."""
    numeric: set[int]
    """The positions of the columns that seem to hold numbers or dates."""
    margin: int
    """How many columns at the left have neither a name nor a value."""
    decimal: str | None
    """The decimal mark, if the numbers prove one."""
    notes: list[str]
    """Remarks for the summary that the user sees."""
    doubts: dict[int, str]
    """A warning for each row that was passed over but might have been data, by its index."""


def find_layout(
    rows: Sequence[Sequence[str]],
    options: Options,
    schema: Schema,
    delimiter: str = "",
    below_blanks: Collection[int] = (),
) -> TableLayout:
    """Tell titles, the header, units and data apart in the first rows of a file.

    Blank rows must be left out of `rows`, and `below_blanks` has the indexes of those that followed
    one.
    """
    sample = FirstRows([[clean(cell) for cell in row] for row in rows], options, schema)
    header, start = sample.find_header(below_blanks)
    body = sample.rows[start:]
    used = Counter(_used_width(row) for row in body)
    if header is None:
        width = sample.width
        # A delimiter at the end of each line makes no column, unless one is known to be there.
        if options.target is None and width != len(schema.conventions.layout or ()):
            width = min(width, max(used, default=width))
        names = [unnamed(position) for position in range(width)]
    else:
        cells = sample.rows[header]
        cells = cells[1:] if cells[0] == "#" and len(cells) > sample.width else cells
        cells = [_COMMENT_MARK.sub("", cells[0]), *cells[1:]]
        if len(cells) == sample.width - 1 and _are_row_names(body, sample.width, delimiter):
            cells = ["", *cells]
        usual = used.most_common(1)[0][0] if used else 0
        names = column_names(cells[: max(_used_width(cells), usual)])
    above = start if header is None else header
    notes = [f"{counted(above, 'row')} above the table passed over"] if above else []
    below = range(start) if header is None else range(header + 1, start)
    doubts = {
        index: f"passed over {shown(' '.join(filter(None, sample.rows[index])))}, "
        + ("as a title" if header is None else "as units or a second header")
        for index in below
        if not sample.rows[index][0].startswith("#") and not is_rule(sample.rows[index])
    }
    numbers = (row[at] for row in body for at in sample.numeric if at < len(row))
    indents = (
        next(at for at, cell in enumerate(row) if cell) for row in sample.rows[above:] if any(row)
    )
    margin = 0 if header is None else min(indents, default=0)
    decimal = proven_decimal(filterfalse(_TELLS_NO_DECIMAL.fullmatch, numbers))
    return TableLayout(
        names, header is not None, start, sample.numeric, margin, decimal, notes, doubts
    )


def _used_width(row: Sequence[str]) -> int:
    """Return the number of cells up to the last one that is not empty."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def _are_row_names(body: list[list[str]], width: int, delimiter: str) -> bool:
    """Return whether the first column holds R's row names, above which R writes no header cell."""
    firsts = [row[0] for row in body if len(row) == width and row[-1]]
    # Between commas, a cell too many is more often a decimal comma or a comma in some text.
    if delimiter == "," and firsts != [str(number) for number in range(1, len(body) + 1)]:
        return False
    return len(set(firsts)) == len(body) > 1
