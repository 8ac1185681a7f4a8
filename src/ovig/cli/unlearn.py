"""Take rows back out, giving the model that never saw them."""

import argparse
import logging
from typing import TYPE_CHECKING

from ovig.cli.inputs import FILE_HELP, add_reading_options, learn_input
from ovig.cli.merge import load_recorded
from ovig.cli.model_options import add_encoder_option
from ovig.cli.outputs import add_output_options, write_model
from ovig.errors import DataError

if TYPE_CHECKING:
    from ovig.cli.receipt import Receipt
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model that learned the rows")
    add("files", metavar="FILE", nargs="+", help=f"the rows, with their labels: {FILE_HELP}")
    add_output_options(parser)
    add(
        "--receipt",
        metavar="JSON",
        help="write how many rows went, when, and from which model to which. A retry that finds "
        "its own receipt removes nothing more",
    )
    add_encoder_option(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.cli.receipt import Receipt

    receipt = Receipt(args) if args.receipt else None
    before_commit = receipt.write if receipt else None
    write_model(args, lambda: _unlearn(args, receipt), before_commit, erased_from=args.model)


def _unlearn(args: argparse.Namespace, receipt: "Receipt | None") -> "Model":
    from ovig.model.file import load_model

    model = load_recorded(args.model, args.encoder)
    taken = model.twin()
    name = learn_input(taken, args.files, args)
    if not taken.rows:
        raise DataError(f"there is no labelled row to unlearn in {name}")
    if receipt and receipt.shows_done(taken):
        told = "warning: %s shows that these rows have already left %s, so no more are removed"
        logging.getLogger("ovig").warning(told, args.receipt, args.model)
        return load_model(args.model, args.encoder)
    try:
        rest = model.subtract(taken)
    except DataError as error:
        raise DataError(f"cannot unlearn {name}: {error}") from error
    if receipt and receipt.shows_earlier(taken):
        told = (
            "warning: %s showed that these rows had left %s: unless they came back, they go twice"
        )
        logging.getLogger("ovig").warning(told, args.receipt, args.model)
    if receipt:
        receipt.note(model, taken, rest)
    return rest
