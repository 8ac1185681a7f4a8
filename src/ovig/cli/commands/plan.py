"""Draft the public plan of a study across sites, from pilot rows.

The plan is a TOML file that fixes the classes, the range or categories of each column, and the
privacy budget. The privacy guarantee does not cover the plan itself, so read and edit it before you
send it to the sites.

Example:

    ovig plan pilot.csv --target readmitted --sites *.pub -o study.toml
"""

import argparse

from ovig.cli.options.reading_options import (
    FILE_HELP,
    add_reading_options,
    check_stdin,
    reading_options,
)
from ovig.cli.options.value_types import at_least, number
from ovig.sharing.drafting import draft_plan, read_pilot

_TERMS = ("epsilon", "delta", "exact", "rows", "person", "rows_per_person")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help=f"The pilot rows. {FILE_HELP}")
    add("-o", "--output", metavar="PLAN", required=True, help="The TOML file to write.")
    add("--force", action="store_true", help="Replace the output if it exists.")
    group = parser.add_argument_group("privacy")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--epsilon",
        metavar="E",
        type=number,
        help="The privacy budget. A smaller value gives more privacy and more noise (default: 1).",
    )
    add(
        "--exact",
        action="store_true",
        default=None,
        help="Add no noise. This needs three or more --sites. Masks still hide each site's "
        "counts, but their total is as sensitive as the pooled rows.",
    )
    add = group.add_argument
    add(
        "--delta",
        metavar="D",
        type=number,
        help="The delta of (epsilon, delta) differential privacy (default: 1e-6).",
    )
    add(
        "--sites",
        metavar="PUB",
        nargs="+",
        action="extend",
        default=[],
        help="The sites' public keys, from `ovig keys`. The shares are then masked so that "
        "only their total can be read, the sites divide the noise among them, and every "
        "listed site must send a share.",
    )
    add(
        "--rows",
        metavar="N",
        type=at_least(1),
        help="Roughly how many rows all the sites have together. It is used to choose the "
        "number of bins, and to warn if the noise would overwhelm so few rows.",
    )
    add(
        "--person",
        metavar="COL",
        help="The column that identifies the person to whom a row belongs. The guarantee then "
        "covers all of a person's rows at one site, rather than a single row.",
    )
    add(
        "--rows-per-person",
        metavar="N",
        type=at_least(1),
        help="Count at most N rows of each person. Give this together with --person.",
    )
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Write the draft."""
    check_stdin(args.files)
    pilot, target = read_pilot(args.files, args.person, reading_options(args))
    terms = {"target": target} | {name: getattr(args, name) for name in _TERMS}
    draft_plan(pilot, terms, args.sites, args.output, args.force)
