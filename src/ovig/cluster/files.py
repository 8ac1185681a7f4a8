"""Learning files on workers: each reads its own share, and only models travel."""

import logging
import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ovig.cluster.reduction import Shard
from ovig.cluster.workers import workers_at
from ovig.errors import DataWarning, SettingError
from ovig.jobs.intake import Intake, learn_batch, source_of
from ovig.ledger.ledger import Ledger
from ovig.ledger.repeats import Source
from ovig.model import algebra
from ovig.model.model import Model
from ovig.reading import Options
from ovig.reading.file_reader import FileReader
from ovig.reading.formats.table_file import Share
from ovig.reading.left_out import LeftOut
from ovig.reading.paths import DataFile
from ovig.reading.streams import stored_size
from ovig.tables.schema import Schema
from ovig.wording import counted

# More parts than workers even out their loads, and bound the work lost with a worker.
# But each part costs a model to send and to merge.
_PARTS_PER_WORKER = 4


class _Piece(NamedTuple):
    """A share of the file that has this `number` in the job."""

    number: int
    file: DataFile
    share: Share
    size: float


@dataclass
class _Reading:
    """What came of a file, or of a share of it."""

    source: Source
    left_out: LeftOut


class _Report(NamedTuple):
    readings: list[tuple[int, _Reading]]
    warnings: list[str]


def learn_on_workers(intake: Intake, jobs: int, scheduler: str | None) -> None:
    """Add the files to the model, learned at `scheduler`, or else by `jobs` local processes."""
    model, options = intake.model, intake.reader.options
    algebra.check_additive(model.recipe)
    if intake.reader.size is None:
        raise SettingError("workers cannot share a pipe or a query: learn it in one process")
    files = intake.reader.files
    if intake.once:
        readers = (FileReader(it, options, model.schema) for it in files)
        files = [
            it for it, file in zip(files, readers, strict=True) if not intake.skips_unread(file)
        ]
    if (schema := _shared_schema(model, files, options)) is None:
        return
    total, readings = _learn_files(model, files, options, schema, jobs, scheduler)
    new = []
    for number, reading in sorted(readings.items()):
        reading.left_out.warn()
        if intake.takes(reading.source, str(files[number].source)):
            new.append(files[number])
    if not new:
        return
    if len(new) < len(files):  # Some are repeats, which only their rows could show.
        total = _learn_files(model, new, options, schema, jobs, scheduler)[0]
    model.change(lambda state: algebra.merged(state, total.state))


def _learn_files(
    model: Model,
    files: Sequence[DataFile],
    options: Options,
    schema: Schema,
    jobs: int,
    scheduler: str | None,
) -> tuple[Model, dict[int, _Reading]]:
    """Return a new model of the files, like `model` in kind, and what came of each file."""
    from tqdm import tqdm

    log = logging.getLogger("ovig")
    readings: dict[int, _Reading] = {}
    with workers_at(scheduler, jobs) as workers:
        if scheduler:
            files = [replace(it, source=Path(str(it.source)).absolute()) for it in files]
        parts = _parts(files, options, schema, workers.count)
        if len(parts) < jobs:
            log.warning("this is too little to share out further: using %d of --jobs", len(parts))
        busy = counted(min(workers.count, len(parts)), "worker")
        log.info("learning %s on %s", counted(len(parts), "part"), busy)
        wanted = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
        with tqdm(total=len(parts), unit="part", leave=False, disable=not wanted) as bar:

            def take(report: _Report) -> None:
                bar.update()
                _gather(report, readings)

            tasks = [partial(_learn_part, model.blank(), it, options, schema) for it in parts]
            return workers.total(tasks, take).model, readings


def _shared_schema(model: Model, files: Sequence[DataFile], options: Options) -> Schema | None:
    """Every worker must read alike, so the first rows settle the target and the columns' kinds.

    None if there are no rows.
    """
    for file in files:
        reader = FileReader(file, options, model.schema)
        if next(iter(reader), None) is not None:
            logging.getLogger("ovig").info(reader.summary())
            return model.schema if model.order else reader.schema
    return None


def _parts(
    files: Sequence[DataFile], options: Options, schema: Schema, workers: int
) -> list[list[_Piece]]:
    """A large file is shared out, and small ones go together."""
    sizes = [stored_size(file.source) or 1 for file in files]
    usual = sum(sizes) / (_PARTS_PER_WORKER * workers)
    parts: list[list[_Piece]] = []
    room = 0.0
    for number, (file, size) in enumerate(zip(files, sizes, strict=True)):
        # Shares are even, so one for each worker is enough.
        wanted = min(workers, math.floor(size / usual))
        count = min(wanted, FileReader(file, options, schema).most_shares) if wanted > 1 else 1
        for piece in (_Piece(number, file, Share(k, count), size / count) for k in range(count)):
            if count > 1 or room < piece.size / 2:
                parts.append([])
                room = usual
            parts[-1].append(piece)
            room -= piece.size
    return parts


def _learn_part(
    blank: Model, pieces: Sequence[_Piece], options: Options, schema: Schema
) -> tuple[Shard, _Report]:
    model, readings, reported = blank.blank(), [], set[str]()
    model.use_ledger(None)
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        for number, file, share, _ in pieces:
            reader = FileReader(file, options, schema, share)
            reader.reported = reported
            ledger = Ledger(model.recipe.listed_rows)
            for batch in reader.batches():
                ledger = learn_batch(model, batch, ledger)
            rows = ledger.trimmed().loose
            source = Source(rows) if share.first else source_of(reader, rows)
            readings.append((number, _Reading(source, reader.left_out)))
    told = [str(warning.message) for warning in caught or ()]
    return Shard(model, str(pieces[0].file.source)), _Report(readings, told)


def _gather(report: _Report, readings: dict[int, _Reading]) -> None:
    """Reports come in order, so a file's first share comes first."""
    for message in report.warnings:
        warnings.warn(message, DataWarning, stacklevel=1)
    for number, reading in report.readings:
        if (first := readings.setdefault(number, reading)) is not reading:
            first.source = first.source._replace(rows=first.source.rows.joined(reading.source.rows))
            first.left_out.add(reading.left_out)
