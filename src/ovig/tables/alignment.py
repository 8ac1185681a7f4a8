"""Matching a table's columns to a model's, by name."""

from collections.abc import Sequence

import numpy as np

from ovig.arrays import Ints, Matrix, destinations, pick
from ovig.errors import DataError
from ovig.tables.columns import Columns, Numbered
from ovig.tables.labels import indices_in
from ovig.tables.table import GAP, Coded, Table


def name_indices(old: Sequence[str], new: Sequence[str]) -> Ints:
    """Where each of `new` stands in `old`, or -1."""
    if isinstance(old, Numbered) and isinstance(new, Numbered):
        places = np.arange(new.numbers.start, new.numbers.stop) - old.numbers.start
        return np.where((places >= 0) & (places < len(old)), places, -1)
    return indices_in(old, new)


def absent_names(names: Sequence[str], among: Sequence[str]) -> list[str]:
    """Those of `names` that `among` lacks."""
    return [names[int(place)] for place in np.flatnonzero(name_indices(among, names) < 0)]


def joined(old: Sequence[str], new: Sequence[str]) -> Sequence[str]:
    """`old`, then the names that only `new` has."""
    if not old or old == new:
        return new
    if isinstance(old, Numbered) and isinstance(new, Numbered):
        a, b = old.numbers, new.numbers
        return Numbered(range(min(a.start, b.start), max(a.stop, b.stop)))
    more = absent_names(new, old)
    return (*old, *more) if more else old


def union(old: Columns, new: Columns) -> Columns:
    """The columns of both. One that has a kind in each is refused."""
    for texts, numbers, kinds in (
        (new.strings, old.numbers, "numbers in the model, but text here"),
        (old.strings, new.numbers, "text in the model, but numbers here"),
    ):
        for name in sorted(set(texts).intersection(numbers) if texts else ()):
            raise DataError(f"column {name!r} holds {kinds}: give it one type in both")
    sparse = old.sparse if old.numbers or old.strings else new.sparse
    return Columns(
        joined(old.numbers, new.numbers), tuple(joined(old.strings, new.strings)), sparse
    )


def filled_columns(table: Table) -> Columns:
    """The columns in which some row has a value. An empty one says nothing of its kind."""
    columns = table.columns
    numbers = columns.numbers
    if isinstance(table.numbers, np.ndarray) and np.isnan(table.numbers[0]).any():
        filled = ~np.isnan(table.numbers).all(axis=0)
        if not filled.all():
            numbers = tuple(numbers[int(j)] for j in np.flatnonzero(filled))
    named = zip(columns.strings, table.strings, strict=True)
    strings = tuple(name for name, column in named if (column.codes != GAP).any())
    return Columns(numbers, strings, columns.sparse)


def align(table: Table, columns: Columns) -> Table:
    """The table with exactly these columns. One that it lacks is gaps, or zeros if it is sparse."""
    given = table.columns
    if given.numbers == columns.numbers and given.strings == columns.strings:
        numbers, strings = table.numbers, table.strings
    else:
        numbers = _align_numbers(table, name_indices(given.numbers, columns.numbers))
        empty = Coded(np.full(len(table), GAP), ())
        places = indices_in(given.strings, columns.strings)
        strings = tuple(table.strings[place] if place >= 0 else empty for place in places)
    # numba would compile every kernel again for a read-only or strided array.
    if isinstance(numbers, np.ndarray) and not numbers.flags.carray:
        numbers = numbers.copy()
    if given is columns and numbers is table.numbers:
        return table
    return Table(columns, numbers, strings, None, table.origins, table.describe)


def one_column(table: Table, name: str) -> Table:
    """The table with that column alone, as gaps if it lacks it."""
    return align(table, Columns((), (name,)) if name in table.columns.strings else Columns((name,)))


def _align_numbers(table: Table, places: Ints) -> Matrix:
    numbers = table.numbers
    if isinstance(numbers, np.ndarray):
        return pick(numbers, places, 1, fill=0.0 if table.columns.sparse else np.nan)
    indices = destinations(places, numbers.shape[1])[numbers.indices]
    kept = indices >= 0
    starts = np.concatenate(([0], np.cumsum(kept)))[numbers.indptr]
    moved = type(numbers)((numbers.data[kept], indices[kept], starts), (len(table), len(places)))
    moved.sort_indices()
    return moved
