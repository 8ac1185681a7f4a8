"""Train a model on files in one pass, and save it.

The files need not fit in memory. The model file holds exact statistics of its rows, so give it only
to people who may see those rows. To deploy the model, use `ovig export`.

Examples:

    ovig learn train.csv --target species -o model.ovig
    ovig learn more.csv -o model.ovig --resume --once
"""

import argparse
import logging
from pathlib import Path

from ovig.cli.options.model_options import add_model_options, new_model, resumed_model
from ovig.cli.options.output_options import add_output_options, report_saved, save_output
from ovig.cli.options.reading_options import (
    FILE_HELP,
    add_reading_options,
    input_batches,
    open_input,
)
from ovig.cli.options.value_types import at_least
from ovig.cluster.files import learn_on_workers
from ovig.errors import DataError, SettingError
from ovig.evaluation.columns.id_warning import warn_of_identifiers
from ovig.jobs.learning import learn_files, passing_over_empty
from ovig.labelling.self_training import drop_unlabelled, learn_unlabelled
from ovig.model.model import Model
from ovig.reading.formats.table_file import EmptyFileError
from ovig.reading.paths import expand_pattern

_log = logging.getLogger("ovig")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("files", metavar="FILE", nargs="*", help=f"The training data. {FILE_HELP}")
    add_output_options(parser)
    add(
        "--resume",
        action="store_true",
        help="Add the rows to the model that -o names, if it exists, instead of starting a new "
        "one.",
    )
    add(
        "--once",
        action="store_true",
        help="Skip a file whose rows the model has already learned, and refuse a file that it "
        "has learned only in part. Use this with --resume in jobs that may be retried.",
    )
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "--jobs",
        metavar="N",
        type=at_least(1),
        default=1,
        help="Learn in N processes on this machine (default: 1).",
    )
    where(
        "--scheduler",
        metavar="ADDRESS",
        help="Learn on the Dask cluster with this scheduler. Its workers must be able to read "
        "the files. This needs the `dask` extra.",
    )
    add = parser.add_argument_group("unlabelled rows").add_mutually_exclusive_group().add_argument
    add(
        "--unlabelled",
        metavar="FILE",
        action="append",
        help="Also learn from the unlabelled rows in this file, by guessing their classes and "
        "counting them with a low weight. The guesses replace any earlier ones.",
    )
    add(
        "--drop-unlabelled",
        action="store_true",
        help="With --resume, remove the earlier guesses from the model.",
    )
    add_model_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Learn the files into a new or resumed model, and save it."""
    if not (args.files or (args.resume and (args.unlabelled or args.drop_unlabelled))):
        raise SettingError("name a FILE to learn, or give --resume with --unlabelled")
    if args.once and not args.resume and Path(args.output).exists():
        raise SettingError(
            f"--once would replace {args.output}", "pass --resume", "remove that file"
        )
    try:
        save_output(args, lambda: _learn(args), afresh=not args.resume)
    except EmptyFileError as error:
        # A job that resumes each night may have no rows on its first.
        if not args.resume or args.unlabelled:
            raise
        _log.info("%s, so no model is saved yet", error.cause)
        report_saved(args.output, None, as_json=args.json, file=None, rows=0)


def _learn(args: argparse.Namespace) -> Model:
    """Return the model that the options ask for, with the labelled and then the unlabelled rows."""
    for pattern in set(args.unlabelled or ()) - {"-"}:
        expand_pattern(pattern)  # A missing file stops the work before it starts.
    resuming = args.resume and (Path(args.output).exists() or not args.files)
    if args.resume and not resuming:
        _log.info("%s does not exist yet: starting a new model", args.output)
    model = resumed_model(args.output, args) if resuming else new_model(args)
    had_guesses = model.state.guesses is not None
    if args.files:
        with passing_over_empty(model):
            _learn_files(model, args)
    if not model.rows:
        raise DataError(f"there is no labelled row to learn in {args.output}")
    warn_of_identifiers(model)
    if args.unlabelled:
        pool = input_batches(args.unlabelled, args, model, labelled=False, sql=None)
        _log.info("%s rows are model-labelled", f"{learn_unlabelled(model, pool):,}")
    elif args.drop_unlabelled:
        drop_unlabelled(model)
    elif had_guesses and not model.state.guesses:
        _log.info("the labels have outgrown the model-labelled rows: renew those with --unlabelled")
    return model


def _learn_files(model: Model, args: argparse.Namespace) -> None:
    """Learn the files, here or on workers. Raise `DataError` if the model still has no row."""
    reader, once = open_input(args.files, args, model), args.once
    if args.scheduler or args.jobs > 1:
        left_out = learn_on_workers(
            model, reader, once=once, jobs=args.jobs, scheduler=args.scheduler
        )
    else:
        left_out = learn_files(model, reader, once=once)
    if not model.rows:
        error = DataError if left_out else EmptyFileError
        raise error(f"there is no labelled row to learn in {reader.name}")
