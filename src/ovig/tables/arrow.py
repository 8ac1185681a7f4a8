"""Convert Arrow's columns to cells. A struct's fields and a vector's items become columns.

Arrays are read straight from their buffers, because `to_numpy` would import pandas.
"""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray
from pyarrow import types

from ovig.arrays import Floats, Ints
from ovig.errors import DataError
from ovig.tables.faults import Fault, Faults
from ovig.tables.raw import Cells, Declared, coded_numbers, item_names
from ovig.tables.table import GAP, Coded
from ovig.tables.types import DATE, FLAG, NUMBER, STRING, ColumnType
from ovig.wording import counted, shown

_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def values(array: pa.Array, dtype: DTypeLike, null: float) -> NDArray[Any]:
    """Return a fixed-width Arrow array as a NumPy one, with `null` in place of each null.

    `dtype` must be the type in which the items are stored. If there are no nulls, the result is a
    view of Arrow's buffer.
    """
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()[:2]
    stop = array.offset + len(array)
    items = np.frombuffer(data, dtype, stop)[array.offset :]
    if not array.null_count:
        return items
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=stop, bitorder="little")
    return np.where(valid[array.offset :], items, null)


def dictionary(array: pa.Array) -> Coded:
    """Convert a dictionary array, which must have 32-bit indices, to a `Coded` column."""
    codes = values(array.indices, np.int32, GAP).astype(np.int64)
    return Coded(codes, array.dictionary.to_pylist())


def float_array(numbers: Floats) -> pa.Array:
    """Convert floats to an Arrow array that has a null for each NaN."""
    validity = np.packbits(~np.isnan(numbers), bitorder="little")
    buffers = [pa.py_buffer(validity), pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.float64(), len(numbers), buffers)


def cells(key: str, array: pa.Array, as_text: bool) -> Cells:
    """Convert the column named `key`, which must not be a vector, to raw cells.

    Dates and durations become days. With `as_text`, numbers and dates come as a `Coded` column, so
    that no digit is lost to a float. Raises `DataError` for a type that is neither numbers nor
    text.
    """
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    kind = array.type
    if types.is_duration(kind):
        return _floats(array.cast(pa.int64())) / _PER_DAY[kind.unit]
    if types.is_boolean(kind):
        flags = values(array.cast(pa.int8()), np.int8, -1)
        return Coded(flags.astype(np.int64), ["False", "True"])
    if types.is_null(kind) or types.is_floating(kind) or (_is_number(kind) and not as_text):
        numbers = _floats(array)
        return coded_numbers(numbers) if as_text else numbers
    if not as_text and (types.is_timestamp(kind) or types.is_date(kind)):
        unit = getattr(kind, "unit", "ms")
        return _floats(array.cast(pa.timestamp(unit)).cast(pa.int64())) / _PER_DAY[unit]
    if types.is_timestamp(kind):
        array = array.cast(pa.timestamp(kind.unit))  # The same instants, in UTC.
    try:
        return dictionary(array.cast(pa.large_string()).dictionary_encode())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cause = f"column {shown(key)} holds {kind}, not numbers or text"
        raise DataError(cause, "leave it out") from None


def leaves(table: pa.Table) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Return each column's name and values. A struct `a` gives one column `a.b` for each field."""
    while any(types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return zip(table.column_names, table.columns, strict=True)


def _is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_text(kind: pa.DataType) -> bool:
    """Return whether an Arrow type is any kind of string or binary."""
    kind = getattr(kind, "storage_type", kind)
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def is_vector(kind: pa.DataType) -> bool:
    """Return whether an Arrow type is a list of numbers or booleans, or a fixed-shape tensor."""
    kind = getattr(kind, "storage_type", kind)
    if types.is_dictionary(kind) or (item := getattr(kind, "value_type", None)) is None:
        return False
    nested = types.is_fixed_size_list(kind) and bool(shape(item))
    return _is_number(item) or types.is_boolean(item) or nested


def shape(kind: pa.DataType) -> list[int]:
    """Return the shape that a vector's type fixes, or an empty list for any other type."""
    kind = getattr(kind, "storage_type", kind)
    if not (types.is_fixed_size_list(kind) and is_vector(kind)):
        return []
    return [kind.list_size, *shape(kind.value_type)]


def declared(kind: pa.DataType) -> ColumnType:
    """Return the column type that an Arrow type declares."""
    if types.is_dictionary(kind) or is_text(kind):
        return STRING
    if types.is_boolean(kind):
        return FLAG
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        return DATE
    return NUMBER


def _floats(array: pa.Array) -> Floats:
    """Return an array of any numeric type as float64, with NaN for each null."""
    if types.is_decimal(array.type):
        array = array.cast(pa.string())  # The direct cast does not give the nearest float.
    if not types.is_float64(array.type):
        array = array.cast(pa.float64(), safe=False)
    return values(array, float, np.nan)


def _lengths(array: pa.Array) -> Ints:
    """Return the length of each list in an array, with 0 for a null."""
    return values(array.value_lengths().cast(pa.int64()), np.int64, 0)


def vectors(key: str, array: pa.Array, length: int, faults: Faults) -> Floats:
    """Return the column of vectors named `key` as a matrix of shape (rows, length).

    A vector that is null or empty becomes a row of NaN. So does one of another length, whose row is
    also added to `faults`.
    """
    kind, array = array.type, getattr(array, "storage", array)
    lengths, items = _lengths(array), array.flatten()
    while shape(items.type):
        lengths, size = lengths * items.type.list_size, items.type.list_size
        # Unlike flatten(), this keeps the places of a null row of a matrix.
        items = items.values.slice(items.offset * size, len(items) * size)
    items = _floats(items)
    if order := getattr(kind, "permutation", None):  # A tensor stored with its axes swapped.
        items = items.reshape(-1, *kind.shape).transpose(0, *np.add(order, 1)).ravel()
    whole = lengths == length
    if whole.all():
        return np.reshape(items, (len(array), length))
    for row in np.flatnonzero(~whole & (lengths > 0)).tolist():
        given = counted(int(lengths[row]), "number")
        faults[row] = Fault(f"{shown(key)} has {given} where earlier rows have {length:,}")
    matrix = np.full((len(array), length), np.nan)
    matrix[whole] = items[np.repeat(whole, lengths)].reshape(-1, length)
    return matrix


def vector_length(array: pa.Array) -> int:
    """Return the length that the type fixes, or else that of the first vector, or else 0."""
    if fixed := shape(array.type):
        return math.prod(fixed)
    lengths = _lengths(array)
    return int(lengths[lengths > 0][0]) if lengths.any() else 0


def declared_columns(frame: object) -> Iterator[Declared]:
    """Yield the columns of anything that `pyarrow.table` accepts, except pandas' index."""
    table = pa.table(frame)
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    for key, column in leaves(table):
        if key in index:
            continue
        if types.is_dictionary(column.type):  # Each chunk may have a dictionary of its own.
            kind, array = STRING, column.cast(column.type.value_type).combine_chunks()
        else:
            kind, array = declared(column.type), column.combine_chunks()
        if is_vector(array.type):
            faults: Faults = {}
            matrix = vectors(key, array, vector_length(array), faults)
            if faults:
                raise faults[min(faults)].error(f"row {min(faults)}")
            yield from zip(item_names(key, matrix.shape[1]), matrix.T, repeat(NUMBER))
            continue
        found = cells(key, array, kind is STRING)
        if types.is_integer(array.type) and kind is NUMBER and (np.abs(found) >= 2**53).any():  # type: ignore[arg-type]
            found = cells(key, array, True)
        yield key, found, kind
