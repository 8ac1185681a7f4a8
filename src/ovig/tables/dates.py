"""Parse dates and times in their usual spellings, as days since 1970-01-01 in UTC.

dateutil would guess at each cell alone, in silence, and takes "May" or "12" for a date. Here a cell
gives both of its readings, so that the column can decide between day first and month first.
"""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats

_EPOCH = date(1970, 1, 1).toordinal()
_DAY = 86_400
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_CLOCK = re.compile(
    r"(?:^|(?<=\d)t|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?$",
    re.ASCII,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR, _NAME, _NTH = r"(?P<y>\d{4}|\d\d)", r"(?P<m>[a-z]{3,9})\.?", r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_CALENDARS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?|[a-z]{3})\2(?P<d>\d\d?)",
        r"(?P<y>\d{4})年(?P<m>\d\d?)月(?P<d>\d\d?)日",
        rf"(?P<d>\d\d?)(?P<either>[-/])(?P<m>\d\d?)(?P=either){_YEAR}",
        r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",  # Padded, or it would take in version 1.2.10.
        rf"{_NTH}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[- ]{_NTH},?[- ]{_YEAR}",
        r"(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)(?P<d>)",
        rf"{_NAME}[- ](?P<y>\d{{4}})(?P<d>)",
    )
]
_LONGEST = 60
_ISO_LINES = re.compile(
    r"(?:(?:\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?Z?)?)?\n)*+", re.ASCII
)


class DateReadings(NamedTuple):
    """A date's value in days if the day comes first, and if the month does.

    A reading is None if it gives no valid date. Both are equal if the spelling leaves no choice.
    """

    day_first: float | None
    month_first: float | None

    @property
    def order(self) -> str | None:
        """The order that this date proves, "day-first" or "month-first", or None if both fit."""
        if self.month_first is None:
            return "day-first"
        return "month-first" if self.day_first is None else None


def parse_date(text: str) -> DateReadings | None:
    """Parse clean text as a date, a time of day or both. Return None if it is neither.

    A time alone counts from the start of 1970-01-01.
    """
    if len(text) > _LONGEST:
        return None
    text = _WEEKDAY.sub("", " ".join(text.lower().split()))
    seconds = 0.0
    if clock := _CLOCK.search(text):
        if int(clock["hour"]) > 24:
            return None
        text, seconds = text[: clock.start()], _seconds(clock)
        if not text:
            return DateReadings(seconds / _DAY, seconds / _DAY)
    for calendar in _CALENDARS:
        if match := calendar.fullmatch(text):
            year, day = int(match["y"]), int(match["d"] or 1)
            if len(match["y"]) == 2:
                year += 1900 if year >= 69 else 2000  # POSIX's rule.
            month = int(match["m"]) if match["m"].isdigit() else _MONTHS.get(match["m"], 0)
            first = _days(year, month, day, seconds)
            second = _days(year, day, month, seconds) if "either" in calendar.groupindex else first
            return None if first is None and second is None else DateReadings(first, second)
    return None


def iso_days(cells: Sequence[object]) -> Floats | None:
    """Parse many ISO dates at once, as days since 1970, with NaN for an empty cell.

    This is a fast path: it returns None if any cell is something else.
    """
    lines = "".join([f"{cell}\n" for cell in cells])
    if not _ISO_LINES.fullmatch(lines) or lines.count("\n") != len(cells):
        return None
    try:
        moments = np.array(lines.replace("Z", "").split("\n")[:-1], "datetime64[us]")
    except ValueError:
        return None
    return np.asarray((moments - np.datetime64(0, "D")) / np.timedelta64(1, "D"))


def _seconds(clock: re.Match[str]) -> float:
    """Return the seconds from midnight in UTC to a time that `_CLOCK` has matched."""
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    zone = 60 * int(clock["zone_hours"] or 0) + int(clock["zone_minutes"] or 0)
    minutes = 60 * hour + int(clock["minute"]) + (zone if clock["sign"] == "-" else -zone)
    return 60 * minutes + float((clock["second"] or "0").replace(",", "."))


def _days(year: int, month: int, day: int, seconds: float) -> float | None:
    """Return the days since 1970, or None if there is no such date.

    `seconds` is the time since midnight, which becomes a fraction of a day.
    """
    try:
        return ((date(year, month, day).toordinal() - _EPOCH) * _DAY + seconds) / _DAY
    except ValueError:
        return None
