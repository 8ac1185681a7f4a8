"""What `score` and `drift` share: a saved model, and files of rows that it has not learned."""

import argparse
from pathlib import Path

from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.output_options import add_json_option
from ovig.cli.options.reading_options import FILE_HELP


def add_held_out_options(parser: argparse.ArgumentParser) -> None:
    """Add the operands MODEL and FILE, and the options --report, --json and --encoder."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="The model file.")
    add("files", metavar="FILE", nargs="+", help=f"The new rows. {FILE_HELP}")
    add(
        "--report",
        metavar="HTML",
        help="Also write the results to this file, as one HTML page with charts. This needs "
        "the `plot` extra.",
    )
    add_json_option(parser)
    add_encoder_option(parser)


def file_names(args: argparse.Namespace) -> list[str]:
    """Return the names of the files for a report, which must show no folder or address."""
    return [Path(path).name for path in args.files if path != "-" and "://" not in path]
