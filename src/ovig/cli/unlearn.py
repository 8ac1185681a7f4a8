"""Take rows back out, giving the model that never saw them."""

import argparse
from typing import TYPE_CHECKING

from ovig.cli.inputs import add_reading_options
from ovig.cli.learn import expand, learn_files
from ovig.cli.model_options import add_encoder_option
from ovig.cli.outputs import add_output_options, write_model
from ovig.errors import DataError

if TYPE_CHECKING:
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model that learned the rows")
    parser.add_argument("files", metavar="FILE", nargs="+", help="the rows, with their labels")
    add_output_options(parser)
    add_encoder_option(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    write_model(args, lambda: _unlearn(args))


def _unlearn(args: argparse.Namespace) -> "Model":
    from ovig.model import algebra
    from ovig.model.file import load_model

    model = load_model(args.model, args.encoder)
    taken = algebra.twin(model)
    learn_files(taken, expand(args.files), args)
    files = ", ".join(args.files)
    if not taken.rows:
        raise DataError(f"there is no labelled row to unlearn in {files}")
    try:
        return algebra.subtract(model, taken)
    except DataError as error:
        raise DataError(f"cannot unlearn {files}: {error}") from error
