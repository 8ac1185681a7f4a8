"""Measure a model on a file: predict each row, then learn it."""

import argparse
import logging
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ovig.cli.options.decision_options import add_positive_option
from ovig.cli.options.model_options import add_model_options, new_model
from ovig.cli.options.output_options import add_json_option
from ovig.cli.options.reading_options import FILE_HELP, add_reading_options, open_input
from ovig.cli.options.value_types import at_least
from ovig.cli.output.printing import print_json
from ovig.errors import DataError, SettingError

if TYPE_CHECKING:
    from ovig.evaluation.measuring.metrics import Evaluation
    from ovig.evaluation.measuring.prequential import Labelled
    from ovig.evaluation.measuring.row_order import Sign
    from ovig.model.model import Model
    from ovig.reading import Reader


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("file", metavar="FILE", help=f"labelled rows: {FILE_HELP}")
    add("more", metavar="FILE", nargs="*", default=[], help="more of them")
    add("--shuffle", metavar="SEED", type=at_least(0), help="shuffle the rows first, in memory")
    add("--folds", metavar="K", type=at_least(2), help="cross-validate instead, learning once")
    add("--top-k", metavar="K", type=at_least(1), default=5, help="report up to top-K (default: 5)")
    add("--delay", metavar="N", type=at_least(0), default=0, help="labels come N rows late")
    add("--plot", metavar="FILE", help="draw the error over time, as .png, .svg or .pdf")
    add_positive_option(parser)
    add_json_option(parser)
    add_model_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.cli.output.evaluation_text import print_evaluation, print_probabilities
    from ovig.evaluation.measuring.folds import cross_validate
    from ovig.evaluation.measuring.metrics import with_positive
    from ovig.evaluation.reports.plot import check_plot

    if args.folds and (args.delay or args.plot):
        raise SettingError("--delay and --plot follow the rows in order, which --folds does not")
    if args.plot:
        check_plot(args.plot)
    model = new_model(args)
    reader = open_input([args.file, *args.more], args, model)
    if args.folds:
        # Folds go through the rows twice, and a pipe can be read only once.
        again = reader.size is not None and args.shuffle is None
        first = _rows(reader, args) if again else list(_rows(reader, args))
        second = _quietly(reader) if again else first
        result, errors = cross_validate(model, first, second, args.folds, top_k=args.top_k)
        more = {"folds": args.folds, "fold_errors": errors}
    else:
        result, more = _test_then_train(model, reader, args)
    result = with_positive(result, args.positive)
    if args.json:
        print_json({"model": model.name} | result.to_dict() | more)
    else:
        print_evaluation(model.name, result, more.get("fold_errors"), args.delay)
        if args.positive is not None:
            print_probabilities(result)


def _test_then_train(
    model: "Model", reader: "Reader", args: argparse.Namespace
) -> "tuple[Evaluation, dict[str, Any]]":
    from ovig.evaluation.measuring.prequential import run_prequential
    from ovig.evaluation.measuring.row_order import OrderWatch
    from ovig.evaluation.reports.plot import plot_error

    order, in_file_order = OrderWatch(), args.shuffle is None
    rows = order.watch(_rows(reader, args)) if in_file_order else _rows(reader, args)
    result = run_prequential(model, rows, top_k=args.top_k, delay=args.delay, curves=True)
    sign = order.sign(result.curve) if in_file_order else None
    if sign and (hint := _hint(sign, model)):
        logging.getLogger("ovig").info("hint: %s %s", reader.name, hint)
    if args.plot:
        plot_error(result, f"{model.name} on {Path(reader.name).name}", args.plot)
    return result, {"delay": args.delay, "row_order": sign and sign.kind}


def _hint(sign: "Sign", model: "Model") -> str | None:
    if sign.kind == "sorted":
        return (
            f"looks sorted by class ({sign.evidence}), so this error says little about new rows: "
            "try --shuffle 0 or --folds 10"
        )
    if model.name == "adaptive" or model.recipe.parameters.get("half_life"):
        return None
    return (
        f"looks drifting ({sign.evidence}): if its rows are in time order, try --model adaptive; "
        "if not, --shuffle 0"
    )


def _rows(reader: "Reader", args: argparse.Namespace) -> "Iterable[Labelled]":
    from ovig.evaluation.measuring.prequential import shuffle_rows
    from ovig.jobs.progress import batches_with_progress
    from ovig.reading.batch import join

    if args.shuffle is None:
        yield from (batch.labelled for batch in batches_with_progress(reader))
    elif parts := list(batches_with_progress(reader)):
        table, labels = join(parts).labelled
        del parts
        yield shuffle_rows(table, labels, args.shuffle)
    if not reader.rows:
        raise DataError(f"{reader.name} has no labelled rows")


def _quietly(reader: "Reader") -> "Iterable[Labelled]":
    """A second reading, whose warnings have all been given."""
    with warnings.catch_warnings(action="ignore"):
        yield from (batch.labelled for batch in reader)
