"""Cells as their source stores them, before a schema gives them a meaning."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from types import NoneType
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats
from ovig.tables.table import GAP, Coded
from ovig.tables.types import ColumnType
from ovig.wording import counted, shown

RawCell: TypeAlias = str | float
"""A cell as its source stores it: text, or a number. The empty text is a gap."""

Cells: TypeAlias = Floats | Coded
"""A column. Coded values are raw text, or numbers where the source stores them so."""

Declared: TypeAlias = tuple[str, Cells, ColumnType]
"""A column's name, its cells and the type that it declares."""

_SCALARS = {str, int, float, NoneType}
_NUMBERS = {int, float, NoneType}


def coded(cells: Iterable[Any]) -> Coded:
    """A column of these cells, where None is a gap."""
    index: dict[Any, int] = {}
    codes = [GAP if cell is None else index.setdefault(cell, len(index)) for cell in cells]
    return Coded(np.array(codes, np.int64), list(index))


def coded_numbers(numbers: NDArray[Any]) -> Coded:
    """Stored numbers, for a column that is wanted as text."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    return Coded(codes, [*map(stored_cell, distinct.tolist())])


def recode(cells: Cells, meaning: Callable[[Any], Any]) -> Coded:
    """A column of what each distinct cell means. None is a gap."""
    cells = cells.compact_if_oversized() if isinstance(cells, Coded) else coded_numbers(cells)
    meanings = coded(map(meaning, cells.values))
    if len(meanings.values) == len(cells.values):
        return Coded(cells.codes, meanings.values)
    return Coded(np.append(meanings.codes, GAP)[cells.codes], meanings.values)


def stored_cells(values: Sequence[Any], as_text: bool) -> Cells:
    """A column of Python strings, numbers and None, from a format that tells them apart."""
    if not as_text and _NUMBERS.issuperset(map(type, values)):
        with suppress(OverflowError):
            return np.array(values, float)
    return coded(map(stored_cell, values))


def stored_cell(value: Any) -> str | float:
    """A whole number stays text where a float would lose digits of it."""
    if value is None or value != value:
        return ""
    return str(value) if isinstance(value, int) and abs(value) > 2**53 else cast(float, value)


@lru_cache(16)
def item_names(vector: str, length: int) -> tuple[str, ...]:
    """The columns that a vector becomes."""
    return tuple(f"{vector}.{item}" for item in range(1, length + 1))


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def flatten_record(
    record: dict[str, Any] | str,
    lengths: dict[str, int],
    other: Callable[[Any], Any] | None = as_json,
    prefix: str = "",
) -> dict[str, Any] | str:
    """The record with a key for each item of its objects and vectors, or why it cannot be.

    `lengths` has each vector's, and gains those of new ones. `other` takes any other value.
    """
    if isinstance(record, str) or (not prefix and _SCALARS.issuperset(map(type, record.values()))):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        key = f"{prefix}{key}"
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if isinstance(value, dict) and key.count(".") < 20:
            inner = flatten_record(value, lengths, other, f"{key}.")
            if isinstance(inner, str):
                return inner
            flat |= inner
        elif isinstance(value, list) and _NUMBERS.issuperset(map(type, value)):
            length = lengths.setdefault(key, len(value)) if value else 0
            if len(value) != length:
                items = counted(len(value), "number")
                return f"{shown(key)} has {items} where earlier rows have {length:,}"
            flat.update(zip(item_names(key, length), value, strict=True))
        else:
            flat[key] = value if other is None or type(value) in _SCALARS else other(value)
    return flat
