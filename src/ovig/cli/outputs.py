"""What the commands that write a model or a summary share."""

import argparse
import hashlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ovig.cli.values import at_least
from ovig.errors import DataError, ModelFileError, SettingError
from ovig.wording import counted, listed

if TYPE_CHECKING:
    from ovig.model.model import Model

_MOST_LINES = 30


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    parser.add_argument(
        "--min-class-rows",
        metavar="N",
        type=at_least(1),
        help="refuse to save a model with a smaller class, whose sums could give its rows away",
    )
    add_json_option(parser)


def write_model(
    args: argparse.Namespace,
    make: "Callable[[], Model]",
    before_commit: Callable[[Path], None] | None = None,
    *,
    erased_from: str | None = None,
) -> None:
    """Save what `make` gives. The lock comes first, because `make` may read that very file.

    Drafts that a killed writer left beside `erased_from` hold the erased rows, so they go too.
    """
    from ovig.model.file import holds_other_data, save_model
    from ovig.model.lock import writing

    path = args.output
    if path == "-":
        raise SettingError("a model cannot go to standard output: give -o a file name")
    if holds_other_data(Path(path)):
        raise SettingError(f"{path} is not a model file, and -o would overwrite it")
    with writing(path):
        model = make()
        _check_class_sizes(model, getattr(args, "min_class_rows", None) or 0)
        save_model(model, path, before_commit=before_commit)
    if erased_from is not None:
        with suppress(ModelFileError), writing(erased_from):  # Else a live writer has cleared them.
            pass
    rows, classes = counted(model.rows, "row"), counted(len(model.labels), "class", "es")
    told = f"{rows}, {classes}, {counted(len(model.order), 'column')}"
    logging.getLogger("ovig").info("saved %s: %s, %s", path, model.name, told)
    if args.json:
        facts = {"file": path, "model": model.name, "rows": model.rows, "classes": model.labels}
        _print_after_saving(facts)


def _check_class_sizes(model: "Model", least: int) -> None:
    sizes = zip(model.labels, model.counts.tolist(), strict=True)
    if small := {label: rows for label, rows in sizes if 0 < rows < least}:
        raise DataError(
            f"nothing is saved: the statistics of {listed(small)} could give their rows away, with "
            f"as few as {min(small.values()):g} where --min-class-rows asks for {least:,}"
        )


def _print_after_saving(facts: dict[str, Any]) -> None:
    """A failure's status would say that nothing has changed, and a retry would count rows twice."""
    try:
        print(json.dumps(facts), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or it fails again at exit.
        told = "warning: %s is saved, but the summary cannot be written: %s"
        logging.getLogger("ovig").warning(told, facts["file"], error.strerror)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_rows(rows: Iterable[Sequence[Any]], *, numeric_from: int = 1) -> None:
    """Print aligned columns. Those from `numeric_from` on are aligned to the right."""
    cells = [[_visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(width) if j < numeric_from else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def print_listing(
    header: Sequence[str], rows: Sequence[Sequence[Any]], numeric_from: int = 1
) -> None:
    """Print a table after a blank line, cut short if it is long."""
    print()
    print_rows([header, *rows[:_MOST_LINES]], numeric_from=numeric_from)
    if len(rows) > _MOST_LINES:
        print(f"and {len(rows) - _MOST_LINES:,} more, which --json lists")


def _visible(text: str) -> str:
    """A name from a file must not break a line or steer the terminal."""
    return text if text.isprintable() else repr(text)
