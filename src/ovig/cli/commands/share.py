"""Turn a site's rows into the one file that it sends to the coordinator.

That file, the share, holds counts of the rows, protected by noise, a mask or both, as the plan
says. Values that fall outside the plan are reported to you, and that report is not part of the
share. This needs the `private` extra.

A site can share only once under a plan, so try --check first. Running the command again writes the
same file for the same rows, and is refused for different rows.

Examples:

    ovig share study.toml rows.csv --check
    ovig share study.toml rows.csv --key north.key -o north.share
"""

import argparse

from ovig.cli.options.output_options import add_json_option
from ovig.cli.options.reading_options import (
    FILE_HELP,
    add_reading_options,
    check_stdin,
    reading_options,
)
from ovig.cli.output.printing import print_json
from ovig.errors import DataError, Option
from ovig.plans.plan_file import read_plan
from ovig.sharing.sending import read_rows, share_rows


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("plan", metavar="PLAN", help="The study's plan.")
    add("files", metavar="FILE", nargs="+", help=f"The site's rows. {FILE_HELP}")
    add(
        "-o",
        "--output",
        metavar="SHARE",
        help="The file to write. It is required unless you pass --check.",
    )
    add(
        "--key",
        metavar="KEY",
        help="The site's NAME.key file. It is required if the plan lists its sites.",
    )
    add(
        "--check",
        action="store_true",
        help="Only report what falls outside the plan, and write no share. The exit status is "
        "1 if the rows seem not to match the plan.",
    )
    add(
        "--allow-outside",
        action="store_true",
        help="Write the share even if the rows seem not to match the plan, as when a column "
        "appears to use another spelling or unit.",
    )
    add_json_option(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Check the rows against the plan, and unless that is all that is asked, write their share."""
    check_stdin(args.files)
    plan = read_plan(args.plan)
    rows = read_rows(plan, args.files, reading_options(args))
    report = share_rows(plan, rows, args.output, args.key, args.check, args.allow_outside)
    if args.json:
        print_json(report.to_dict())
    if args.check and report.obstacles and not args.allow_outside:
        raise DataError(
            f"a share would be refused, since this looks like a mistake ({report.obstacles[0]})",
            "mend the rows or the plan",
            Option("allow_outside", True, "if they are right as they are"),
        )
