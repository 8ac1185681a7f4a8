"""What compare and reproduce share: making a plan's runs, and writing its folder."""

import argparse
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ovig import __version__
from ovig.cli.options.value_types import at_least
from ovig.cli.output.saving import print_rows
from ovig.errors import DataError, SettingError

if TYPE_CHECKING:
    from ovig.paper.study.plans import Plan
    from ovig.paper.study.runs import Outcome, Run

    Outcomes = Mapping[Run, Outcome]

_JOURNAL, _REPORT = "journal.jsonl", "report.html"
_RESULTS, _NOISE, _MOVIE = "results.csv", "noise.csv", "movie.csv"
_PROGRESS_SECONDS = 15

log = logging.getLogger("ovig")


def add_study_options(parser: argparse.ArgumentParser, default_models: str) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", type=Path, required=True, help="the folder to write")
    add(
        "--models",
        metavar="A,B",
        type=_model_list,
        help="the models, of which the first is tested against the others; one may carry "
        f"settings, as in ovig:update=always (default: {default_models})",
    )
    add("--jobs", metavar="N", type=at_least(1), help="processes to use (default: one a core)")


def _model_list(text: str) -> list[str]:
    models = list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if not models:
        raise argparse.ArgumentTypeError("name at least one model")
    return models


def check_ready(models: Iterable[str]) -> None:
    """A mistyped model or a missing extra must come out before the runs, not after them."""
    from ovig.extras import require
    from ovig.paper.study.protocol import new_model

    for model in models:
        new_model(model)
    for package in ("jinja2", "matplotlib", "statsmodels"):
        require(package, "study")


def conduct(
    plan: "Plan", args: argparse.Namespace, title: str, notes: Sequence[str], paper: bool = False
) -> None:
    """Make the runs that the folder's journal lacks, then write and print the results."""
    from ovig.evaluation.reports.page import Report
    from ovig.paper.study.runs import Failure
    from ovig.paper.study.study_report import sections_of
    from ovig.storage.lock import writing

    folder: Path = args.output
    _make_folder(folder, {Path(run.dataset.path) for run in plan.runs})
    with writing(folder / _RESULTS):
        outcomes = _outcomes(plan.runs, folder, args)
        _write_tables(plan, outcomes, folder)
        log.info("drawing the report")
        report = Report(title, notes, sections_of(plan, outcomes, paper))
        for section in report.sections:
            for picture in filter(lambda picture: picture.filename, section.pictures):
                (folder / "figures").mkdir(exist_ok=True)
                _write(folder / "figures" / picture.filename, picture.svg.decode())
        _write(folder / _REPORT, report.html(f"Made by ovig {__version__}."))
    _print_errors({run: outcomes[run] for run in plan.shuffles or plan.movie})
    log.info("wrote %s and %s", folder / _RESULTS, folder / _REPORT)
    if all(isinstance(outcome, Failure) for outcome in outcomes.values()):
        raise DataError("every run failed")


def _make_folder(folder: Path, inputs: Iterable[Path]) -> None:
    if folder.exists() and not folder.is_dir():
        raise SettingError(f"{folder} is a file, and -o takes a folder")
    written = {(folder / name).resolve() for name in (_JOURNAL, _REPORT, _RESULTS, _NOISE, _MOVIE)}
    for path in inputs:
        if path.resolve() in written:
            raise SettingError(f"{path} is to be read, and -o {folder} would overwrite it")
    folder.mkdir(parents=True, exist_ok=True)


def _outcomes(runs: "Sequence[Run]", folder: Path, args: argparse.Namespace) -> "Outcomes":
    from ovig.paper.study.runner import outcomes_of, usable_cores
    from ovig.paper.study.runs import Failure, Journal

    journal = Journal(folder / _JOURNAL, __version__)
    outcomes: dict[Run, Outcome] = {r: journal.results[r.key] for r in runs if r in journal}
    if outcomes:
        log.info("resuming: %s of %s runs are done", f"{len(outcomes):,}", f"{len(runs):,}")
    told: set[str] = set()
    left = [run for run in runs if run not in outcomes]
    try:
        with closing(outcomes_of(left, args.jobs or usable_cores())) as finished:
            for run, outcome in _with_progress(finished, len(outcomes), len(runs), args.quiet):
                outcomes[run] = outcome
                if isinstance(outcome, Failure):
                    cell = f"{run.model} failed on {run.dataset.name}"
                    remarks = {cell: f"{cell}: {outcome.reason}"}
                else:
                    journal.record(run, outcome)
                    remarks = {remark: remark for remark in outcome.warnings}
                for subject in [subject for subject in remarks if subject not in told]:
                    told.add(subject)
                    log.warning("warning: %s", " ".join(remarks[subject].splitlines()))
    except KeyboardInterrupt:
        kept = sum(run in journal for run in runs)
        log.warning("%s of %s runs are kept: the same command resumes", kept, len(runs))
        raise
    return outcomes


def _with_progress(
    finished: "Iterable[tuple[Run, Outcome]]", done: int, total: int, quiet: bool
) -> "Iterator[tuple[Run, Outcome]]":
    """A bar on a terminal. In a log, a line now and then."""
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    if sys.stderr.isatty() and not quiet:
        bar = tqdm(finished, initial=done, total=total, unit="run", leave=False, smoothing=0)
        with bar, logging_redirect_tqdm([log]):
            yield from bar
        return
    due = 0.0
    for count, (run, outcome) in enumerate(finished, start=done + 1):
        yield run, outcome
        if time.monotonic() >= due or count == total:
            due = time.monotonic() + _PROGRESS_SECONDS
            log.info("%s of %s runs done", f"{count:,}", f"{total:,}")


def _write_tables(plan: "Plan", outcomes: "Outcomes", folder: Path) -> None:
    """A failed run has its line, with no figures in it."""
    from ovig.cli.output.csv_output import csv_line
    from ovig.paper.study.runs import Result

    def write(
        name: str,
        runs: "Sequence[Run]",
        more: Sequence[str] = (),
        values: "Callable[[Run, Result], Sequence[Any]]" = lambda *_: (),
    ) -> None:
        lines = [csv_line(["dataset", "model", "seed", "error", "seconds", *more])]
        for run in runs:
            outcome = outcomes[run]
            figures: list[Any] = [None] * (2 + len(more))
            if isinstance(outcome, Result):
                figures = [outcome.error, outcome.seconds, *values(run, outcome)]
            lines.append(csv_line([run.dataset.name, run.model, run.seed, *figures]))
        _write(folder / name, "".join(lines))

    write(_RESULTS, plan.shuffles)
    if plan.noise:
        write(_NOISE, plan.noise, ["noise"], lambda run, _: [run.noise])
    if plan.movie:
        tops = [f"top_{k}_error" for k in range(2, 6)]
        write(_MOVIE, plan.movie, tops, lambda _, result: result.top_errors[1:])


def _write(path: Path, text: str) -> None:
    from ovig.storage.drafts import replacing

    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def _print_errors(outcomes: "Outcomes") -> None:
    from statistics import fmean

    from ovig.evaluation.reports.page import shown
    from ovig.paper.study.outcomes import Grid

    grid = Grid(outcomes)

    def line(label: str, sets: Sequence[str]) -> list[str]:
        errors = [
            shown(fmean(grid.mean(name, model) for name in sets))
            if grid.complete([model], among=sets) == sets
            else "failed"
            for model in grid.models
        ]
        return [label, shown(fmean(grid.about(name, "majority") for name in sets)), *errors]

    rows = [["error", "majority", *grid.models], *(line(name, [name]) for name in grid.sets)]
    if len(sets := grid.complete(grid.working())) > 1:
        rows.append(line(f"mean of {len(sets)}", sets))
    print_rows(rows)
