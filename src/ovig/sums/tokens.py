"""Turning the text of a cell into hashed tokens. Saved models depend on every rule here."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from ovig.arrays import Ints, Keys
from ovig.hashing import mix, text_keys

BUCKETS = 2**20
"""Tokens hash to the buckets from 0 up to here, and whole cells to as many again after them."""

MAX_CHARACTERS = 50_000
"""Only this many characters of a cell are read."""

# These are enough to spread NumPy's overhead, and few enough for their tokens to fit in memory.
_CHARACTERS_AT_ONCE = 2**19
_PROSE_WORDS = 5
# A word's start, which stands in for its stem, has this many characters.
_STEM = 4
# The kinds of token, which are hashed apart.
_WORD, _START, _SHAPE, _PAIR = range(4)

# Ranges are spelled out because \w splits Indic words at their vowel signs, and changes with
# Python's version of Unicode.
_SIGNS = (
    r"!-/:-@\[-`{-~\xa1-\xbf\xd7\xf7\u060c\u061b\u061f\u06d4\u0964\u0965\u1361-\u1368"
    r"\u2010-\u2bff\u3001-\u303f\U0001f000-\U0001faff"
)
# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han and Hangul. Each character counts as a word, so
# pairs of words find most of the real ones without a dictionary.
_UNSPACED = (
    r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
    r"\U00020000-\U0003ffff"
)
_WORDS = re.compile(rf"[^\s\u200b{_SIGNS}{_UNSPACED}]+|[{_SIGNS}{_UNSPACED}]")
_DIGIT = re.compile(r"[0-9]")
_BREAK = re.compile(rf"[\s{_UNSPACED}]")
_UNSPACED_CHARACTER = re.compile(rf"[{_UNSPACED}]")
_LETTERS = re.compile(rf"[^\s0-9{_SIGNS}]{{2}}|[{_UNSPACED}]")


def has_words(cell: str) -> bool:
    """Return False for a cell that looks like a code, such as `A/5` or `2024-05-01 12:00`.

    That is a cell with a digit, unless it also has both letters and a break between words.
    """
    if not _DIGIT.search(cell):
        return True
    return bool(_BREAK.search(cell.strip()) and _LETTERS.search(cell))


def is_prose(cell: str) -> bool:
    """Return whether a cell has five words or more, and does not look like a code.

    In a script that is written without spaces, three characters count as a word.
    """
    if len(cell) < 2 * _PROSE_WORDS - 1:
        return False
    count = len(cell.split(maxsplit=_PROSE_WORDS))
    if count < _PROSE_WORDS and not cell.isascii():
        count += len(_UNSPACED_CHARACTER.findall(cell, 0, MAX_CHARACTERS)) // 3
    return count >= _PROSE_WORDS and has_words(cell)


def in_groups(cells: Sequence[str]) -> Iterator[slice]:
    """Yield consecutive slices of `cells` that are small enough to turn into tokens at once."""
    start = characters = 0
    for stop, cell in enumerate(cells, 1):
        characters += min(len(cell), MAX_CHARACTERS)
        if characters >= _CHARACTERS_AT_ONCE or stop == len(cells):
            yield slice(start, stop)
            start, characters = stop, 0


def words(cell: str) -> list[str]:
    """Return a cell's words and signs, such as punctuation, normalised and in lower case."""
    return _WORDS.findall(unicodedata.normalize("NFKC", cell[:MAX_CHARACTERS]).casefold())


def split_at_words(cell: str) -> list[str]:
    """Split a cell, as it is written, into pieces with a word or a sign at each odd index."""
    return re.split(f"({_WORDS.pattern})", cell[:MAX_CHARACTERS])


def cell_buckets(cells: Sequence[str]) -> Ints:
    """Return the bucket of each whole cell."""
    return BUCKETS + _bucket(text_keys(cells))


def word_buckets(tokens: Sequence[str]) -> Ints:
    """Return the bucket in which each of these results of `words` is counted as a whole word."""
    return _bucket(mix(_WORD, text_keys(tokens)))


def token_buckets(cells: Sequence[str]) -> tuple[Ints, Ints]:
    """Return two arrays, of cell numbers and buckets, that list the buckets of each cell's tokens.

    Each pair comes once, and they are sorted. The tokens are each word, its start, its shape (with
    each digit as 0) if it has digits, and the starts of each two neighbouring words.
    """
    split = [words(cell) for cell in cells]
    owner = np.repeat(np.arange(len(cells)), [len(cell) for cell in split])
    distinct: dict[str, int] = {}
    codes = np.fromiter(
        (distinct.setdefault(word, len(distinct)) for cell in split for word in cell), np.int64
    )
    whole = text_keys(distinct)
    starts = text_keys(word[:_STEM] for word in distinct)[codes]
    shapes = {code: _DIGIT.sub("0", word) for word, code in distinct.items() if _DIGIT.search(word)}
    shape_keys = np.zeros_like(whole)
    shape_keys[list(shapes)] = text_keys(shapes.values())
    shaped, paired = shape_keys[codes] != 0, owner[1:] == owner[:-1]

    pairs = mix(starts[:-1], starts[1:])[paired]
    tokens = (whole[codes], starts, shape_keys[codes[shaped]], pairs)
    kinds = np.repeat([_WORD, _START, _SHAPE, _PAIR], [len(keys) for keys in tokens])
    owners = np.concatenate([owner, owner, owner[shaped], owner[1:][paired]])
    found = np.sort(owners * BUCKETS + _bucket(mix(kinds, np.concatenate(tokens))))
    found = found[np.diff(found, prepend=-1) > 0]
    return found // BUCKETS, found % BUCKETS


def _bucket(keys: Keys) -> Ints:
    return (keys % np.uint64(BUCKETS)).astype(np.int64)
