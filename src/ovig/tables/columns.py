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
    """The names x1, x2, ... of columns that came with none.

    Only their range is stored, since a sparse table may have millions of them.
    """

    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self.numbers[index]
        return Numbered(chosen) if isinstance(chosen, range) else f"x{chosen}"

    def __iter__(self) -> Iterator[str]:
        return (f"x{number}" for number in self.numbers)


def numbered(width: int) -> Numbered:
    """Return the names x1 to x`width`. They count from one, as LIBSVM and spreadsheets do."""
    return Numbered(range(1, width + 1))


def name_keys(names: Sequence[str]) -> Keys:
    """Return a stable 64-bit hash of each column name.

    A name such as x12 is hashed as its number, so that a million `Numbered` names take one call.
    """
    if isinstance(names, Numbered):
        return mix(np.arange(names.numbers.start, names.numbers.stop))
    keys = text_keys(names)
    for position, name in enumerate(names):
        if _NUMBERED.fullmatch(name):
            keys[position] = mix(int(name[1:]))[0]
    return keys


@dataclass(frozen=True)
class Columns:
    """The names of a table's number columns and string columns.

    A string column holds categories or free text.
    """

    numbers: Sequence[str] = ()
    """The names of the number columns, as a tuple or as `Numbered`."""
    strings: tuple[str, ...] = ()
    sparse: bool = False
    """Whether a number column that is not listed stands for zeros, rather than gaps."""
    drawn_as: tuple[tuple[str, str], ...] = ()
    """Pairs of (name, earlier name) for the columns that were renamed after learning.

    Such a column is still hashed by its earlier name, so its random features do not change.
    """

    @property
    def names(self) -> Sequence[str]:
        """The names of the number columns, followed by those of the string columns."""
        return (*self.numbers, *self.strings) if self.strings else self.numbers

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each column by its name: "number" or "string"."""
        return dict.fromkeys(self.numbers, "number") | dict.fromkeys(self.strings, "string")

    @cached_property
    def number_keys(self) -> Keys:
        """The hash of each number column's name."""
        return self._keys(self.numbers)

    @cached_property
    def string_keys(self) -> Keys:
        """The hash of each string column's name."""
        return self._keys(self.strings)

    @property
    def all_keys(self) -> Keys:
        """The hash of each column's name, in the order of `names`."""
        return np.append(self.number_keys, self.string_keys)

    def _keys(self, names: Sequence[str]) -> Keys:
        earlier = dict(self.drawn_as)
        return name_keys([earlier.get(name, name) for name in names] if earlier else names)
