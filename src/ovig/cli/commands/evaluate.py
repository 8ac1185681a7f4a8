"""Measure a model on a file: predict each row, then learn it."""

import argparse
import logging
from pathlib import Path

from ovig.cli.options.decision_options import add_positive_option
from ovig.cli.options.model_options import add_model_options, new_model
from ovig.cli.options.output_options import add_json_option
from ovig.cli.options.reading_options import FILE_HELP, add_reading_options, open_input
from ovig.cli.options.value_types import at_least
from ovig.cli.output.evaluation_text import order_hint, print_evaluation, print_probabilities
from ovig.cli.output.printing import print_json
from ovig.errors import SettingError
from ovig.evaluation.measuring.from_files import cross_validate_files, prequential_files
from ovig.evaluation.measuring.metrics import with_positive
from ovig.evaluation.reports.plot import check_plot, plot_error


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
    """Print the measures, with a hint if the order of the rows makes them misleading."""
    if args.folds and (args.delay or args.plot):
        raise SettingError("--delay and --plot follow the rows in order, which --folds does not")
    if args.plot:
        check_plot(args.plot)
    model, errors = new_model(args), None
    reader = open_input([args.file, *args.more], args, model)
    if args.folds:
        result, errors = cross_validate_files(model, reader, args.shuffle, args.folds, args.top_k)
        method = {"folds": args.folds, "fold_errors": errors}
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
        print_evaluation(model.name, result, errors, args.delay)
        if args.positive is not None:
            print_probabilities(result)
