"""Writing columns of results as Parquet."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import IO

import pyarrow as pa
from pyarrow import parquet, types

from ovig.errors import DataError
from ovig.tables.arrow import float_array
from ovig.tables.csv_writing import Column
from ovig.tables.table import GAP, Coded
from ovig.wording import shown


def write_parquet(
    file: IO[bytes],
    names: list[str],
    empty: Sequence[Column],
    parts: Iterable[Sequence[Column]],
    kept: Sequence[pa.DataType | None],
) -> None:
    """Write each part, which is a list of columns with these `names`, as a row group.

    The `empty` columns fix the types. `kept` has the Arrow type, or None, that each
    of the leading columns had in the input.
    """
    kinds = chain(map(_castable, kept), repeat(None))
    schema = pa.Table.from_arrays(list(map(_array, names, empty, kinds)), names).schema
    with parquet.ParquetWriter(file, schema) as writer:
        for columns in parts:
            arrays = list(map(_array, names, columns, schema.types))
            writer.write_table(pa.Table.from_arrays(arrays, names))


def _castable(kind: pa.DataType | None) -> pa.DataType:
    """Return the Arrow type if the text of its cells can be cast back to it, or else a string's."""
    if kind is not None and types.is_dictionary(kind):
        kind = kind.value_type
    tests = (types.is_integer, types.is_float32, types.is_float64, types.is_decimal)
    tests += (types.is_boolean, types.is_date, types.is_timestamp)  # type: ignore[assignment]
    return kind if kind is not None and any(test(kind) for test in tests) else pa.string()


def _array(name: str, column: Column, kind: pa.DataType | None) -> pa.Array:
    """Return a column as an Arrow array, with its texts or labels cast to any `kind`."""
    if not isinstance(column, Coded):
        return float_array(column)
    values = pa.array(column.values, None if len(column.values) else pa.string())
    if kind is not None and kind != values.type:
        values = pa.array([None if value == "" else value for value in column.values], values.type)
        try:
            # A reader gives instants in UTC, with no zone.
            naive = values.cast(pa.timestamp(kind.unit)) if types.is_timestamp(kind) else values
            values = naive.cast(kind)
        except pa.ArrowInvalid:
            raise DataError(
                f"column {shown(name)} begins as {kind}, but later holds something else: "
                "write CSV instead"
            ) from None
    return values.take(pa.array(column.codes, mask=column.codes == GAP))
