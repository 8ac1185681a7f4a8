"""What `ovig stream` and `ovig serve` share: their options, and how they take up a model."""

import argparse
import csv
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ovig.cli.options.decision_options import add_decision_options, apply_decision
from ovig.cli.options.model_options import add_model_options, new_model, resumed_model
from ovig.cli.options.value_types import at_least, number
from ovig.errors import SettingError
from ovig.model.model import Model
from ovig.serving.policy import Policy
from ovig.serving.recovery import open_service
from ovig.serving.service import Service
from ovig.serving.solver import Replica, repeating
from ovig.storage.lock import writing

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def add_live_options(parser: argparse.ArgumentParser, checkpoint_seconds: float) -> None:
    """Add the shared options. `checkpoint_seconds` is the default of that option."""
    parser.add_argument(
        "path", metavar="MODEL", help="The model file. It is created if it does not exist."
    )
    add = parser.add_argument_group("labels").add_argument
    add(
        "--id",
        metavar="COL",
        help="The column that holds each row's ID. A row without a label is then stored in "
        "MODEL.sqlite, and is learned when a label with the same ID arrives.",
    )
    add(
        "--pending",
        metavar="TIME",
        type=_duration,
        default="30d",
        help="How long a stored row may wait for its label, such as 90m, 12h or 2w (default: 30d).",
    )
    add(
        "--classes",
        metavar="LABELS",
        action="extend",
        type=_labels,
        help="Accept only these labels and those that the model already has. Separate them "
        "with commas, as in ham,spam.",
    )
    add(
        "--window",
        metavar="N",
        type=at_least(1),
        default=1000,
        help="The number of recent labelled rows that the rolling metrics cover (default: 1000).",
    )
    add = parser.add_argument_group("saving").add_argument
    add(
        "--read-only",
        action="store_true",
        help="Only predict. MODEL is not locked or changed, and is reloaded whenever another "
        "process replaces it.",
    )
    add(
        "--checkpoint-rows",
        metavar="N",
        type=at_least(1),
        default=100_000,
        help="Save the model after this many rows (default: 100000).",
    )
    add(
        "--checkpoint-seconds",
        metavar="S",
        type=seconds,
        default=checkpoint_seconds,
        help="Also save the model once a change has gone unsaved for this many seconds "
        "(default: %(default)g).",
    )
    add_model_options(parser)
    add_decision_options(parser)


def seconds(text: str) -> float:
    """Parse a number of seconds above 0, as an argparse type."""
    value = number(text)
    if value <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return value


def _duration(text: str) -> float:
    """Parse a time such as 12h into seconds."""
    if not (match := re.fullmatch(r"([0-9.]+)([smhdw])", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 15m, 12h, 30d or 2w")
    return seconds(match[1]) * _UNITS[match[2]]


def _labels(text: str) -> list[str]:
    """Parse labels as a line of CSV, so that one with a comma can be quoted."""
    if not (labels := [label for label in next(csv.reader([text]), ()) if label.strip()]):
        raise argparse.ArgumentTypeError("it names no label")
    return labels


@contextmanager
def in_service(
    args: argparse.Namespace, *, durable: bool
) -> Iterator[tuple[Service, Replica | None]]:
    """Load or make the model, and yield (service, replica) while holding the lock on its file.

    The replica is None unless the service is read-only. That takes no lock, and its replica reloads
    the file whenever it changes. `durable` is True for a server, which logs and flushes every
    change, and False for a pipe.
    """
    limits = args.window, args.checkpoint_rows, args.checkpoint_seconds, args.pending
    ids, classes = args.id is not None, args.classes or ()
    policy = Policy(*limits, classes, ids, durable, args.read_only, options=vars(args))

    def load(*, is_new: bool = False) -> Model:
        model = new_model(args) if is_new else resumed_model(args.path, args, or_export=True)
        apply_decision(model, args)
        return model

    with ExitStack() as stack:
        replica = Replica(args.path, load) if args.read_only else None
        if replica:
            stack.enter_context(repeating(replica.step))
            model, doing = replica.current, "read-only"
        else:
            stack.enter_context(writing(args.path))
            is_new = not Path(args.path).exists()
            model, doing = load(is_new=is_new), "starting" if is_new else "resuming"
            try:
                model.recipe.check_unsealed("learn more rows")
            except SettingError as error:
                raise SettingError(error.cause, "pass --read-only to answer from it") from None
            if not (is_new or durable):
                doing += f" at row {model.position.rows + 1}"
        logging.getLogger("ovig").info("%s (%s): %s", args.path, model.name, doing)
        yield stack.enter_context(open_service(model, args.path, policy)), replica
