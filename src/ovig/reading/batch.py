"""The batches of rows that a reader yields."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ovig.arrays import Flags
from ovig.errors import SettingError
from ovig.tables import alignment
from ovig.tables.cell_text import text_of
from ovig.tables.table import Coded, Table

_LINE_BITS = 40


@dataclass(frozen=True)
class Batch:
    """Some rows of a file. It unpacks as `X, y`, for ovig's estimators; y is an array."""

    table: Table
    """The features."""
    labels: Coded | None
    """The label of each row, or None if the file was read with `labelled=False`."""
    target: str | None = None
    """The name of the target column, if there is one."""
    kept: dict[str, Coded] = field(default_factory=dict)
    """The columns asked for with `keep`, as typed."""
    unreadable: Flags | None = None
    """A mask of the rows that `on_error="skip"` would skip, or None for labelled rows.

    With `labelled=False` they are marked rather than dropped, so that each row gets an answer.
    """

    def __iter__(self) -> Iterator[Any]:
        labels = self.labels
        y = None if labels is None else np.array(labels.values, object)[labels.codes]
        return iter((self.table, y))

    @property
    def labelled(self) -> tuple[Table, Coded]:
        """The table and the labels, as `Model.learn` takes them. The rows must have labels."""
        if self.labels is None:
            raise SettingError("these rows were read with labelled=False")
        return self.table, self.labels

    def to_arrow(self) -> Any:
        """Return a `pyarrow.Table` of the kept columns, the features and the target."""
        import pyarrow as pa

        table = self.table
        columns: dict[str, Any] = dict(zip(table.columns.numbers, table.dense().T, strict=True))
        columns |= zip(table.columns.strings, map(texts, table.strings), strict=True)
        features = {name: columns.get(name, pa.nulls(len(table))) for name in table.names}
        kept = {name: texts(column) for name, column in self.kept.items()}
        labels = {} if self.labels is None else {self.target: texts(self.labels)}
        return pa.table(kept | features | labels)

    def to_pandas(self) -> Any:
        """Return a pandas data frame of the kept columns, the features and the target."""
        return self.to_arrow().to_pandas()


def texts(column: Coded) -> list[str | None]:
    """Return each row's value as a string, or None for a gap."""
    values = [*map(text_of, column.values), None]
    return [values[code] for code in column.codes.tolist()]


def join(batches: Sequence[Batch]) -> Batch:
    """Concatenate batches into one, with every column that any of them has.

    Its rows can still name their own file and line in an error.
    """
    last = batches[-1]
    if len(batches) == 1:
        return last
    tables = [batch.table for batch in batches]
    # Columns only ever join a file, so its last batch has them all, in the file's order.
    columns = reduce(alignment.union, (table.columns for table in reversed(tables)))
    aligned = [alignment.align(table, columns) for table in tables]
    files = {place: at for at, place in enumerate(dict.fromkeys(t.describe for t in tables))}
    origins = [
        t.origins + (files[t.describe] << _LINE_BITS) for t in tables if t.origins is not None
    ]
    table = replace(
        Table.joined(aligned),
        order=reduce(alignment.joined, (table.names for table in tables)),
        origins=np.concatenate(origins),
        describe=partial(_describe_joined, tuple(files)),
        conventions=last.table.conventions,
    )
    labels = [batch.labels for batch in batches if batch.labels is not None]
    kept = map(Coded.joined, zip(*(batch.kept.values() for batch in batches), strict=True))
    unreadable = [batch.unreadable for batch in batches if batch.unreadable is not None]
    return Batch(
        table,
        Coded.joined(labels) if labels else None,
        last.target,
        dict(zip(last.kept, kept, strict=True)),
        np.concatenate(unreadable) if unreadable else None,
    )


def _describe_joined(files: Sequence[Callable[[int], str]], origin: int) -> str:
    """Return words such as "iris.csv, line 12" for a row of batches that were joined.

    The high bits of `origin` are an index into `files`, and the rest are the row's line or row
    number. Each of `files` puts such a number into words.
    """
    file, line = divmod(origin, 1 << _LINE_BITS)
    return files[file](line)
