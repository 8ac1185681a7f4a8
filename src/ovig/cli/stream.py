"""Answer rows from standard input as they come, and learn those that have a label.

Reads CSV or JSON Lines, and writes one line for each row. MODEL is made or resumed, and is saved
now and then, at the end of the input, on SIGTERM or Ctrl-C, and when the output closes.
"""

import argparse
import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ovig.cli.decision_options import add_decision_options, apply_decision
from ovig.cli.inputs import add_reading_options, reading_options
from ovig.cli.model_options import add_model_options, new_model, resumed_model
from ovig.cli.values import at_least, number
from ovig.errors import SettingError

if TYPE_CHECKING:
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="MODEL", help="the model's file, made if it is not there")
    parser.add_argument("--multiline", action="store_true", help=_MULTILINE)
    add = parser.add_argument_group("output").add_argument
    add("--proba", action="store_true", help="add probabilities, an object with every class")
    add("--keep", metavar="COLS", action="append", help="copy these, and do not learn from them")
    add("--json", action="store_true", help="answer in JSON Lines, even to CSV")
    add("--window", metavar="N", type=at_least(1), default=1000, help=_WINDOW)
    add("--report-seconds", metavar="S", type=_seconds, default=10.0, help=_REPORT)
    group = parser.add_argument_group("saving and replaying")
    add = group.add_argument
    add("--checkpoint-rows", metavar="N", type=at_least(1), default=100_000, help=_ROWS)
    add("--checkpoint-seconds", metavar="S", type=_seconds, default=30.0, help=_SECONDS)
    add = group.add_mutually_exclusive_group().add_argument
    add("--replay", action="store_const", const=1, dest="replay_from", help=_REPLAY)
    add("--replay-from", metavar="ROW", type=at_least(1), help="the same, for input from row ROW")
    add_model_options(parser)
    add_decision_options(parser)
    add_reading_options(parser, live=True)


_MULTILINE = "quoted CSV cells may hold line breaks: wait for each closing quote"
_WINDOW = "the labelled rows that the rolling error covers (default: 1000)"
_REPORT = "how often to report it on standard error (default: 10)"
_ROWS = "save after this many rows (default: 100000)"
_SECONDS = "and at most this long after a row (default: 30)"
_REPLAY = "the input starts over: pass over the rows that MODEL has taken in"


def _seconds(text: str) -> float:
    if (seconds := number(text)) <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return seconds


def run(args: argparse.Namespace) -> None:
    from ovig.cli.stream_answers import StreamAnswers
    from ovig.model.lock import writing
    from ovig.reading.options import Options
    from ovig.streaming.checkpoints import Checkpoints, Replay
    from ovig.streaming.pipe import opened
    from ovig.streaming.progress import Progress
    from ovig.streaming.session import Session

    if sys.stdin is None or sys.stdout is None:
        raise SettingError("standard input and output must be open")
    options = Options(**reading_options(args), keep=args.keep or ())
    ends = sys.stdin.fileno(), sys.stdout.fileno()
    with writing(args.path), opened(*ends, args.multiline) as pipe:
        model = _model(args)
        answers = StreamAnswers(args.json or options.format == "jsonl", args.proba)
        session = Session(model, options, answers, Progress(args.window, args.report_seconds))
        checkpoints = Checkpoints(model, args.path, args.checkpoint_rows, args.checkpoint_seconds)
        session.serve(pipe, checkpoints, Replay(model, args.replay_from))
    if model.position:
        logging.getLogger("ovig").info("%s is saved at row %d", args.path, model.position)
    if pipe.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if pipe.error and not isinstance(pipe.error, BrokenPipeError):
        raise pipe.error


def _model(args: argparse.Namespace) -> "Model":
    resuming = Path(args.path).exists()
    model = resumed_model(args.path, args) if resuming else new_model(args)
    apply_decision(model, args)
    told = f"resuming at row {model.position + 1}" if resuming else "starting"
    logging.getLogger("ovig").info("%s (%s): %s", args.path, model.name, told)
    return model
