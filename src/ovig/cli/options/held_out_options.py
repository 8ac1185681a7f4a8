"""What `score` and `drift` share: a saved model, and files of rows that it has not learned."""

import argparse
from pathlib import Path

from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.output_options import add_json_option
from ovig.cli.options.reading_options import FILE_HELP
from ovig.wording import listed


def add_held_out_options(parser: argparse.ArgumentParser) -> None:
    """Add the operands MODEL and FILE, and the options --report, --json and --encoder."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that `ovig learn` wrote")
    add("files", metavar="FILE", nargs="+", help=FILE_HELP)
    add("--report", metavar="HTML", help="also write one self-contained page, with charts")
    add_json_option(parser)
    add_encoder_option(parser)


def rows_from(args: argparse.Namespace) -> str:
    """Return words such as " from 'a.csv'" for a report, which must show no folder or address."""
    names = [Path(path).name for path in args.files if path != "-" and "://" not in path]
    return f" from {listed(names, 3)}" if names else ""
