"""Repeat the experiments of the paper that ovig is based on.

The report shows the results beside the published ones. The data sets are found by their file names
anywhere under --data, and `ovig datasets` builds most of them. If the command is interrupted, run
it again to continue. This needs the `study` extra.

Example:

    ovig reproduce --data data --quick -o study
"""

import argparse
import logging
from pathlib import Path

from ovig.cli.options.study_options import add_study_options, run_study
from ovig.cli.options.value_types import at_least
from ovig.errors import DataError, MissingExtraError, Option
from ovig.paper.study import design, published
from ovig.paper.study.folder import check_ready

_OURS = ("gaussian", "lossless")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add(
        "--data",
        metavar="DIR",
        type=Path,
        required=True,
        help="The folder that holds the data sets.",
    )
    add_study_options(parser, f"the paper's seven models, {' and '.join(_OURS)}")
    add(
        "--quick",
        action="store_true",
        help="Run a shorter study, with fewer shuffles, folds and rows. The lossless model is "
        "left out of its main comparison unless --models names it.",
    )
    add(
        "--shuffles",
        metavar="N",
        type=at_least(1),
        help="The number of random orders in which every model goes through each data set.",
    )


def run(args: argparse.Namespace) -> None:
    """Run the paper's study on the data sets that can be found, and write the output folder."""
    notes, models = [], args.models or [*published.METHODS, *_OURS]
    try:
        check_ready(models)
    except MissingExtraError as error:
        if args.models:
            raise
        models.remove("obht")  # It is the only one that needs an extra of its own.
        check_ready(models)
        notes.append(f"obht is left out: {error.worded(Option.as_flag)}")
    remedy = f"`ovig datasets -o {args.data}` builds the sets"
    if not args.data.is_dir():
        raise DataError(f"{args.data} is not a folder", remedy)
    found = design.find_paper_sets(args.data)
    if not found:
        raise DataError(
            f"none of the paper's sets, such as letter.csv.gz, is under {args.data}", remedy
        )
    if lacking := [name for name in published.EVERY_SET if name not in found]:
        notes.append(f"These sets were not found, and are left out: {', '.join(lacking)}.")
    for note in notes:
        logging.getLogger("ovig").warning("warning: %s", note)

    study = design.paper_study(
        found, models, quick=args.quick, shuffles=args.shuffles, keep_slow_models=bool(args.models)
    )
    about = f"{published.CITATION}. The paper's figure stands in brown italics under ours."
    title = f"The paper's study, reproduced{' in short' if args.quick else ''}"
    run_study(study, args, title, [about, *notes])
