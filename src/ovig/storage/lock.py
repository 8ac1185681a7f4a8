"""One writer to a model file at a time, so that no update is lost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ovig.errors import ModelFileError
from ovig.storage.drafts import finish_commit, remove_drafts


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold the file's lock, from before reading it until after saving it, or refuse at once.

    The operating system frees the lock of a process that dies, so none is ever stale. A draft that
    such a process left is deleted, since it may hold rows that are later to be erased.
    """
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    if target.is_dir() or not target.parent.is_dir():
        cause = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise ModelFileError(f"{path}: cannot save the model: {cause}")
    lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ModelFileError(
            f"{path} is being written by another process: wait for it, or save to another file"
        ) from None
    except OSError as error:
        raise ModelFileError(f"{path}: cannot save the model: {error.strerror}") from error
    try:
        finish_commit(target.parent)
        remove_drafts(target)
        yield
    finally:
        # filelock notices a lock file that went while it waited, so none need be left lying about.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def remove_stale_drafts(path: str) -> None:
    """Delete the drafts that killed writers left beside a model, which may hold erased rows."""
    # Taking the lock deletes them. If another writer has the lock, it has already done so.
    with suppress(ModelFileError), writing(path):
        pass
