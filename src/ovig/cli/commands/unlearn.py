"""Erase rows from a model, as if they had never been learned.

If the model does not hold one of the rows, the request is refused and nothing changes. A model that
has too many rows to check them all subtracts the rows anyway, with a warning. If MODEL is a folder,
each row is erased from the model that holds it.

Example:

    ovig unlearn model.ovig request.csv --receipt receipt.json
"""

import argparse
import logging

from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.output_options import add_output_options, report_saved
from ovig.cli.options.reading_options import FILE_HELP, add_reading_options, open_input
from ovig.jobs.erasure import Eraser, add_files
from ovig.serving.recovery import clean_stores
from ovig.wording import counted, listed


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="The model file that learned the rows, or a folder of model files.",
    )
    add(
        "files",
        metavar="FILE",
        nargs="+",
        help=f"The rows to erase, with their labels. {FILE_HELP}",
    )
    add_output_options(parser, in_place=True)
    add(
        "--receipt",
        metavar="JSON",
        help="Add a record of this erasure to this JSON file: when it happened, how many rows "
        "were removed, and the model's hashes before and after. If the file already "
        "records this same erasure, nothing more is removed, so the command is safe to "
        "retry.",
    )
    add_encoder_option(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Erase the rows, and report how many went and from where."""
    saving = args.force, args.min_class_rows, args.solve
    eraser = Eraser(args.model, args.output, args.receipt, args.encoder, *saving)
    erasure = eraser.run(
        lambda request, model: add_files(request, open_input(args.files, args, model))
    )
    path = args.output or args.model
    clean_stores(path)
    log = logging.getLogger("ovig")
    if not erasure.repeated:
        log.info("erased %s from %s", counted(erasure.rows, "row"), listed(erasure.files))
    if erasure.twins:
        message = "%s equal to an erased one stayed: list a row as often as it is to go"
        log.info(message, counted(erasure.twins, "row"))
    verb = "saved" if erasure.files else "kept"
    report_saved(path, eraser.model, as_json=args.json, verb=verb, erasure=erasure.to_dict())
