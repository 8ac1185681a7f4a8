"""Parquet. A struct's fields and a vector's items become columns."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet, types

from ovig.arrays import Floats, Ints
from ovig.errors import DataError, DataWarning, SettingError
from ovig.reading.cells import column_names, counted, shown
from ovig.reading.formats import arrow
from ovig.reading.formats.base import (
    Block,
    Cells,
    Format,
    Request,
    block_rows,
    coded_numbers,
    item_names,
)
from ovig.reading.spelling import Spelling
from ovig.reading.streams import PIECE_BYTES, library_errors
from ovig.tables.table import Coded

_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


class Parquet(Format):
    title = "Parquet"
    place = "row"
    typed = True

    def inspect(self) -> None:
        self._path = self.stream.seekable_path()
        with library_errors(self.stream.name, "Parquet"), self._open() as file:
            self.row_groups = file.num_row_groups
            schema = file.schema_arrow
            fields = list(_leaves(pa.Table.from_batches([], schema)))
            self._lengths = {
                key: self._vector_length(file, key, column.type)
                for key, column in fields
                if _is_vector(column.type)
            }
            index = (schema.pandas_metadata or {}).get("index_columns", ())
        self.check_width(len(fields) + sum(self._lengths.values()))
        keys = [key for key, _ in fields]
        items = [
            item_names(key, self._lengths[key]) if key in self._lengths else (key,) for key in keys
        ]
        self.names = column_names(name for group in items for name in group)
        if not self.names:
            raise DataError(f"{self.stream.name} has no columns")
        names = iter(self.names)
        self._names_of = [[next(names) for _ in group] for group in items]
        for (key, column), own in zip(fields, self._names_of, strict=True):
            if kind := _kind(column.type):
                self.declared |= dict.fromkeys(own, Spelling(kind))
            if key in index:  # pandas stores a frame's index after its columns.
                self.unused.update(own)
            elif key not in self._lengths:
                self.target = own[0]
        for folder in Path(self.stream.name).parent.parts:
            name, equals, _ = folder.partition("=")
            if equals and name not in keys:
                # The same words for every file, so that they are shown once.
                message = f"{shown(name)} is only in the names of folders, so it is not read"
                warnings.warn(message, DataWarning, stacklevel=1)

    def _open(self) -> Any:
        # Without these, pyarrow holds a whole row group, which may be the whole file.
        return parquet.ParquetFile(
            self._path, buffer_size=PIECE_BYTES, pre_buffer=False, page_checksum_verification=True
        )

    def _vector_length(self, file: Any, key: str, kind: Any) -> int:
        """That of the first vector in the file, so that every row group gets the same columns."""
        if types.is_fixed_size_list(kind):
            return int(kind.list_size)
        for batch in file.iter_batches(256, columns=[key], use_threads=False):
            for _, column in _leaves(pa.Table.from_batches([batch])):
                lengths = _lengths(column.chunk(0))
                if lengths.any():
                    return int(lengths[lengths > 0][0])
        return 0

    def blocks(self, request: Request) -> Iterator[Block]:
        chosen = self.options.row_groups
        if chosen is not None and not set(chosen) <= set(range(self.row_groups)):
            raise SettingError(f"{self.stream.name} has row groups 0 to {self.row_groups - 1}")
        with library_errors(self.stream.name, "Parquet"), self._open() as file:
            sizes = [file.metadata.row_group(at).num_rows for at in range(self.row_groups)]
            starts = np.cumsum([0, *sizes]).tolist()
            for group in range(self.row_groups) if chosen is None else chosen:
                row = starts[group]
                size = 2 * block_rows(len(self.names))
                for batch in file.iter_batches(size, [group], use_threads=False):
                    block = self._block(batch, row, request)
                    row += batch.num_rows
                    self.report_share_read(row / max(starts[-1], 1))
                    yield block

    def _block(self, batch: Any, first_row: int, request: Request) -> Block:
        block = Block({}, np.arange(first_row + 1, first_row + 1 + batch.num_rows))
        leaves = _leaves(pa.Table.from_batches([batch]))
        for (key, column), names in zip(leaves, self._names_of, strict=True):
            if not any(map(request.wants, names)):
                continue
            array = column.chunk(0)
            if key in self._lengths:
                matrix = _vectors(key, array, len(names), block.faults)
                block.columns.update(zip(names, matrix.T, strict=True))
            else:
                block.columns[names[0]] = self._cells(key, array, request.wants_text(names[0]))
        return block

    def _cells(self, key: str, array: Any, as_text: bool) -> Cells:
        if types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if isinstance(array.type, pa.BaseExtensionType):
            array = array.storage
        kind = array.type
        if types.is_duration(kind):
            return _floats(array.cast(pa.int64())) / _PER_DAY[kind.unit]
        if types.is_boolean(kind):
            flags = arrow.values(array.cast(pa.int8()), np.int8, -1)
            return Coded(flags.astype(np.int64), ["False", "True"])
        if types.is_null(kind) or types.is_floating(kind) or (_is_number(kind) and not as_text):
            numbers = _floats(array)
            return coded_numbers(numbers) if as_text else numbers
        if types.is_timestamp(kind):
            array = array.cast(pa.timestamp(kind.unit))  # The same instants, in UTC.
        try:
            return arrow.dictionary(array.cast(pa.large_string()).dictionary_encode())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise DataError(
                f"{self.stream.name}, column {shown(key)} holds {kind}, not numbers or text: "
                "leave it out with --ignore"
            ) from None


def _leaves(table: Any) -> Iterator[tuple[str, Any]]:
    """Each column, with those of structs named as in a.b."""
    while any(types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return zip(table.column_names, table.columns, strict=True)


def _is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def _is_vector(kind: Any) -> bool:
    listed = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(listed and _is_number(kind.value_type))


def _kind(kind: Any) -> str | None:
    """What a type says of its column. Plain text says nothing: numbers are often stored as it."""
    if types.is_dictionary(kind):
        return "string"
    if types.is_boolean(kind):
        return "flag"
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        return "date"
    return None


def _floats(array: Any) -> Floats:
    if types.is_decimal(array.type):
        array = array.cast(pa.string())  # The direct cast does not give the nearest float.
    if not types.is_float64(array.type):
        array = array.cast(pa.float64(), safe=False)
    return arrow.values(array, float, np.nan)


def _lengths(vectors: Any) -> Ints:
    return arrow.values(vectors.value_lengths().cast(pa.int64()), np.int64, 0)


def _vectors(key: str, array: Any, length: int, faults: dict[int, str]) -> Floats:
    """(rows, length), with gaps for a vector that is null or empty."""
    lengths, items = _lengths(array), _floats(array.flatten())
    whole = lengths == length
    if whole.all():
        return items.reshape(len(array), length)
    for row in np.flatnonzero(~whole & (lengths > 0)).tolist():
        given = counted(int(lengths[row]), "number")
        faults[row] = f"{shown(key)} has {given} where earlier rows have {length:,}"
    matrix = np.full((len(array), length), np.nan)
    matrix[whole] = items[np.repeat(whole, lengths)].reshape(-1, length)
    return matrix
