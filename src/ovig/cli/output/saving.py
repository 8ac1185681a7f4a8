"""What the commands that write a model or a summary share."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ovig.cli.options.value_types import at_least
from ovig.wording import counted

if TYPE_CHECKING:
    from ovig.model.model import Model

_MOST_LINES = 30


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_output_options(parser: argparse.ArgumentParser, *, in_place: bool = False) -> None:
    """Add the options of a command that writes a model. If it works `in_place`, -o is optional."""
    add, usual = parser.add_argument, " (default: the model itself)" * in_place
    add("-o", "--output", metavar="MODEL", required=not in_place, help=f"the file to write{usual}")
    add(
        "--force",
        action="store_true",
        help="replace a model even if that loses earlier runs' rows, or brings erased ones back",
    )
    add(
        "--min-class-rows",
        metavar="N",
        type=at_least(1),
        help="refuse to save a model with a class of fewer rows",
    )
    add_json_option(parser)


def write_model(
    args: argparse.Namespace, make: "Callable[[], Model]", *, afresh: bool = False
) -> None:
    """Save what `make` gives. The lock comes first, because `make` may read that very file.

    `afresh` says that the model is learned from nothing, and keeps no row of the one it replaces.
    """
    from ovig.jobs import overwriting
    from ovig.storage.lock import writing
    from ovig.storage.model_file import save_model

    overwriting.check_output(path := args.output)
    with writing(path):
        model = make()
        overwriting.check_class_sizes(model, args.min_class_rows or 0)
        if not args.force:
            overwriting.check_replacing(path, model, afresh=afresh)
        save_model(model, path)
    report_saved(args, path, model)


def report_saved(
    args: argparse.Namespace, path: str, model: "Model | None", verb: str = "saved", **more: Any
) -> None:
    """Say what is now at `path`: a model, or with None a folder of them. `more` is for --json."""
    facts: dict[str, Any] = {"file": path}
    if model is not None:
        rows, classes = counted(model.rows, "row"), counted(len(model.labels), "class", "es")
        told = f"{rows}, {classes}, {counted(len(model.order), 'column')}"
        logging.getLogger("ovig").info("%s %s: %s, %s", verb, path, model.name, told)
        facts |= {"model": model.name, "rows": model.rows, "classes": model.labels}
    if args.json:
        _print_after_saving(facts | more)


def _print_after_saving(facts: dict[str, Any]) -> None:
    """A failure's status would say that nothing has changed, and a retry would count rows twice."""
    try:
        print(json.dumps(facts), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or it fails again at exit.
        told = "warning: %s is saved, but the summary cannot be written: %s"
        logging.getLogger("ovig").warning(told, facts["file"], error.strerror)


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
