"""What every format gives the reader."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from types import NoneType
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Flags, Floats, Ints, Matrix
from ovig.errors import DataError, DataWarning
from ovig.limits import MAX_DENSE_COLUMNS
from ovig.reading.formats.layout import Layout
from ovig.reading.options import Options, Precedent
from ovig.reading.spelling import Spelling
from ovig.reading.streams import Stream
from ovig.reading.text import Text
from ovig.tables.table import Coded

Cells: TypeAlias = Floats | Coded
"""A column of a block. Coded values are raw text, or numbers where the format stores them so."""

BLOCK_CELLS = 2**18
BLANK = "a row with every cell empty"


@dataclass
class Block:
    """Some rows of a file."""

    columns: dict[str, Cells]
    origins: Ints
    faults: dict[int, str] = field(default_factory=dict)
    """Why each row that could not be cut into cells could not. Such a row holds gaps."""
    sparse: Matrix | None = None
    sparse_names: Sequence[str] = ()
    passed_over: dict[int, str] = field(default_factory=dict)
    """By origin, what each row was that the format took for no data."""

    def take(self, chosen: Flags) -> "Block":
        """The chosen rows, among which are all that have a fault."""
        rows, places = np.flatnonzero(chosen), np.cumsum(chosen) - 1
        return Block(
            {name: cells[rows] for name, cells in self.columns.items()},
            self.origins[rows],
            {int(places[row]): fault for row, fault in self.faults.items()},
            None if self.sparse is None else self.sparse[rows],
            self.sparse_names,
        )


class Request(Protocol):
    """What the reader needs of each column. The answers may change from block to block."""

    decimal: str | None

    def wants(self, name: str) -> bool:
        """False if the column may be left out."""

    def wants_text(self, name: str) -> bool:
        """True if the column must not be turned into floats on the way."""


class Format(ABC):
    """An opened file. Its constructor looks at the start, and fills in the attributes."""

    title: str
    place = "line"
    """What a row's origin counts."""
    named = True
    """False if `names` are made up, for want of a header."""
    open_ended = False
    """Whether later rows may bring columns that `names` lacks."""
    sparse = False
    """Whether blocks hold their numbers as a sparse matrix."""
    all_sparse = False
    """Whether that matrix holds every feature, so that `names` has only the target."""
    typed = False
    """Whether numbers are stored as numbers, so that they show no decimal mark."""
    row_groups = 0
    delimiter: str | None = None
    decimal: str | None = None
    """The decimal mark, if the format or the first rows show it."""
    target: str | None = None
    """The target, if the file names one."""

    def __init__(
        self, stream: Stream, text: Text | None, options: Options, precedent: Precedent
    ) -> None:
        self.stream, self.options, self.precedent = stream, options, precedent
        self._text = text
        self.names: list[str] = []
        self.declared: dict[str, Spelling] = {}
        """The columns whose kind the file states."""
        self.notes: list[str] = []
        """Guesses that the user should hear of."""
        self.unused: set[str] = set()
        """Columns that the file itself says are no features."""
        self.inspect()

    @property
    def text(self) -> Text:
        assert self._text is not None
        return self._text

    @property
    def encoding(self) -> str | None:
        return self._text.encoding if self._text else None

    @abstractmethod
    def inspect(self) -> None:
        """Work out the layout from the start of the file."""

    @abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]:
        """Every row, in blocks of bounded size."""

    def check_width(self, width: int) -> None:
        if width > MAX_DENSE_COLUMNS:
            raise DataError(
                f"{self.stream.name} has {width:,} columns, past the limit of "
                f"{MAX_DENSE_COLUMNS:,} for this format: write it as LIBSVM"
            )

    def adopt(self, layout: Layout, origins: Sequence[int]) -> None:
        """Take up the layout of rows that stand at `origins`."""
        self.names, self.named = layout.names, layout.named
        self.notes += layout.notes
        self.unused.update(self.names[: layout.margin])
        for index, doubt in layout.doubts.items():
            self.warn(f", {self.place} {origins[index]}: {doubt}")

    def warn(self, message: str) -> None:
        warnings.warn(f"{self.stream.name}{message}", DataWarning, stacklevel=2)

    def report_share_read(self, share: float) -> None:
        """Set the progress, in a format that is not read from start to end."""
        self.stream.bytes_read = int(min(share, 1) * (self.stream.size or 0))


def block_rows(width: int) -> int:
    """How many rows of this width make a block."""
    return max(64, BLOCK_CELLS // max(width, 8))


def in_groups(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    iterator = iter(items)
    while group := list(islice(iterator, size)):
        yield group


def coded(cells: Iterable[Any]) -> Coded:
    index: dict[Any, int] = {}
    codes = np.array([index.setdefault(cell, len(index)) for cell in cells], np.int64)
    return Coded(codes, list(index))


def stored_cells(values: Sequence[Any], as_text: bool) -> Cells:
    """A column of Python strings, numbers and None, from a format that tells them apart."""
    if not as_text and {int, float, NoneType}.issuperset(map(type, values)):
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


def block_of_rows(names: Sequence[str], rows: Sequence[tuple[int, Sequence[Any] | str]]) -> Block:
    """A block from (origin, cells) pairs. A row that has a fault gives that instead of cells."""
    faults = {row: cells for row, (_, cells) in enumerate(rows) if isinstance(cells, str)}
    blank = [""] * len(names)
    whole_rows = [blank if isinstance(cells, str) else cells for _, cells in rows]
    columns = list(zip(*whole_rows, strict=True)) or [()] * len(names)
    origins = np.array([origin for origin, _ in rows], np.int64)
    return Block(dict(zip(names, map(coded, columns), strict=True)), origins, faults)


def coded_numbers(numbers: NDArray[Any]) -> Coded:
    """Stored numbers, for a column that is wanted as text."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    return Coded(codes, [*map(stored_cell, distinct.tolist())])
