"""Printing results on standard output: as JSON or as aligned tables."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any


def print_json(value: Any) -> None:
    """Print a value as one line of JSON."""
    print(json.dumps(value), flush=True)


def print_rows(rows: Iterable[Sequence[object]], *, numeric_from: int = 1) -> None:
    """Print rows in aligned columns. Those from `numeric_from` on are aligned to the right."""
    cells = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(width) if j < numeric_from else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def print_listing(
    header: Sequence[str], rows: Sequence[Sequence[object]], numeric_from: int = 1, most: int = 30
) -> None:
    """Print a blank line and then a table, as `print_rows` does, but only its first `most` rows."""
    print()
    print_rows([header, *rows[:most]], numeric_from=numeric_from)
    if len(rows) > most:
        print(f"and {len(rows) - most:,} more, which --json lists")


def discard_stdout() -> None:
    """Send standard output to the null device after a write failed, or it fails again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def visible(text: str) -> str:
    """Escape text from a file if it could break a line or steer the terminal."""
    return text if text.isprintable() else repr(text)
