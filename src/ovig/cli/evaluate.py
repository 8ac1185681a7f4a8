"""Measure a model on a file: predict each row, then learn it."""

import argparse
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ovig.cli.inputs import add_reading_options, batches, open_input
from ovig.cli.model_options import add_model_options, new_model
from ovig.cli.outputs import add_json_option, print_json
from ovig.cli.values import at_least
from ovig.errors import DataError

if TYPE_CHECKING:
    from ovig.evaluation.prequential import Labelled
    from ovig.reading import Reader


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="labelled rows, or - for standard input")
    add("--shuffle", metavar="SEED", type=at_least(0), help="shuffle the rows first, in memory")
    add("--folds", metavar="K", type=at_least(2), help="cross-validate instead, learning once")
    add("--top-k", metavar="K", type=at_least(1), default=5, help="report up to top-K (default: 5)")
    add_json_option(parser)
    add_model_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.cli.evaluation_report import print_evaluation
    from ovig.evaluation.folds import cross_validate
    from ovig.evaluation.prequential import run_prequential

    model, reader = new_model(args), open_input(args.file, args)
    if args.folds:
        # Folds go through the rows twice, and a pipe can be read only once.
        again = reader.size is not None and args.shuffle is None
        first = _rows(reader, args) if again else list(_rows(reader, args))
        second = _quietly(reader) if again else first
        result, errors = cross_validate(model, first, second, args.folds, top_k=args.top_k)
        more = {"folds": args.folds, "fold_errors": errors}
    else:
        result, more = run_prequential(model, _rows(reader, args), top_k=args.top_k), {}
    if args.json:
        print_json({"model": model.name} | result.to_dict() | more)
    else:
        print_evaluation(model.name, result, more.get("fold_errors"))


def _rows(reader: "Reader", args: argparse.Namespace) -> "Iterable[Labelled]":
    from ovig.evaluation.prequential import shuffled
    from ovig.reading.batch import join

    if args.shuffle is None:
        for table, labels in batches(reader, args):
            yield table, labels
    elif parts := list(batches(reader, args)):
        table, labels = join(parts)
        del parts
        yield shuffled(table, labels, args.shuffle)
    if not reader.rows:
        raise DataError(f"{reader.name} has no labelled rows")


def _quietly(reader: "Reader") -> "Iterable[Labelled]":
    """A second reading, whose warnings have all been given."""
    with warnings.catch_warnings(action="ignore"):
        for table, labels in reader:
            yield table, labels
