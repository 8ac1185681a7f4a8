"""Compare several kinds of model on your own files, with significance tests.

Each model goes through each file in several random orders, and predicts each row before it learns
that row. The output folder gets results.csv and report.html. If the command is interrupted, run it
again to continue. This needs the `study` extra.

Example:

    ovig compare first.csv second.csv --models lossless,gaussian -o comparison
"""

import argparse

from ovig.cli.options.reading_options import add_reading_options, reading_options
from ovig.cli.options.study_options import add_study_options, run_study
from ovig.cli.options.value_types import at_least
from ovig.paper.study.design import comparison_study, named_datasets
from ovig.paper.study.folder import check_ready

_MODELS = "lossless,gaussian,ovig,onbg,arow,scw,ogd,pa"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add(
        "files",
        metavar="FILE",
        nargs="+",
        help="A data set, as a file, a folder, or a database URL with --sql. Each must fit in "
        "memory.",
    )
    add_study_options(parser, _MODELS)
    add(
        "--shuffles",
        metavar="N",
        type=at_least(1),
        default=10,
        help="The number of random orders in which to go through each data set (default: 10).",
    )
    add(
        "--rows",
        metavar="N",
        type=at_least(1),
        help="Use only the first N rows of each random order.",
    )
    add(
        "--noise",
        action="store_true",
        help="Also test the models with 10, 20 and 30%% of the training labels made wrong.",
    )
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Compare the models on the given files, and write the output folder."""
    models = args.models or _MODELS.split(",")
    check_ready(models)
    datasets = named_datasets(args.files, reading_options(args))
    study = comparison_study(datasets, models, args.shuffles, args.rows, args.noise)
    note = (
        "Each data set (or “set”) was shuffled into several random orders. Every model went "
        "through the same shuffles, and predicted each row before it learned that row. A model's "
        "error is the share of those predictions that were wrong."
    )
    run_study(study, args, "Online classifiers compared", [note])
