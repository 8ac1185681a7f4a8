"""Warn about a target that may not be what the user meant."""

import unicodedata
import warnings

from ovig.errors import DataWarning, Option
from ovig.limits import MAX_CLASSES
from ovig.tables.cell_text import clean, label, text_of
from ovig.tables.labels import label_key
from ovig.tables.numerals import parse_number
from ovig.tables.raw import Cells
from ovig.tables.table import Coded
from ovig.wording import shown

_FEWEST_SUSPECT_CLASSES = 20


class LabelWatch:
    """Watches the labels of one file, and warns of near-duplicates or of too many classes.

    Each kind of warning is given once, and starts with `place`.
    """

    def __init__(self, place: str) -> None:
        self._place = place
        self._raw: set[str] = set()
        self._first_raw: dict[str, str] = {}
        """For each clean label, the first raw text that gave it."""
        self._first_alike: dict[str | float, str] = {}
        """The first clean label with each numeric value, or with each loose spelling."""
        self._rows = 0
        self._warned: set[str] = set()

    def see(self, raw: Cells, labels: Coded) -> None:
        """Check a block, given the target's `raw` cells and the `labels` of its labelled rows."""
        if len(self._raw) > MAX_CLASSES:
            return
        known = len(self._raw)
        for text in map(text_of, raw.values if isinstance(raw, Coded) else labels.values):
            if text not in self._raw and label(text) is not None:
                self._raw.add(text)
                self._compare(text)
        self._rows += len(labels.codes)
        if len(self._raw) > known and len(self._first_raw) >= _FEWEST_SUSPECT_CLASSES:
            self._judge_variety()

    def _compare(self, text: str) -> None:
        """Warn if a new text is several labels, or looks like a respelling of an earlier one."""
        tidy = clean(text)
        padded = self._first_raw.setdefault(tidy, text)
        if padded != text:
            both = f"{shown(padded)} and {shown(text)}"
            self._warn("padding", f"{both} differ only by padding, and are read as one class")
        if tidy.startswith('["') and '", "' in tidy:
            self._warn("list", f"{shown(tidy)} is several labels, and is read as one class")
        written = parse_number(tidy)
        number = written.with_point if written and not written.unit else None
        loose = unicodedata.normalize("NFKC", tidy).casefold().rstrip(".") or tidy
        alike = self._first_alike.setdefault(loose if number is None else number, tidy)
        if alike != tidy:
            how = "differ only by case" if alike.casefold() == tidy.casefold() else "look alike"
            how = how if number is None else "are the same number"
            classes = "one class" if label_key(alike) == label_key(tidy) else "two classes"
            self._warn(how, f"{shown(alike)} and {shown(tidy)} {how}, and are read as {classes}")

    def _judge_variety(self) -> None:
        """Warn if the labels so far look like measurements or identifiers."""
        classes = len(self._first_raw)
        numbers = [written for text in self._first_raw if (written := parse_number(text))]
        values = [written[0] or written[1] or 0 for written in numbers] or [0]
        # Classes are numbered closely, and measurements leave most numbers out.
        least_share = 0.1 if max(values) - min(values) > 10 * classes else 0.3
        fractions = any(value % 1 for value in values)
        if len(numbers) == classes and (fractions or 0.9 > classes / self._rows > least_share):
            looks = "a measurement"
        elif classes > self._rows / 2:
            looks = "an identifier"
        else:
            return
        self._warn(
            "variety",
            f"the target looks like {looks}, with {classes:,} values in {self._rows:,} rows",
            Option("target", None, "if the class is another column"),
        )

    def _warn(self, topic: str, cause: str, *remedies: Option) -> None:
        """Give a warning about the target, unless one has been given on this `topic`."""
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(DataWarning(cause, *remedies).at(self._place), stacklevel=2)
