"""The options of the commands that write a model, and --json."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from ovig.cli.options.value_types import at_least
from ovig.cli.output.printing import report_saved

if TYPE_CHECKING:
    from ovig.model.model import Model


def add_json_option(parser: argparse.ArgumentParser) -> None:
    """Add --json."""
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_output_options(parser: argparse.ArgumentParser, *, in_place: bool = False) -> None:
    """Add the options of a command that writes a model. If it works `in_place`, -o is optional."""
    add, default = parser.add_argument, " (default: the model itself)" if in_place else ""
    add(
        "-o", "--output", metavar="MODEL", required=not in_place, help=f"the file to write{default}"
    )
    add(
        "--force",
        action="store_true",
        help="replace a model even if that loses earlier runs' rows, or brings erased ones back",
    )
    add(
        "--min-class-rows",
        metavar="N",
        type=at_least(1),
        default=0,
        help="refuse to save a model with a class of fewer rows",
    )
    add_json_option(parser)


def save_output(
    args: argparse.Namespace, make: "Callable[[], Model]", afresh: bool = False
) -> None:
    """Save the model that `make` returns, as the options and `write_model` say, and report it."""
    from ovig.jobs.overwriting import write_model

    model = write_model(args.output, make, args.force, args.min_class_rows, afresh)
    report_saved(args.output, model, as_json=args.json)
