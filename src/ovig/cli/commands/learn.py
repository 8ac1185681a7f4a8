"""Learn files in one pass, and save the model."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from ovig.cli.options.model_options import add_model_options, new_model, resumed_model
from ovig.cli.options.pool_options import add_unlabelled_options, apply_unlabelled
from ovig.cli.options.reading_options import FILE_HELP, add_reading_options, learn_input
from ovig.cli.options.value_types import at_least
from ovig.cli.output.saving import add_output_options, write_model
from ovig.errors import DataError, SettingError

if TYPE_CHECKING:
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="*", help=FILE_HELP)
    add_output_options(parser)
    add("--resume", action="store_true", help="add to the model that -o names, if there is one")
    add(
        "--once",
        action="store_true",
        help="skip a source that the model has, and refuse an overlap",
    )
    where = parser.add_mutually_exclusive_group().add_argument
    where("--jobs", metavar="N", type=at_least(1), default=1, help="learn in N local processes")
    where("--scheduler", metavar="ADDRESS", help="learn on a Dask cluster that can read the files")
    add_unlabelled_options(parser)
    add_model_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    if not (args.files or (args.resume and (args.unlabelled or args.drop_unlabelled))):
        raise SettingError("name a FILE to learn, or give --resume with --unlabelled")
    if args.once and not args.resume and Path(args.output).exists():
        raise SettingError(
            f"--once would replace {args.output}: pass --resume, or remove that file"
        )
    write_model(args, lambda: _learn(args), afresh=not args.resume)


def _learn(args: argparse.Namespace) -> "Model":
    from ovig.evaluation.columns.identifiers import warn_of_identifiers
    from ovig.reading.paths import expand_pattern

    for pattern in {*(args.unlabelled or ())} - {"-"}:
        expand_pattern(pattern)  # A missing file stops the work before it starts.
    resuming = args.resume and (Path(args.output).exists() or not args.files)
    if args.resume and not resuming:
        logging.getLogger("ovig").info("%s does not exist yet: starting a new model", args.output)
    model = resumed_model(args.output, args) if resuming else new_model(args)
    had_guesses = model.state.guesses is not None
    name = learn_input(model, args.files, args) if args.files else args.output
    if not model.rows:
        raise DataError(f"there is no labelled row to learn in {name}")
    warn_of_identifiers(model)
    apply_unlabelled(model, args, had_guesses)
    return model
