"""Bytes in any usual encoding as chunks of whole lines, in UTF-8 with \\n for each line end."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ovig.errors import DataError
from ovig.limits import MAX_LINE_BYTES
from ovig.reading.streams import PIECE_BYTES, Stream

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Western text has an accent here and there. Whole words of high bytes are another script.
_OTHER_SCRIPT = re.compile(rb"[\xc0-\xff][\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]")
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
_HIGH_WORD = re.compile(rb"(?<![a-zA-Z\x80-\xff])[\x80-\xff]{2,}+(?![a-zA-Z])")
_NOT_ASCII_OR_BAD = re.compile("[^\0-\x7f\ufffd]")


class Chunk(NamedTuple):
    """Whole lines, each ended by \\n."""

    data: bytes
    first_line: int
    line_count: int

    def lines(self) -> list[str]:
        return self.data.decode().split("\n")[:-1]


def is_aside(line: str) -> bool:
    """Whether a line is blank, a comment, a code fence or the frame of a table."""
    line = line.strip(" \t\0\x1a\ufeff")
    return not line or line.startswith(("#", "//", "```", "+--"))


def line_too_long(name: str, line: int) -> DataError:
    return DataError(
        f"{name}, line {line}: a row is longer than the limit of {MAX_LINE_BYTES >> 20} MiB: "
        "look for an unclosed quote, or write one row a line, or use Parquet"
    )


class Text:
    """A stream of text. `encoding` overrides the guess; `fallback` replaces cp1252 in it."""

    def __init__(self, stream: Stream, encoding: str | None, fallback: str | None = None) -> None:
        self.stream = stream
        self.name = stream.name
        head = stream.head()
        marked = next((c for mark, c in _BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
        self.encoding = marked or encoding or _unmarked_utf16(head)
        """None for as long as every byte has been ASCII."""
        self._guessing = self.encoding is None
        self._fallback = fallback

    def chunks(self, *, peek: bool = False, size: int = PIECE_BYTES) -> Iterator[Chunk]:
        """The text from its start, in chunks of about `size` bytes."""
        pieces: Iterator[bytes] = self.stream.pieces(peek=peek)
        if not self._guessing and self.encoding != "utf-8":
            pieces = self._transcoded(pieces)
        line, held, held_bytes = 1, [], 0
        for piece in chain(pieces, [b""]):
            held.append(piece)
            held_bytes += len(piece)
            if piece:
                # A final \r may be the first half of \r\n.
                end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
                if not end and held_bytes > MAX_LINE_BYTES:
                    raise line_too_long(self.name, line)
                if not end or (held_bytes < size and not peek):
                    continue
                data = b"".join([*held[:-1], memoryview(piece)[:end]])
                held, held_bytes = [piece[end:]], len(piece) - end
            elif data := b"".join(held):
                data += b"" if data.endswith((b"\n", b"\r")) else b"\n"
            else:
                return
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if not data.isascii():
                data = self._as_utf8(data.removeprefix(codecs.BOM_UTF8), line)
            # Several times faster than bytes.count.
            count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            yield Chunk(data, line, count)
            line += count

    def chunks_from(self, line: int, size: int = PIECE_BYTES) -> Iterator[Chunk]:
        """The same without the lines above `line`."""
        for chunk in self.chunks(size=size):
            above = line - chunk.first_line
            if above <= 0:
                yield chunk
            elif above < chunk.line_count:
                yield Chunk(chunk.data.split(b"\n", above)[-1], line, chunk.line_count - above)

    def lines(self, *, peek: bool = False) -> Iterator[tuple[int, str]]:
        """Each line with its number."""
        for chunk in self.chunks(peek=peek):
            yield from enumerate(chunk.lines(), chunk.first_line)

    def _transcoded(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(str(self.encoding))()
        line = 1
        for piece in chain(pieces, [b""]):
            try:
                data = decoder.decode(piece, final=not piece).encode()
            except UnicodeError:
                line += piece.decode(str(self.encoding), "replace").split("\ufffd")[0].count("\n")
                raise self._undecodable(line) from None
            line += data.count(b"\n")
            if data:
                yield data

    def _as_utf8(self, data: bytes, line: int) -> bytes:
        try:
            if not self._guessing or self.encoding in (None, "utf-8"):
                data.decode()
                self.encoding = self.encoding or "utf-8"
                return data
            return data.decode(self.encoding).encode()
        except UnicodeDecodeError as error:
            line += data.count(b"\n", 0, error.start)
        if self.encoding is not None or not (self._fallback or _is_western(data)):
            raise self._undecodable(line)
        self.encoding = self._fallback or "cp1252"
        return self._as_utf8(data, line)

    def _undecodable(self, line: int) -> DataError:
        return DataError(
            f"{self.name}, line {line}: this is not {self.encoding or 'utf-8'} text: "
            "name its encoding, as in --encoding cp1251 or --encoding shift-jis"
        )


def _is_western(data: bytes) -> bool:
    words, runs = len(_HIGH_WORD.findall(data)), len(_HIGH_RUN.findall(data))
    return 2 * words <= runs and not _OTHER_SCRIPT.search(data) and not _mostly_utf8(data)


def _mostly_utf8(data: bytes) -> bool:
    """Whether this is UTF-8 with some damage, which cp1252 would garble throughout."""
    text = data.decode(errors="replace")
    return len(_NOT_ASCII_OR_BAD.findall(text)) >= text.count("\ufffd")


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[0:1000:2], head[1:1000:2]
    if odd.count(0) > max(len(odd) / 2, 10 * even.count(0)):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > max(len(even) / 2, 10 * odd.count(0)) else None
