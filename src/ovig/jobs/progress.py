"""Telling the user how a reader's files are understood, and how far it has come."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ovig.model.model import Model
from ovig.reading import Batch, Reader
from ovig.reading.file_reader import FileReader

_log = logging.getLogger("ovig")


def progress_bar(**options: Any) -> AbstractContextManager[Any]:
    """Return a context that gives a tqdm bar with these options, or None if none is wanted.

    A bar is wanted if standard error is a terminal and the "ovig" logger shows information.
    """
    if not (sys.stderr.isatty() and _log.isEnabledFor(logging.INFO)):
        return nullcontext()
    from tqdm import tqdm

    return tqdm(leave=False, **options)  # type: ignore[no-any-return]


def files_with_progress(
    reader: Reader, learner: Model | None = None
) -> Iterator[tuple[FileReader, Iterator[Batch]]]:
    """Yield each of the reader's files with its batches, which report progress as they are read.

    The log gets a line that says how the first file was understood, and another whenever that
    changes. With `learner`, each file is read by the schema that this model has by then.
    """
    logged: set[str] = set()

    def log_summary(file: FileReader) -> None:
        summary = file.summary()
        if (understood := summary.removeprefix(file.name)) not in logged:
            logged.add(understood)
            _log.info(summary)

    def batches(file: FileReader) -> Iterator[Batch]:
        for number, batch in enumerate(file):
            if number == 0:
                log_summary(file)
            yield batch
            if bar is not None:
                bar.set_postfix_str(f"{reader.rows:,} rows", refresh=False)
                bar.update(reader.bytes_read - bar.n)
        if file.rows:  # A column that began empty may have shown its kind.
            log_summary(file)

    if len(reader.files) > 1:
        _log.info("reading %s files", f"{len(reader.files):,}")
    with progress_bar(total=reader.size, unit="B", unit_scale=True, delay=0.5) as bar:
        for file in reader.opened(learner):
            yield file, batches(file)


def batches_with_progress(reader: Reader) -> Iterator[Batch]:
    """Yield all the reader's batches, reporting progress and logging how files are understood."""
    for _, batches in files_with_progress(reader):
        yield from batches
