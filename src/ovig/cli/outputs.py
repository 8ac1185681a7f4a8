"""What the commands that write a model or a summary share."""

import argparse
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ovig.errors import SettingError

if TYPE_CHECKING:
    from ovig.model.model import Model


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    add_json_option(parser)


def write_model(args: argparse.Namespace, make: "Callable[[], Model]") -> None:
    """Save what `make` gives. The lock comes first, because `make` may read that very file."""
    from ovig.model.file import holds_other_data, save_model
    from ovig.model.lock import writing
    from ovig.reading.cells import counted

    path = args.output
    if path == "-":
        raise SettingError("a model cannot go to standard output: give -o a file name")
    if holds_other_data(Path(path)):
        raise SettingError(f"{path} is not a model file, and -o would overwrite it")
    with writing(path):
        model = make()
        save_model(model, path)
    rows, classes = counted(model.rows, "row"), counted(len(model.labels), "class", "es")
    told = f"{rows}, {classes}, {counted(len(model.order), 'column')}"
    logging.getLogger("ovig").info("saved %s: %s, %s", path, model.name, told)
    if args.json:
        print_json({"file": path, "model": model.name, "rows": model.rows, "classes": model.labels})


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


def _visible(text: str) -> str:
    """A name from a file must not break a line or steer the terminal."""
    return text if text.isprintable() else repr(text)
