"""The options by which a user overrides what would be guessed about a file."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from ovig.errors import SettingError

FORMATS = ("csv", "arff", "libsvm", "jsonl", "parquet", "xlsx", "npy")
WHITESPACE = " "
"""The delimiter that stands for any run of spaces and tabs."""

_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_DELIMITERS |= {"space": WHITESPACE, "whitespace": WHITESPACE}
_DECIMALS = {"point": ".", "comma": ","}
_CHOICES = {
    "format": (None, *FORMATS),
    "decimal": (None, ".", ","),
    "dates": (None, "day-first", "month-first"),
    "on_error": ("stop", "skip"),
}


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `read`, which documents them. None leaves a thing to be guessed.

    They are checked on construction, and each is brought to one spelling, such as "," for "comma".
    """

    target: str | int | None = None
    ignore: Sequence[str | int] = ()
    categorical: Sequence[str | int] = ()
    keep: Sequence[str | int] = ()
    missing: Sequence[str] = ()
    labelled: bool = True
    header: bool | None = None
    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | int | None = None
    on_error: str = "stop"
    row_groups: Sequence[int] | None = None
    sql: str | None = None

    def __post_init__(self) -> None:
        values = vars(self)
        for name in ("ignore", "categorical", "keep", "missing"):
            given = values[name]
            values[name] = (given,) if isinstance(given, str | int | float) else tuple(given or ())
        values["missing"] = tuple(str(mark).strip() for mark in self.missing)
        values["delimiter"] = _DELIMITERS.get(self.delimiter or "", self.delimiter)
        values["decimal"] = _DECIMALS.get(self.decimal or "", self.decimal)
        for name, choices in _CHOICES.items():
            if values[name] not in choices:
                allowed = ", ".join(repr(choice) for choice in choices if choice)
                raise SettingError(f"{name} must be one of {allowed}, not {values[name]!r}")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or mark in '"\r\n\0'):
            raise SettingError(f"the delimiter must be one character, tab or space, not {mark!r}")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, UnicodeError):
                raise SettingError(f"{self.encoding!r} is not a known text encoding") from None
            values["encoding"] = codecs.lookup(self.encoding).name
