"""Compare models on your own files, with the paper's protocol and tests.

Each model goes through shuffles of each file, predicting a row and then learning it. DIR gets
results.csv and report.html. After an interrupt, the same command resumes.
"""

import argparse

from ovig.cli.options.reading_options import add_reading_options, reading_options
from ovig.cli.options.study_options import add_study_options, check_ready, conduct
from ovig.cli.options.value_types import at_least

_MODELS = "lossless,gaussian,ovig,onbg,arow,scw,ogd,pa"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="a file, folder or URL; each must fit in memory")
    add_study_options(parser, _MODELS)
    add("--shuffles", metavar="N", type=at_least(1), default=10, help="of each file (default: 10)")
    add("--rows", metavar="N", type=at_least(1), help="use only the first N rows of a shuffle")
    add("--noise", action="store_true", help="also test with 10, 20 and 30%% of the labels wrong")
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.paper.study.plans import NOISE_LEVELS, Effort, Plan, named_datasets
    from ovig.paper.study.runs import FOLDS

    models = args.models or _MODELS.split(",")
    check_ready(models)
    datasets = named_datasets(args.files, reading_options(args))
    plan = Plan(
        Effort(args.shuffles, args.rows).runs(datasets, models),
        Effort(FOLDS, args.rows).runs(datasets, models, NOISE_LEVELS) if args.noise else (),
    )
    note = "Each model met the same shuffles of each set, and predicted a row before learning it."
    conduct(plan, args, "Online classifiers compared", [note])
