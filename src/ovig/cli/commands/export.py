"""Write a model's predictor without its sums, for production: as a .ovig file, or as ONNX.

The export predicts, scores, gives reasons and serves read-only, but cannot learn, merge or unlearn.
It names no source, and leaves out every class, column, category, word and leaf that fewer than ten
rows support. It is private only if its model was.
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

_ROWS = (
    "held-out rows, on which to measure how far the answers move; for ONNX, rows also give any "
    "names of categories that the model lacks"
)
_OUTPUT = "the file to write; a name that ends in .onnx asks for ONNX, which needs the onnx extra"
_MIN_ROWS = f"leave out what fewer rows support; 1 keeps everything (default: {MIN_ROWS})"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a boosted, private, lossless or gaussian model")
    add("files", metavar="FILE", nargs="*", default=[], help=_ROWS)
    add("-o", "--output", metavar="FILE", required=True, help=_OUTPUT)
    add("--min-rows", metavar="N", type=at_least(1), default=MIN_ROWS, help=_MIN_ROWS)
    add("--drop", metavar="COLS", action="append", default=[], help="give these columns no say")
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
