"""Pairing each row of a Dask collection with its own label or weight, or refusing to."""

import re
from typing import Any

import numpy as np

from ovig.errors import DataError
from ovig.extras import require

# What Dask calls the steps after which rows come in an order that differs from run to run.
_REORDERING = re.compile(r"shuffle|hash.?join|p2p", re.IGNORECASE)


def is_frame(collection: Any) -> bool:
    """Whether it is a Dask frame or series."""
    return hasattr(collection, "map_partitions")


def partitions(collection: Any) -> list[Any]:
    """Unoptimised, because the optimiser may fuse the partitions of X and not those of y."""
    return list(np.ravel(collection.to_delayed(optimize_graph=False)))


def with_column(X: Any, name: str, values: Any) -> tuple[Any, Any]:
    """A series that came out of the same shuffle as `X` becomes a column of it, to travel in it."""
    if is_frame(X) and is_frame(values) and values.ndim == 1 and _was_shuffled(X):
        both = X.assign(**{(column := f"\0{name}"): values})
        if type(both.expr).__name__ == "Assign":  # Else Dask would have to align the two.
            return both, column
    return X, values


def paired(X: Any, name: str, values: Any) -> list[Any]:
    """`values`, cut as the rows of `X` are. A series is yet to be put in order `by_index`."""
    if values is None or isinstance(values, str):
        if values is not None and values not in getattr(X, "columns", ()):
            raise DataError(f"{name} names the column {values!r}, which X does not have")
        return [values] * X.npartitions
    advice = f"make {name} a column of X, and give its name"
    indexed = is_frame(X) and (is_frame(values) or hasattr(values, "iloc"))
    shuffled = _was_shuffled(X) or _was_shuffled(values)
    # After a merge an index only counts the rows as they came, while set_index sorts it.
    sorted_index = indexed and X.known_divisions and getattr(values, "known_divisions", True)
    if shuffled and not sorted_index:
        raise DataError(f"a merge or shuffle has left no order to pair X and {name} by: {advice}")
    if not indexed:
        if _was_sorted(X) != _was_sorted(values):
            raise DataError(f"from_pandas has sorted one of X and {name} by its index: {advice}")
        return _by_order(X, name, values)
    if not is_frame(values):
        return _from_series(X, name, values, advice)
    if values.npartitions != X.npartitions:
        raise DataError(
            f"X has {X.npartitions} partitions and {name} has {values.npartitions}: {advice}"
        )
    if (shuffled or _was_sorted(X) != _was_sorted(values)) and not X.index.compute().is_unique:
        raise DataError(f"the index of X repeats, and its rows have been reordered: {advice}")
    return partitions(values)


def by_index(X: Any, values: Any) -> Any:
    """One partition's series in the order of its frame."""
    if not (hasattr(X, "iloc") and hasattr(values, "iloc")) or X.index.equals(values.index):
        return values
    if not _same_labels(X.index, values.index):
        raise DataError(f"the index of {getattr(values, 'name', 'y')!r} is not that of X")
    return values.loc[X.index]


def _same_labels(one: Any, other: Any) -> bool:
    return bool(one.is_unique and len(one) == len(other) and one.isin(other).all())


def _from_series(X: Any, name: str, series: Any, advice: str) -> list[Any]:
    """A series in memory. Finding each partition's index costs a pass."""
    dask = require("dask", "dask")
    indexes = dask.compute(*(part.index for part in partitions(X)))
    whole = indexes[0].append(list(indexes[1:]))
    if _same_labels(whole, series.index):
        return [dask.delayed(series.loc[index]) for index in indexes]
    # Each file of a folder may number its rows from 0, as the series does them all.
    counted = all(np.array_equal(index, range(len(index))) for index in (*indexes, series.index))
    if (counted or whole.equals(series.index)) and not (_was_shuffled(X) or _was_sorted(X)):
        return _by_order(X, name, series.to_numpy())
    raise DataError(f"the index of {name} is not that of X, or it repeats: {advice}")


def _by_order(X: Any, name: str, values: Any) -> list[Any]:
    if is_frame(values):
        values = values.to_dask_array(lengths=True, optimize=False)
    elif not hasattr(values, "dask"):
        values = require("dask.array", "dask").asarray(np.asarray(values))
    lengths, own = _lengths(X), _lengths(values)
    if sum(lengths) != sum(own):
        raise DataError(f"X has {sum(lengths):,} rows, but {name} has {sum(own):,}")
    values = values.compute_chunk_sizes() if np.isnan(values.shape[0]) else values
    return partitions(values.rechunk((lengths, *values.shape[1:])))


def _lengths(rows: Any) -> tuple[int, ...]:
    """Each partition's rows. Where Dask does not know them, finding out costs a pass."""
    if not is_frame(rows) and not np.isnan(rows.shape[0]):
        return tuple(rows.chunks[0])
    dask = require("dask", "dask")
    return tuple(dask.compute(*map(dask.delayed(len), partitions(rows))))


def _was_shuffled(collection: Any) -> bool:
    """Rechunking an array sends rows about too, but keeps their order."""
    lazy = require("dask", "dask").is_dask_collection(collection)
    keys = collection.__dask_graph__() if lazy else ()
    steps = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return any(_REORDERING.search(step) and "rechunk" not in step for step in steps)


def _was_sorted(collection: Any) -> bool:
    """Whether `from_pandas` has changed the order of rows, as it does unless told not to sort."""
    steps = collection.expr.walk() if is_frame(collection) else ()
    given = (it.operand("frame") for it in steps if type(it).__name__ == "FromPandas" and it.sort)
    return any(not frame.index.is_monotonic_increasing for frame in given)
