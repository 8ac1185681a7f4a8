"""Take rows back out, giving the model that never saw them.

A row that the model does not hold is refused, and then nothing changes. Given a folder of models,
it takes each row out of the one that holds it.
"""

import argparse
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.reading_options import FILE_HELP, add_reading_options, batches, open_input
from ovig.cli.output.saving import add_output_options, report_saved
from ovig.wording import counted, listed

if TYPE_CHECKING:
    from ovig.jobs.erasure import Piece
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model that learned the rows, or a folder of models")
    add("files", metavar="FILE", nargs="+", help=f"the rows, with their labels: {FILE_HELP}")
    add_output_options(parser, in_place=True)
    add(
        "--receipt",
        metavar="JSON",
        help="write how many rows went, when, and from which model to which, keeping the receipts "
        "that are there. A retry that finds its own receipt removes nothing more",
    )
    add_encoder_option(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.jobs.erasure import Eraser, pieces_of

    def read(model: "Model") -> "Iterable[Piece]":
        reader = open_input(args.files, args, model)
        return batches(reader, args, pieces_of(reader))

    options = {name: getattr(args, name) for name in ("output", "receipt", "encoder", "force")}
    eraser = Eraser(args.model, min_class_rows=args.min_class_rows or 0, **options)
    erasure, log = eraser.run(read), logging.getLogger("ovig")
    if not erasure.repeated:
        log.info("erased %s from %s", counted(erasure.rows, "row"), listed(erasure.files))
    if erasure.twins:
        told = "%s equal to an erased one stayed: list a row as often as it is to go"
        log.info(told, counted(erasure.twins, "row"))
    verb = "saved" if erasure.files else "kept"
    report_saved(args, args.output or args.model, eraser.model, verb, erasure=erasure.to_dict())
