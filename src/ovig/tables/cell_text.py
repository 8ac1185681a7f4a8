"""What a cell's text means, whatever the format: names, gaps, categories and labels."""

import re
import unicodedata
from collections.abc import Iterable

GAP_MARKS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT"}
    | {"null", "NULL", "<null>", "\\N"}
)
"""The texts that mean a gap in any column but the target.

Case counts, since Na is sodium and Nan is a name.
"""

_NUMBER_GAP_MARKS = {mark.casefold() for mark in GAP_MARKS} | {
    *("none", "nil", "n.a.", "-nan", "-", "--", "–", "—", ".")
}
_PADDING = " \t\n\r\f\v\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_WORD_BREAKS = re.compile(r"[\s_]+")


def clean(text: str) -> str:
    """Return the text without padding, with accents in NFC and no-break spaces made plain."""
    text = text.strip(_PADDING)
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))


def text_of(cell: str | float) -> str:
    """Return a cell as a spreadsheet would show it: 3.0 as "3", and NaN as the empty text."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return "" if cell != cell else str(cell)


def respelled(text: str) -> str:
    """Return clean text with whole numbers and booleans in one spelling, such as 3 and True.

    Text is "clean" when it has been through `clean`.
    """
    if text[-1:] == "0" and (whole := _WHOLE.fullmatch(text)):
        return whole[1]
    return text.capitalize() if len(text) < 6 and text.lower() in ("true", "false") else text


def is_number_gap(text: str) -> bool:
    """Return whether clean text marks a gap in a column of numbers.

    There are more such marks than `GAP_MARKS`, since "none" and "-" cannot be categories there.
    """
    return text.casefold() in _NUMBER_GAP_MARKS


def label(cell: str | float) -> str | None:
    """Return the label in a cell of the target, or None if the cell is empty or "?".

    NA and None are labels like any other.
    """
    text = clean(text_of(cell))
    return None if text in ("", "?") else text


def name_key(name: str) -> str:
    """Return a key that spellings of one name share, such as "Body Mass" and "body_mass"."""
    if name.isascii() and name.isprintable():
        return name.replace(" ", "").replace("_", "").lower()
    return _WORD_BREAKS.sub("", unicodedata.normalize("NFKC", clean(name)).casefold())


def unnamed(position: int) -> str:
    """Return the name for a column that has none, given its position counted from 0."""
    return f"column {position + 1}"


def column_names(header: Iterable[str]) -> list[str]:
    """Return a distinct name for each cell of a header. Repeats become a.1, a.2, as in pandas."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for position, cell in enumerate(header):
        name = stem = " ".join(clean(cell).split()) or unnamed(position)
        while name in names:
            repeats[stem] = repeats.get(stem, 0) + 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return list(names)
