"""Choose the rows of a pool that are most worth labelling.

Writes them as CSV, best first, with an empty target column. Fill in as many as you like, and give
the file to `ovig learn --resume`. Labels that the pool has are not read.
"""

import argparse
import logging
import sys
from io import TextIOWrapper
from typing import TYPE_CHECKING

from ovig.cli.options.decision_options import add_decision_options, apply_decision
from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.pool_options import pool_batches
from ovig.cli.options.reading_options import add_reading_options
from ovig.cli.options.value_types import at_least

if TYPE_CHECKING:
    from ovig.model.model import Model
    from ovig.reading import Batch


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that `ovig learn` wrote")
    add("pool", metavar="POOL", help="a file, a quoted glob, or - for standard input")
    add("-n", type=at_least(1), default=50, help="how many rows (default: 50)")
    add("--keep", metavar="COLS", action="append", help="copy these columns, such as identifiers")
    add(
        "--exclude",
        metavar="FILE",
        action="append",
        default=[],
        help="suggest no row that is in this file or quoted glob, such as an earlier round's",
    )
    add_encoder_option(parser)
    add_decision_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.cli.output.label_sheet import keeping_empty, label_sheet
    from ovig.labelling.suggestions import suggest
    from ovig.storage.model_file import load_model

    model = load_model(args.model, args.encoder)
    apply_decision(model, args)
    pool = pool_batches([args.pool], args, model, keep=args.keep or ())
    pool = (keeping_empty(batch, model.schema) for batch in pool)
    chosen = suggest(model, pool, args.n, pool_batches(args.exclude, args, model, sql=None))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write(label_sheet(chosen, model.schema))
    _advise(chosen, model, args.n)


def _advise(chosen: "Batch", model: "Model", n: int) -> None:
    from ovig.tables.cell_text import name_key
    from ovig.wording import counted

    log = logging.getLogger("ovig")
    if len(chosen.table) < n:
        log.warning("warning: the pool has only %s", counted(len(chosen.table), "distinct row"))
    conventions = model.schema.conventions
    known = {*map(name_key, [*model.order, *conventions.ignored, conventions.target or "target"])}
    if extra := [name for name in chosen.kept if name_key(name) not in known]:
        log.warning("warning: learn these rows with --ignore %s", ",".join(extra))
