"""Conducting a study in its output folder: resuming, making the runs, and writing the results."""

import hashlib
import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from tqdm.contrib.logging import logging_redirect_tqdm

from ovig.errors import SettingError
from ovig.evaluation.reports.page import Report
from ovig.extras import require
from ovig.jobs.progress import progress_bar
from ovig.paper.study import runner
from ovig.paper.study.design import Study
from ovig.paper.study.protocol import new_model
from ovig.paper.study.report.study_report import sections_of
from ovig.paper.study.runs import Failure, Outcome, Result, Run, RunLog
from ovig.storage.drafts import replacing
from ovig.storage.lock import writing
from ovig.tables.csv_writing import csv_line
from ovig.version import VERSION
from ovig.wording import listed

RESULTS, REPORT = "results.csv", "report.html"
_LOG, _NOISE, _MOVIE = "journal.jsonl", "noise.csv", "movie.csv"
# This lists the digest and name of each file that ovig wrote, to tell those from the user's own.
_WRITTEN = ".ovig-written"
# The columns of figures in each CSV file.
_FIGURES = {RESULTS: ["error", "seconds"], _NOISE: ["error", "seconds", "noise"]}
_FIGURES[_MOVIE] = ["error", "seconds", *(f"top_{k}_error" for k in range(2, 6))]

_PROGRESS_SECONDS = 15

log = logging.getLogger("ovig")


def check_ready(models: Iterable[str]) -> None:
    """Raise an error for a mistyped model or a missing extra now, and not after hours of runs."""
    for model in models:
        new_model(model)
    for package in ("jinja2", "matplotlib", "statsmodels"):
        require(package, "study")


def conduct(
    study: Study, folder: Path, title: str, notes: Sequence[str], jobs: int | None
) -> dict[Run, Outcome]:
    """Make the runs that the folder's log lacks, write the results, and return every outcome.

    `title` and `notes` head the report. `jobs` is the number of worker processes, or None for one
    a core. The folder is locked meanwhile.
    """
    _make_folder(folder, {Path(run.dataset.path) for run in study.runs})
    with writing(folder / RESULTS):
        outcomes, current = _resume(study.runs, RunLog(folder / _LOG), jobs), []
        for name, runs in ((RESULTS, study.shuffles), (_NOISE, study.noise), (_MOVIE, study.movie)):
            if runs or name == RESULTS:
                rows = _csv_rows(runs, outcomes, _FIGURES[name])
                current.append(_write(folder, name, "".join(map(csv_line, rows))))
        log.info("drawing the report")
        report = Report(title, notes, sections_of(study, outcomes))
        for section in report.sections:
            for picture in section.pictures:
                if picture.filename:
                    name = f"figures/{picture.filename}"
                    current.append(_write(folder, name, picture.svg.decode()))
        current.append(_write(folder, REPORT, report.html(f"Made by ovig {VERSION}.")))
        _remove_outdated(folder, current)
    return outcomes


def _make_folder(folder: Path, inputs: Iterable[Path]) -> None:
    """Create the folder, unless one of the study's files there would replace one of `inputs`."""
    if folder.exists() and not folder.is_dir():
        raise SettingError(f"{folder} is a file, and the output must be a folder")
    written = {(folder / name).resolve() for name in (_LOG, REPORT, RESULTS, _NOISE, _MOVIE)}
    for path in inputs:
        if path.resolve() in written:
            raise SettingError(f"{path} is to be read, and a study in {folder} would overwrite it")
    folder.mkdir(parents=True, exist_ok=True)


def _resume(runs: Sequence[Run], run_log: RunLog, jobs: int | None) -> dict[Run, Outcome]:
    """Return each run's outcome, making and recording those that the log does not have."""
    recorded = run_log.results
    outcomes: dict[Run, Outcome] = {run: recorded[run.key] for run in runs if run.key in recorded}
    if outcomes:
        log.info("resuming: %s of %s runs are done", f"{len(outcomes):,}", f"{len(runs):,}")
    warned_of: set[str] = set()
    missing = [run for run in runs if run not in outcomes]
    try:
        with closing(runner.outcomes_of(missing, jobs or runner.usable_cores())) as finished:
            for run, outcome in _with_progress(finished, len(outcomes), len(runs)):
                outcomes[run] = outcome
                # Each subject is warned of once, though every shuffle brings it up again.
                if isinstance(outcome, Failure):
                    subject = f"{run.model} failed on {run.dataset.name}"
                    warnings = {subject: f"{subject}: {outcome.reason}"}
                else:
                    run_log.record(run, outcome)
                    warnings = {warning: warning for warning in outcome.warnings}
                for subject, warning in warnings.items():
                    if subject not in warned_of:
                        log.warning("warning: %s", " ".join(warning.splitlines()))
                warned_of.update(warnings)
    except KeyboardInterrupt:
        kept = sum(run.key in recorded for run in runs)
        log.warning("%s of %s runs are kept: the same command resumes", kept, len(runs))
        raise
    return outcomes


def _with_progress(
    finished: Iterable[tuple[Run, Outcome]], done: int, total: int
) -> Iterator[tuple[Run, Outcome]]:
    """Pass on the finished runs, with a progress bar on a terminal or else an occasional line.

    `done` of the `total` runs were finished before these.
    """
    with progress_bar(iterable=finished, initial=done, total=total, unit="run", smoothing=0) as bar:
        if bar is not None:
            with logging_redirect_tqdm([log]):
                yield from bar
            return
    due = 0.0
    for count, (run, outcome) in enumerate(finished, start=done + 1):
        yield run, outcome
        if time.monotonic() >= due or count == total:
            due = time.monotonic() + _PROGRESS_SECONDS
            log.info("%s of %s runs done", f"{count:,}", f"{total:,}")


def _csv_rows(
    runs: Sequence[Run], outcomes: Mapping[Run, Outcome], columns: Sequence[str]
) -> Iterator[Sequence[object]]:
    """Yield a header, and a row for each run. A failed run has no figures in the `columns`."""
    yield ["dataset", "model", "seed", *columns]
    for run in runs:
        outcome, figures = outcomes[run], {}
        if isinstance(outcome, Result):
            figures = {"error": outcome.error, "seconds": outcome.seconds, "noise": run.noise}
            figures |= {f"top_{k}_error": error for k, error in enumerate(outcome.top_errors, 1)}
        yield [run.dataset.name, run.model, run.seed, *map(figures.get, columns)]


def _write(folder: Path, name: str, text: str) -> bytes:
    """Replace a file in one step, and return its line in the list of the files that ovig wrote."""
    contents = text.encode(errors="replace")
    line = _written_line(name, contents)
    # It is listed first, so that an interrupt cannot leave a file that passes for the user's.
    with (folder / _WRITTEN).open("ab") as written:
        written.write(line)
    (folder / name).parent.mkdir(exist_ok=True)
    with replacing(folder / name) as file:
        file.write(contents)
    return line


def _written_line(name: str, contents: bytes) -> bytes:
    return f"{hashlib.sha256(contents).hexdigest()}  {name}\n".encode(errors="replace")


def _remove_outdated(folder: Path, current: Sequence[bytes]) -> None:
    """Delete the files that earlier studies wrote, unless the user has changed them since.

    `current` has the lines of this study's own files, which are all that stay on the list.
    """
    earlier, others = (folder / _WRITTEN).read_bytes().splitlines(keepends=True), []
    paths = folder / _NOISE, folder / _MOVIE, *sorted(folder.glob("figures/*.svg"))
    for path in filter(Path.is_file, paths):
        name = path.relative_to(folder).as_posix()
        if (line := _written_line(name, path.read_bytes())) in current:
            continue
        if line in earlier:
            path.unlink()
        else:
            others.append(name)
    with replacing(folder / _WRITTEN) as file:
        file.writelines(current)
    if others:
        log.info("not from this study, and left in %s: %s", folder, listed(others))
