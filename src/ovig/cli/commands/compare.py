"""Compare models on your own files, with the paper's protocol and tests.

Each model goes through shuffles of each file, predicting a row and then learning it. DIR gets
results.csv and report.html. After an interrupt, the same command resumes.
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
    add("files", metavar="FILE", nargs="+", help="a file, folder or URL; each must fit in memory")
    add_study_options(parser, _MODELS)
    add("--shuffles", metavar="N", type=at_least(1), default=10, help="of each file (default: 10)")
    add("--rows", metavar="N", type=at_least(1), help="use only the first N rows of a shuffle")
    add("--noise", action="store_true", help="also test with 10, 20 and 30%% of the labels wrong")
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Compare the models on the given files, and write the output folder."""
    models = args.models or _MODELS.split(",")
    check_ready(models)
    datasets = named_datasets(args.files, reading_options(args))
    study = comparison_study(datasets, models, args.shuffles, args.rows, args.noise)
    note = "Each model met the same shuffles of each set, and predicted a row before learning it."
    run_study(study, args, "Online classifiers compared", [note])
