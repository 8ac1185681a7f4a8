"""Add models that were learned apart, giving the model of all their rows."""

import argparse
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ovig.cli.learn import expand
from ovig.cli.outputs import add_output_options, write_model
from ovig.errors import DataError, SettingError

if TYPE_CHECKING:
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+", help="a model file or a quoted glob")
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.model.algebra import merge

    write_model(args, lambda: combine(merge, expand(args.models)))


def combine(operation: "Callable[[Model, Model], Model]", paths: Sequence[str]) -> "Model":
    """Apply `operation` from left to right, with only two of the models open at a time."""
    from ovig.model.file import load_model

    result = load_model(paths[0])
    for path in paths[1:]:
        other = load_model(path)
        try:
            result = operation(result, other)
        except (DataError, SettingError) as error:
            raise DataError(f"cannot {operation.__name__} {path}: {error}") from error
    return result
