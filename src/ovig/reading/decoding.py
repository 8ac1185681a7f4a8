"""Bytes in any usual encoding as chunks of whole lines, in UTF-8 with \\n for each line end."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ovig.errors import DataError
from ovig.limits import MAX_LINE_BYTES
from ovig.reading.charsets import guess_code_page, unicode_encoding
from ovig.reading.streams import PIECE_BYTES, Stream

_CHUNKS_TO_GUESS_FROM = 4


class Chunk(NamedTuple):
    """Whole lines, each ended by \\n."""

    data: bytes
    first_line: int
    line_count: int
    number: int = 0
    """Its place among the file's chunks."""

    def lines(self) -> list[str]:
        return self.data.decode().split("\n")[:-1]

    def below(self, count: int) -> "Chunk":
        """The chunk without its first lines."""
        data = self.data.split(b"\n", count)[-1]
        return Chunk(data, self.first_line + count, self.line_count - count, self.number)


def is_aside(line: str) -> bool:
    """Whether a line is blank, a comment, a code fence or the frame of a table."""
    line = line.strip(" \t\0\x1a\ufeff")
    return not line or line.startswith(("#", "//", "```", "+--"))


def _with_plain_line_ends(data: bytes) -> bytes:
    codes = np.frombuffer(data, np.uint8)
    if data.endswith(b"\r") or ((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any():
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.translate(None, b"\r")  # Unlike replace, it is no slower for short lines.


def line_too_long(name: str, line: int) -> DataError:
    return DataError(
        f"{name}, line {line}: a row is longer than the limit of {MAX_LINE_BYTES >> 20} MiB: "
        "look for an unclosed quote, or write one row a line, or use Parquet"
    )


class Text:
    """A stream of text. Unless `encoding` names it, it is UTF-8 or else a guessed code page.

    `named_before` replaces that guess, and `guessed_before` is favoured by it.
    """

    def __init__(
        self,
        stream: Stream,
        encoding: str | None,
        named_before: str | None = None,
        guessed_before: str | None = None,
    ) -> None:
        self.stream = stream
        self.name = stream.name
        self.encoding = encoding or unicode_encoding(stream.head())
        """None for as long as every byte has been ASCII."""
        self._guessing = self.encoding is None
        self._named_before, self._guessed_before = named_before, guessed_before

    @property
    def guessed(self) -> str | None:
        """The code page, if one had to be guessed."""
        return self.encoding if self._guessing and self.encoding != "utf-8" else None

    def chunks(self, *, peek: bool = False, size: int = PIECE_BYTES) -> Iterator[Chunk]:
        """The text from its start, in chunks of about `size` bytes. Blank chunks are left out."""
        for chunk in self._undecoded(peek, size):
            if not chunk.data.isascii():
                data = chunk.data.removeprefix(codecs.BOM_UTF8)
                yield chunk._replace(data=self._as_utf8(data, chunk.first_line))
            elif not chunk.data.isspace():
                yield chunk
            elif peek and self.stream.held_bytes > MAX_LINE_BYTES:
                return

    def _undecoded(self, peek: bool, size: int) -> Iterator[Chunk]:
        pieces: Iterator[bytes] = self.stream.pieces(peek=peek)
        if not self._guessing and self.encoding != "utf-8":
            pieces = self._transcoded(pieces)
        number, line, held, held_bytes = 0, 1, [], 0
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
                data = _with_plain_line_ends(data)
            # Several times faster than bytes.count.
            count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            yield Chunk(data, line, count, number)
            number, line = number + 1, line + count

    def chunks_from(self, line: int, size: int = PIECE_BYTES) -> Iterator[Chunk]:
        """The same as `chunks`, without the lines above `line`."""
        for chunk in self.chunks(size=size):
            if line - chunk.first_line < chunk.line_count:
                yield chunk.below(max(line - chunk.first_line, 0))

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
        if self.encoding is None:
            self.encoding = self._named_before or self._guess(data, line)
            if self.encoding:
                return self._as_utf8(data, line)
        raise self._undecodable(line)

    def _guess(self, data: bytes, line: int) -> str | None:
        """The first accent of a file says little, so more of the file is asked if it can be."""
        as_utf8 = data.decode(errors="replace")
        if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) >= 2 * as_utf8.count("\ufffd"):
            return None  # UTF-8 with some damage, which any code page would garble throughout.
        if self.stream.repeatable:
            first = islice(self._undecoded(False, PIECE_BYTES), _CHUNKS_TO_GUESS_FROM)
            data += b"".join(chunk.data for chunk in first)
        return guess_code_page(data, self._guessed_before, f"{self.name}, line {line}")

    def _undecodable(self, line: int) -> DataError:
        return DataError(
            f"{self.name}, line {line}: this is not {self.encoding or 'utf-8'} text: "
            "name its encoding, as in --encoding cp1251 or --encoding shift-jis"
        )
