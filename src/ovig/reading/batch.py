"""The batches of rows that a reader yields."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Flags
from ovig.errors import SettingError
from ovig.tables import alignment
from ovig.tables.cell_text import text_of
from ovig.tables.table import Coded, Table

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_LINE_BITS = 40


@dataclass(frozen=True)
class Batch:
    """Some rows from a `Reader`.

    A batch unpacks as `X, y`. `X` is a `Table`, which every ovig estimator accepts. `y` is an array
    of labels, or None if the rows were read with `labelled=False`. For other libraries, convert the
    batch with `to_pandas` or `to_arrow`.

    Members that are not named here are internal.

    Attributes
    ----------
    table : Table
        The features.
    target : str or None
        The name of the target column, if there is one.
    kept : dict of str to Coded
        The columns that were passed to `ovig.read` as `keep`, as they are written in the file.
    unreadable : ndarray of bool, or None
        With `labelled=False` and `on_error="skip"`, rows that cannot be read stay in the batch, so
        that predictions line up with the file. This mask is True for those rows. It is None for
        labelled rows.

    Examples
    --------
    >>> import io, ovig
    >>> batch = ovig.read(io.BytesIO(b"kg,pet\\n4.5,cat\\n30.2,dog\\n")).whole()
    >>> X, y = batch
    >>> len(X), y.tolist(), batch.to_arrow().column_names
    (2, ['cat', 'dog'], ['kg', 'pet'])
    """

    table: Table
    labels: Coded | None
    """The label of each row, or None if the file was read with `labelled=False`."""
    target: str | None = None
    kept: dict[str, Coded] = field(default_factory=dict)
    unreadable: Flags | None = None

    def __iter__(self) -> Iterator[Table | NDArray[Any] | None]:
        """Yield the features and then the labels, so that the batch unpacks as `X, y`."""
        labels = self.labels
        y = None if labels is None else np.array(labels.values, object)[labels.codes]
        return iter((self.table, y))

    @property
    def labelled(self) -> tuple[Table, Coded]:
        """The table and the labels, as `Model.learn` takes them. The rows must have labels."""
        if self.labels is None:
            raise SettingError("these rows were read with labelled=False")
        return self.table, self.labels

    def to_arrow(self) -> "pa.Table":
        """Return the kept columns, the features and the target as a `pyarrow.Table`."""
        import pyarrow as pa

        table = self.table
        columns: dict[str, Any] = dict(zip(table.columns.numbers, table.dense().T, strict=True))
        columns |= zip(table.columns.strings, map(texts, table.strings), strict=True)
        features = {name: columns.get(name, pa.nulls(len(table))) for name in table.names}
        kept = {name: texts(column) for name, column in self.kept.items()}
        labels = {} if self.labels is None else {self.target: texts(self.labels)}
        return pa.table(kept | features | labels)

    def to_pandas(self) -> "pd.DataFrame":
        """Return the kept columns, the features and the target as a `pandas.DataFrame`."""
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
