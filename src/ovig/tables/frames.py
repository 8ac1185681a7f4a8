"""Convert Python's arrays, matrices, frames and records to raw tables, and targets to labels.

They are only taken apart here, with the type that each column declares. `Schema.read` gives the
cells their meaning.
"""

import datetime
import numbers as number_types
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from ovig.errors import DataError
from ovig.tables.columns import Columns, numbered
from ovig.tables.conventions import Conventions
from ovig.tables.raw import (
    Declared,
    coded,
    coded_numbers,
    decimal_cell,
    flatten_record,
    recode,
    stored_cell,
)
from ovig.tables.table import Coded, Table
from ovig.tables.types import DATE, FLAG, NUMBER, STRING, ColumnType

_DAY = np.timedelta64(1, "D")


class CellTypeError(DataError, TypeError):
    """A cell holds an object of a type that cannot be learned.

    It is also a `TypeError`, because scikit-learn expects one.
    """


def to_table(X: Any) -> Table:
    """Convert rows to a raw table, which may share its memory with `X`.

    `X` is a `Table`, a pandas frame, a frame with Arrow's interface, a SciPy sparse matrix, a list
    of dicts, or anything that NumPy takes for a 2-d array.
    """
    if isinstance(X, Table):
        return X
    if _is_instance(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if _is_instance(X, "scipy.sparse", "sparray", "spmatrix"):
        return _from_sparse(X)
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        from ovig.tables import arrow

        return _assemble(len(X), arrow.declared_columns(X))
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return _assemble(len(X), _from_records(X))
    array = _as_array(X, "X")
    _check_shape(array)
    names = numbered(array.shape[1])
    if array.dtype.kind in "iuf" and not _has_long_integers(array):
        return Table(Columns(names), np.ascontiguousarray(array, dtype=np.float64))
    columns = (_from_array(name, array[:, j]) for j, name in enumerate(names))
    return _assemble(len(array), columns, names)


def column_name(key: object) -> str:
    """Return the column's name for a record's key.

    The keys 0, 1, ... stand for an array's columns, which ovig calls x1, x2, ...
    """
    return f"x{key + 1}" if isinstance(key, int | np.integer) and key >= 0 else str(key)


def cell_and_type(cell: object) -> tuple[str | float, ColumnType | None]:
    """Return a Python value as a raw cell, with the type that it declares.

    A gap gives the empty text and None. Raises `CellTypeError` for an object that is no string,
    number, boolean, date, time or duration.
    """
    if isinstance(cell, str):
        return str(cell), STRING if cell else None
    if isinstance(cell, bool | np.bool_):
        return str(bool(cell)), FLAG
    if _is_gap(cell):
        return "", None
    if isinstance(cell, datetime.timedelta):  # NumPy would wrap a very long one round.
        return cell / datetime.timedelta(days=1), NUMBER
    if isinstance(cell, np.timedelta64):
        return float(cell / _DAY), NUMBER
    if isinstance(cell, number_types.Integral):
        return stored_cell(int(cell)) if abs(int(cell)) < 1e308 else "inf", NUMBER
    if isinstance(cell, Decimal):
        return decimal_cell(cell), NUMBER
    if isinstance(cell, number_types.Real):
        return float(cell), NUMBER
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        # In UTC it may be outside the years 1 to 9999. Its text then keeps its own zone.
        with suppress(OverflowError):
            cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(cell, datetime.date | datetime.time | np.datetime64):
        return str(cell).removesuffix(" 00:00:00"), DATE
    raise CellTypeError(f"the argument must be a string or a real number, not {cell!r}")


def to_labels(y: Any) -> Coded:
    """Convert a 1-d target to a column of labels, in which None and NaN are gaps.

    Raises `DataError` unless the labels are all strings, or all whole numbers or booleans.
    """
    if isinstance(y, Coded):
        return y
    if (arrow := _as_arrow(y)) is not None and hasattr(arrow.type, "index_type"):
        y = arrow.cast(arrow.type.value_type)  # NumPy would take a null for the first category.
    array = _as_array(y, "y")
    if array.ndim != 1:
        raise DataError(f"y should be a 1d array of labels, but it has shape {array.shape}")
    if array.dtype.kind in "iu" and len(array):
        # Small whole numbers are their own codes, which saves sorting a long target.
        low, high = int(array.min()), int(array.max())
        if high - low < 1024 and high < 2**63:
            return Coded(array.astype(np.int64) - low, range(low, high + 1))
    if array.dtype.kind == "O":
        try:
            labels = coded(array.tolist())
        except TypeError:  # A list or a dict has no hash, so its type is refused in its place.
            labels = coded(it if isinstance(it, Hashable) else type(it) for it in array.tolist())
    else:
        values, codes = np.unique(array, return_inverse=True)
        labels = Coded(codes, list(values))
    labels = recode(labels, _plain_label)
    _check_labels(labels)
    return labels


def _plain_label(label: object) -> object:
    """Return a label of NumPy's, or a decimal, as Python's own type. A gap gives None."""
    label = label.item() if isinstance(label, np.generic) else label
    if _is_gap(label):
        return None
    if isinstance(label, Decimal):
        return int(label) if label.is_finite() and label == int(label) else float(label)
    return label


def _check_labels(labels: Coded) -> None:
    """Raise `DataError` unless the labels are all strings, or all whole numbers."""
    texts = sum(isinstance(label, str) for label in labels.values)
    for code, label in enumerate(labels.values):
        if isinstance(label, str):
            continue
        if texts:
            cause = "is not a string, though other labels are"
        elif not isinstance(label, int | float):
            cause = "is neither a string nor a number"
        elif isinstance(label, float) and not label.is_integer():
            cause = "looks continuous, not like a class; make it a string if it is one"
        else:
            continue
        row = int(np.argmax(labels.codes == code))
        raise DataError(f"Unknown label type: {label!r}, in row {row} of y, {cause}")


def _is_instance(value: object, module: str, *names: str) -> bool:
    """Return whether `value` is of one of a module's named classes, without importing it."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


def _is_gap(cell: object) -> bool:
    """Return whether a cell is None, NaN, NaT, pandas' NA or an empty string."""
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(cell != cell)
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _as_arrow(column: Any) -> Any:
    """Return the Arrow array that a column is, or that a pandas series wraps, or else None."""
    if _is_instance(getattr(column, "dtype", None), "pandas", "ArrowDtype"):
        return getattr(column, "array", column).__arrow_array__()
    return column if _is_instance(column, "pyarrow", "ChunkedArray", "Array") else None


def _as_array(values: Any, name: str) -> Any:
    """Convert to a NumPy array that keeps each cell's type. `name` is "X" or "y", for errors."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"the rows of {name} are not all the same length") from None
    # NumPy turns the numbers of a mixed list into strings.
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def _check_shape(X: Any) -> None:
    """Raise `DataError` unless an array has two dimensions, and no complex numbers."""
    # scikit-learn's users, and its checks, know these by their first words.
    if len(X.shape) != 2:
        raise DataError(
            f"X must have rows and columns, but its shape is {X.shape}. Reshape your data with "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column. A record goes in a "
            "list, sentences go in a data frame, a lazy frame must be collected, and a file is "
            "read with ovig.read(path).whole()"
        )
    if X.dtype.kind == "c":
        raise DataError("Complex data not supported")


def _has_long_integers(array: Any) -> bool:
    """Return whether a float would lose digits of any integer, which matters for categories."""
    wide = array.dtype.kind in "iu" and array.dtype.itemsize == 8 and array.size
    return bool(wide and max(int(array.max()), -int(array.min())) > 2**53)


def _from_sparse(X: Any) -> Table:
    """Return a SciPy sparse matrix as a table, adding up any entries for the same cell."""
    from scipy.sparse import csr_array

    _check_shape(X)
    rows = csr_array(X, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return Table(Columns(numbered(rows.shape[1]), sparse=True), rows)


def _from_pandas(frame: Any) -> Table:
    """Return a pandas frame as a table. Columns that are called 0, 1, ... count as unnamed."""
    names: Sequence[str] = tuple(map(str, frame.columns))
    unnamed = list(frame.columns) == list(range(len(names)))
    names = numbered(len(names)) if unnamed else _check_distinct(names)
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in frame.dtypes}
    if kinds <= {*"iuf"}:
        numbers = np.ascontiguousarray(frame.to_numpy(np.float64))
        if kinds == {"f"} or not (np.abs(numbers) >= 2**53).any():
            return Table(Columns(names), numbers)
    series = zip(names, (column for _, column in frame.items()), strict=True)
    columns = [column for name, cells in series for column in _from_series(name, cells)]
    return _assemble(len(frame), columns, names if len(columns) == len(names) and unnamed else None)


def _from_series(name: str, series: Any) -> Iterable[Declared]:
    """Return the columns in a pandas series, which are several if it holds dicts or vectors."""
    if (array := _as_arrow(series)) is not None:
        from ovig.tables import arrow

        return arrow.declared_columns({name: array})
    if series.dtype.name == "category" or series.dtype.name.startswith("str"):
        codes, values = series.factorize()
        return [(name, Coded(codes, [*map(_category, values.tolist())]), STRING)]
    if series.dtype.kind == "M" and series.dt.tz is not None:
        series = series.dt.tz_convert(None)
    if series.dtype.kind in "biuf" and not isinstance(series.dtype, np.dtype):  # It can hold NA.
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        if not (np.abs(numbers) >= 2**53).any():
            return [(name, numbers, FLAG if series.dtype.kind == "b" else NUMBER)]
        series = series.astype(object)
    cells = series.to_numpy()
    filled = (cell for cell in cells if not _is_gap(cell))
    first = next(filled, None) if cells.dtype == object else None
    if isinstance(first, dict | list | np.ndarray) or hasattr(first, "toArray"):
        return _from_records([{} if _is_gap(cell) else {name: cell} for cell in cells])
    return [_from_array(name, cells)]


def _category(value: object) -> str | float:
    """Return a value of a pandas categorical as a raw cell.

    It may be any object, such as an interval.
    """
    return cell_and_type(value)[0] if isinstance(value, int | float | Decimal) else str(value)


def _from_records(records: Iterable[Mapping[Any, Any]]) -> Iterator[Declared]:
    """Yield a column for each key that any record has, once objects and vectors are flattened."""
    rows, lengths = [], dict[str, int]()
    for at, record in enumerate(records):
        named = {column_name(key): value for key, value in record.items()}
        if len(named) < len(record):
            raise DataError(f"row {at}: two of the keys {list(record)!r} name the same column")
        row = flatten_record(named, lengths, None)
        if isinstance(row, str):
            raise DataError(f"row {at}: {row}")
        rows.append(row)
    for name in dict.fromkeys(key for row in rows for key in row):
        yield _from_objects(name, [row.get(name) for row in rows])


def _from_array(name: str, cells: Any) -> Declared:
    """Return a 1-d NumPy array as a column, with the type that its dtype declares."""
    kind = cells.dtype.kind
    if kind in "biuf":
        numbers = coded_numbers(cells) if _has_long_integers(cells) else cells.astype(np.float64)
        return name, numbers, FLAG if kind == "b" else NUMBER
    if kind in "Mm":
        days = (cells - np.datetime64(0, "D") if kind == "M" else cells) / _DAY
        return name, np.asarray(days), DATE if kind == "M" else NUMBER
    name, column, declared = _from_objects(name, cells.tolist())
    if kind == "U":
        # Such an array has lost its cells' types, so a column of numerals was a column of numbers.
        with suppress(ValueError):
            np.where(cells == "", "nan", cells).astype(np.float64)
            declared = NUMBER
    return name, column, declared


def _from_objects(name: str, values: list[Any]) -> Declared:
    """Return a list of Python values as a column, with the type that the values declare."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return name, coded(values), STRING
    if types <= {float, int}:
        with suppress(OverflowError):
            numbers = np.array(values, float)
            if int not in types or not (np.abs(numbers) >= 2**53).any():
                return name, numbers, NUMBER
    cells, declared = [], set()
    for row, value in enumerate(values):
        try:
            cell, kind = cell_and_type(value)
        except CellTypeError as error:
            raise error.at(f"row {row}, column {name!r}") from None
        cells.append(cell)
        declared.add(kind)
    only, *others = declared - {None} or [NUMBER]
    # Text among numbers is held to be a number, so that the cell at fault is named.
    mixed = DATE if declared - {None} == {DATE, STRING} else NUMBER
    return name, coded(cells), mixed if others or only is None else only


def _check_distinct(names: Sequence[str]) -> Sequence[str]:
    """Return the names, or raise `DataError` if one is repeated."""
    for name, times in Counter(names).items():
        if times > 1:
            raise DataError(f"{times} columns of X are named {name!r}")
    return names


def _assemble(rows: int, columns: Iterable[Declared], order: Sequence[str] | None = None) -> Table:
    """Build a raw table of `rows` rows, whose conventions hold any unusual declared types.

    `columns` has each column's name, cells and type. `order` lists the names, and by default is
    taken from `columns`, in which case a repeated name raises `DataError`.
    """
    columns = list(columns)
    usual = {True: STRING, False: NUMBER}
    types = {n: kind for n, cells, kind in columns if kind is not usual[isinstance(cells, Coded)]}
    order = order or _check_distinct(tuple(name for name, _, _ in columns))
    table = Table.of(rows, {name: cells for name, cells, _ in columns}, order)
    return replace(table, conventions=Conventions(types)) if types else table
