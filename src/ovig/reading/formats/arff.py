"""Read Weka's ARFF, dense and sparse, and KEEL's variant of it.

SciPy's reader and liac-arff are not used: neither takes KEEL, and the first loads the whole file.
"""

import math
import re
from collections.abc import Iterator, Sequence, Set

import numpy as np

from ovig.arrays import Matrix
from ovig.errors import Option
from ovig.reading.decoding import Chunk
from ovig.reading.formats.arff_header import (
    Attribute,
    cell_value,
    read_header,
    split_at_spaces,
    split_cells,
    split_weight,
)
from ovig.reading.formats.chunk_parser import ChunkParser, ParsePlan, parsed_ahead
from ovig.reading.formats.dialect import UNCLOSED_QUOTE, Cut
from ovig.reading.formats.table_file import (
    Block,
    ColumnRequest,
    Format,
    block_of_rows,
    block_rows,
    in_groups,
)
from ovig.tables.cell_text import GAP_MARKS, clean, column_names, name_key
from ovig.tables.faults import Fault, Faults
from ovig.tables.table import GAP, Coded
from ovig.tables.types import CellError, ColumnType
from ovig.wording import counted, shown

_PAIR = re.compile(
    r"""\s*+(\d{1,9})\s++('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^,'"}][^,}]*+)\s*+(?:,|(?=\}))""",
    re.ASCII,
)
_NUMBER = ColumnType(decimal=".")
_SPARSE_END = re.compile(r"\s*\}\s*(%.*)?")
_ZEROS = {"number": "0", "date": "1970-01-01T00:00", "string": ""}

Pairs = dict[int, str]
"""A sparse row: the cell at each position that it gives."""


class Arff(Format):
    """An ARFF or KEEL file. It is read as sparse if its first row is."""

    decimal = "."
    delimiter = ","

    def inspect(self) -> None:
        lines = self.text.lines(peek=True)
        header = self._header = read_header(lines, self.stream.name)
        first_row = next((row for _, line in lines if (row := _data(line))), "")
        self.sparse = first_row.startswith("{")
        self.title = "KEEL" if header.outputs else "sparse ARFF" if self.sparse else "ARFF"
        if not self.sparse:
            self.check_width(len(header.attributes))
        self.names = column_names(attribute.name for attribute in header.attributes)
        for name, attribute in zip(self.names, header.attributes, strict=True):
            # Weka writes the words of a text so. As strings they would not be sparse.
            binary = self.sparse and attribute.levels == ("0", "1")
            self.declared[name] = ColumnType("number" if binary else attribute.kind)
        # A cell that a sparse row leaves out holds 0, or the first of its attribute's values.
        self._defaults = [
            next(iter(attribute.levels), _ZEROS[attribute.kind]) for attribute in header.attributes
        ]
        self._parser = ChunkParser(self.names, ",", self.options.missing, quote="'")
        self._weighted = False
        self._take_roles()

    def _take_roles(self) -> None:
        """Take the target and the unused columns from KEEL's lists, and warn of several labels."""
        header, named = self._header, {name_key(name): name for name in self.names}
        inputs, outputs = (
            [named[key] for key in map(name_key, listed) if key in named]
            for listed in (header.inputs, header.outputs)
        )
        self.target = outputs[-1] if outputs else None
        if inputs and len(inputs) == len(header.inputs):
            self.unused = set(self.names) - set(inputs)
        labels = max(header.label_count, len(outputs))
        if labels > 1 and self.options.labelled and self.options.target is None:
            self.warn(
                f"each row has {labels:,} labels, and ovig learns one",
                Option("target", None, "to choose it, and ignore the others"),
            )

    def blocks(self, request: ColumnRequest) -> Iterator[Block]:
        chunks = self.text.chunks_from(self._header.data_line, self._parser.chunk_bytes)
        if self.sparse:
            blocks = self._sparse_blocks(chunks, request)
        else:
            parsed = parsed_ahead(chunks, self._parse_at_once, lambda: self._parser.plan(request))
            blocks = (part for c, b in parsed for part in ([b] if b else self._dense_blocks(c)))
        for block in blocks:
            for name, attribute in zip(self.names, self._header.attributes, strict=True):
                if isinstance(cells := block.columns.get(name), Coded):
                    block.columns[name] = _as_declared(cells, attribute)
            yield block

    def _parse_at_once(self, chunk: Chunk, plan: ParsePlan) -> Block | None:
        """Parse a chunk with pyarrow, or return None if it uses syntax that only ARFF has."""
        has_gaps = b"?" in chunk.data
        has_quoted_mark = has_gaps and b"'?'" in chunk.data  # That is a value, and not a gap.
        if has_quoted_mark or any(mark in chunk.data for mark in (b'"', b"\\", b"%", b"{", b"''")):
            return None
        block = self._parser.parse(chunk, plan)
        if block and has_gaps:
            for name, cells in block.columns.items():
                if isinstance(cells, Coded):
                    block.columns[name] = _with_gaps(cells, {"?"})
        return block

    def _rows(self, chunk: Chunk) -> Iterator[tuple[int, Cut | Pairs]]:
        """Yield each row's line number, with its cells, its pairs or the reason why it has none."""
        for number, line in enumerate(chunk.lines(), chunk.first_line):
            if line := _data(line):
                line, weight = split_weight(line)
                if weight != 1 and not self._weighted:
                    self._weighted = True
                    self.warn("row weights are not used; each row counts once", origin=number)
                yield number, self._pairs(line) if line.startswith("{") else self._cells(line)

    def _cells(self, line: str) -> Cut:
        """Split a dense row at its commas, or else at its spaces."""
        width = len(self.names)
        most = 2 * width + 2
        cells = split_cells(line, most)
        if cells and len(cells) == width + 1 and not cells[-1]:
            cells.pop()
        if cells and len(cells) == width:
            return [*map(cell_value, cells)]
        if "," not in line and len(spaced := split_at_spaces(line, most)) == width:
            return [*map(cell_value, spaced)]
        if cells is None:
            return UNCLOSED_QUOTE
        given = counted(len(cells), "cell") + (" or more" if len(cells) == most else "")
        return f"{given} where the header has {counted(width, 'attribute')}"

    def _pairs(self, line: str) -> Pairs | str:
        """Parse a sparse row such as {0 1.5, 3 red}, or return the reason why it is none."""
        pairs, position = {}, 1
        while match := _PAIR.match(line, position):
            index, position = int(match[1]), match.end()
            if index in pairs or index >= len(self.names):
                return f"index {index} is given twice, or is past the last attribute"
            pairs[index] = cell_value(match[2])
        if not _SPARSE_END.fullmatch(line, position):
            return f"{shown(line[position:])} is not an index and a value, or a closing brace"
        return pairs

    def _dense_blocks(self, chunk: Chunk) -> Iterator[Block]:
        everything = range(len(self.names))
        for rows in in_groups(self._rows(chunk), block_rows(len(self.names))):
            yield self._block_of(rows, everything)

    def _block_of(self, rows: list[tuple[int, Cut | Pairs]], positions: Sequence[int]) -> Block:
        """Build a dense block of the attributes at these positions."""

        def cells(row: Cut | Pairs) -> list[str] | Fault:
            if isinstance(row, dict):
                return [row.get(at, self._defaults[at]) for at in positions]
            return Fault(row) if isinstance(row, str) else [row[at] for at in positions]

        names = [self.names[at] for at in positions]
        return block_of_rows(names, [(number, cells(row)) for number, row in rows])

    def _sparse_blocks(self, chunks: Iterator[Chunk], request: ColumnRequest) -> Iterator[Block]:
        """Yield blocks with numbers and {0,1} attributes in a matrix, and the rest beside it."""
        places: dict[int, int] = {}
        beside = []
        for at, name in enumerate(self.names):
            if request.wants(name) and not request.wants_text(name):
                places[at] = len(places)
            elif request.wants(name):
                beside.append(at)
        names = [self.names[at] for at in places]
        for chunk in chunks:
            for rows in in_groups(self._rows(chunk), block_rows(len(beside))):
                block = self._block_of(rows, beside)
                block.sparse, block.sparse_names = self._matrix(rows, places, block.faults), names
                yield block

    def _matrix(
        self, rows: list[tuple[int, Cut | Pairs]], places: dict[int, int], faults: Faults
    ) -> Matrix:
        """Return the rows' numbers as a CSR array, and add those that are no numbers to `faults`.

        `places` maps the position of an attribute to its column in the matrix.
        """
        from scipy import sparse

        gaps = {*self.schema.conventions.missing, *self.options.missing}
        values, indices, starts = [], [], [0]
        for row, (_, cells) in enumerate(rows):
            pairs = cells if isinstance(cells, dict) else dict(enumerate(cells))
            for at in () if isinstance(cells, str) else sorted(pairs.keys() & places.keys()):
                try:
                    values.append(math.nan if pairs[at] in gaps else _NUMBER.number(pairs[at]))
                    indices.append(places[at])
                except CellError as error:
                    faults[row] = Fault(f"{shown(pairs[at])} {error.cause}", self.names[at])
            starts.append(len(values))
        return sparse.csr_array((np.array(values), indices, starts), (len(rows), len(places)))


def _data(line: str) -> str:
    """Return a line of the data without padding, or "" if it is blank or a comment."""
    line = line.strip(" \t\0\x1a")
    return "" if line.startswith(("%", "```")) else line


def _as_declared(cells: Coded, attribute: Attribute) -> Coded:
    """Apply a column's declaration: put its dates in ISO form, or find its strings' gaps."""
    if form := attribute.date_format:
        # One that does not fit its format is left to be judged like a date in any other file.
        return Coded(cells.codes, [form.in_iso(clean(text)) or text for text in cells.values])
    if attribute.kind != "string":
        return cells
    # <null> is KEEL's gap. A mark such as NA is one where the header does not list it as a value.
    marks = GAP_MARKS - {"?"} if attribute.levels else frozenset({"", "<null>"})
    return _with_gaps(cells, marks.difference(attribute.levels))


def _with_gaps(cells: Coded, marks: Set[str]) -> Coded:
    """Return the column with a gap in place of each of these marks."""
    gaps = [code for code, text in enumerate(cells.values) if clean(text) in marks]
    if not gaps:
        return cells
    return Coded(np.where(np.isin(cells.codes, gaps), GAP, cells.codes), cells.values).compact()
