"""Which encoding some bytes have. chardet judges code pages, and is not loaded for Unicode."""

import codecs
import re
import warnings

from ovig.errors import DataWarning
from ovig.wording import shown

_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
_LATIN = ("cp1250", "cp1252", "cp1254", "cp1257")
_OTHERS = ("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874")
_TWO_BYTE = ("gb18030", "big5hkscs", "cp932", "euc-jp", "cp949")
# chardet models prose. Left alone, it gives another code page to a third of short Western tables,
# and takes °C for Korean. So text that looks sound in cp1252 is Latin, and cp1252 has a margin.
_MARGIN = 2.0
_UNSOUND = re.compile(
    r"[a-z][ŠŒŽŸ]|[£¥¯][a-zà-ÿ]{2}|[a-z]{2}[³¹¿¾][a-z]|\ufffd"
    r"|(?<![^\0-@])[^\0-\x7f]{2,}+(?![a-zA-Z])|[^\0-\x7f]{4}"
)


def unicode_encoding(head: bytes) -> str | None:
    """What a byte-order mark states, or UTF-16 without one, which chardet misses among digits."""
    even, odd = head[0:1000:2].count(0), head[1:1000:2].count(0)
    unmarked = max(even, odd) > max(len(head[:1000]) / 4, 10 * min(even, odd))
    marked = (name for name, marks in _MARKS.items() if head.startswith(marks))
    return next(marked, f"utf-16-{'le' if odd > even else 'be'}" if unmarked else None)


def guess_code_page(data: bytes, usual: str | None, place: str) -> str | None:
    """The encoding of lines that are not UTF-8. A close call goes to the `usual` one, or cp1252."""
    import chardet

    # chardet reads only so much, and lines in ASCII tell it nothing.
    data = b"\n".join(line for line in data.split(b"\n") if not line.isascii())[: 2**17]
    sound = not _UNSOUND.search(data.decode("cp1252", "replace"))
    with warnings.catch_warnings(action="ignore"):  # It warns if none fits.
        choices = _LATIN if sound else _LATIN + _OTHERS + _TWO_BYTE
        found = chardet.detect_all(data, ignore_threshold=True, include_encodings=choices)
    fits = {codecs.lookup(it["encoding"]).name: it["confidence"] for it in found if it["encoding"]}
    usual = usual or ("cp1252" if sound else None)
    best = max(fits, key=lambda name: fits[name] * _MARGIN ** (name == usual), default=usual)
    word = best and re.search(r"\w*[^\0-\x7f]\w*", data.decode(best, "replace"))
    if word and best not in (usual, "cp1252") and fits[str(best)] < 0.5:
        advice = f"which gives {shown(word[0])}: if that is wrong, pass --encoding"
        message = f"{place}: the encoding is guessed to be {best}, {advice}"
        warnings.warn(message, DataWarning, stacklevel=2)
    return best
