"""Parse dates by a pattern of Java's SimpleDateFormat, as Weka does, in English and in UTC.

`strptime` has neither Java's weeks nor its zones, and its names follow the user's locale.
"""

import re
from datetime import datetime, timedelta

_TOKEN = re.compile(r"'((?:[^']|'')+)'|''|([a-zA-Z])\2*|.", re.DOTALL)
_NUMBERS = "yYMLwWDdFuHkKhmsS"
_ZONE = r"[a-z]{1,5}|(?:gmt|utc)?[-+]\d\d?(?::?\d\d)?"
_WORDS = {"G": "ad", "a": "[ap]m", "z": _ZONE, "Z": _ZONE, "X": _ZONE}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_NAMES = {"M": _MONTHS, "L": _MONTHS, "E": _DAYS}
# Hours east of UTC. IST, which is Indian, Irish and Israeli time, is left out.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2}
_ZONES |= {"eet": 2, "eest": 3, "sast": 2, "msk": 3, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9}
_ZONES |= {"awst": 8, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "brt": -3, "hst": -10}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}


class DateFormat:
    """A pattern such as yyyy-MM-dd. One that Java would refuse raises `ValueError`."""

    def __init__(self, pattern: str) -> None:
        tokens = list(_TOKEN.finditer(pattern))
        parts, self._letters = [], []
        for token, following in zip(tokens, [*tokens[1:], None], strict=False):
            if not (letter := token[2]):
                parts.append(re.escape((token[1] or token[0]).replace("''", "'")))
                continue
            if _is_number(token):
                # The pattern's count of digits matters only where two numbers touch.
                touches = following is not None and _is_number(following)
                parts.append(rf"(\d{{{len(token[0])}}})" if touches else r" *+(\d{1,9}+)")
            elif letter in _NAMES:
                parts.append(f"({'|'.join(_NAMES[letter])})[a-z]*")
            elif letter in _WORDS:
                parts.append(f"({_WORDS[letter]})")
            else:
                raise ValueError(f"has the letter {letter}, which stands for no part of a date")
            self._letters.append({"Y": "y", "L": "M", "Z": "z", "X": "z"}.get(letter, letter))
        self._pattern = re.compile("".join(parts), re.IGNORECASE | re.ASCII)

    def in_iso(self, text: str) -> str | None:
        """Return a date in ISO form and in UTC, or None if the text does not fit the pattern."""
        if not (match := self._pattern.fullmatch(text)):
            return None
        fields = dict(zip(self._letters, map(str.lower, match.groups()), strict=True))
        try:
            return (_moment(fields) - _offset(fields.get("z", "z"))).isoformat()
        except (ValueError, OverflowError, KeyError):
            return None


def _is_number(token: re.Match[str]) -> bool:
    """Return whether a token of the pattern stands for digits, as MM does and MMM does not."""
    letter = token[2] or "none"
    return letter in _NUMBERS and (letter not in _NAMES or len(token[0]) < 3)


def _moment(fields: dict[str, str]) -> datetime:
    """Return the local time, given the text that was matched for each letter of the pattern."""
    numbers = {letter: int(text) for letter, text in fields.items() if text.isdigit()}
    year = numbers.get("y", 1970)
    if len(fields.get("y", "")) == 2:  # Java's century moves with the clock; POSIX's does not.
        year += 1900 if year >= 69 else 2000
    month = numbers["M"] if "M" in numbers else _MONTHS.index(fields.get("M", "jan")) + 1
    hour = numbers.get("H", 0) if "k" not in numbers else numbers["k"] % 24
    if "h" in numbers or "K" in numbers:
        hour = numbers.get("h", numbers.get("K", 0)) % 12 + 12 * (fields.get("a") == "pm")
    # S counts milliseconds, so .5 is 5 of them. Longer runs of digits can only be a fraction.
    micro = int(fields.get("S", "").rjust(3, "0").ljust(6, "0")[:6])
    clock = hour, numbers.get("m", 0), numbers.get("s", 0), micro
    if "d" in numbers:
        return datetime(year, month, numbers["d"], *clock)
    first = datetime(year, 1 if "D" in numbers or "w" in numbers else month, 1, *clock)
    return first + timedelta(_days_after(first, numbers, fields.get("E")))


def _days_after(first: datetime, numbers: dict[str, int], day_name: str | None) -> int:
    """Return the days from `first`, the start of a year or month, to a date given without "d".

    Such a date has a day of the year, or a week and a weekday. Weeks start on Sunday, and week 1 is
    the one that holds `first`.
    """
    weekday = _DAYS.index(day_name) if day_name else numbers.get("u", 0) % 7
    ahead = weekday - first.isoweekday() % 7
    for letter, most, step, start in (("D", 366, 1, 0), ("w", 53, 7, ahead), ("W", 6, 7, ahead)):
        if letter in numbers:
            if not 1 <= numbers[letter] <= most:
                raise ValueError("past the end of the year or month")
            return start + step * (numbers[letter] - 1)
    has_weekday = day_name or "u" in numbers or "F" in numbers
    return ahead % 7 + 7 * (numbers.get("F", 1) - 1) if has_weekday else 0


def _offset(zone: str) -> timedelta:
    """Return how far a zone, given by its name or as in +01:00, is ahead of UTC."""
    if match := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return int(match[1] + "1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return timedelta(hours=_ZONES[zone])
