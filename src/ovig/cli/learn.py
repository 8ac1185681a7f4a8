"""Learn files in one pass, and save the model."""

import argparse
import glob
import logging
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ovig.cli.inputs import add_reading_options, batches, open_input, reading_options
from ovig.cli.model_options import add_model_options, new_model, resumed_model
from ovig.cli.outputs import add_output_options, write_model
from ovig.cli.values import at_least
from ovig.errors import DataError, DataWarning

if TYPE_CHECKING:
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="a file, a quoted glob, or - for standard input")
    add_output_options(parser)
    add("--resume", action="store_true", help="add to the model that -o names, if there is one")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--jobs", metavar="N", type=at_least(1), default=1, help="learn in N local processes")
    where("--scheduler", metavar="ADDRESS", help="learn on a Dask cluster that can read the files")
    add_model_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    write_model(args, lambda: _learn(args))


def _learn(args: argparse.Namespace) -> "Model":
    paths = expand(args.files)
    resuming = args.resume and Path(args.output).exists()
    if args.resume and not resuming:
        logging.getLogger("ovig").info("%s does not exist yet: starting a new model", args.output)
    model = resumed_model(args.output, args) if resuming else new_model(args)
    if args.scheduler or args.jobs > 1:
        from ovig.cluster.files import learn_on_cluster

        model = learn_on_cluster(model, paths, reading_options(args), args.jobs, args.scheduler)
    else:
        learn_files(model, paths, args)
    if not model.rows:
        raise DataError(f"there is no labelled row to learn in {', '.join(args.files)}")
    return model


def learn_files(model: "Model", paths: Sequence[str], args: argparse.Namespace) -> None:
    """Learn the files in order, each read as the model's earlier ones were."""
    for path in paths:
        reader = open_input(path, args, model if model.order else None)
        for batch in batches(reader, args):
            model.learn(*batch.labelled)


def expand(patterns: Sequence[str]) -> list[str]:
    """The files that names and globs stand for. A missing one stops the work before it starts."""
    paths: list[str] = []
    for pattern in patterns:
        if Path(pattern).is_dir():
            example = Path(pattern, "**", "*.parquet")
            raise DataError(f"{pattern} is a folder: name its files, as in '{example}'")
        if pattern == "-" or Path(pattern).exists():
            paths.append(pattern)
        elif matches := sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207
            paths += matches
        else:
            raise DataError(f"{pattern}: no such file")
    seen: set[str] = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            warnings.warn(f"{path} is given again, so it counts again", DataWarning, stacklevel=1)
        seen.add(real)
    return paths
