"""Count a file's rows that are left out or mended, so that each kind is reported only once."""

import warnings
from dataclasses import dataclass, field

from ovig.errors import DataWarning, Option
from ovig.tables.faults import Fault
from ovig.wording import counted, shown


@dataclass(frozen=True)
class Place:
    """Puts a row's number in its file into words, such as "iris.csv, line 12".

    `unit` is "line" or "row". It is a class rather than a closure, so that tables can be pickled.
    """

    file: str
    unit: str

    def __call__(self, origin: int) -> str:
        return f"{self.file}, {self.unit} {origin}"


@dataclass
class LeftOut:
    """The rows that were left out of one file, or of one worker's share of it."""

    place: Place
    target: str
    unlabelled: int = 0
    """The number of rows that had no label."""
    skipped: int = 0
    """The number of rows that were skipped for a fault."""
    first_fault: tuple[int, Fault] | None = None
    """The origin of the first row that was skipped, and why it was."""
    passed_over: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each kind of row that is no data, the origin of the first and how many there were."""
    short: int = 0
    """The number of rows that were read with gaps for their missing last cells."""
    first_short: int = 0
    """The origin of the first such row."""

    @property
    def rows(self) -> int:
        """The number of rows of data that were left out, for want of a label or for a fault."""
        return self.unlabelled + self.skipped

    def counts(self) -> dict[str, int]:
        """Return the number of rows of each kind, as `Reader.irregular_rows` names them."""
        no_data = sum(count for _, count in self.passed_over.values())
        left_out = {"unlabelled": self.unlabelled, "skipped": self.skipped, "no_data": no_data}
        return left_out | {"short": self.short}

    def pad(self, origin: int, count: int) -> None:
        """Record `count` rows that lacked their last cells. `origin` is that of the first."""
        if count:
            self.first_short = min(self.first_short or origin, origin)
            self.short += count

    def skip(self, origin: int, fault: Fault, count: int = 1) -> None:
        """Record `count` rows that were skipped as faulty.

        `origin` is the line or row number of the first, and `fault` is what was wrong with it.
        """
        if self.first_fault is None or origin < self.first_fault[0]:
            self.first_fault = origin, fault
        self.skipped += count

    def pass_over(self, what: str, origin: int, count: int = 1) -> None:
        """Record `count` rows that were ignored because they hold no data.

        `what` describes them, as in "a row of totals". `origin` is the line or row number of the
        first.
        """
        first, before = self.passed_over.get(what, (origin, 0))
        self.passed_over[what] = min(first, origin), before + count

    def add(self, other: "LeftOut") -> None:
        """Add the counts of another share of the same file to these."""
        self.unlabelled += other.unlabelled
        self.pad(other.first_short, other.short)
        if other.first_fault:
            self.skip(*other.first_fault, other.skipped)
        for what, found in other.passed_over.items():
            self.pass_over(what, *found)

    def warn(self) -> None:
        """Give one warning for each kind of row that was left out or mended."""
        for what, (first, count) in self.passed_over.items():
            more = f", and {count - 1:,} more like it" if count > 1 else ""
            _warn(f"{self.place(first)}: passed over {what}{more}")
        if self.short:
            rows = f"{counted(self.short, 'row')} with too few cells"
            where = f"the first is {self.place.unit} {self.first_short}"
            _warn(f"{self.place.file}: filled the end of {rows} with gaps; {where}")
        if self.unlabelled:
            rows, target = counted(self.unlabelled, "row"), shown(self.target)
            _warn(f"{self.place.file}: left out {rows} with no label in {target}")
        if self.first_fault:
            origin, fault = self.first_fault
            rows, error = counted(self.skipped, "row"), fault.error(self.place(origin))
            _warn(f"skipped {rows}; the first was {error.cause}", *error.remedies)


def _warn(cause: str, *remedies: str | Option) -> None:
    warnings.warn(DataWarning(cause, *remedies), stacklevel=5)
