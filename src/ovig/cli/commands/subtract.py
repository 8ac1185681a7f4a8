"""Remove the rows of some models from another model.

This undoes a merge, for example to drop the oldest day from a sliding window. It is refused if the
result would differ from a model that was trained on the remaining rows. If a private model's plan
lists no sites, you can also subtract the share of a site that withdraws.

Example:

    ovig subtract week.ovig monday.ovig -o week.ovig
"""

import argparse

from ovig.cli.options.output_options import add_output_options, save_output
from ovig.sharing.pooling import subtract_any
from ovig.storage.lock import remove_stale_drafts


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="The model from which to remove rows.")
    add(
        "parts", metavar="PART", nargs="+", help="A model of the rows to remove, or a site's share."
    )
    add(
        "--once",
        action="store_true",
        help="Skip a part that has already been removed. Use this in jobs that may be retried.",
    )
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    """Save the model without the parts."""
    save_output(args, lambda: subtract_any(args.model, args.parts, once=args.once))
    remove_stale_drafts(args.model)
