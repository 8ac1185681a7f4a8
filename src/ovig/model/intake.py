"""Learning a reader's files, and recording each as a source in the model's ledger."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import PurePath

from ovig import limits
from ovig.errors import DataError, DataWarning, SettingError
from ovig.model.ledger import Ledger, warn_of_repeats
from ovig.model.model import Model
from ovig.model.once import warn_of_skipping
from ovig.model.repeats import Likeness, Match, Source, find_repeat
from ovig.model.row_list import RowList
from ovig.reading import Batch, Reader
from ovig.reading.file_reader import FileReader
from ovig.wording import listed, shown

_LONGEST_NAME = 80


def source_name(path: str) -> str:
    """Return a file's name without its folders, which may be private or hold partition keys."""
    return PurePath(path).name[:_LONGEST_NAME]


def source_of(file: FileReader, rows: RowList) -> Source:
    """Return the source that a file is, once these rows have been read from it."""
    return Source(rows, source_name(file.name), file.digest(), file.place())


def learn_batch(model: Model, batch: Batch, so_far: Ledger) -> Ledger:
    """Teach a model that keeps no ledger, and return `so_far` with the batch's rows listed."""
    rows = model.learn(*batch.labelled)
    return so_far.learned(model.recipe.row_keys(rows, model.labels), rows.weights)


class Intake:
    """One run over a reader's files. With `once`, those that the model has already are skipped.

    Until `finish`, the model's ledger is kept here. After an error the model must be discarded.
    """

    def __init__(self, model: Model, reader: Reader, *, once: bool = False) -> None:
        self.model, self.reader, self.once = model, reader, once
        self._ledger = model.ledger
        self._earlier = self._ledger.every
        self._digests = {it.digest for it in self._earlier if it.digest}
        self._fingerprints: set[tuple[int | None, str]] = set()
        self._open = Ledger(self._ledger.room)
        """Its loose rows are those of the file that is being read."""
        self._new: list[Source] = []
        self._new_keys = 0
        self._skipped: list[str] = []
        self._doubtful: list[str] = []
        self._repeated: list[str] = []
        if once and len(reader.files) > limits.MAX_SOURCES:
            raise SettingError(
                f"{reader.name} has more files than the {limits.MAX_SOURCES:,} that a model "
                "remembers, so --once cannot tell which are new: name only the recent ones"
            )
        if once and len(self._earlier) >= limits.MAX_SOURCES:
            message = f"--once knows only the model's latest {limits.MAX_SOURCES:,} sources"
            warnings.warn(message, DataWarning, stacklevel=2)
        model.use_ledger(None)

    def skips_unread(self, file: FileReader) -> bool:
        """Return whether the file's bytes alone show that it is not to be learned."""
        if known := self.once and file.size is not None and file.digest() in self._digests:
            self._skipped.append(file.name)
        return known

    def batches(self) -> Iterator[Batch]:
        """Yield the rows. The caller must give each batch to `learn` before it takes the next."""
        for file in self.reader.opened(self.model):
            if self.skips_unread(file):
                continue
            # Any other repeat is known only once it has been read, and so learned.
            go_back, self._open = self.model.bookmark(), Ledger(self._ledger.room)
            yield from file
            if not self.takes(source_of(file, self._open.fitted().loose), file.name):
                go_back()

    def learn(self, batch: Batch) -> None:
        """Learn one of the `batches`."""
        self._open = learn_batch(self.model, batch, self._open)

    def takes(self, source: Source, path: str) -> bool:
        """Record a source that has been read, or return False if its rows are to be left out."""
        if not source.rows.weight:
            return True
        erased, fingerprint = self._ledger.erased, source.rows.fingerprint
        if not self.once:
            again = (fingerprint, source.place) in self._fingerprints
            if again or (self._earlier and find_repeat(source, self._earlier, erased)):
                self._repeated.append(source.name)
        elif match := find_repeat(source, held := [*self._ledger.every, *self._new], erased):
            self._skip(source, path, held[match.position], match)
            return False
        self._digests.add(source.digest)
        self._fingerprints.add((fingerprint, source.place))
        # Adding to the ledger takes longer the more sources it has, so small files go in together.
        self._new.append(source)
        self._new_keys += source.rows.most_keys
        if self._new_keys > self._ledger.room:
            self._record_new()
        return True

    def _record_new(self) -> None:
        if self._new:
            self._ledger, self._new, self._new_keys = self._ledger.with_sources(self._new), [], 0

    def _skip(self, source: Source, path: str, held: Source, match: Match) -> None:
        position, likeness = match
        if likeness is Likeness.OVERLAPPING:
            where = f"from {shown(held.name)}" if held.name else "from Python, a stream or a server"
            raise DataError(
                f"{path} overlaps the rows that the model has {where}, but is not the same, so it "
                "cannot be learned once: give only its new rows, or learn the model afresh"
            )
        (self._skipped if likeness is Likeness.SAME else self._doubtful).append(path)
        if likeness is Likeness.SAME and held.name and not held.digest:
            # An erasure cleared the digest. With it back, the next run need not read the file.
            sources = [*self._ledger.sources]
            sources[position] = held._replace(digest=source.digest)
            self._ledger = self._ledger._replace(sources=tuple(sources))

    def finish(self) -> None:
        """Give the model its ledger back, and report what was skipped or counted again."""
        if self._skipped:
            told = "skipped what the model has already learned: %s"
            logging.getLogger("ovig").info(told, listed(self._skipped, 3))
        warn_of_skipping(self._doubtful)
        warn_of_repeats(self._repeated)
        self._record_new()
        self.model.use_ledger(self._ledger)
