"""The options of the commands compare and reproduce, and what they print."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from ovig.cli.options.value_types import at_least
from ovig.cli.output.printing import print_rows
from ovig.errors import DataError
from ovig.evaluation.reports.page import as_text
from ovig.paper.study.design import Study
from ovig.paper.study.folder import REPORT, RESULTS, conduct
from ovig.paper.study.outcomes import ResultTable
from ovig.paper.study.runs import Failure


def add_study_options(parser: argparse.ArgumentParser, default_models: str) -> None:
    """Add -o, --models and --jobs. `default_models` describes the default in --models' help."""
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="DIR",
        type=Path,
        required=True,
        help="The folder for the results.",
    )
    add(
        "--models",
        metavar="A,B",
        type=_model_list,
        help="The models to compare, separated by commas. The first one is tested for "
        "significance against each of the others. A name may be followed by settings, as "
        f"in ovig:update=always (default: {default_models}).",
    )
    add(
        "--jobs",
        metavar="N",
        type=at_least(1),
        help="The number of processes to use (default: one for each core).",
    )


def _model_list(text: str) -> list[str]:
    """Return the distinct names in a list that is separated by commas, in their order."""
    models = list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if not models:
        raise argparse.ArgumentTypeError("name at least one model")
    return models


def run_study(study: Study, args: argparse.Namespace, title: str, notes: Sequence[str]) -> None:
    """Conduct the study in the output folder, and print each model's mean errors.

    `title` and `notes` head the report. Raises `DataError` if every run failed.
    """
    outcomes = conduct(study, args.output, title, notes, args.jobs)
    _print_errors(ResultTable(study.shuffles or study.movie, outcomes))
    logging.getLogger("ovig").info("wrote %s and %s", args.output / RESULTS, args.output / REPORT)
    if all(isinstance(outcome, Failure) for outcome in outcomes.values()):
        raise DataError("every run failed")


def _print_errors(table: ResultTable) -> None:
    """Print each model's mean error on each data set, and over the sets that all completed."""

    def row(label: str, sets: Sequence[str]) -> list[str]:
        errors = [as_text(table.ours(model, *sets).error) or "failed" for model in table.models]
        return [label, as_text(table.majority_error(*sets)), *errors]

    rows = [["error", "majority", *table.models], *(row(name, [name]) for name in table.sets)]
    sets = table.complete_sets(table.working_models())
    if len(sets) > 1:
        rows.append(row(f"mean of {len(sets)}", sets))
    print_rows(rows)
