"""Run pyarrow's CSV parser on chunks of whole lines, a few chunks ahead of the learner."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ovig.arrays import Ints
from ovig.reading.decoding import Chunk
from ovig.reading.formats.table_file import WHOLE, Block, ColumnRequest, Share
from ovig.reading.streams import PIECE_BYTES
from ovig.tables import arrow
from ovig.tables.cell_text import GAP_MARKS
from ovig.tables.raw import Cells

_FAILED_COLUMN = re.compile(r"column #(\d+)")
_TEXT = pa.dictionary(pa.int32(), pa.string())
_LARGEST_CHUNK = 2**24
_MOST_THREADS = 4


class ParsePlan(NamedTuple):
    """A snapshot of a `ColumnRequest`, which threads can use while its answers change."""

    as_text: frozenset[int]
    """The positions of the columns that must not become floats."""
    wanted: tuple[int, ...]
    """The positions of the columns to give."""
    share: Share
    """The chunks that are to be parsed at all."""


Parse: TypeAlias = Callable[[Chunk, ParsePlan], Block | None]


@dataclass(frozen=True)
class ChunkParser:
    """The fast parser for chunks of well-formed delimited rows.

    It holds no state, so threads can share it.
    """

    names: Sequence[str]
    delimiter: str
    missing: Sequence[str]
    """The user's own marks for a gap."""
    decimal: str | None
    """The decimal mark, if the user or the file has given it."""
    quote: str = '"'
    empty_columns: int = 0
    """How many empty cells follow the named ones on each line."""

    @property
    def chunk_bytes(self) -> int:
        """The size for chunks. Each column costs a little in each, so wide rows get large ones."""
        return min(max(PIECE_BYTES, 4096 * len(self.names)), _LARGEST_CHUNK)

    def parse(self, chunk: Chunk, plan: ParsePlan) -> Block | None:
        """Parse a chunk, or return None unless every row is well formed.

        A column that turns out to have text in it is parsed again, as text.
        """
        as_text, width = set(plan.as_text), len(self.names)
        lines = self.lines_outside_quotes(chunk) if width > 1 else None
        if lines is None:
            return None
        for attempt in range(4):
            try:
                table = self._read(chunk.data, as_text, plan)
                break
            except pa.ArrowInvalid as error:
                failed = _FAILED_COLUMN.match(str(error).removeprefix("In CSV "))
                if not failed or int(failed[1]) >= width or int(failed[1]) in as_text:
                    return None
                as_text |= {int(failed[1])} if attempt < 2 else set(range(width))
        if table.num_rows != len(lines):
            lengths = np.diff(_places(chunk.data, "\n"), prepend=-1)
            lines = lines[lengths[lines] > 1]  # pyarrow passes over blank lines.
        if table.num_rows != len(lines) or not len(lines):
            return None
        beyond = table.columns[len(plan.wanted) :]
        if any(column.combine_chunks().dictionary.to_pylist() != [""] for column in beyond):
            return None
        columns: dict[str, Cells] = {}
        for at, column in zip(plan.wanted, table.columns, strict=False):
            array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            cells = arrow.dictionary(array) if at in as_text else arrow.values(array, float, np.nan)
            columns[self.names[at]] = cells
        return Block(columns, chunk.first_line + lines)

    def lines_outside_quotes(self, chunk: Chunk) -> Ints | None:
        """Return the lines that start a row, counted from 0.

        The result is None unless every quote encloses a whole cell. pyarrow would keep a padded
        quote, and would let a stray one swallow the rows below it.
        """
        lines = np.arange(chunk.line_count)
        if self.quote.encode() not in chunk.data:
            return lines
        text, quotes = np.frombuffer(chunk.data, np.uint8), _places(chunk.data, self.quote)
        # Before a quote at the very start is the last byte, which is a line end too.
        outer = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
        borders = [ord(self.delimiter), ord(self.quote), ord("\n")]
        if len(quotes) % 2 or not np.isin(outer, borders).all():
            return None
        inside = np.searchsorted(quotes, _places(chunk.data, "\n")[:-1]) % 2
        return np.flatnonzero(np.append(0, inside) == 0)

    def _read(self, data: bytes, as_text: set[int], plan: ParsePlan) -> pa.Table:
        """Return pyarrow's table of the wanted columns, followed by the empty ones."""
        types = [_TEXT if at in as_text else pa.float64() for at in range(len(self.names))]
        types += [_TEXT] * self.empty_columns
        positions = [str(at) for at in range(len(types))]
        checked = [*plan.wanted, *range(len(self.names), len(types))]
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=positions, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=self.delimiter, quote_char=self.quote),
            csv.ConvertOptions(
                column_types=dict(zip(positions, types, strict=True)),
                null_values=[*GAP_MARKS, *self.missing],
                decimal_point=self.decimal or ".",
                include_columns=[positions[at] for at in checked],
                check_utf8=False,
            ),
        )

    def plan(self, request: ColumnRequest) -> ParsePlan:
        """Return which columns to parse, which to keep as text, and which chunks of the file.

        The last column is always parsed, as it helps to detect rows that hold no data.
        """
        names, last = self.names, len(self.names) - 1
        wanted = tuple(at for at, name in enumerate(names) if at == last or request.wants(name))
        as_text = frozenset(at for at in wanted if request.wants_text(names[at]))
        share = request.share if request.is_settled() else WHOLE
        return ParsePlan(as_text, wanted, share)

    def parse_ahead(
        self, chunks: Iterator[Chunk], parse: Parse, request: ColumnRequest
    ) -> Iterator[tuple[Chunk, Block | None]]:
        """Yield each chunk with the result of `parse`, under the plan that holds at its turn.

        Threads parse ahead under the plan of the moment. If it has changed since, their work is
        done again, so no result depends on timing or on the number of threads.
        """
        if first := next(chunks, None):  # A small file starts no thread.
            yield first, parse(first, self.plan(request))
        threads = min(pa.cpu_count(), _MOST_THREADS)
        waiting: deque[tuple[Chunk, ParsePlan, Future[Block | None]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            while True:
                now = self.plan(request)
                while len(waiting) < 2 * threads and (chunk := next(chunks, None)):
                    waiting.append((chunk, now, pool.submit(parse, chunk, now)))
                if not waiting:
                    return
                chunk, then, future = waiting.popleft()
                yield chunk, future.result() if then == now else parse(chunk, now)


def _places(data: bytes, character: str) -> Ints:
    """Return the index of every occurrence of an ASCII character."""
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(character))
