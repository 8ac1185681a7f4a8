"""The names and kinds of a table's columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ovig.arrays import Keys
from ovig.hashing import mix, text_keys

_NUMBERED = re.compile(r"x(0|[1-9][0-9]{0,17})")


@dataclass(frozen=True)
class Numbered(Sequence[str]):
    """The names x1, x2, ... of columns that came with none, without a string for each."""

    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self.numbers[index]
        return Numbered(chosen) if isinstance(chosen, range) else f"x{chosen}"

    def __iter__(self) -> Iterator[str]:
        return (f"x{number}" for number in self.numbers)


def numbered(width: int) -> Numbered:
    """x1 to x`width`: counted from one, as LIBSVM and spreadsheets do."""
    return Numbered(range(1, width + 1))


def name_keys(names: Sequence[str]) -> Keys:
    """A stable key for each column name. Numbered names hash as numbers, a million at once."""
    if isinstance(names, Numbered):
        return mix(np.arange(names.numbers.start, names.numbers.stop))
    keys = text_keys(names)
    for position, name in enumerate(names):
        if _NUMBERED.fullmatch(name):
            keys[position] = mix(int(name[1:]))[0]
    return keys


@dataclass(frozen=True)
class Columns:
    """Columns by kind. A string column holds categories or free text."""

    numbers: Sequence[str] = ()
    """A tuple, or `Numbered`."""
    strings: tuple[str, ...] = ()
    sparse: bool = False
    """Whether a number column that is not listed stands for zeros, rather than gaps."""
    drawn_as: tuple[tuple[str, str], ...] = ()
    """Columns renamed after learning, each with the name that its key still comes from."""

    @property
    def names(self) -> Sequence[str]:
        """The numbers, then the strings."""
        return (*self.numbers, *self.strings) if self.strings else self.numbers

    @cached_property
    def kinds(self) -> dict[str, str]:
        """For each name, "number" or "string"."""
        return dict.fromkeys(self.numbers, "number") | dict.fromkeys(self.strings, "string")

    @cached_property
    def number_keys(self) -> Keys:
        return self._keys(self.numbers)

    @cached_property
    def string_keys(self) -> Keys:
        return self._keys(self.strings)

    @property
    def all_keys(self) -> Keys:
        """In the order of `names`."""
        return np.append(self.number_keys, self.string_keys)

    def _keys(self, names: Sequence[str]) -> Keys:
        was = dict(self.drawn_as)
        return name_keys([was.get(name, name) for name in names] if was else names)
