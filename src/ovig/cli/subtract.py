"""Take the rows of some models out of another, as when a window slides."""

import argparse

from ovig.cli.learn import expand
from ovig.cli.merge import combine
from ovig.cli.outputs import add_output_options, write_model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model of all the rows")
    parser.add_argument("parts", metavar="PART", nargs="+", help="a model of rows that are to go")
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.model.algebra import subtract

    write_model(args, lambda: combine(subtract, [args.model, *expand(args.parts)]))
