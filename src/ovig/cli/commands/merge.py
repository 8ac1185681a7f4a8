"""Add models that were learned apart, giving the model of all their rows."""

import argparse

from ovig.cli.options.output_options import add_output_options, save_output
from ovig.jobs.merging import merge_files


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add(
        "models", metavar="MODEL", nargs="+", help="a model file, a folder of them or a quoted glob"
    )
    add("--once", action="store_true", help="skip a model whose sources the others already have")
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    """Save the sum of the models."""
    save_output(args, lambda: merge_files(args.models, once=args.once))
