"""The `ovig` command: parsing its arguments, running a subcommand, and reporting errors."""

import argparse
import gc
import importlib
import logging
import sys
import warnings
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from typing import NoReturn

from ovig import __version__
from ovig.cli.output.printing import discard_stdout
from ovig.errors import DataWarning, Option, OvigError, Problem, SettingError
from ovig.wording import without_password

# Each command is a module of `ovig.cli.commands`, whose docstring starts with this summary.
# Importing one loads NumPy and numba, which `ovig --help` and `ovig --version` must not wait for.
COMMANDS = {
    "learn": "Train a model on files in one pass, and save it.",
    "predict": "Predict the class of each row of a file.",
    "evaluate": "Estimate how well a kind of model does on your data.",
    "score": "Evaluate a saved model on labelled rows, without learning them.",
    "drift": "Find the columns in which new rows differ from a model's training data.",
    "inspect": "Show what a file holds, and what can be learned from it.",
    "export": "Write only a model's predictor, as a .ovig or ONNX file for production.",
    "merge": "Combine separately trained models, or sites' shares, into one model.",
    "subtract": "Remove the rows of some models from another model.",
    "unlearn": "Erase rows from a model, as if they had never been learned.",
    "edit": "Change a model's columns, classes or settings, without the training data.",
    "diff": "Check whether two models are the same, and show where they differ.",
    "plan": "Draft the public plan of a study across sites, from pilot rows.",
    "keys": "Create a site's pair of keys, for studies with masked shares.",
    "share": "Turn a site's rows into the one file that it sends to the coordinator.",
    "serve": "Serve a model over HTTP, where it predicts and goes on learning.",
    "stream": "Predict rows from standard input as they arrive, and learn the labelled ones.",
    "suggest": "Choose the unlabelled rows that are most worth labelling next.",
    "compile": "Compile the numerical code now, so that a later first run starts quickly.",
    "compare": "Compare several kinds of model on your own files, with significance tests.",
    "reproduce": "Repeat the experiments of the paper that ovig is based on.",
    "datasets": "Download and prepare the data sets for `ovig reproduce`.",
}
_BAD_DATA, _BAD_USAGE, _INTERRUPTED = 1, 2, 130


class _Formatter(argparse.HelpFormatter):
    """A help formatter that keeps paragraphs apart, and does not wrap indented examples."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        fill = super()._fill_text
        paragraphs = text.strip("\n").split("\n\n")
        return "\n\n".join(p if p.startswith(" ") else fill(p, width, indent) for p in paragraphs)


class _Parser(argparse.ArgumentParser):
    """A parser that reports bad usage in one line, and hides any password in it."""

    def error(self, message: str) -> NoReturn:
        message = without_password(message)
        self.exit(_BAD_USAGE, f"{self.prog}: error: {message} (see '{self.prog} --help')\n")


def build_parser(wanted: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """Return a parser that lists every command, but imports and can run only those `wanted`."""
    parser = _Parser(
        prog="ovig",
        description="Train classifiers that learn each row once, and still give the model that "
        "batch training would. Models can be merged, and rows can be erased from them.",
        epilog="To try ovig on your data, run `ovig evaluate FILE`. To see the options of a "
        "command, run `ovig COMMAND --help`.",
    )
    parser.add_argument("--version", action="version", version=f"ovig {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        # Without abbreviations, a new option can never break an old command line.
        command = subparsers.add_parser(
            name, help=summary, allow_abbrev=False, formatter_class=_Formatter
        )
        if name in wanted:
            module = importlib.import_module(f"ovig.cli.commands.{name}")
            command.description = module.__doc__
            module.configure(command)
            command.add_argument(
                "-q",
                "--quiet",
                action="store_true",
                help="Print only warnings and errors on standard error.",
            )
            command.set_defaults(run=module.run)
    return parser


def program() -> NoReturn:
    """Run `main` as the whole process, and exit with its status."""
    # Loading numba makes many lasting objects. Searching them for cycles, as they are made and
    # again at exit, would take a quarter of a short run.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if isinstance(sys.stdout, TextIOWrapper):
        # As on standard error: a label that the terminal's encoding lacks is written as \u732b.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    # Only the command that is named need be imported.
    named = [word for word in words if word in COMMANDS][:1]
    status = 0
    try:
        # Importing the command takes long enough to be interrupted.
        args = build_parser(named).parse_args(words)
        with _messages_on_stderr(args.quiet):
            status = args.run(args) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        discard_stdout()  # The reader has all that it wants, as with `| head`.
    except OvigError as error:
        status = _BAD_USAGE if isinstance(error, SettingError) else _BAD_DATA
        return _fail(error.worded(Option.as_flag), status)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}", _BAD_DATA)
    except MemoryError:
        return _fail("out of memory: try fewer columns or classes, or no --shuffle", _BAD_DATA)
    except KeyboardInterrupt:
        return _fail("interrupted", _INTERRUPTED)
    return status


def _fail(message: str, status: int) -> int:
    """Print an error as one line, and return `status`."""
    print("ovig: error:", *without_password(message).splitlines(), file=sys.stderr)
    return status


@contextmanager
def _messages_on_stderr(quiet: bool) -> Iterator[None]:
    """Within the block, show the log and each warning as plain lines, with remedies as flags."""
    log, handler = logging.getLogger("ovig"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("ovig: %(message)s"))

    def show(message: Warning | str, *_: object, **__: object) -> None:
        text = message.worded(Option.as_flag) if isinstance(message, Problem) else message
        log.warning("warning: %s", text)

    level = log.level
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", DataWarning)
            warnings.showwarning = show
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
