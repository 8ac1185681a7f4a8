"""Where a table starts among the first rows of a text file or a sheet, and what its names are."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ovig.reading.cells import clean, column_names, counted, is_number_gap, name_key, unnamed
from ovig.reading.dates import parse_date
from ovig.reading.numbers import parse_number
from ovig.reading.options import Options, Precedent
from ovig.reading.spelling import proven_decimal

SAMPLE_ROWS = 200
_MOST_ROWS_ABOVE = 50
_TARGET_WORDS = {"class", "label", "target", "y", "category", "outcome"}
_COMMENT_MARK = re.compile(r"^#+ +(?=\S)")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    named: bool
    start: int
    """How many of the given rows come before the data."""
    numeric: set[int]
    """The positions of the columns that seem to hold numbers or dates."""
    decimal: str | None
    notes: list[str]


def find_layout(rows: Sequence[Sequence[str]], options: Options, precedent: Precedent) -> Layout:
    """Tell titles, the header, units and data apart. Every row has at least one filled cell."""
    sample = _Sample([[clean(cell) for cell in row] for row in rows], options, precedent)
    header, start = sample.find_header()
    body = sample.rows[start:]
    used = Counter(_used_width(row) for row in body)
    if header is None:
        width = sample.width
        # A delimiter at the end of each line makes no column, unless one is known to be there.
        if options.target is None and width != len(precedent.source.get("layout", ())):
            width = min(width, max(used, default=width))
        names = [unnamed(position) for position in range(width)]
    else:
        cells = sample.rows[header]
        cells = cells[1:] if cells[0] == "#" and len(cells) > sample.width else cells
        cells = [_COMMENT_MARK.sub("", cells[0]), *cells[1:]]
        if len(cells) == sample.width - 1 and _are_row_names(body, sample.width):
            cells = ["", *cells]
        usual = used.most_common(1)[0][0] if used else 0
        names = column_names(cells[: max(_used_width(cells), usual)])
    above = start if header is None else header
    notes = [f"{counted(above, 'row')} above the table passed over"] if above else []
    if header is not None and start > header + 1:
        notes.append(f"{counted(start - header - 1, 'row')} of units passed over")
    numbers = (row[at] for row in body for at in sample.numeric if at < len(row))
    return Layout(names, header is not None, start, sample.numeric, proven_decimal(numbers), notes)


def _used_width(row: Sequence[str]) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def _are_row_names(body: list[list[str]], width: int) -> bool:
    """R writes no header cell above its row names, which it quotes or numbers."""
    full = [row for row in body if len(row) == width and row[-1]]
    return len(full) == len(body) == len({row[0] for row in full}) > 1


def _is_value(cell: str) -> bool:
    return bool(parse_number(cell) or parse_date(cell)) or cell.lower() in ("true", "false")


class _Sample:
    """The first rows of a file, and what its columns look like below any titles."""

    def __init__(self, rows: list[list[str]], options: Options, precedent: Precedent) -> None:
        self.rows, self._forced = rows, options.header
        lower = rows[min(len(rows) // 2, _MOST_ROWS_ABOVE) :]
        self.width = Counter(map(len, reversed(lower))).most_common(1)[0][0]
        self._usual_fill = sorted(sum(map(bool, row)) for row in lower)[len(lower) // 2]
        self._columns = [
            Counter(row[at] for row in rows if at < len(row)) for at in range(self.width)
        ]
        self.numeric = set()
        for at in range(self.width):
            cells = [row[at] for row in lower[-20:] if at < len(row) and not is_number_gap(row[at])]
            if cells and 2 * sum(map(_is_value, cells)) >= len(cells):
                self.numeric.add(at)
        asked = [options.target, *options.ignore, *options.categorical, *options.keep]
        known = [*precedent.order[: 2 * self.width], precedent.source.get("target"), *asked]
        self._known = {name_key(n) for n in known if isinstance(n, str) and not _is_value(n)}
        self._known -= {"first", "last"}
        self._expected = list(precedent.source.get("layout") or precedent.order[: self.width + 1])
        self._has_precedent = bool(precedent.order)
        self._precedent_named = precedent.source.get("header", True)

    def find_header(self) -> tuple[int | None, int]:
        """The index of the header, if there is one, and that of the first row of data."""
        top = self.rows[:_MOST_ROWS_ABOVE]
        wide = [index for index, row in enumerate(top) if not self._is_title(row)] or [0]
        first = wide[0]
        if self._forced is False or not (self._forced or self._is_header(top[first])):
            # Lines such as "Rows,150" may stand above a header, so look a little further.
            later = None if self._forced is False else self._header_below_details(wide)
            if later is None:
                while first and self._is_data(top[first - 1]):
                    first -= 1
                return None, first
            first = later
        stack = [first]
        for index in range(first + 1, min(first + 3, len(top) - 1)):
            if not self._is_caption(top[index]):
                break
            stack.append(index)
        # Group names above a header, and units below it, are fewer than its names.
        header = max(stack, key=lambda index: len(set(top[index]) - {""}))
        return header, stack[-1] + 1

    def _header_below_details(self, wide: list[int]) -> int | None:
        for index in wide:
            row = self.rows[index]
            if sum(map(bool, row)) > 2:
                return index if self._is_caption(row) and self._is_header(row) else None
        return None

    def _is_title(self, row: list[str]) -> bool:
        filled = sum(map(bool, row))
        if row[0].startswith(("#", "//", "```")) and len(row) not in (self.width, self.width + 1):
            return True
        if row[0].endswith(":") and filled <= 2:
            return True
        if row[0].startswith("#") and any(cell.endswith(":") for cell in row):
            return True
        if filled == 1 and self._usual_fill > 1:
            return name_key(max(row)) not in self._known
        return 2 * filled < self._usual_fill and not self._known & set(map(name_key, row))

    def _is_data(self, row: list[str]) -> bool:
        """Whether a row too empty to judge by has what data has, in the right places."""
        if len(row) != self.width or row[0].endswith(":"):
            return False
        return self._recurring(row) > 0 or any(
            _is_value(row[at]) or (row[at] and is_number_gap(row[at])) for at in self.numeric
        )

    def _recurring(self, row: list[str]) -> int:
        """How many of the row's texts are in their columns again, outside copies of the row."""
        copies = self.rows.count(row)
        return sum(
            self._columns[at][cell] > copies
            for at, cell in enumerate(row[: self.width])
            if at not in self.numeric and cell
        )

    def _words_over_numbers(self, row: list[str]) -> int:
        cells = (row[at] for at in self.numeric if at < len(row))
        return sum(not is_number_gap(cell) and not _is_value(cell) for cell in cells)

    def _is_caption(self, row: list[str]) -> bool:
        """Whether a row next to the header is more of it: names, or units."""
        if any(map(_is_value, row)) or self._recurring(row):
            return False
        words = self._words_over_numbers(row)
        return words > 1 or (words == 1 and (not all(row) or self._is_units(row)))

    @staticmethod
    def _is_units(row: list[str]) -> bool:
        return any(parse_number(f"1 {cell.strip('()[]')}") for cell in row if cell)

    def _is_header(self, row: list[str]) -> bool:
        keys = {name_key(cell) for cell in row}
        if len(row) > 1 and row in (self._expected, self._expected[:-1]):
            return True
        if keys & self._known and not self._recurring(row):
            return True
        values = [cell for cell in row if _is_value(cell) and not is_number_gap(cell)]
        words = self._words_over_numbers(row)
        if values:
            return (words >= len(values) and not self._recurring(row)) or self._is_scale(row)
        if words:
            return True
        if self._has_precedent and not self._precedent_named:
            return False
        if self.numeric and all(is_number_gap(row[at]) for at in self.numeric if at < len(row)):
            return not self._recurring(row) and not any(map(is_number_gap, row[1:]))
        return not self._recurring(row)

    def _is_scale(self, row: list[str]) -> bool:
        """Whether numbers in a row are names: pandas' 0, 1, 2, or years, or wavelengths."""
        if self._recurring(row):
            return False
        steps = [written[0] or 0 for cell in row if (written := parse_number(cell))]
        if name_key(row[-1]) in _TARGET_WORDS and len(row[-1]) > 1 and len(self.rows) > 1:
            return True
        counting = all(b - a == 1 for a, b in pairwise(steps)) and "." not in "".join(row)
        if self._words_over_numbers(row):
            return counting or (len(steps) > 3 and steps in (sorted(steps), sorted(steps)[::-1]))
        if not counting or len(steps) < 2 or len(self.rows) < 2:
            return False
        # Small whole numbers may count up by chance, so they must stand out from their columns.
        unlike = sum(self._columns[at][cell] == 1 for at, cell in enumerate(row[: self.width]))
        return (steps[0] == 0 and len(steps) > 5) or (
            unlike >= len(steps) and len(self.rows) >= 10 and (steps[0] == 0 or steps[0] > 1800)
        )
