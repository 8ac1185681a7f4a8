"""The `ovig` command: parsing its arguments, running a subcommand, and reporting errors."""

import argparse
import gc
import importlib
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from typing import NoReturn

from ovig import __version__
from ovig.cli.output.printing import discard_stdout
from ovig.errors import DataWarning, Option, OvigError, Problem, SettingError
from ovig.wording import without_password

COMMANDS = (
    *("evaluate", "learn", "predict", "inspect", "merge", "subtract", "unlearn", "stream"),
    *("serve", "score", "drift", "edit", "diff", "suggest"),
    *("compile", "compare", "reproduce", "datasets"),
)
_BAD_DATA, _BAD_USAGE, _INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    """A parser that reports bad usage in one line, and hides any password in it."""

    def error(self, message: str) -> NoReturn:
        message = without_password(message)
        self.exit(_BAD_USAGE, f"{self.prog}: error: {message} (see '{self.prog} --help')\n")


def build_parser(commands: Sequence[str] = COMMANDS) -> argparse.ArgumentParser:
    """Return the parser of these subcommands, which are modules of `ovig.cli.commands`."""
    parser = _Parser(
        prog="ovig",
        description="Lossless online classification: see each row once, end with the batch model.",
        epilog="Start with: ovig evaluate FILE. For a command's options: ovig COMMAND --help.",
    )
    parser.add_argument("--version", action="version", version=f"ovig {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in commands:
        module = importlib.import_module(f"ovig.cli.commands.{name}")
        about = module.__doc__ or ""
        # Without abbreviations, a new option can never break an old command line.
        command = subparsers.add_parser(
            name, help=about.partition("\n")[0], description=about, allow_abbrev=False
        )
        module.configure(command)
        command.add_argument("-q", "--quiet", action="store_true", help="only warnings and errors")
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
    args = build_parser(words[:1] if words and words[0] in COMMANDS else COMMANDS).parse_args(words)
    status = 0
    with _messages_on_stderr(args.quiet):
        try:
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
