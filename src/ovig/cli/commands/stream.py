"""Predict rows from standard input as they arrive, and learn the labelled ones.

It reads CSV or JSON Lines, and writes one line for each row. The model is saved periodically, at
the end of the input, on SIGTERM or Ctrl-C, and when the output is closed.

Example:

    ovig stream model.ovig --target species < rows.csv
"""

import argparse
import logging
import signal
import sys

from ovig.cli.options.live_options import add_live_options, in_service, seconds
from ovig.cli.options.reading_options import add_reading_options, reading_options
from ovig.cli.options.value_types import at_least
from ovig.errors import SettingError
from ovig.reading.options import Options
from ovig.serving.live_columns import with_id
from ovig.serving.stream.answer_lines import StreamAnswers
from ovig.serving.stream.pipe import open_pipe
from ovig.serving.stream.replay import Replay
from ovig.serving.stream.running_error import Progress
from ovig.serving.stream.session import Session


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        "--multiline",
        action="store_true",
        help="Allow line breaks inside quoted CSV cells. A row is then read only when its "
        "closing quote has arrived.",
    )
    add = parser.add_argument_group("output").add_argument
    add(
        "--proba",
        action="store_true",
        help="Add a field called probabilities, which is a JSON object with the probability of "
        "each class.",
    )
    add(
        "--keep",
        metavar="COLS",
        action="append",
        help="Copy these columns to the output, and do not use them as features.",
    )
    add("--json", action="store_true", help="Write JSON Lines, even if the input is CSV.")
    add(
        "--report-seconds",
        metavar="S",
        type=seconds,
        default=10.0,
        help="Print the row counts and the error rate on standard error every S seconds "
        "(default: 10).",
    )
    add = parser.add_argument_group("replaying").add_mutually_exclusive_group().add_argument
    add(
        "--replay",
        action="store_const",
        const=1,
        dest="replay_from",
        help="The input is being sent again from its first row, as after a crash. Skip the "
        "rows that MODEL has already processed.",
    )
    add(
        "--replay-from",
        metavar="ROW",
        type=at_least(1),
        help="Like --replay, for input that is being sent again from row ROW, counted from 1.",
    )
    add_live_options(parser, checkpoint_seconds=30.0)
    add_reading_options(parser, live=True)


def run(args: argparse.Namespace) -> None:
    """Answer the lines of standard input until it ends, the output closes or a signal comes."""
    if sys.stdin is None or sys.stdout is None:
        raise SettingError("standard input and output must be open")
    if args.read_only and args.replay_from:
        raise SettingError("a read-only stream keeps no position, so it cannot replay")
    with (
        open_pipe(sys.stdin.fileno(), sys.stdout.fileno(), args.multiline) as pipe,
        in_service(args, durable=False) as (service, replica),
    ):
        model, progress = service.model, Progress(service, args.report_seconds)
        options = with_id(Options(**reading_options(args), keep=args.keep), args.id, model.schema)
        answers = StreamAnswers(args.json or options.format == "jsonl", args.proba)
        session = Session(service, options, answers, progress, replica)
        session.serve(pipe, Replay(model, args.replay_from))
    if model.position.rows and not replica:
        logging.getLogger("ovig").info("%s is saved at row %d", args.path, model.position.rows)
    if pipe.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if pipe.error and not isinstance(pipe.error, BrokenPipeError):
        raise pipe.error
