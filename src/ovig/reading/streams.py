"""Read a file, a pipe or an open stream as bytes, and unpack any compression."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import xxhash

from ovig.errors import DataError, OvigError
from ovig.wording import listed

PathOrStream: TypeAlias = str | os.PathLike[str] | IO[Any]

PIECE_BYTES = 2**20
_PEEK_BYTES = 2**16
_ZIP = b"PK\x03\x04"


def _open_zstd(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


# Some zstd writers start with a skippable frame, which has one of 16 numbers.
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _open_zstd,
}
_MOST_LAYERS = 4
# Folders, and what a desktop adds to an archive.
_NOT_A_MEMBER = re.compile(r"^__MACOSX|(^|/)(|\.DS_Store|\._.*|Thumbs\.db|desktop\.ini)$")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def library_errors(name: str, what: str) -> Iterator[None]:
    """Turn any failure of a library that parses a binary format into a `DataError`.

    Each such library raises a dozen kinds of error. `what` is the format that the file called
    `name` should have had, such as "Parquet".
    """
    try:
        yield
    except (OvigError, Warning):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise DataError(f"{name} is damaged, or is not {what}: {cause}") from error


def stored_size(source: PathOrStream) -> int | None:
    """Return the size of an ordinary file in bytes, or None for any other source."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return None
    path = Path(source)
    return path.stat().st_size if path.is_file() else None


class Stream:
    """The unpacked bytes of a file or a pipe.

    Even for a pipe, the start can be looked at any number of times before the whole is read.
    """

    def __init__(self, source: PathOrStream) -> None:
        self.bytes_read = 0
        """How much of the file, as it is stored, has been read."""
        self.size = stored_size(source)
        """The size of the file as it is stored, or None for a pipe."""
        self._digest: str | None = None
        self._path: Path | None = None
        self._packed = False
        self._given: IO[Any]
        if isinstance(source, str) and source == "-":
            self.name, self._given = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        elif isinstance(source, str | os.PathLike):
            self.name, self._path = os.fspath(source), Path(source)
        elif hasattr(source, "read"):
            self.name, self._given = str(getattr(source, "name", "the stream")), source
        else:
            raise DataError(f"expected a path or an open file, not {type(source).__name__}")
        # A pipe cannot be opened again, so what has been peeked at is kept to be read later.
        self._pipe: Iterator[bytes] | None = None if self.repeatable else self._unpack(_PEEK_BYTES)
        self._unread: Iterator[bytes] = self._pipe or iter(())
        self._peeked: list[bytes] = []

    @property
    def repeatable(self) -> bool:
        """Whether it can be read through more than once."""
        return self.size is not None

    @property
    def held_bytes(self) -> int:
        """How much of a pipe has been peeked at, and waits in memory."""
        return sum(map(len, self._peeked))

    def pieces(self, *, peek: bool = False) -> Generator[bytes, None, None]:
        """Yield the unpacked bytes from the start.

        With `peek`, the pieces are small, and a pipe keeps them to be read again. Without it, a
        pipe is used up, and a further call raises `DataError`.
        """
        if self.repeatable:
            yield from self._unpack(_PEEK_BYTES if peek else PIECE_BYTES)
            return
        pipe = self._pipe
        if pipe is None:
            raise DataError(f"{self.name} can be read only once", "save it to a file")
        if not peek:
            self._pipe = None
        yield from self._peeked
        for piece in pipe:
            if peek:
                self._peeked.append(piece)
            yield piece

    def digest(self) -> str:
        """Return the XXH3 hash of the unpacked bytes, reading them through if nothing has yet."""
        if self._digest is None:
            deque(self.pieces() if self.repeatable else self._unread, 0)
        return str(self._digest)

    def head(self) -> bytes:
        """Return the first unpacked bytes, without using up a pipe."""
        for _ in range(_MOST_LAYERS):
            with closing(self.pieces(peek=True)) as pieces:
                head = next(pieces, b"")
            if not head.startswith(_ZIP) or self._is_plain_file:
                return head
            self.seekable_path()  # An archive's index is at its end.
        raise DataError(f"{self.name} is packed many times over", "unpack it first")

    @property
    def _is_plain_file(self) -> bool:
        return self.repeatable and not self._packed

    def seekable_path(self) -> Path:
        """Return the path of a plain file with the unpacked bytes, for formats that need to seek.

        A pipe or a compressed file is copied to a temporary file, which lasts as long as this
        stream. `head` must have been called first.
        """
        if self._path is not None and self._is_plain_file:
            return self._path
        with tempfile.NamedTemporaryFile(prefix="ovig-", delete=False) as copy:
            path = Path(copy.name)
            weakref.finalize(self, path.unlink, missing_ok=True)
            copy.writelines(self.pieces())
        self._path, self.size, self._packed = path, path.stat().st_size, False
        self._digest = None  # What is left may be an archive.
        return path

    def _unpack(self, piece_bytes: int) -> Iterator[bytes]:
        """Open the source and yield its unpacked bytes. Reaching the end records their digest."""
        with ExitStack() as stack:
            try:
                file = stack.enter_context(self._path.open("rb")) if self._path else self._given
            except OSError as error:
                raise DataError(f"cannot read {self.name}: {error.strerror}") from None
            try:
                stored = layer = _CountingReader(file)
                for _ in range(_MOST_LAYERS):
                    inner = self._unpacker(layer, file if layer is stored else None)
                    if inner is None:
                        break
                    layer, self._packed = _CountingReader(stack.enter_context(inner)), True
                unpacked, digest = io.BufferedReader(layer), xxhash.xxh3_64()
                while piece := unpacked.read(piece_bytes):
                    self.bytes_read = stored.count
                    digest.update(piece)
                    yield piece
                self._digest = digest.hexdigest()
            except _DAMAGE as error:
                raise DataError(f"{self.name} is damaged or cut short: {error}") from None

    def _unpacker(self, layer: "_CountingReader", file: IO[bytes] | None) -> Any:
        """Return a reader of what is compressed in `layer`, or None if it is not compressed.

        `file` is given only for the outermost layer, since a zip archive needs a file that can
        seek.
        """
        for magic, unpacker in _UNPACKERS.items():
            if re.match(magic, layer.magic):
                return unpacker(io.BufferedReader(layer))
        if layer.magic.startswith(_ZIP) and file and self.repeatable:
            with library_errors(self.name, "a zip or xlsx file"):
                return self._only_member(file)
        return None

    def _only_member(self, file: IO[bytes]) -> IO[bytes] | None:
        """Open the one file in a zip archive. Return None for a workbook, which is a zip too."""
        position = file.tell()
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not _NOT_A_MEMBER.search(name)]
        if "[Content_Types].xml" in names:
            file.seek(position)
            return None
        if "content.xml" in names:
            raise DataError(f"{self.name} is an OpenDocument file", "save it as xlsx or CSV")
        if len(names) != 1:
            raise DataError(f"{self.name} holds {listed(names) or 'nothing'}", "unzip it first")
        return archive.open(names[0])


class _CountingReader(io.RawIOBase):
    """Reads a binary or text file as bytes.

    `magic` holds its first few bytes, which are still read as usual, and `count` is how many have
    been.
    """

    def __init__(self, file: IO[Any]) -> None:
        self._file = file
        self._pending = b""
        while len(self._pending) < 10 and (more := self._read(10)):
            self._pending += more
        self.magic = self._pending
        self.count = 0

    def _read(self, size: int) -> bytes:
        data = self._file.read(size)
        return data.encode("utf-8", "replace") if isinstance(data, str) else bytes(data)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._pending or self._read(len(buffer))
        size = min(len(data), len(buffer))
        buffer[:size], self._pending = data[:size], data[size:]
        self.count += size
        return size
