"""Rows without labels: the options of `learn` for them, and reading a pool."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ovig.cli.options.reading_options import batches, open_input

if TYPE_CHECKING:
    from ovig.model.model import Model
    from ovig.reading import Batch


def add_unlabelled_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("unlabelled rows").add_mutually_exclusive_group().add_argument
    add(
        "--unlabelled",
        metavar="FILE",
        action="append",
        help="then guess these rows' classes, and count them at a low weight, in place of any "
        "earlier guesses",
    )
    add("--drop-unlabelled", action="store_true", help="with --resume, drop the earlier guesses")


def apply_unlabelled(model: "Model", args: argparse.Namespace, had_guesses: bool) -> None:
    """Do as the options say, once the labelled rows are learned."""
    from ovig.labelling.self_training import drop_unlabelled, learn_unlabelled

    log = logging.getLogger("ovig")
    if args.unlabelled:
        rows = learn_unlabelled(model, pool_batches(args.unlabelled, args, model, sql=None))
        log.info("%s rows are model-labelled", f"{rows:,}")
    elif args.drop_unlabelled:
        drop_unlabelled(model)
    elif had_guesses and not model.state.guesses:
        log.info("the labels have outgrown the model-labelled rows: renew those with --unlabelled")


def pool_batches(
    paths: Sequence[str], args: argparse.Namespace, model: "Model", **more: Any
) -> Iterator["Batch"]:
    """The rows of these files, read as for a prediction. `more` is for `read`."""
    if paths:
        yield from batches(open_input(paths, args, model, labelled=False, **more), args)
