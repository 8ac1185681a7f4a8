"""Tell a header from the titles above it, the units below it, and data.

A "value" here is a number, a date, or true or false. Any other text is a "word".
"""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise

from ovig.reading.options import Options
from ovig.tables.cell_text import is_number_gap, name_key
from ovig.tables.numerals import parse_number
from ovig.tables.schema import Schema
from ovig.tables.types import is_value

_MOST_ROWS_ABOVE = 50
_MOST_TITLES = 5
_TARGET_WORDS = {"class", "label", "target", "y", "category", "outcome"}
_HEADER_WORDS = {"text", "message", "review", "comment", "title", "id", "name", "label", "class"}
_DASHES = re.compile(r"[-–—=:+]*")


def is_rule(row: list[str]) -> bool:
    """Return whether a row is a line drawn under the header."""
    return all(_DASHES.fullmatch(cell) for cell in row) and any(len(cell) > 1 for cell in row)


def _distinct_names(row: list[str]) -> int:
    """Return the number of distinct cells in a row that are neither empty nor only dashes."""
    return len({cell for cell in row if not _DASHES.fullmatch(cell)})


class FirstRows:
    """The first rows of a file, as clean text, and what the columns look like below any titles."""

    def __init__(self, rows: list[list[str]], options: Options, schema: Schema) -> None:
        self.rows, self._forced = rows, options.header
        lower = rows[min(len(rows) // 2, _MOST_ROWS_ABOVE) :]
        self.width = Counter(map(len, reversed(lower))).most_common(1)[0][0]
        """The commonest number of cells in the lower rows."""
        self._usual_fill = sorted(sum(map(bool, row)) for row in lower)[len(lower) // 2]
        self._columns = [
            Counter(row[at] for row in rows if at < len(row)) for at in range(self.width)
        ]
        self.numeric = set()
        """The positions of the columns that mostly hold values."""
        for at in range(self.width):
            cells = [row[at] for row in lower[-20:] if at < len(row) and not is_number_gap(row[at])]
            if cells and 2 * sum(map(is_value, cells)) >= len(cells):
                self.numeric.add(at)
        asked = [options.target, *options.ignore, *options.categorical, *options.keep]
        known = [*schema.order[: 2 * self.width], schema.conventions.target, *asked]
        self._known = {name_key(n) for n in known if isinstance(n, str) and not is_value(n)}
        """The `name_key` of each column that the model or an option names."""
        self._known -= {"first", "last"}
        self._expected = list(schema.conventions.layout or schema.order[: self.width + 1])
        self._has_model = bool(schema.order)
        self._model_named = schema.conventions.header is not False

    def find_header(self, below_blanks: Collection[int]) -> tuple[int | None, int]:
        """Return the index of the header, or None if there is none, and that of the first data.

        `below_blanks` has the indexes of the rows that follow a blank one.
        """
        top = self.rows[:_MOST_ROWS_ABOVE]
        wide = [index for index, row in enumerate(top) if not self._is_title(row)] or [0]
        set_off = (i for i in wide[1:] if i in below_blanks and i + 1 not in below_blanks)
        first = next(filter(self._ends_titles, set_off), wide[0])
        if self._forced is False or not (self._forced or self._is_header(top[first])):
            # Lines such as "Rows,150" may stand above a header, so look a little further.
            later = None if self._forced is False else self._header_below_details(wide)
            if later is None:
                while first and self._is_data(top[first - 1]):
                    first -= 1
                return None, first
            first = later
        stack = [first]
        for index in range(first + 1, min(first + 4, len(top) - 1)):
            if not self._continues_header(top[index], top[first]):
                break
            stack.append(index)
        # Group names above a header, and units below it, are fewer than its names.
        header = max(stack, key=lambda index: self._header_rank(top[index]))
        return header, stack[-1] + 1

    def _ends_titles(self, index: int) -> bool:
        """Return whether a row below a blank one is the header, despite wide rows above it."""
        row, above = self.rows[index], self.rows[:index]
        if self._forced is False or index > _MOST_TITLES or index + 1 == len(self.rows):
            return False
        if any(self._count_recurring(title) or self._has_known_name(title) for title in above):
            return False
        if self.numeric:
            return self._is_caption(row) and self._words_over_numbers(row) == len(self.numeric)
        if not _HEADER_WORDS.isdisjoint(map(name_key, above[-1])):
            return False
        return not self._count_recurring(row) and self._count_recurring(self.rows[index + 1]) > 0

    def _has_known_name(self, row: list[str]) -> bool:
        """Return whether any cell is the name of a column that the model or an option names."""
        return not self._known.isdisjoint(map(name_key, row))

    def _header_rank(self, row: list[str]) -> tuple[bool, int, bool]:
        """Return a key by which the likeliest header among neighbouring rows is the greatest."""
        return self._has_known_name(row), _distinct_names(row), not any(map(is_value, row))

    def _header_below_details(self, wide: list[int]) -> int | None:
        """Return the index of a header that stands below lines such as "Rows,150", or else None.

        `wide` has the indexes of the rows that are not titles. Only the first of them with over two
        filled cells is considered.
        """
        for index in wide:
            row = self.rows[index]
            if sum(map(bool, row)) > 2:
                return index if self._is_caption(row) and self._is_header(row) else None
        return None

    def _is_title(self, row: list[str]) -> bool:
        """Return whether a row is a comment, a detail such as "Date:", or mostly empty."""
        filled = sum(map(bool, row))
        if row[0].startswith(("#", "//", "```")) and len(row) not in (self.width, self.width + 1):
            return True
        if row[0].endswith(":") and filled <= 2:
            return True
        if row[0].startswith("#") and any(cell.endswith(":") for cell in row):
            return True
        if filled == 1 and self._usual_fill > 1:
            return name_key(max(row)) not in self._known
        return 2 * filled < self._usual_fill and not self._has_known_name(row)

    def _is_data(self, row: list[str]) -> bool:
        """Return whether a row that looked like a title has what data has, in the right places."""
        if len(row) != self.width or row[0].endswith(":"):
            return False
        if not row[0] and sum(map(bool, row)) == 1 and row[-1]:
            return True
        return self._count_recurring(row) > 0 or any(
            is_value(row[at]) or (row[at] and is_number_gap(row[at])) for at in self.numeric
        )

    def _count_recurring(self, row: list[str]) -> int:
        """Count the row's words that are in their columns again, outside copies of the row.

        Categories recur and names do not, so this is evidence of data.
        """
        copies = self.rows.count(row)
        return sum(
            self._columns[at][cell] > copies
            for at, cell in enumerate(row[: self.width])
            if at not in self.numeric and cell
        )

    def _words_over_numbers(self, row: list[str]) -> int:
        """Count the row's words that stand in numeric columns, which is evidence of a header."""
        cells = (row[at] for at in self.numeric if at < len(row))
        return sum(not is_number_gap(cell) and not is_value(cell) for cell in cells)

    def _is_caption(self, row: list[str]) -> bool:
        """Return whether a row has only words that do not recur, some in numeric columns."""
        no_data = not any(map(is_value, row)) and not self._count_recurring(row)
        return no_data and self._words_over_numbers(row) > 0

    def _continues_header(self, row: list[str], first: list[str]) -> bool:
        """Return whether a row below the header's `first` is more of it: names, units or a rule."""
        if not _distinct_names(row):
            return is_rule(row) or (bool(self.numeric) and not self._count_recurring(row))
        if not self._is_caption(row):
            return False
        units = any(cell[0] in "([" or parse_number(f"1 {cell}") for cell in row if cell)
        more_names = _distinct_names(row) > _distinct_names(first)
        # One word alone is more likely a slip in the first row, which must be reported.
        return units or more_names or self._words_over_numbers(row) > 1

    def _is_header(self, row: list[str]) -> bool:
        """Return whether a row holds names rather than data."""
        if len(row) > 1 and row in (self._expected, self._expected[:-1]):
            return True
        if self._has_known_name(row) and not self._count_recurring(row):
            return True
        values = [cell for cell in row if is_value(cell) and not is_number_gap(cell)]
        words = self._words_over_numbers(row)
        if values:
            mostly_names = words >= len(values) and not self._count_recurring(row)
            return mostly_names or self._is_numbered_header(row)
        if words:
            return True
        if self._has_model and not self._model_named:
            return False
        if self.numeric and all(is_number_gap(row[at]) for at in self.numeric if at < len(row)):
            return not self._count_recurring(row) and not any(map(is_number_gap, row[1:]))
        unique = (cell for at, cell in enumerate(row[: self.width]) if self._columns[at][cell] == 1)
        # A column called spam may hold the label spam.
        return not self._count_recurring(row) or any(name_key(c) in _HEADER_WORDS for c in unique)

    def _is_numbered_header(self, row: list[str]) -> bool:
        """Return whether the numbers in a row are names: pandas' 0, 1, 2, years or wavelengths."""
        if self._count_recurring(row):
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
        telling = len(self.rows) >= 10 or all(
            "." in other[0] for other in self.rows if other != row
        )
        return (steps[0] == 0 and len(steps) > 5) or (
            unlike >= len(steps) and telling and (steps[0] == 0 or steps[0] > 1800)
        )
