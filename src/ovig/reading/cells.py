"""What a cell's text means, whatever the format: names, gaps, categories and labels."""

import re
import unicodedata
from collections.abc import Collection, Iterable

GAP_MARKS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT"}
    | {"null", "NULL", "<null>", "\\N"}
)
"""A gap in any column but the target. Case counts: Na is sodium and Nan is a name."""

_NUMBER_GAP_MARKS = {mark.casefold() for mark in GAP_MARKS} | {
    *("none", "nil", "n.a.", "-nan", "-", "--", "–", "—", ".")
}
_PADDING = " \t\n\r\f\v\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
_WORD_BREAKS = re.compile(r"[\s_]+")


def clean(text: str) -> str:
    """The text without padding, and with accents and spaces spelled one way on every system."""
    text = text.strip(_PADDING)
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))


def text_of(cell: str | float) -> str:
    """A cell from a format that stores numbers as numbers, as a spreadsheet would show it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return "" if cell != cell else str(cell)


def category(text: str, missing: Collection[str] = ()) -> str | None:
    """A cell of a string column, or None for a gap. `missing` holds the user's own marks."""
    text = clean(text)
    return None if text in GAP_MARKS or text in missing else text


def is_number_gap(text: str) -> bool:
    """Whether clean text is a gap among numbers, where "none" and "-" cannot be categories."""
    return text.casefold() in _NUMBER_GAP_MARKS


def label(text: str) -> str | None:
    """A cell of the target, or None for no label. NA and None are labels like any other."""
    text = clean(text)
    return None if text in ("", "?") else text


def name_key(name: str) -> str:
    """What two spellings of one column name share: "Body Mass" and "body_mass" are one."""
    return _WORD_BREAKS.sub("", unicodedata.normalize("NFKC", clean(name)).casefold())


def unnamed(position: int) -> str:
    """The name of a column that has none, from its position counted from 0."""
    return f"column {position + 1}"


def column_names(header: Iterable[str]) -> list[str]:
    """A distinct name for each cell of a header. Repeats become a.1, a.2, as in pandas."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for position, cell in enumerate(header):
        name = stem = " ".join(clean(cell).split()) or unnamed(position)
        while name in names:
            repeats[stem] = repeats.get(stem, 0) + 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return list(names)


def shown(text: str) -> str:
    """A user's text, quoted and short enough for a one-line message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Collection[str], most: int = 6) -> str:
    """The first few names, for a message."""
    first = ", ".join(shown(name) for name, _ in zip(names, range(most), strict=False))
    return first if len(names) <= most else f"{first} and {len(names) - most:,} more"


def counted(count: float, noun: str, ending: str = "s") -> str:
    """ "1 row", "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else ending}"
