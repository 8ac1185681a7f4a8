"""What every format gives the reader."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ovig.arrays import Flags, Ints, Matrix
from ovig.errors import DataError, DataWarning, Option
from ovig.limits import MAX_DENSE_COLUMNS
from ovig.reading.decoding import Text
from ovig.reading.formats.layout import TableLayout
from ovig.reading.options import Options
from ovig.reading.streams import Stream
from ovig.tables.faults import Fault, Faults
from ovig.tables.raw import Cells, RawCell, coded
from ovig.tables.schema import Schema
from ovig.tables.types import ColumnType

BLOCK_CELLS = 2**18
BLOCK_BYTES = 2**24
BLANK = "a row with every cell empty"

Row: TypeAlias = tuple[int, Sequence[RawCell] | Fault]
"""A row's origin, and its cells or the reason why it has none."""

_Item = TypeVar("_Item")


class Share(NamedTuple):
    """Of a file's chunks or row groups, every `readers`th from `first` on."""

    first: int = 0
    readers: int = 1

    def has(self, number: int) -> bool:
        return number % self.readers == self.first


WHOLE = Share()


@dataclass
class Block:
    """Some rows of a file."""

    columns: dict[str, Cells]
    origins: Ints
    faults: Faults = field(default_factory=dict)
    """The rows that the format could not split into cells. Such a row holds gaps."""
    sparse: Matrix | None = None
    sparse_names: Sequence[str] = ()
    passed_over: dict[int, str] = field(default_factory=dict)
    """By origin, what each row was that the format took for no data."""
    mine: bool = True
    """False for rows of another share, which are given only until the request is `settled`."""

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


class ColumnRequest(NamedTuple):
    """What the reader needs of each column. The functions' answers may change between blocks."""

    wants: Callable[[str], bool]
    """Returns False for the name of a column that may be left out."""
    wants_text: Callable[[str], bool]
    """Returns True for the name of a column that must not be turned into floats on the way."""
    is_settled: Callable[[], bool]
    """Returns whether the type of every feature is known."""
    decimal: str | None
    """The decimal mark, if the user or the file's first rows have given it."""
    share: Share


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
    stores_numbers = quotes_text = False
    """As for a `Door`."""
    most_shares = 1
    """A format with more than one heeds a request's `share`."""
    delimiter: str | None = None
    decimal: str | None = None
    """The decimal mark, if the format or the first rows show it."""
    target: str | None = None
    """The target, if the file names one."""
    sheet = ""
    """The name of the sheet that is read, if the file is a workbook."""

    def __init__(self, stream: Stream, text: Text | None, options: Options, schema: Schema) -> None:
        self.stream, self.options, self.schema = stream, options, schema
        self.decoder = text
        """The stream as text, or None for a binary format."""
        self.names: list[str] = []
        self.declared: dict[str, ColumnType] = {}
        """The columns whose kind the file states."""
        self.notes: list[str] = []
        """Guesses that the user should hear of."""
        self.unused: set[str] = set()
        """Columns that the file itself says are no features."""
        self.arrow_types: dict[str, Any] = {}
        """Where the file states one."""
        self.inspect()

    @property
    def text(self) -> Text:
        assert self.decoder is not None
        return self.decoder

    @abstractmethod
    def inspect(self) -> None:
        """Work out the layout from the start of the file."""

    @abstractmethod
    def blocks(self, request: ColumnRequest) -> Iterator[Block]:
        """Every row, in blocks of bounded size."""

    def digest(self) -> str:
        """A hash of the content."""
        return self.stream.digest()

    def check_width(self, width: int) -> None:
        if width > MAX_DENSE_COLUMNS:
            limit = f"the limit of {MAX_DENSE_COLUMNS:,} columns for this format"
            raise DataError(f"{self.stream.name} is past {limit}", "write it as LIBSVM")

    def adopt(self, layout: TableLayout, origins: Sequence[int]) -> None:
        """Take up the layout of rows that stand at `origins`."""
        self.names, self.named = layout.names, layout.named
        self.notes += layout.notes
        self.unused.update(self.names[: layout.margin])
        for index, doubt in layout.doubts.items():
            self.warn(doubt, origin=origins[index])

    def warn(self, cause: str, *remedies: str | Option, origin: int | None = None) -> None:
        row = "" if origin is None else f", {self.place} {origin}"
        warnings.warn(DataWarning(cause, *remedies).at(self.stream.name + row), stacklevel=2)

    def report_share_read(self, share: float) -> None:
        """Set the progress, in a format that is not read from start to end."""
        self.stream.bytes_read = int(min(share, 1) * (self.stream.size or 0))


def block_rows(width: int) -> int:
    """How many rows of this width make a block."""
    return max(64, BLOCK_CELLS // max(width, 8))


def in_groups(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    iterator = iter(items)
    while group := list(islice(iterator, size)):
        yield group


def block_of_rows(names: Sequence[str], rows: Sequence[Row]) -> Block:
    """A block from (origin, cells) pairs. A row that has a fault gives that instead of cells."""
    faults = {row: cells for row, (_, cells) in enumerate(rows) if isinstance(cells, Fault)}
    blank = [""] * len(names)
    whole_rows = [blank if isinstance(cells, Fault) else cells for _, cells in rows]
    columns = list(zip(*whole_rows, strict=True)) or [()] * len(names)
    origins = np.array([origin for origin, _ in rows], np.int64)
    return Block(dict(zip(names, map(coded, columns), strict=True)), origins, faults)
