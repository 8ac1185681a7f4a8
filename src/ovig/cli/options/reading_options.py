"""The options that say how to read a file, and reading with progress, for every command."""

import argparse
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ovig.model.model import Model
    from ovig.reading import Reader

_OPTIONS = (
    *("target", "ignore", "categorical", "missing", "header", "format", "delimiter"),
    *("encoding", "decimal", "dates", "sheet", "on_error", "sql"),
)
FILE_HELP = "a file, a folder, a quoted glob, a URL with --sql, or - for standard input"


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
    add("--sql", metavar="QUERY", help="read this query; FILE is a database's URL or a SQLite file")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The user's options as keyword arguments of `read`. They can be pickled."""
    given = {name: value for name in _OPTIONS if (value := getattr(args, name, None)) is not None}
    if text := getattr(args, "text", None):  # Free text is a string column, whatever it looks like.
        given["categorical"] = [*given.get("categorical", ()), *text]
    return given


def open_input(
    paths: str | Sequence[str], args: argparse.Namespace, model: Any = None, **more: Any
) -> "Reader":
    """Open rows as the options say, and as `model`'s own were read. `more` is for `read`."""
    from ovig.errors import SettingError
    from ovig.reading import read

    paths = [paths] if isinstance(paths, str) else list(paths)
    if "-" in paths and sys.stdin.isatty():
        raise SettingError("- stands for standard input, but nothing is piped in")
    return read(paths, like=model, **(reading_options(args) | more))


def learn_input(model: "Model", paths: Sequence[str], args: argparse.Namespace) -> str:
    """Learn the rows, heeding any --once, --jobs or --scheduler. Gives their name."""
    from ovig.jobs.intake import Intake

    reader, given = open_input(paths, args, model), vars(args)
    intake = Intake(model, reader, once=given.get("once", False))
    if given.get("scheduler") or given.get("jobs", 1) > 1:
        from ovig.cluster.files import learn_on_workers

        learn_on_workers(intake, args.jobs, args.scheduler)
    else:
        for batch in batches(reader, args, intake.batches()):
            intake.learn(batch)
    intake.finish()
    return reader.name


def batches(
    reader: "Reader", args: argparse.Namespace, chosen: Iterable[Any] | None = None
) -> Iterator[Any]:
    """The reader's batches, or those `chosen` of them, with progress on a terminal.

    A line says what was understood, and another follows whenever that changes.
    """
    log, told, last = logging.getLogger("ovig"), set(), None

    def tell(file: Any) -> None:
        if (understood := (summary := file.summary()).removeprefix(file.name)) not in told:
            told.add(understood)
            log.info(summary)

    if len(reader.files) > 1:
        log.info("reading %s files", f"{len(reader.files):,}")
    bar = None if getattr(args, "quiet", False) else _progress_bar(reader)
    try:
        for batch in reader if chosen is None else chosen:
            if reader.file is not last and reader.file.rows:
                tell(last := reader.file)
            yield batch
            if bar is not None:
                bar.set_postfix_str(f"{reader.rows:,} rows", refresh=False)
                bar.update(reader.bytes_read - bar.n)
    finally:
        if bar is not None:
            bar.close()
    if last is not None:  # A column that began empty may have shown its kind.
        tell(last)


def _progress_bar(reader: "Reader") -> Any:
    if not sys.stderr.isatty():
        return None
    from tqdm import tqdm

    return tqdm(total=reader.size, unit="B", unit_scale=True, leave=False, delay=0.5)
