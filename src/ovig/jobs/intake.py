"""Learning a reader's files, and recording each as a source in the model's ledger."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import PurePath

from ovig import limits
from ovig.errors import DataError, DataWarning, SettingError
from ovig.jobs.once import is_held, warn_of_skipping
from ovig.ledger.ledger import Ledger, warn_of_repeats
from ovig.ledger.repeats import Likeness, Match, Source, find_repeat
from ovig.ledger.row_list import RowList
from ovig.model.model import Model
from ovig.reading import Batch, Reader
from ovig.reading.file_reader import FileReader
from ovig.wording import listed, shown

_LONGEST_NAME = 80
_ERASED_OR_NEW = (
    "rows that were erased from the model must be deleted there too, and new ones given on "
    "their own"
)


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
        self._earlier, self._earlier_rows = self._ledger.all_sources, model.rows
        self._digests = {it.digest for it in self._earlier if it.digest}
        self._fingerprints: set[tuple[int | None, str]] = set()
        self._open = Ledger(self._ledger.room)
        """Its loose rows are those of the file that is being read."""
        self._new: list[Source] = []
        self._new_keys = 0
        self._skipped: list[str] = []
        self._unsized: dict[int, tuple[str, float]] = {}
        """The path and size of each file that repeats a source whose own size is not known."""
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
            if not self.takes(source_of(file, self._open.trimmed().loose), file.name):
                go_back()

    def learn(self, batch: Batch) -> None:
        """Learn one of the `batches`."""
        self._open = learn_batch(self.model, batch, self._open)

    def takes(self, source: Source, path: str) -> bool:
        """Record a source that has been read, or return False if its rows are to be left out."""
        if not source.rows.weight:
            return True
        erased, fingerprint = self._ledger.erased, source.rows.fingerprint
        held = [*self._ledger.all_sources, *self._new] if self.once else self._earlier
        match = find_repeat(source, held, erased) if held else None
        if match and self.once:
            self._skip(source, path, held[match.position], match)
            return False
        if match and erased and match.likeness is Likeness.AROUND:
            raise DataError(self._refusal(path, held[match.position], match.likeness))
        if match or (fingerprint, source.place) in self._fingerprints:
            self._repeated.append(source.name)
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
        if not is_held(source, held, likeness):
            raise DataError(self._refusal(path, held, likeness))
        if held.rows.weight is None:
            self._unsized[position] = path, source.rows.weight or 0.0
        else:
            self._skipped.append(path)
        if likeness is Likeness.SAME and held.name and not held.digest:
            # An erasure cleared the digest. With it back, the next run need not read the file.
            sources = [*self._ledger.sources]
            sources[position] = held._replace(digest=source.digest)
            self._ledger = self._ledger._replace(sources=tuple(sources))

    def _refusal(self, path: str, held: Source, likeness: Likeness) -> str:
        if likeness is Likeness.NAMESAKE:
            return (
                f"{path} has the name and size of a source that the model has, and since an "
                "erasure it cannot tell whether the rows are the same: name only new files, "
                "leave out --once if these rows are new, or learn the model afresh with --force"
            )
        where = f"from {shown(held.name)}" if held.name else "from Python, a stream or a server"
        told = f"{path} overlaps the rows that the model has {where}, but is not the same"
        if likeness is Likeness.AROUND and self._ledger.erased:
            return f"{told}: {_ERASED_OR_NEW}"
        return f"{told}: give only its new rows, or learn the model afresh"

    def _check_unsized(self) -> None:
        """Check the skipped files whose sources' sizes are not known, by their total size.

        After an erasure, a model that lists only a sample cannot tell which sources have shrunk.
        If the files together have more rows than it holds from them, some are new or were erased.
        """
        sizes = [it.rows.weight for it in self._earlier]
        paths = [path for path, _ in self._unsized.values()]
        rows = sum(size for _, size in self._unsized.values())
        if len(paths) < sizes.count(None):
            warn_of_skipping(paths)
        elif paths and rows > self._earlier_rows - sum(filter(None, sizes)) + 0.5:
            told = (
                f"{listed(paths, 3)} overlap the model's rows, but have more than it has from them"
            )
            raise DataError(f"{told}: {_ERASED_OR_NEW}")
        else:
            self._skipped += paths

    def finish(self) -> None:
        """Give the model its ledger back, and report what was skipped or counted again."""
        self._check_unsized()
        if self._skipped:
            told = "skipped what the model has already learned: %s"
            logging.getLogger("ovig").info(told, listed(self._skipped, 3))
        warn_of_repeats(self._repeated)
        self._record_new()
        self.model.use_ledger(self._ledger)
