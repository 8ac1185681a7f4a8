"""Run the paper's whole study, and set the results beside its tables.

The sets are found by name anywhere under --data; `ovig datasets` builds most of them. After an
interrupt, the same command resumes.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

from ovig.cli.options.study_options import add_study_options, check_ready, conduct
from ovig.cli.options.value_types import at_least
from ovig.errors import DataError, MissingExtraError

_OURS = ("gaussian", "lossless")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", metavar="DIR", type=Path, required=True, help="the folder that holds the sets")
    add_study_options(parser, f"the paper's seven, {' and '.join(_OURS)}")
    add("--quick", action="store_true", help="fewer shuffles of slow models, fewer folds and rows")
    add("--shuffles", metavar="N", type=at_least(1), help="of each set, for every model alike")


def run(args: argparse.Namespace) -> None:
    from ovig.paper.study import plans, published

    notes, models = [], args.models or [*published.METHODS, *_OURS]
    try:
        check_ready(models)
    except MissingExtraError as lack:
        if args.models:
            raise
        models.remove("obht")
        check_ready(models)
        notes.append(f"obht is left out: {lack}")
    found = plans.find_paper_sets(args.data)
    if lacking := [name for name in published.EVERY_SET if name not in found]:
        notes.append(f"These sets were not found, and are left out: {', '.join(lacking)}.")
    for note in notes:
        logging.getLogger("ovig").warning("warning: %s", note)

    shuffles, noise, movie = plans.QUICK if args.quick else plans.FULL
    if args.shuffles:
        shuffles, movie = (replace(e, repeats=args.shuffles, fewer={}) for e in (shuffles, movie))
    elif args.models:
        # A model that was asked for by name is never left out.
        shuffles = replace(shuffles, fewer={m: max(1, n) for m, n in shuffles.fewer.items()})
    plan = plans.paper_plan(found, models, (shuffles, noise, movie))
    if not plan.runs:
        raise DataError(f"the paper runs none of these models on {', '.join(found)}")
    about = f"{published.CITATION}. The paper's figure stands in brown italics under ours."
    title = "The paper's study, reproduced" + " in short" * args.quick
    conduct(plan, args, title, [about, *notes], paper=True)
