"""Match a table's columns to a model's by name."""

from collections.abc import Sequence

import numpy as np

from ovig.arrays import Ints, Matrix, destinations, pick
from ovig.errors import DataError
from ovig.tables.columns import Columns, Numbered
from ovig.tables.labels import indices_in
from ovig.tables.table import GAP, Coded, Table


def name_indices(old: Sequence[str], new: Sequence[str]) -> Ints:
    """Return the index in `old` of each name in `new`, or -1 where `old` lacks it."""
    if isinstance(old, Numbered) and isinstance(new, Numbered):
        places = np.arange(new.numbers.start, new.numbers.stop) - old.numbers.start
        return np.where((places >= 0) & (places < len(old)), places, -1)
    return indices_in(old, new)


def absent_names(names: Sequence[str], among: Sequence[str]) -> list[str]:
    """Return those of `names` that are not in `among`, in their own order."""
    return [names[int(place)] for place in np.flatnonzero(name_indices(among, names) < 0)]


def joined(old: Sequence[str], new: Sequence[str]) -> Sequence[str]:
    """Return the names in `old`, followed by those that only `new` has.

    If both are `Numbered`, the result is the smallest run of numbers that covers both.
    """
    if not old or old == new:
        return new
    if isinstance(old, Numbered) and isinstance(new, Numbered):
        a, b = old.numbers, new.numbers
        return Numbered(range(min(a.start, b.start), max(a.stop, b.stop)))
    more = absent_names(new, old)
    return (*old, *more) if more else old


def union(old: Columns, new: Columns) -> Columns:
    """Return the columns of both, with those of `old` first.

    Raises `DataError` if a column holds numbers in one and strings in the other.
    """
    for texts, numbers, kinds in (
        (new.strings, old.numbers, "numbers in the model, but text here"),
        (old.strings, new.numbers, "text in the model, but numbers here"),
    ):
        if texts and (both := set(texts).intersection(numbers)):
            raise DataError(f"column {min(both)!r} holds {kinds}", "give it one type in both")
    sparse = old.sparse if old.numbers or old.strings else new.sparse
    return Columns(
        joined(old.numbers, new.numbers), tuple(joined(old.strings, new.strings)), sparse
    )


def filled_columns(table: Table) -> Columns:
    """Return the table's columns without those that hold only gaps.

    An empty column says nothing about its kind, so a model should not take it up yet.
    """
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
    """Return the table with exactly these columns, in this order.

    A column that the table lacks is filled with gaps, or with zeros if it is a number column and
    the table is sparse. The result may share its arrays with `table`.
    """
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
    """Return a table of the named column alone, filled in as by `align` if it is absent."""
    return align(table, Columns((), (name,)) if name in table.columns.strings else Columns((name,)))


def _align_numbers(table: Table, places: Ints) -> Matrix:
    """Return the numbers with column `places[j]` as column j. A place of -1 is filled in."""
    numbers = table.numbers
    if isinstance(numbers, np.ndarray):
        return pick(numbers, places, 1, fill=0.0 if table.columns.sparse else np.nan)
    indices = destinations(places, numbers.shape[1])[numbers.indices]
    kept = indices >= 0
    starts = np.concatenate(([0], np.cumsum(kept)))[numbers.indptr]
    moved = type(numbers)((numbers.data[kept], indices[kept], starts), (len(table), len(places)))
    moved.sort_indices()
    return moved
