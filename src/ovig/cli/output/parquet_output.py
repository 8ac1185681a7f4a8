"""Results as Parquet."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import chain, repeat
from typing import IO, Any

import pyarrow as pa
from pyarrow import parquet, types

from ovig.cli.output.csv_output import Column
from ovig.errors import DataError
from ovig.tables.arrow import float_array
from ovig.tables.table import GAP, Coded
from ovig.wording import shown


def write_parquet(
    file: IO[bytes], names: Sequence[str], parts: Iterable[Sequence[Column]], kept: Sequence[Any]
) -> None:
    """The first part fixes the types, and may be empty. The first columns get the `kept` types."""
    writer, kinds = None, [*map(_plain, kept)]
    with ExitStack() as stack:
        for columns in parts:
            arrays = [*map(_array, names, columns, chain(kinds, repeat(None)))]
            table = pa.Table.from_arrays(arrays, list(names))
            if writer is None:
                kinds = table.schema.types
                writer = stack.enter_context(parquet.ParquetWriter(file, table.schema))
            if len(table):
                writer.write_table(table)


def _plain(kind: Any) -> Any:
    """The type if the text of its cells can be cast back to it, or else that of text."""
    if kind is not None and types.is_dictionary(kind):
        kind = kind.value_type
    tests = (types.is_integer, types.is_float32, types.is_float64, types.is_decimal)
    tests += (types.is_boolean, types.is_date, types.is_timestamp)  # type: ignore[assignment]
    return kind if kind is not None and any(test(kind) for test in tests) else pa.string()


def _array(name: str, column: Column, kind: Any) -> Any:
    if not isinstance(column, Coded):
        return float_array(column)
    values = pa.array(column.values, None if len(column.values) else pa.string())
    if kind is not None and kind != values.type:
        values = pa.array([None if it == "" else it for it in column.values], values.type)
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
