"""A file, a pipe or an open stream as unpacked bytes."""

import bz2
import gzip
import io
import lzma
import os
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

from ovig.errors import DataError, OvigError
from ovig.reading.cells import listed

PathOrStream: TypeAlias = str | os.PathLike[str] | IO[Any]

PIECE_BYTES = 2**20
_PEEK_BYTES = 2**16
_ZIP = b"PK\x03\x04"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def library_errors(name: str, what: str) -> Iterator[None]:
    """Word any failure of a library that parses a binary format: each raises a dozen kinds."""
    try:
        yield
    except (OvigError, Warning):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise DataError(f"{name} is damaged, or is not {what}: {cause}") from error


class Stream:
    """Bytes whose start can be looked at any number of times before they are read through."""

    def __init__(self, source: PathOrStream) -> None:
        self.bytes_read = 0
        """How far into the file, as it is stored, reading has come."""
        self.size: int | None = None
        self._path: Path | None = None
        self._given: Any
        if isinstance(source, str) and source == "-":
            self.name, self._given = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        elif isinstance(source, str | os.PathLike):
            self.name, self._path = os.fspath(source), Path(source).expanduser()
            if self._path.is_file():
                self.size = self._path.stat().st_size
        elif hasattr(source, "read"):
            self.name, self._given = str(getattr(source, "name", "the stream")), source
        else:
            raise DataError(f"expected a path or an open file, not {type(source).__name__}")
        # A pipe cannot be opened again, so what has been peeked at is kept to be read later.
        self._pipe: Iterator[bytes] | None = None if self.repeatable else self._unpack(_PEEK_BYTES)
        self._peeked: list[bytes] = []

    @property
    def repeatable(self) -> bool:
        """Whether it can be read through more than once."""
        return self.size is not None

    def pieces(self, *, peek: bool = False) -> Generator[bytes, None, None]:
        """The unpacked bytes from the start. With `peek`, they can be asked for again."""
        if self.repeatable:
            yield from self._unpack(_PEEK_BYTES if peek else PIECE_BYTES)
            return
        pipe = self._pipe
        if pipe is None:
            raise DataError(f"{self.name} can be read only once: save it to a file")
        if not peek:
            self._pipe = None
        yield from self._peeked
        for piece in pipe:
            if peek:
                self._peeked.append(piece)
            yield piece

    def head(self) -> bytes:
        """The first bytes, unpacked."""
        with closing(self.pieces(peek=True)) as pieces:
            head = next(pieces, b"")
        if head.startswith(_ZIP) and not self.repeatable:  # An archive's index is at its end.
            self.seekable_path()
            return self.head()
        return head

    def seekable_path(self) -> Path:
        """A plain file with the unpacked bytes, for the formats that are read from the end."""
        if self._path is not None and self.repeatable:
            with self._path.open("rb") as file:
                if self.head().startswith(file.read(8)):
                    return self._path
        with tempfile.NamedTemporaryFile(prefix="ovig-", delete=False) as copy:
            path = Path(copy.name)
            weakref.finalize(self, path.unlink, missing_ok=True)
            copy.writelines(self.pieces())
        self._path, self.size = path, path.stat().st_size
        return path

    def _unpack(self, piece_bytes: int) -> Iterator[bytes]:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(self._path.open("rb")) if self._path else self._given
            except OSError as error:
                hint = " (download it first)" if "://" in self.name else ""
                raise DataError(f"cannot read {self.name}: {error.strerror}{hint}") from None
            try:
                stored = _Counted(file)
                unpacked = stack.enter_context(self._unpacker(stored, file))
                while piece := unpacked.read(piece_bytes):
                    self.bytes_read = stored.count
                    yield piece
            except _DAMAGE as error:
                raise DataError(f"{self.name} is damaged or cut short: {error}") from None

    def _unpacker(self, stored: "_Counted", file: IO[bytes]) -> Any:
        buffered, magic = io.BufferedReader(stored), stored.magic
        if magic.startswith(b"\x1f\x8b"):
            return gzip.open(buffered)
        if magic.startswith(b"BZh") and magic[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
            return bz2.open(buffered)
        if magic.startswith(b"\xfd7zXZ"):
            return lzma.open(buffered)
        if magic.startswith(b"\x28\xb5\x2f\xfd"):
            import pyarrow as pa

            return pa.CompressedInputStream(buffered, "zstd")
        if magic.startswith(_ZIP) and self.repeatable:
            with library_errors(self.name, "a zip or xlsx file"):
                return self._only_member(file) or buffered
        return buffered

    def _only_member(self, file: IO[bytes]) -> IO[bytes] | None:
        """The one file in a zip archive, or None for a workbook, which is an archive too."""
        position = file.tell()
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        names = [name for name in names if not name.endswith("/")]
        if "[Content_Types].xml" in names:
            file.seek(position)
            return None
        if "content.xml" in names:
            raise DataError(f"{self.name} is an OpenDocument file: save it as xlsx or CSV")
        if len(names) != 1:
            raise DataError(f"{self.name} holds {listed(names) or 'nothing'}: unzip it first")
        return archive.open(names[0])


class _Counted(io.RawIOBase):
    """A stream of bytes or text as bytes, with a count of them and a look at the first few."""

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
