"""What `score` and `drift` share: a saved model, and files of rows that it has not learned."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.reading_options import FILE_HELP, batches, open_input
from ovig.cli.output.saving import add_json_option
from ovig.wording import listed

if TYPE_CHECKING:
    from ovig.model.model import Model
    from ovig.reading import Batch


def add_held_out_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that `ovig learn` wrote")
    add("files", metavar="FILE", nargs="+", help=FILE_HELP)
    add("--report", metavar="HTML", help="also write one self-contained page, with charts")
    add_json_option(parser)
    add_encoder_option(parser)


def held_out(model: "Model", args: argparse.Namespace, **more: Any) -> Iterator["Batch"]:
    """The rows of all the files, read as the model's own were."""
    return batches(open_input(args.files, args, model, **more), args)


def rows_from(args: argparse.Namespace) -> str:
    """The files, for a page that will be handed on: so without folders, and never an address."""
    names = [Path(path).name for path in args.files if path != "-" and "://" not in path]
    return f" from {listed(names, 3)}" if names else ""
