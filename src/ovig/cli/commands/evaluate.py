"""Estimate how well a kind of model does on your data.

By default, a new model predicts each row and then learns it (test-then-train), so no separate test
set is needed. With --folds, it is cross-validated instead. No model is saved. To evaluate a saved
model, use `ovig score`.

Examples:

    ovig evaluate train.csv --target species --shuffle 0
    ovig evaluate train.csv --target species --model boosted --folds 5
"""

import argparse
import logging
from pathlib import Path
from typing import Any

from ovig.cli.options.decision_options import add_positive_option
from ovig.cli.options.model_options import add_model_options, new_model
from ovig.cli.options.output_options import add_json_option
from ovig.cli.options.reading_options import FILE_HELP, add_reading_options, open_input
from ovig.cli.options.value_types import at_least
from ovig.cli.output.evaluation_text import order_hint, print_evaluation, print_probabilities
from ovig.cli.output.printing import print_json
from ovig.errors import SettingError
from ovig.evaluation.measuring.folds import Folds
from ovig.evaluation.measuring.from_files import cross_validate_files, prequential_files
from ovig.evaluation.measuring.grouped_folds import GroupedFolds
from ovig.evaluation.measuring.metrics import with_positive
from ovig.evaluation.reports.plot import check_plot, plot_error
from ovig.model.model import Model
from ovig.reading import Reader
from ovig.reading.roles import ColumnError
from ovig.wording import listed


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("file", metavar="FILE", help=f"The labelled rows. {FILE_HELP}")
    add(
        "more",
        metavar="FILE",
        nargs="*",
        default=[],
        help="Further inputs, which are read as part of the same table.",
    )
    add(
        "--shuffle",
        metavar="SEED",
        type=at_least(0),
        help="Shuffle the rows with this seed first. They must then fit in memory.",
    )
    add(
        "--folds",
        metavar="K",
        type=at_least(2),
        help="Use K-fold cross-validation instead of predicting and learning row by row.",
    )
    add(
        "--group",
        metavar="COL",
        help="With --folds, keep rows that have the same value in this column in the same "
        "fold. The column is not used as a feature.",
    )
    add(
        "--top-k",
        metavar="K",
        type=at_least(1),
        default=5,
        help="Report the top-k error for each k up to K (default: 5).",
    )
    add(
        "--delay",
        metavar="N",
        type=at_least(0),
        default=0,
        help="Simulate late labels: learn each row only after N more rows have been predicted.",
    )
    add(
        "--plot",
        metavar="FILE",
        help="Draw the error rate over time in this .png, .svg or .pdf file. This needs the "
        "`plot` extra.",
    )
    add_positive_option(parser)
    add_json_option(parser)
    add_model_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Print the measures, with a hint if the order of the rows makes them misleading."""
    if args.folds and (args.delay or args.plot):
        raise SettingError("--delay and --plot follow the rows in order, which --folds does not")
    if args.group is not None and not args.folds:
        raise SettingError("--group keeps a group's rows in one fold, so it needs --folds K")
    if args.plot:
        check_plot(args.plot)
    model, folds, errors = new_model(args), None, None
    reader = _open(args, model)
    if args.folds:
        folds = Folds(args.folds)
        if args.group is not None:
            folds = GroupedFolds(args.folds, reader.kept[0], reader.options.missing)
        result, errors = cross_validate_files(model, reader, args.shuffle, folds, args.top_k)
        method = _fold_facts(folds, errors)
    else:
        result, sign = prequential_files(model, reader, args.shuffle, args.delay, args.top_k)
        method = {"delay": args.delay, "row_order": sign and sign.kind}
        if sign and (hint := order_hint(sign, model)):
            logging.getLogger("ovig").info("hint: %s %s", reader.name, hint)
    if args.plot:
        plot_error(result, f"{model.name} on {Path(reader.name).name}", args.plot)
    result = with_positive(result, args.positive)
    if args.json:
        print_json({"model": model.name} | result.to_dict() | method)
    else:
        print_evaluation(model.name, result, folds, errors, args.delay)
        if args.positive is not None:
            print_probabilities(result)


def _open(args: argparse.Namespace, model: Model) -> Reader:
    """Open the files. Any column of groups is kept beside the rows, and is not a feature."""
    paths, group = [args.file, *args.more], args.group
    if group is None:
        return open_input(paths, args, model)
    try:
        reader = open_input(paths, args, model, keep=[group], ignore=[*(args.ignore or ()), group])
    except ColumnError as error:
        if error.reference != group:
            raise
        raise SettingError(f"--group: {error.fact}", *error.remedies) from None
    if len(reader.kept) != 1:
        raise SettingError(f"--group: name one column, not {listed(reader.kept)}")
    return reader


def _fold_facts(folds: Folds, errors: list[float]) -> dict[str, Any]:
    """Return what --json says about the folds."""
    grouped = folds if isinstance(folds, GroupedFolds) else None
    return {
        "folds": folds.count,
        "fold_errors": errors,
        "fold_rows": folds.rows.tolist(),
        "grouped_by": grouped and grouped.column,
        "group_count": grouped and grouped.groups,
    }
