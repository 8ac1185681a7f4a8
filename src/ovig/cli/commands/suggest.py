"""Choose the unlabelled rows that are most worth labelling next.

The rows are written to standard output as CSV, with the most useful first and with an empty target
column. Fill in as many labels as you like, and pass the file to `ovig learn --resume`. Any labels
that POOL already has are ignored.

Example:

    ovig suggest model.ovig unlabelled.csv -n 50 > to-label.csv
"""

import argparse
import logging
import sys

from ovig.cli.options.decision_options import add_decision_options, deciding_model
from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.reading_options import add_keep_option, add_reading_options, input_batches
from ovig.cli.options.value_types import at_least
from ovig.cli.output.label_sheet import extra_columns, label_sheet, with_empty_columns
from ovig.labelling.suggestions import suggest
from ovig.wording import counted


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="The model file.")
    add(
        "pool",
        metavar="POOL",
        help="The unlabelled rows to choose from. Give a file, a quoted glob pattern, or - for "
        "standard input.",
    )
    add("-n", type=at_least(1), default=50, help="The number of rows to choose (default: 50).")
    add_keep_option(add)
    add(
        "--exclude",
        metavar="FILE",
        action="append",
        default=[],
        help="Do not choose any row that is in this file or quoted glob pattern, such as the "
        "rows of an earlier round.",
    )
    add_encoder_option(parser)
    add_decision_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Print the chosen rows as CSV."""
    model, log = deciding_model(args), logging.getLogger("ovig")
    batches = input_batches([args.pool], args, model, labelled=False, keep=args.keep or ())
    pool = (with_empty_columns(batch, model.schema) for batch in batches)
    excluded = args.exclude and input_batches(args.exclude, args, model, labelled=False, sql=None)
    chosen = suggest(model, pool, args.n, excluded)
    sys.stdout.buffer.write(label_sheet(chosen, model.schema).encode())
    if len(chosen.table) < args.n:
        log.warning("warning: the pool has only %s", counted(len(chosen.table), "distinct row"))
    if extra := extra_columns(chosen, model.schema):
        log.warning("warning: learn these rows with --ignore %s", ",".join(extra))
