"""The rows of a file that were not given, counted so that they are reported once."""

import warnings
from dataclasses import dataclass, field

from ovig.errors import DataWarning
from ovig.wording import counted, shown


@dataclass(frozen=True)
class Place:
    """Words a row's origin. A class rather than a closure, so that tables can be pickled."""

    file: str
    unit: str

    def __call__(self, origin: int) -> str:
        return f"{self.file}, {self.unit} {origin}"


@dataclass
class LeftOut:
    """Those of one file, or of a share of it."""

    place: Place
    target: str
    unlabelled: int = 0
    skipped: int = 0
    first_fault: tuple[int, str] | None = None
    """The origin of the first row that was skipped, and why it was."""
    passed_over: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each kind of row that is no data, the origin of the first and how many there were."""

    def skip(self, origin: int, fault: str, count: int = 1) -> None:
        self.first_fault = min(self.first_fault or (origin, fault), (origin, fault))
        self.skipped += count

    def pass_over(self, what: str, origin: int, count: int = 1) -> None:
        first, before = self.passed_over.get(what, (origin, 0))
        self.passed_over[what] = min(first, origin), before + count

    def add(self, other: "LeftOut") -> None:
        """Count in another share of the same file."""
        self.unlabelled += other.unlabelled
        if other.first_fault:
            self.skip(*other.first_fault, other.skipped)
        for what, found in other.passed_over.items():
            self.pass_over(what, *found)

    def warn(self) -> None:
        messages = [
            f"{self.place(first)}: passed over {what}"
            + f", and {count - 1:,} more like it" * (count > 1)
            for what, (first, count) in self.passed_over.items()
        ]
        if self.unlabelled:
            rows, target = counted(self.unlabelled, "row"), shown(self.target)
            messages.append(f"{self.place.file}: left out {rows} with no label in {target}")
        if self.first_fault:
            rows = counted(self.skipped, "row")
            messages.append(f"skipped {rows}; the first was {self.first_fault[1]}")
        for message in messages:
            warnings.warn(message, DataWarning, stacklevel=4)
