"""The container of every file that ovig saves: a zip of one JSON header and some NumPy arrays.

Opening one runs no code, and NumPy alone can read it. docs/model-file.md describes the format.
"""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, TypeAlias

import numpy as np

from ovig import limits
from ovig.arrays import Arrays
from ovig.errors import ModelFileError, OvigError
from ovig.storage.drafts import Location, finish_commit

Header: TypeAlias = dict[str, Any]

FORMAT = 3
_HEADER = "model.json"
# Where a zip has the name of its first member.
_NAME_OFFSET = 30
# What reading a damaged zip, array or header can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ArithmeticError),
    *(ValueError, LookupError, TypeError, AttributeError, SyntaxError, TokenError),
)


def write_archive(file: IO[bytes], header: Header, arrays: Arrays, deflate: bool = False) -> None:
    """Write the header and arrays to an open file, with the format's number and a checksum.

    `deflate` compresses the arrays, which is too slow for a file that is saved again and again.
    """
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"ovig_format": FORMAT} | header
    header["sha256"] = digest_of(header, arrays)
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextmanager
def read_archive(
    path: Location, only: str | None = None, noun: str = "model", contents: bytes | None = None
) -> Iterator[tuple[Header, Arrays]]:
    """Give a file's header and arrays to a block that builds something from them.

    Any sign of damage, even within the block, raises `ModelFileError`. With `only`, just the arrays
    whose names start that way are read, and so the checksum cannot be verified. Errors call the
    file by `noun`. If its `contents` are given, `path` only names it.
    """
    try:
        if contents is None:
            finish_commit(Path(os.path.realpath(path)).parent)
        file = Path(path).open("rb") if contents is None else BytesIO(contents)  # noqa: SIM115
    except OSError as error:
        raise ModelFileError(f"{path}: cannot open the {noun}: {error.strerror}") from error
    with file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{path} is not an ovig {noun} file")
        try:
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive, path)
                arrays = {
                    member.filename.removesuffix(".npy"): _read_array(archive, member)
                    for member in archive.infolist()
                    if member.filename.startswith(only or "") and member.filename != _HEADER
                }
            if only is None and header.pop("sha256") != digest_of(header, arrays):
                raise OvigError("its checksum does not match")
            yield header, arrays
        except (ModelFileError, ImportError):
            raise
        except _DAMAGE as error:
            cause = error.cause if isinstance(error, OvigError) else error
            detail = f" ({cause})" if isinstance(error, OvigError | zipfile.BadZipFile) else ""
            raise ModelFileError(f"{path} is damaged: truncated or altered{detail}") from error


def read_header(path: Location) -> Header:
    """Return a file's header alone, which the checksum has not vouched for."""
    with read_archive(path, only=_HEADER) as (header, _):
        return header


def kind_of(path: Location) -> str | None:
    """Return which kind of file is at `path`, such as "model", or None if it is none of ours."""
    try:
        return str(read_header(path).get("kind", "model"))
    except ModelFileError:
        return None


def check_kind(header: Header, path: Location, wanted: str) -> None:
    """Refuse a file that is of another kind than the `wanted` one, such as "model" or "share"."""
    if (kind := header.get("kind", "model")) != wanted:
        if (kind, wanted) == ("export", "model"):
            cause = f"{path} is an export, which predicts but has no sums to change or compare"
            raise ModelFileError(cause, "use the model that it was made from")
        cause = (
            f"{path} holds {'an' if kind == 'export' else 'a'} {kind}, where a {wanted} is needed"
        )
        if (kind, wanted) == ("share", "model"):
            raise ModelFileError(cause, "make a model of the shares with ovig merge")
        raise ModelFileError(cause)


def holds_other_data(path: Path) -> bool:
    """Return whether there is a file with something in it that does not begin as ours do."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_NAME_OFFSET + len(_HEADER))
    return bool(start) and start[_NAME_OFFSET:] != _HEADER.encode()


def _read_header(archive: zipfile.ZipFile, path: Location) -> Header:
    """Return the header, unless the archive is too large, too new or not one of ours."""
    size = sum(member.file_size for member in archive.infolist())
    if size > limits.MAX_FILE_BYTES:
        raise ModelFileError(
            f"{path} would unpack to {size / 1e9:,.1f} GB, over the limit of "
            f"{limits.MAX_FILE_BYTES / 1e9:.1f} GB that no saved model reaches: get a sound copy"
        )
    if _HEADER not in archive.namelist():
        raise ModelFileError(f"{path} is not an ovig model file, or is damaged: it has no header")
    header: Header = json.loads(archive.read(_HEADER))
    if header["ovig_format"] > FORMAT:
        raise ModelFileError(
            f"{path} has the newer format {header['ovig_format']}, and this ovig reads up to "
            f"{FORMAT}: upgrade ovig"
        )
    return header


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray[Any, Any]:
    """Read one array. Unlike `np.load`, this allocates only what is there, whatever it claims."""
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        if fortran_order or dtype.kind not in "biuf":
            raise OvigError(f"{member.filename} is not a plain array of numbers")
        array = np.frombuffer(file.read(), dtype).reshape(shape).copy()
    if not np.isfinite(array).all():
        raise OvigError(f"{member.filename} holds a number that is not finite")
    return array


def digest_of(header: Header, arrays: Arrays) -> str:
    """Return the SHA-256 of the header, and then of each array in the order of their names."""
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
