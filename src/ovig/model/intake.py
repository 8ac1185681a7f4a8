"""Learning a reader's files, and keeping the model's record of them."""

import logging
import warnings
from collections.abc import Iterator

from ovig.errors import DataWarning, SettingError
from ovig.limits import MAX_SOURCES
from ovig.model import sources
from ovig.model.model import Model
from ovig.model.sources import Source
from ovig.reading import Batch, Reader
from ovig.reading.file_reader import FileReader
from ovig.wording import listed


class Intake:
    """The sources of one run. With `once`, those that the model has already are skipped."""

    def __init__(self, model: Model, reader: Reader, *, once: bool = False) -> None:
        self.model, self.reader, self.once = model, reader, once
        self._known = {it.fingerprint for it in model.state.sources}
        self._learned: list[Source] = []
        self._skipped: list[str] = []
        if once and len(reader.files) > MAX_SOURCES:
            raise SettingError(
                f"{reader.name} has more files than the {MAX_SOURCES:,} that a model remembers, so "
                "--once cannot tell which are new: name only the recent ones"
            )
        if once and len(self._known) >= MAX_SOURCES:
            message = f"--once knows only the model's latest {MAX_SOURCES:,} sources"
            warnings.warn(message, DataWarning, stacklevel=2)

    def skips(self, file: FileReader) -> bool:
        """Whether the file is not to be learned. If it is, any later copy of it is not."""
        if not self.once:
            return False
        if known := (fingerprint := file.fingerprint()) in self._known:
            self._skipped.append(file.name)
        self._known.add(fingerprint)
        return known

    def batches(self) -> Iterator[Batch]:
        """The rows for the caller to learn, each batch before it asks for the next."""
        for file in self.reader.opened(self.model):
            if file.size is not None and self.skips(file):
                continue
            # A pipe or a query is known only once it has been read, and so learned.
            before = self.model.state if self.once and file.size is None else None
            yield from file
            if before is not None and self.skips(file):
                self.model.change(lambda _, state=before: state)  # type: ignore[misc]
            else:
                self.note(Source.of(file.fingerprint(), file.name, file.rows))

    def note(self, source: Source) -> None:
        """One that has been learned."""
        if source.rows:
            self._learned.append(source)

    def finish(self) -> None:
        """Put them all in the model's record."""
        if self._skipped:
            told = "skipped what the model has already learned: %s"
            logging.getLogger("ovig").info(told, listed(self._skipped, 3))
        if self._learned:
            record = sources.added(self.model.state.sources, self._learned)
            self.model.change(lambda state: state._replace(sources=record))
