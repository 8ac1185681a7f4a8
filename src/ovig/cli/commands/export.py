"""Write only a model's predictor, as a .ovig or ONNX file for production.

An export leaves out the model's sums, the statistics that it keeps about its training rows. It can
predict, be scored, give reasons and be served read-only, but it cannot learn, merge or unlearn.

The export names no training file, and leaves out every class, column, category, word and tree leaf
that rests on fewer than --min-rows rows. That is not a privacy guarantee: an export has one only if
its model was private.

Example:

    ovig export model.ovig test.csv -o predictor.ovig
"""

import argparse
import logging
from pathlib import Path

from ovig.cli.options.decision_options import add_decision_options, deciding_model
from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.output_options import add_json_option, report_saved
from ovig.cli.options.reading_options import add_reading_options, input_batches
from ovig.cli.options.value_types import at_least, column_names
from ovig.exporting.export_job import MIN_ROWS, write_export
from ovig.exporting.export_report import sentences


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="A boosted, private, lossless or gaussian model.")
    add(
        "files",
        metavar="FILE",
        nargs="*",
        default=[],
        help="Held-out rows, on which to measure how much the export's predictions differ from "
        "the model's. For ONNX, these rows also supply any category names that the model "
        "has not stored.",
    )
    add(
        "-o",
        "--output",
        metavar="FILE",
        required=True,
        help="The file to write. A name that ends in .onnx gives an ONNX graph, which is "
        "possible for boosted and private models, and needs the `onnx` extra.",
    )
    add(
        "--min-rows",
        metavar="N",
        type=at_least(1),
        default=MIN_ROWS,
        help="Leave out whatever rests on fewer than N training rows. A value of 1 keeps "
        f"everything (default: {MIN_ROWS}).",
    )
    add(
        "--drop",
        metavar="COLS",
        action="append",
        default=[],
        help="Make these columns have no effect on the export's predictions.",
    )
    add_json_option(parser)
    add_encoder_option(parser)
    add_decision_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Write the export, and say what it leaves out."""
    # The bytes are read once, so that the hash is of this very model even if a server replaces it.
    contents = Path(args.model).read_bytes()
    model = deciding_model(args, contents)
    batches = input_batches(args.files, args, model, labelled=False) if args.files else None
    drop = column_names(args.drop, {*model.order})
    report = write_export(
        model, args.output, batches, min_rows=args.min_rows, drop=drop, contents=contents
    )
    log = logging.getLogger("ovig")
    log.info("exported %s to %s", args.model, args.output)
    for sentence in sentences(report):
        if report.is_notable:
            log.warning("warning: %s", sentence)
        else:
            log.info("%s", sentence)
    report_saved(args.output, None, as_json=args.json, **report.to_dict())
