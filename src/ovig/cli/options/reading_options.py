"""The options that say how to read a file, and opening files as they say."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from typing import Any

from ovig.errors import SettingError
from ovig.jobs.progress import batches_with_progress
from ovig.model.model import Model
from ovig.reading import Batch, Options, Reader, read

# --keep is each command's own, and need not apply to all the files that the command reads.
_OPTIONS = [field.name for field in fields(Options) if field.name != "keep"]
FILE_HELP = (
    "Give a file, a folder, a quoted glob pattern, - for standard input, or with --sql the URL "
    "of a database."
)


def add_cell_options(add: Callable[..., object]) -> None:
    """Add --categorical and --missing. `add` is the `add_argument` of a parser or a group."""
    add(
        "--categorical",
        metavar="COLS",
        action="append",
        help="Read these columns as categories, even if they hold numbers.",
    )
    add(
        "--missing",
        metavar="MARK",
        action="append",
        help="Also treat this text, such as -999, as a missing value. You can repeat this option.",
    )


def add_keep_option(add: Callable[..., object]) -> None:
    """Add --keep. `add` is the `add_argument` of a parser or a group."""
    add(
        "--keep",
        metavar="COLS",
        action="append",
        help="Copy these input columns, such as an ID, to the output.",
    )


def add_reading_options(parser: argparse.ArgumentParser, *, live: bool = False) -> None:
    """Add the reading options. With `live`, add only those that suit lines that come one by one."""
    group = parser.add_argument_group(
        "reading the input",
        "ovig detects the format and layout of its input, so you need these options only to "
        "override that. COL is a column's name, or its position counted from 1. COLS is one or "
        "more columns, such as id,name or 3-7.",
    )
    add = group.add_argument
    add(
        "--target",
        metavar="COL",
        help="The column that holds the labels (default: the model's target, or else the last "
        "column).",
    )
    add(
        "--ignore",
        metavar="COLS",
        action="append",
        help="Leave these columns out of the features, as you would an identifier.",
    )
    add_cell_options(add)
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="Say whether the first row holds the column names.",
    )
    formats = "csv or jsonl" if live else "csv, arff, libsvm, jsonl, parquet, xlsx or npy"
    add("--format", help=f"The format of the input: {formats}.")
    add(
        "--delimiter",
        metavar="CHAR",
        help="The separator between CSV cells: one character, 'tab', or 'space' for any run of "
        "spaces.",
    )
    add("--encoding", metavar="NAME", help="The text encoding, such as cp1251 or shift-jis.")
    add("--decimal", metavar="MARK", help="The decimal mark in numbers: 'point' or 'comma'.")
    add(
        "--dates",
        choices=["day-first", "month-first"],
        help="How to read an ambiguous date such as 01/02/2024.",
    )
    if live:
        return
    add("--sheet", help="The sheet of an Excel workbook, by name or position.")
    add(
        "--on-error",
        choices=["stop", "skip"],
        help="Whether to stop at a row that cannot be read, or to skip it (default: stop).",
    )
    add(
        "--sql",
        metavar="QUERY",
        help="Read the result of this SQL query. The input is then the URL of a database, or a "
        "SQLite file. This needs the `sql` extra.",
    )


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the reading options that the user gave, as keyword arguments of `read`."""
    given = {name: value for name in _OPTIONS if (value := getattr(args, name, None)) is not None}
    if text := getattr(args, "text", None):  # Free text is a string column, whatever it looks like.
        given["categorical"] = [*given.get("categorical", ()), *text]
    return given


def check_stdin(paths: Sequence[str]) -> None:
    """Refuse to wait for rows from a terminal."""
    if "-" in paths and sys.stdin.isatty():
        raise SettingError("- stands for standard input, but nothing is piped in")


def open_input(paths: Sequence[str], args: argparse.Namespace, model: Model, **more: Any) -> Reader:
    """Open files as the options say, and as the model's own were read. `more` goes to `read`."""
    check_stdin(paths)
    return read(paths, like=model, **(reading_options(args) | more))


def input_batches(
    paths: Sequence[str], args: argparse.Namespace, model: Model, **more: Any
) -> Iterator[Batch]:
    """Return the batches of files that are read by the options and by the model's schema.

    They report progress as they are read. `more` has further keyword arguments of `read`.
    """
    return batches_with_progress(open_input(paths, args, model, **more))
