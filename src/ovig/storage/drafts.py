"""Replacing files whole or not at all, one at a time or several together."""

import glob
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Self

from ovig.errors import OvigError

Location = str | os.PathLike[str]

COMMIT = ".ovig-commit"
"""The name of a file that lists drafts which are all due to take their targets' places."""


class Drafts:
    """New files, each written beside its target. Those that are not committed are deleted."""

    def __init__(self) -> None:
        self._targets: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for draft in self._targets:
            with suppress(OSError):
                draft.unlink()

    @contextmanager
    def write(self, path: Location) -> Iterator[IO[bytes]]:
        """Open a draft that is to replace `path`, and flush it to the disk when the block ends.

        The open file's `name` is the path of the draft.
        """
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise OSError("it is not an ordinary file")
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
        self._targets[draft] = target
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())

    def commit(self) -> None:
        """Rename the drafts over their targets.

        Several renames cannot be one step. So they are first listed in the first target's folder,
        and if this process dies, whoever next opens a model there finishes them.
        """
        (draft, target), *others = self._targets.items()
        if not others:
            draft.replace(target)
            _flush_folder(target.parent)
            return
        folder = target.parent
        pairs = [[os.path.relpath(path, folder) for path in pair] for pair in self._targets.items()]
        with replacing(folder / COMMIT) as file:
            file.write(json.dumps(pairs).encode())
        self._targets = {}
        finish_commit(folder)


def finish_commit(folder: Path) -> None:
    """Make the renames that a `Drafts.commit` has listed in this folder, if there are any."""
    try:
        pairs = json.loads((folder / COMMIT).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return
    try:
        for draft, target in ((folder / a, folder / b) for a, b in pairs):
            # The list is only a file, so it is trusted with nothing but a target's own draft.
            if draft in _drafts_of(target):
                with suppress(FileNotFoundError):  # Another process may be finishing it too.
                    draft.replace(target)
                _flush_folder(target.parent)
        (folder / COMMIT).unlink(missing_ok=True)
    except OSError as error:
        raise OvigError(
            f"{folder}: an erasure is half done ({error.strerror}); once the folder can be "
            "written, any command that opens a model in it will finish that"
        ) from error
    _flush_folder(folder)


def _flush_folder(folder: Path) -> None:
    """Flush a folder, where the system can, so that a loss of power cannot undo a rename."""
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        os.fsync(handle)


def _drafts_of(target: Path) -> list[Path]:
    """Return the drafts that lie beside a target, whoever wrote them."""
    return [*target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp")]


def remove_drafts(target: Path) -> None:
    """Delete the drafts that killed writers left. Only the holder of the lock may call this."""
    for draft in _drafts_of(target):
        with suppress(OSError):
            draft.unlink()


@contextmanager
def replacing(path: Location) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` when the block ends, if it ends without error."""
    with Drafts() as drafts:
        with drafts.write(path) as file:
            yield file
        drafts.commit()


@contextmanager
def output(path: Location) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` when the block ends, if it ends without error.

    A failure of the disk is raised as an `OvigError`.
    """
    try:
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise OvigError(f"cannot write {path}: {error.strerror or error}") from error
