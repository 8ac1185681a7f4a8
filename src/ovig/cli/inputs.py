"""The options that say how to read a file, and reading with progress, for every command."""

import argparse
import logging
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ovig.reading import Batch, Reader

_OPTIONS = (
    *("target", "ignore", "categorical", "missing", "header", "format", "delimiter"),
    *("encoding", "decimal", "dates", "sheet", "on_error"),
)


def add_reading_options(parser: argparse.ArgumentParser, *, live: bool = False) -> None:
    """With `live`, only the options that make sense for lines that come one by one."""
    group = parser.add_argument_group(
        "reading",
        "Each overrides a guess. COL is a name, or a position counted from 1; COLS may be "
        "several, as in id,name or 3-7.",
    )
    add = group.add_argument
    add("--target", metavar="COL", help="the column of labels (default: the last, or the model's)")
    add("--ignore", metavar="COLS", action="append", help="leave these out, such as identifiers")
    add("--categorical", metavar="COLS", action="append", help="read these as strings")
    add("--missing", metavar="MARK", action="append", help="a further mark for a gap, as in -999")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the table has a header")
    formats = "csv or jsonl" if live else "csv, arff, libsvm, jsonl, parquet, xlsx or npy"
    add("--format", help=formats)
    add("--delimiter", metavar="CHAR", help="one character, 'tab' or 'space'")
    add("--encoding", metavar="NAME", help="such as cp1251 or shift-jis")
    add("--decimal", metavar="MARK", help="'point' or 'comma'")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    if live:
        return
    add("--sheet", help="a workbook's sheet, by name or position")
    add("--on-error", choices=["stop", "skip"], help="at a row that cannot be read (default: stop)")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The user's options as keyword arguments of `read`. They can be pickled."""
    given = {name: value for name in _OPTIONS if (value := getattr(args, name, None)) is not None}
    if text := getattr(args, "text", None):  # Free text is a string column, whatever it looks like.
        given["categorical"] = [*given.get("categorical", ()), *text]
    return given


def open_input(path: str, args: argparse.Namespace, model: Any = None, **more: Any) -> "Reader":
    """Open a file as the options say, and as `model`'s own file was read. `more` is for `read`."""
    from ovig.errors import SettingError
    from ovig.reading import read

    if path == "-" and sys.stdin.isatty():
        raise SettingError("- stands for standard input, but nothing is piped in")
    return read(path, like=model, **(reading_options(args) | more))


def batches(reader: "Reader", args: argparse.Namespace) -> Iterator["Batch"]:
    """The reader's batches, with a line on what was understood, and progress on a terminal."""
    log = logging.getLogger("ovig")
    bar, told = None, None
    try:
        for batch in reader:
            if told is None:
                log.info(told := reader.summary())
                bar = None if getattr(args, "quiet", False) else _progress_bar(reader)
            yield batch
            if bar is not None:
                bar.set_postfix_str(f"{reader.rows:,} rows", refresh=False)
                bar.update(reader.bytes_read - bar.n)
    finally:
        if bar is not None:
            bar.close()
    if told not in (None, reader.summary()):  # A column that began empty has shown its kind.
        log.info(reader.summary())


def _progress_bar(reader: "Reader") -> Any:
    if not sys.stderr.isatty():
        return None
    from tqdm import tqdm

    return tqdm(total=reader.size, unit="B", unit_scale=True, leave=False, delay=0.5)
