"""From the text of a cell to hashed tokens. Saved models depend on every rule here."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from ovig.arrays import Ints, Keys
from ovig.hashing import mix, text_keys

BUCKETS = 2**20
"""Tokens hash to the buckets from 0 up to here, and whole cells to as many again after them."""

MAX_CHARACTERS = 50_000
"""How much of one cell is read."""

# Enough to spread NumPy's overhead, and few enough for their tokens to fit in memory.
_CHARACTERS_AT_ONCE = 2**19
_PROSE_WORDS = 5
_STEM = 4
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
    """False for what looks like a code: `A/5`, `u-1042`, `2024-05-01 12:00`."""
    if not _DIGIT.search(cell):
        return True
    return bool(_BREAK.search(cell.strip()) and _LETTERS.search(cell))


def is_prose(cell: str) -> bool:
    """Whether a cell has five words or more. Three characters of an unspaced script are a word."""
    if len(cell) < 2 * _PROSE_WORDS - 1:
        return False
    count = len(cell.split(maxsplit=_PROSE_WORDS))
    if count < _PROSE_WORDS and not cell.isascii():
        count += len(_UNSPACED_CHARACTER.findall(cell, 0, MAX_CHARACTERS)) // 3
    return count >= _PROSE_WORDS and has_words(cell)


def in_groups(cells: Sequence[str]) -> Iterator[slice]:
    """Runs of cells that are small enough to turn into tokens at once."""
    start = characters = 0
    for stop, cell in enumerate(cells, 1):
        characters += min(len(cell), MAX_CHARACTERS)
        if characters >= _CHARACTERS_AT_ONCE or stop == len(cells):
            yield slice(start, stop)
            start, characters = stop, 0


def words(cell: str) -> list[str]:
    """The words and signs of a cell, without case."""
    return _WORDS.findall(unicodedata.normalize("NFKC", cell[:MAX_CHARACTERS]).casefold())


def split_at_words(cell: str) -> list[str]:
    """A cell as it is written, in pieces of which every second is a word or a sign."""
    return re.split(f"({_WORDS.pattern})", cell[:MAX_CHARACTERS])


def cell_buckets(cells: Sequence[str]) -> Ints:
    """The bucket of each whole cell."""
    return BUCKETS + _bucket(text_keys(cells))


def word_buckets(each: Sequence[str]) -> Ints:
    """The bucket of each of some `words`, as a whole word."""
    return _bucket(mix(_WORD, text_keys(each)))


def token_buckets(cells: Sequence[str]) -> tuple[Ints, Ints]:
    """(cell, bucket) for each bucket that a cell's tokens fall in, once, in rising order.

    The tokens are each word, its first letters, its shape if it has digits, and each pair of
    neighbours.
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
