"""Parse numbers as people write them, such as 1,234.5, 1.234,5, (12), $3 and 45%."""

import re
import unicodedata
from typing import NamedTuple

_CURRENCY = r"(?:US|[RAC])?\$|[€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|kr|zł"
# A closed list: with any word allowed, categories such as 1st or 2B would become numbers.
_MEASURE = (
    r"%|°[CF]?|[kmμ]?g|[kcmμn]?m[23]?|[mdc]?[lL]|m?s|min|h|lbs?|oz|ft|in|mi|mph|km/h|m/s"
    r"|[kMG]?(?:Hz|Wh?)|[kMGT]B|[hk]?Pa|mmHg|bpm|ppm|kcal|pcs"
)
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<inner_sign>[-+]?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.])?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?P<last_sign>-?) ?(?P<after>{_CURRENCY}|{_MEASURE})?"
)
_BRACKETS = re.compile(rf"({_CURRENCY})? ?\((.+)\) ?({_CURRENCY}|{_MEASURE})?")
# The byte for £ in Western code pages is Ł in Central European ones, so a table whose only foreign
# character is £ is usually decoded with Ł. Its amounts are numbers all the same.
_TYPOGRAPHY = str.maketrans("−–’Ł", "--'£")
_LONGEST = 400


def _digits_pattern(decimal: str, group: str) -> re.Pattern[str]:
    """Return the pattern of a number with this decimal mark and this mark between groups."""
    # Groups of two before the last are the Indian way: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    whole = grouped if group == "," else grouped.partition("|")[0]
    return re.compile(rf"(?:{whole}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+")


_WITH_POINT = _digits_pattern(".", ",")
_WITH_COMMA = _digits_pattern(",", ".")


class NumberReadings(NamedTuple):
    """A number's value with a decimal point and with a decimal comma, and its unit.

    A reading is None if the text is no number under that mark. A percentage has been divided by
    100.
    """

    with_point: float | None
    with_comma: float | None
    unit: str = ""

    @property
    def decimal(self) -> str | None:
        """The decimal mark that this number proves, or None if both fit."""
        if self.with_comma is None:
            return "."
        return "," if self.with_point is None else None


def parse_number(text: str) -> NumberReadings | None:
    """Parse clean text as a number. Return None if it is no number."""
    if text.isascii() and "_" not in text:
        try:
            value = float(text)
        except ValueError:
            pass
        else:
            if "." not in text:
                return NumberReadings(value, value)
            if text[-4:-3] != ".":
                return NumberReadings(value, None)
    return _parse_written(text) if len(text) <= _LONGEST else None


def _parse_written(text: str) -> NumberReadings | None:
    """Parse what `float` cannot settle: groups of digits, commas, brackets and units."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).split())
    if brackets := _BRACKETS.fullmatch(text):
        text = "-" + "".join(brackets.groups(""))
    match = _WRITTEN.fullmatch(text)
    if not match:
        return None
    sign = match["sign"] + match["inner_sign"] + match["last_sign"]
    if len(sign) > 1:
        return None
    digits, unit = match["digits"], (match["before"] or "") + (match["after"] or "")

    def value(pattern: re.Pattern[str], decimal: str) -> float | None:
        if not pattern.fullmatch(digits):
            return None
        plain = re.sub(f"[^0-9{decimal}]", "", digits).replace(",", ".")
        return float(sign + plain + (match["exponent"] or "")) / (100 if unit == "%" else 1)

    with_point, with_comma = value(_WITH_POINT, "."), value(_WITH_COMMA, ",")
    if with_point is None and with_comma is None:
        return None
    return NumberReadings(with_point, with_comma, unit)
