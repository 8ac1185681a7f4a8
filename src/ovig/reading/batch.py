"""Rows as a reader gives them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ovig.arrays import Flags, Matrix
from ovig.errors import SettingError
from ovig.reading.cells import text_of
from ovig.tables.columns import Columns, Numbered
from ovig.tables.table import GAP, Coded, Table


@dataclass(frozen=True)
class Batch:
    """Some rows of a file. It unpacks as `X, y`, for ovig's estimators; y is an array."""

    table: Table
    labels: Coded | None
    """None if the file was read with `labelled=False`."""
    target: str | None = None
    kept: dict[str, Coded] = field(default_factory=dict)
    """The columns asked for with `keep`, as typed."""
    unreadable: Flags | None = None
    """With `labelled=False` no row is dropped: those that `on_error="skip"` skips are marked."""

    def __iter__(self) -> Iterator[Any]:
        labels = self.labels
        y = None if labels is None else np.array(labels.values, object)[labels.codes]
        return iter((self.table, y))

    @property
    def labelled(self) -> tuple[Table, Coded]:
        """The rows as a `Model` takes them."""
        if self.labels is None:
            raise SettingError("these rows were read with labelled=False")
        return self.table, self.labels

    def to_arrow(self) -> Any:
        """A `pyarrow.Table` of the kept columns, the features and the target."""
        import pyarrow as pa

        table = self.table
        columns: dict[str, Any] = dict(zip(table.columns.numbers, table.dense().T, strict=True))
        columns |= zip(table.columns.strings, map(texts, table.strings), strict=True)
        features = {name: columns.get(name, pa.nulls(len(table))) for name in table.names}
        kept = {name: texts(column) for name, column in self.kept.items()}
        labels = {} if self.labels is None else {self.target: texts(self.labels)}
        return pa.table(kept | features | labels)

    def to_pandas(self) -> Any:
        """The same as a pandas data frame."""
        return self.to_arrow().to_pandas()


def texts(column: Coded) -> list[str | None]:
    """Each row's string, or None for a gap."""
    values = [*map(text_of, column.values), None]
    return [values[code] for code in column.codes.tolist()]


def join(batches: Sequence[Batch]) -> Batch:
    """One batch of all the rows. Columns only ever join a file, so the last batch has them all."""
    last = batches[-1]
    if len(batches) == 1:
        return last
    tables = [batch.table for batch in batches]
    columns = last.table.columns
    parts = [_widened(table, columns) for table in tables]
    if columns.sparse:
        from scipy import sparse

        numbers = sparse.vstack(parts, format="csr")
    else:
        numbers = np.concatenate(parts)
    by_name = [dict(zip(t.columns.strings, t.strings, strict=True)) for t in tables]
    sizes = [len(table) for table in tables]
    strings = tuple(_joined([s.get(name) for s in by_name], sizes) for name in columns.strings)
    origins = np.concatenate([table.origins for table in tables if table.origins is not None])
    unreadable = [batch.unreadable for batch in batches if batch.unreadable is not None]
    return Batch(
        replace(last.table, numbers=numbers, strings=strings, origins=origins),
        None if last.labels is None else _joined([batch.labels for batch in batches], sizes),
        last.target,
        {name: _joined([batch.kept.get(name) for batch in batches], sizes) for name in last.kept},
        np.concatenate(unreadable) if unreadable else None,
    )


def _widened(table: Table, columns: Columns) -> Matrix:
    own, wanted, numbers = table.columns.numbers, columns.numbers, table.numbers
    if own == wanted:
        return numbers
    if isinstance(own, Numbered) and isinstance(wanted, Numbered):
        indices = numbers.indices + own.numbers.start - wanted.numbers.start
        return type(numbers)((numbers.data, indices, numbers.indptr), (len(table), len(wanted)))
    positions = {name: position for position, name in enumerate(wanted)}
    widened = np.full((len(table), len(wanted)), np.nan)
    widened[:, [positions[name] for name in own]] = numbers
    return widened


def _joined(columns: Sequence[Coded | None], sizes: Sequence[int]) -> Coded:
    index: dict[str, int] = {}
    codes = []
    for column, size in zip(columns, sizes, strict=True):
        column = column or Coded(np.full(size, GAP), [])
        new = [index.setdefault(value, len(index)) for value in column.values]
        codes.append(np.array([*new, GAP], np.int64)[column.codes])
    return Coded(np.concatenate(codes), list(index))
