"""CSV, TSV and whitespace tables.

pyarrow parses each chunk whose lines are all well-formed rows. Any other chunk is cut in Python,
which is slower, forgives more, and knows the line of each fault.
"""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ovig.errors import DataError
from ovig.limits import MAX_LINE_BYTES
from ovig.reading.cells import clean
from ovig.reading.formats.base import Block, Cells, Format, Request
from ovig.reading.formats.chunk_parser import ChunkParser, Plan, parsed_ahead
from ovig.reading.formats.dialect import Cut, guess_delimiter, guess_quote, split_rows
from ovig.reading.formats.furniture import block_without_furniture, is_total_word
from ovig.reading.formats.layout import SAMPLE_ROWS, find_layout
from ovig.reading.options import WHITESPACE
from ovig.reading.text import Chunk, is_aside, line_too_long
from ovig.tables.table import Coded

_TITLES = {
    ",": "CSV",
    "\t": "TSV",
    ";": "CSV with semicolons",
    WHITESPACE: "table parted by spaces",
}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
_DATABASE_LINE = re.compile(r"\(\d+ rows?( affected)?\)|[-+=]{3,}")
_SAMPLE_BYTES = 2**18
# No text holds this, so it leaves a one-column file uncut.
_NO_DELIMITER = "\x1f"


class Delimited(Format):
    def inspect(self) -> None:
        lines = self._first_lines()
        self._mark = self._find_delimiter(lines)
        self.delimiter = None if self._mark == _NO_DELIMITER else self._mark
        self._quote = guess_quote(lines, self._mark)
        self.title = _TITLES.get(self.delimiter or ",", f"table parted by {self._mark!r}")
        rows = [
            (index + 1, cells)
            for index, cells in islice(
                split_rows(lines, self._mark, quote=self._quote), 2 * SAMPLE_ROWS
            )
            if isinstance(cells, list) and any(map(clean, cells)) and not _is_remark(cells, "```")
        ]
        if not rows:
            raise DataError(f"{self.stream.name} has no row that can be read as a table")
        self.check_width(max(len(cells) for _, cells in rows))
        blanks = {at + 1 for at, line in enumerate(lines) if not line.strip(f'{self._mark} \t"')}
        below_blanks = [at for at, (line, _) in enumerate(rows) if line - 1 in blanks]
        sample = [cells for _, cells in rows]
        layout = find_layout(sample, self.options, self.precedent, self._mark, below_blanks)
        self.adopt(layout, [line for line, _ in rows])
        self.decimal = layout.decimal
        self._first_line = 1
        if layout.start:
            line, cells = rows[layout.start - 1]
            self._first_line = line + 1 + sum(cell.count("\n") for cell in cells)
        empty_columns = max(0, len(rows[-1][1]) - len(self.names))
        self._parser = ChunkParser(
            self.names, self._mark, self.options.missing, self._quote, empty_columns
        )
        self._textual = set(range(len(self.names))) - layout.numeric

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        size = filled = 0
        for _, line in self.text.lines(peek=True):
            lines.append(line)
            size, filled = size + len(line) + 1, filled + bool(line)
            if filled > SAMPLE_ROWS or size > (_SAMPLE_BYTES if filled > 8 else MAX_LINE_BYTES):
                break
        return lines

    def _find_delimiter(self, lines: list[str]) -> str:
        hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
        if hint:
            lines[0] = ""
        if self.options.delimiter or (hint and hint[1] not in '"\0'):
            return self.options.delimiter or (hint[1] if hint else "")
        known = self.precedent.order
        guess = guess_delimiter(lines)
        if len(known) == 1 and not self.options.labelled and guess == WHITESPACE:
            guess = guess if self.precedent.source.get("delimiter") == WHITESPACE else None
        return guess or _NO_DELIMITER

    def blocks(self, request: Request) -> Iterator[Block]:
        chunks = self.text.chunks_from(self._first_line, self._parser.chunk_bytes)
        parsed = parsed_ahead(chunks, self._parse_at_once, lambda: self._parser.plan(request))
        later = (chunk for chunk, _ in parsed)
        for chunk, block in parsed:
            yield block or block_without_furniture(self.names, [*self._cut_by_row(chunk, later)])

    def _parse_at_once(self, chunk: Chunk, plan: Plan) -> Block | None:
        data, mark = chunk.data, self._mark
        if not mark.isascii() or (mark == WHITESPACE and b'"' in data):
            return None
        if mark == WHITESPACE:
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        if plan.decimal is None and mark == ";" and b"." in data:
            # With semicolons 1.234 may be a thousand, which only the converter can settle.
            plan = plan._replace(as_text=frozenset(range(len(self.names))))
        elif chunk.first_line == self._first_line:
            plan = plan._replace(as_text=plan.as_text | self._textual)
        block = self._parser.parse(chunk._replace(data=data), plan)
        return None if block is None or self._may_have_furniture(data, block.columns) else block

    def _may_have_furniture(self, data: bytes, columns: dict[str, Cells]) -> bool:
        """A quick look, at one column where it can be, for what only `_cut_by_row` sorts out."""
        mark, last = self._mark, columns[self.names[-1]]
        if is_total_word(_last_line(data).lstrip(f'{mark}" ').partition(mark)[0].strip('"')):
            return True
        if isinstance(last, Coded):
            texts = set(map(str.strip, last.values))
            if self.names[-1] in texts:
                return True
            has_empty_cell = "" in texts
        else:
            has_empty_cell = bool(np.isnan(last).any())
        blank_line = rb'\n[%s" ]*\n' % re.escape(mark.encode())
        return has_empty_cell and bool(re.search(blank_line, b"\n" + data))

    def _cut_by_row(self, chunk: Chunk, later: Iterator[Chunk]) -> Iterator[tuple[int, Cut]]:
        lines = chunk.lines()

        def more(start: int) -> list[str]:
            if sum(map(len, lines[start:])) > MAX_LINE_BYTES:
                raise line_too_long(self.stream.name, chunk.first_line + start)
            following = next(later, None)
            return following.lines() if following else []

        width = len(self.names)
        for index, cells in split_rows(lines, self._mark, more, self._quote):
            if isinstance(cells, list) and (len(cells) != width or width == 1):
                blank = not clean(lines[index])
                if (blank and width > 1) or _is_remark(cells, "" if width > 1 else "```"):
                    continue
                # In a single column a blank line may have been a gap, so it has to be noted.
                cells = [] if blank else self._fit(cells)
            yield chunk.first_line + index, cells

    def _fit(self, cells: list[str]) -> list[str]:
        """A row with too many or too few cells, mended if only empty ones are at fault."""
        width = len(self.names)
        filled = [cell for cell in cells if clean(cell)]
        if not filled:
            return [""] * width
        if self._mark == "\t" and len(filled) == width:  # Tabs doubled to line the columns up.
            return filled
        if len(cells) >= width and not any(map(clean, cells[width:])):
            return cells[:width]
        return cells


def _last_line(data: bytes) -> str:
    return data[data.rfind(b"\n", 0, -1) + 1 : -1].decode()


def _is_remark(cells: list[str], start: str = "") -> bool:
    """Whether a row that does not fit the table is a comment, a fence or a database's frame."""
    if not cells or not cells[0].lstrip().startswith(start):
        return False
    if len(cells) == 1:
        return is_aside(cells[0]) or bool(_DATABASE_LINE.fullmatch(cells[0].strip()))
    return cells[0] == "#" or cells[0].startswith("# ")
