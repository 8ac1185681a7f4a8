"""Combine separately trained models, or sites' shares, into one model.

Merging models gives the model that training on all their rows would give. Merging the shares of a
study gives a private model, or an ordinary boosted model if the plan is exact. The merge is refused
if a listed site's share is missing, or if a share is repeated, is damaged or was made under another
plan.

Examples:

    ovig merge monday.ovig tuesday.ovig -o both.ovig
    ovig merge north.share south.share east.share -o study.ovig
"""

import argparse

from ovig.cli.options.output_options import add_output_options, save_output
from ovig.sharing.pooling import merge_any


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add(
        "models",
        metavar="MODEL",
        nargs="+",
        help="A model or a share, a folder of them, or a quoted glob pattern.",
    )
    add(
        "--once",
        action="store_true",
        help="Skip a model or share whose rows the others already have.",
    )
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    """Save the sum of the models."""
    save_output(args, lambda: merge_any(args.models, once=args.once))
