"""Arrays, sparse matrices and data frames as tables, and targets as labels."""

import datetime
import numbers as number_types
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, cast

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataError
from ovig.tables.columns import Columns, numbered
from ovig.tables.table import GAP, Coded, Table

_DAY = np.timedelta64(1, "D")


def to_table(X: Any) -> Table:
    """Rows as a table. Dates count days from 1970; an empty string is a gap."""
    if isinstance(X, Table):
        return X
    if _is(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if _is(X, "scipy.sparse", "sparray") or _is(X, "scipy.sparse", "spmatrix"):
        return _from_sparse(X)
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        return _from_arrow(X)
    array = _as_array(X, "X")
    _check_shape(array)
    names = numbered(array.shape[1])
    if array.dtype.kind in "biuf":
        return Table(Columns(names), np.ascontiguousarray(array, dtype=np.float64))
    cells = (_from_array(name, array[:, j]) for j, name in enumerate(names))
    return _assemble(len(array), names, cells)


def to_labels(y: Any) -> Coded:
    """A target as labels: all strings, or all whole numbers or booleans."""
    if isinstance(y, Coded):
        return y
    array = _as_array(y, "y")
    if array.ndim != 1:
        raise DataError(f"y should be a 1d array of labels, but it has shape {array.shape}")
    if array.dtype.kind in "iu" and len(array):
        # Small whole numbers are their own codes, which saves sorting a long target.
        low, high = int(array.min()), int(array.max())
        if high - low < 1024 and high < 2**63:
            return Coded(array.astype(np.int64) - low, range(low, high + 1))
    if array.dtype.kind == "O":
        labels = _code(None if _is_gap(label) else label for label in array)
    else:
        values, codes = np.unique(array, return_inverse=True)
        codes = np.where(values != values, GAP, np.arange(len(values)))[codes]
        labels = Coded(codes, list(values))
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels.values]
    _check_labels(Coded(labels.codes, plain))
    return Coded(labels.codes, plain)


def _check_labels(labels: Coded) -> None:
    texts = sum(isinstance(label, str) for label in labels.values)
    for code, label in enumerate(labels.values):
        if isinstance(label, str) or label != label:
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


def _is(value: Any, module: str, name: str) -> bool:
    """isinstance, without importing a library that the caller has not used."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _as_array(values: Any, name: str) -> Any:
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
    # scikit-learn's users, and its checks, know these by their first words.
    if len(X.shape) != 2:
        raise DataError(
            f"X must have rows and columns, but its shape is {X.shape}. Reshape your data with "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column. Records or "
            "sentences go in a data frame, and a lazy frame must be collected"
        )
    if X.dtype.kind == "c":
        raise DataError("Complex data not supported")


def _from_sparse(X: Any) -> Table:
    from scipy.sparse import csr_array

    _check_shape(X)
    rows = csr_array(X, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return Table(Columns(numbered(rows.shape[1]), sparse=True), rows)


def _from_pandas(frame: Any) -> Table:
    names: Sequence[str] = tuple(map(str, frame.columns))
    if list(frame.columns) == list(range(len(names))):
        names = numbered(len(names))
    _check_names(names)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        return Table(Columns(names), np.ascontiguousarray(frame.to_numpy(np.float64)))
    cells = (_from_series(name, frame.iloc[:, j]) for j, name in enumerate(names))
    return _assemble(len(frame), names, cells)


def _from_series(name: str, series: Any) -> Floats | Coded:
    if series.dtype.name == "category" or series.dtype.name.startswith("str"):
        codes, values = series.factorize()
        return _strings(codes, values.tolist())
    if series.dtype.kind in "biuf":
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    if series.dtype.kind == "M" and series.dt.tz is not None:
        series = series.dt.tz_convert(None)
    return _from_array(name, series.to_numpy())


def _from_arrow(frame: Any) -> Table:
    import pyarrow as pa

    table = pa.table(frame)
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    names = tuple(name for name in table.column_names if name not in index)
    _check_names(names)

    def convert(name: str) -> Floats | Coded:
        column, kind = table[name], table[name].type
        if pa.types.is_dictionary(kind) or "string" in str(kind).split("<")[0]:
            column = column.combine_chunks()
            column = column if pa.types.is_dictionary(kind) else column.dictionary_encode()
            codes = column.indices.cast(pa.int64()).fill_null(GAP).to_numpy()
            return _strings(codes, column.dictionary.to_pylist())
        return _from_array(name, column.to_numpy())

    return _assemble(table.num_rows, names, map(convert, names))


def _check_names(names: Sequence[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise DataError(f"{times} columns of X are named {name!r}")


def _from_array(name: str, cells: Any) -> Floats | Coded:
    if cells.dtype.kind in "biuf":
        return np.asarray(cells, dtype=np.float64)
    if cells.dtype.kind in "Mm":
        return np.asarray(
            (cells - np.datetime64(0, "D") if cells.dtype.kind == "M" else cells) / _DAY
        )
    if cells.dtype.kind == "U":
        # Such an array has lost its cells' types, so a column of numerals was a column of numbers.
        try:
            return np.asarray(np.where(cells == "", "nan", cells), dtype=np.float64)
        except ValueError:
            pass
    values = [None if _is_gap(cell) else cell for cell in cells.tolist()]
    is_text = [isinstance(cell, str) for cell in values if cell is not None]
    if is_text and all(is_text):
        return _code(values)
    return np.array([_number(cell, name, row) for row, cell in enumerate(values)], dtype=np.float64)


def _is_gap(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _number(cell: Any, name: str, row: int) -> float:
    if cell is None:
        return np.nan
    if isinstance(cell, number_types.Real | np.bool_ | Decimal):
        return float(cell)
    if isinstance(cell, datetime.date):
        moment = cell
        if isinstance(cell, datetime.datetime) and cell.tzinfo:
            moment = cell.astimezone(datetime.UTC).replace(tzinfo=None)
        return float((np.datetime64(moment) - np.datetime64(0, "D")) / _DAY)
    place = f"row {row}, column {name!r}"
    if isinstance(cell, str):
        raise DataError(f"{place}: {cell!r} is text in a column that also holds numbers")
    raise CellTypeError(f"{place}: the argument must be a string or a real number, not {cell!r}")


class CellTypeError(DataError, TypeError):
    """A cell holds some other object. scikit-learn expects a TypeError for that."""


def _code(cells: Iterable[Any]) -> Coded:
    seen: dict[Any, int] = {}
    codes = [GAP if cell is None else seen.setdefault(cell, len(seen)) for cell in cells]
    return Coded(np.array(codes, np.int64), list(seen))


def _strings(codes: Any, values: list[Any]) -> Coded:
    """Categories as strings. 1 and 1.0 are one category, since a gap turns ints into floats."""
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    distinct = _code(None if _is_gap(value) else str(value) for value in whole)
    return Coded(np.append(distinct.codes, GAP)[codes], distinct.values)


def _assemble(rows: int, names: Sequence[str], cells: Iterable[Floats | Coded]) -> Table:
    by_name = dict(zip(names, cells, strict=True))
    strings = {name: column for name, column in by_name.items() if isinstance(column, Coded)}
    number_names = tuple(name for name in names if name not in strings) if strings else names
    numbers = np.empty((rows, len(number_names)))
    for j, name in enumerate(number_names):
        numbers[:, j] = cast(Floats, by_name[name])
    return Table(Columns(number_names, tuple(strings)), numbers, tuple(strings.values()), names)
