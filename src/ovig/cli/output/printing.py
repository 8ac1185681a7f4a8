"""Printing results on standard output: as JSON, as aligned tables, or after saving a model."""

import json
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ovig.wording import counted

if TYPE_CHECKING:
    from ovig.model.model import Model

_MOST_LINES = 30


def print_json(value: Any) -> None:
    """Print a value as one line of JSON."""
    print(json.dumps(value), flush=True)


def print_rows(rows: Iterable[Sequence[object]], *, numeric_from: int = 1) -> None:
    """Print rows in aligned columns. Those from `numeric_from` on are aligned to the right."""
    cells = [[_visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(width) if j < numeric_from else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def print_listing(
    header: Sequence[str], rows: Sequence[Sequence[object]], numeric_from: int = 1
) -> None:
    """Print a blank line and then a table, as `print_rows` does, but cut short if it is long."""
    print()
    print_rows([header, *rows[:_MOST_LINES]], numeric_from=numeric_from)
    if len(rows) > _MOST_LINES:
        print(f"and {len(rows) - _MOST_LINES:,} more, which --json lists")


def report_saved(
    path: str, model: "Model | None", *, as_json: bool, verb: str = "saved", **more: Any
) -> None:
    """Log a line about the model at `path`, and with `as_json`, print its facts along with `more`.

    `model` is None if the path is a folder of models.
    """
    log = logging.getLogger("ovig")
    facts: dict[str, Any] = {"file": path}
    if model is not None:
        rows, classes = counted(model.rows, "row"), counted(len(model.labels), "class", "es")
        columns = counted(len(model.order), "column")
        log.info("%s %s: %s, %s, %s, %s", verb, path, model.name, rows, classes, columns)
        facts |= {"model": model.name, "rows": model.rows, "classes": model.labels}
    if not as_json:
        return
    try:
        print_json(facts | more)
    except OSError as error:
        # A failure's status would say that nothing has changed, and a retry would count rows twice.
        discard_stdout()
        message = "warning: %s is saved, but the summary cannot be written: %s"
        log.warning(message, path, error.strerror)


def discard_stdout() -> None:
    """Send standard output to the null device after a write failed, or it fails again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _visible(text: str) -> str:
    """Escape text from a file if it could break a line or steer the terminal."""
    return text if text.isprintable() else repr(text)
