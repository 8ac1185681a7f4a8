"""Read Weka's ARFF, dense and sparse, and KEEL's variant of it.

SciPy's reader and liac-arff are not used: neither takes KEEL, and the first loads the whole file.
"""

from collections.abc import Iterator

import numpy as np

from ovig.arrays import Matrix
from ovig.errors import Option
from ovig.reading.decoding import Chunk
from ovig.reading.formats.arff_syntax import ArffRow, parse_row, read_header, split_weight
from ovig.reading.formats.chunk_parser import ChunkParser, ParsePlan
from ovig.reading.formats.table_file import Block, ColumnRequest, Format, block_rows, in_groups
from ovig.tables.cell_text import clean, column_names, name_key
from ovig.tables.faults import Fault, Faults
from ovig.tables.raw import recode
from ovig.tables.table import Coded
from ovig.tables.types import CellError, ColumnType
from ovig.wording import shown

_NUMBER = ColumnType(decimal=".")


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
        decimal = self.options.decimal or self.decimal
        self._parser = ChunkParser(self.names, ",", self.options.missing, decimal, quote="'")
        self._take_roles()

    def _take_roles(self) -> None:
        """Set `target` and `unused` from KEEL's @inputs and @outputs. Warn of several labels."""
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
        parsed: Iterator[tuple[Chunk, Block | None]] = ((chunk, None) for chunk in chunks)
        if not self.sparse:
            parsed = self._parser.parse_ahead(chunks, self._parse_at_once, request)
        for chunk, whole in parsed:
            for block in [whole] if whole else self._parse_by_row(chunk, request):
                for name, attribute in zip(self.names, self._header.attributes, strict=True):
                    cells = block.columns.get(name)
                    if isinstance(cells, Coded) and attribute.kind != "number":
                        block.columns[name] = recode(cells, attribute.meaning)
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
                    block.columns[name] = recode(cells, lambda c: None if clean(c) == "?" else c)
        return block

    def _rows(self, chunk: Chunk) -> Iterator[tuple[int, ArffRow]]:
        """Yield each row with its line number."""
        for number, line in enumerate(chunk.lines(), chunk.first_line):
            if line := _data(line):
                line, weight = split_weight(line)
                if weight != 1:
                    self.warn("row weights are not used; each row counts once", origin=number)
                yield number, parse_row(line, len(self.names))

    def _parse_by_row(self, chunk: Chunk, request: ColumnRequest) -> Iterator[Block]:
        """Parse a chunk in Python. A sparse file's numbers and {0,1} attributes go in a matrix."""
        places: dict[int, int] = {}
        defaults: dict[int, str] = {}  # For the attributes that become columns beside the matrix.
        for at, name in enumerate(self.names):
            if not self.sparse or (request.wants(name) and request.wants_text(name)):
                defaults[at] = self._header.attributes[at].default
            elif request.wants(name):
                places[at] = len(places)

        def cells(row: ArffRow) -> list[str] | Fault:
            return row if isinstance(row, Fault) else [*map(row.get, defaults, defaults.values())]

        names, sparse_names = [self.names[at] for at in defaults], [self.names[at] for at in places]
        for rows in in_groups(self._rows(chunk), block_rows(len(names))):
            block = Block.of_rows(names, [(number, cells(row)) for number, row in rows])
            if self.sparse:
                block.sparse = self._matrix(rows, places, block.faults)
                block.sparse_names = sparse_names
            yield block

    def _matrix(
        self, rows: list[tuple[int, ArffRow]], places: dict[int, int], faults: Faults
    ) -> Matrix:
        """Return the rows' numbers as a CSR array, and add those that are no numbers to `faults`.

        `places` maps the position of an attribute to its column in the matrix.
        """
        from scipy import sparse

        values, indices, starts = [], [], [0]
        for row, (_, cells) in enumerate(rows):
            given = {} if isinstance(cells, Fault) else cells
            for at in sorted(given.keys() & places.keys()):
                text = given[at]
                try:
                    values.append(np.nan if text in self.missing else _NUMBER.number(text))
                    indices.append(places[at])
                except CellError as error:
                    faults[row] = Fault(f"{shown(text)} {error.cause}", self.names[at])
            starts.append(len(values))
        return sparse.csr_array((np.array(values), indices, starts), (len(rows), len(places)))


def _data(line: str) -> str:
    """Return a line of the data without padding, or "" if it is blank or a comment."""
    line = line.strip(" \t\0\x1a")
    return "" if line.startswith(("%", "```")) else line
