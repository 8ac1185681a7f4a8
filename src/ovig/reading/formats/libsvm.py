"""Read LIBSVM (SVMlight): a label, then index:value pairs. Index i is the column x{i}."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy import sparse

from ovig.arrays import Floats, Ints, Matrix
from ovig.errors import DataError
from ovig.limits import MAX_COLUMNS
from ovig.reading.decoding import Chunk
from ovig.reading.formats.table_file import Block, ColumnRequest, Format
from ovig.tables import arrow
from ovig.tables.columns import Numbered
from ovig.tables.faults import Fault
from ovig.tables.raw import coded
from ovig.wording import listed, shown

_REMARKS = re.compile(rb"#.*|```.*|\bqid:\d+")
_PAIR = re.compile(rb"\d{1,18}:[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|\d{1,18}:(nan|NaN)")


class Libsvm(Format):
    """A LIBSVM file, whose rows stay sparse."""

    title = "LIBSVM"
    sparse = all_sparse = True
    target = "label"

    def inspect(self) -> None:
        self.names = ["label"]
        known = self.schema.columns.numbers
        self._indices = known.numbers if isinstance(known, Numbered) else range(1, 1)
        """The range of indices that have a column, which grows with the rows."""
        model = self.schema.order
        if model and not isinstance(model, Numbered) and not {"x1", "x2"} & set(model):
            raise DataError(
                f"{self.stream.name} is LIBSVM, whose columns have no names, and the model's are "
                f"{listed(model)}",
                "use a format with a header",
            )
        from_libsvm = self.schema.conventions.layout == ()
        self._counts_from_one = bool(model) and not from_libsvm and model[0] != "x0"
        self._least = MAX_COLUMNS
        """The least index in the file so far."""
        self._measured = not self.stream.repeatable

    def blocks(self, request: ColumnRequest) -> Iterator[Block]:
        # Some models size themselves by the first block, so it must have the whole file's width.
        if not self._measured and (self.options.labelled or not self._indices):
            for chunk in self.text.chunks():
                self._block(chunk)
            self._measured = True
        for chunk in self.text.chunks():
            block = self._block(chunk)
            if len(block.origins):
                yield block
        known = self.schema.columns.numbers
        if isinstance(known, Numbered) and self._least != known.numbers.start:
            # A file that counts from 1 shows it only by an index just past the model's last.
            past = self._indices.stop == known.numbers.stop + 1
            if self._least == 0 or (past and known.numbers.start == 0):
                self.warn(
                    f"it seems to number its columns from {min(self._least, 1)}, and the model's "
                    f"file did from {known.numbers.start}",
                    "write both with the same zero_based",
                )

    def _block(self, chunk: Chunk) -> Block:
        """Return a chunk's rows as a block, and widen the range of indices to cover them.

        A malformed row gets a fault. Raises `DataError` for an index past `MAX_COLUMNS`, or for the
        index 0 if the model's columns count from 1.
        """
        origins, labels, rows = _split(chunk)
        faults = {
            row: Fault(f"{shown(label)} is several labels, and ovig learns one for each row")
            for row, label in enumerate(labels)
            if "," in label and self.options.labelled
        }
        try:
            indices, values = _parse_pairs(rows)
        except pa.ArrowInvalid:
            for row, pairs in enumerate(rows):
                if bad := next((pair for pair in pairs.split() if not _PAIR.fullmatch(pair)), None):
                    faults[row], rows[row] = Fault(f"{shown(bad.decode())} is not index:value"), b""
            indices, values = _parse_pairs(rows)
        starts = np.cumsum([0, *(pairs.count(b":") for pairs in rows)])
        owners = np.repeat(np.arange(len(rows)), np.diff(starts))
        if len(indices) and indices.max() > MAX_COLUMNS:
            raise DataError(
                f"{self.stream.name}, line {origins[owners[indices.argmax()]]}: index "
                f"{indices.max():,} is past the limit of {MAX_COLUMNS:,} columns",
                "hash the features into fewer",
            )
        if self._counts_from_one and not indices.all():
            raise DataError(
                f"{self.stream.name} has the index 0, and the model's columns count from 1",
                "write it with zero_based=False",
            )
        for at in np.flatnonzero(np.isinf(values) | (indices < 0)):
            cause = f"{indices[at]}:{values[at]} is not an index and a finite value"
            faults[int(owners[at])] = Fault(cause)
        matrix = self._matrix(np.maximum(indices, 0), values, starts)
        for row in np.flatnonzero(np.diff(matrix.indptr) != np.diff(starts)).tolist():
            faults[row] = Fault("an index is given twice")
        return Block({"label": coded(labels)}, origins, faults, matrix, Numbered(self._indices))

    def _matrix(self, indices: Ints, values: Floats, starts: Ints) -> Matrix:
        """Return the pairs as a CSR array over the widened range. Row i starts at `starts[i]`."""
        if len(indices):
            self._least = min(self._least, int(indices.min()))
            first = min(self._indices.start, self._least)
            self._indices = range(first, max(self._indices.stop, int(indices.max()) + 1))
        shape = (len(starts) - 1, len(self._indices))
        matrix = sparse.csr_array((values, indices - self._indices.start, starts), shape, copy=True)
        matrix.sum_duplicates()
        return matrix


def _split(chunk: Chunk) -> tuple[Ints, list[str], list[bytes]]:
    """Return each row's line number, label and pairs. The label or the pairs may be empty."""
    data = chunk.data.replace(b"\t", b" ")
    if b"#" in data or b"q" in data or b"`" in data:
        data = _REMARKS.sub(b"", data)
    origins, labels, rows = [], [], []
    for number, line in enumerate(data.split(b"\n"), chunk.first_line):
        if line := line.strip():
            label, _, pairs = line.partition(b" ")
            if b":" in label:
                label, pairs = b"", line
            origins.append(number)
            labels.append(label.decode())
            rows.append(pairs)
    return np.array(origins, np.int64), labels, rows


def _parse_pairs(rows: list[bytes]) -> tuple[Ints, Floats]:
    """Return the indices and the values of all the rows' pairs, or raise `ArrowInvalid`.

    With one pair on each line they are a CSV file of two columns, which pyarrow parses quickly.
    """
    data = b" ".join(rows).replace(b" ", b"\n")
    if not data.strip(b"\n"):
        return np.empty(0, np.int64), np.empty(0)
    table = csv.read_csv(
        pa.BufferReader(data + b"\n"),
        csv.ReadOptions(column_names=["i", "v"], use_threads=False, block_size=len(data) + 2),
        csv.ParseOptions(delimiter=":", quote_char=False),
        csv.ConvertOptions(column_types={"i": pa.int64(), "v": pa.float64()}, null_values=[]),
    )
    indices, values = (column.chunk(0) for column in table.columns)
    return arrow.values(indices, np.int64, 0), arrow.values(values, float, 0)
