"""Add models that were learned apart, giving the model of all their rows."""

import argparse
import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ovig.cli.outputs import add_output_options, sha256, write_model
from ovig.errors import DataError, DataWarning, SettingError
from ovig.wording import counted, listed

if TYPE_CHECKING:
    from ovig.model.model import Model

_MOST_WARNINGS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "models", metavar="MODEL", nargs="+", help="a model file, a folder of them or a quoted glob"
    )
    add("--once", action="store_true", help="skip a model whose sources the others already have")
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    write_model(args, lambda: _merge(model_paths(args.models), args.once))


def _merge(paths: Sequence[str], once: bool) -> "Model":
    from ovig.model import sources

    result = load_recorded(paths[0])
    columns: dict[str, frozenset[str]] = {}
    _note_columns(columns, paths[0], result)
    for path in paths[1:]:
        other = load_recorded(path)
        theirs = other.state.sources
        if once and (again := sources.among(result.state.sources, theirs)):
            if again != theirs:
                raise DataError(
                    f"cannot merge {path} once: the others already have its rows of "
                    f"{listed([it.name for it in again], 3)}, but not the rest"
                )
            logging.getLogger("ovig").info("skipped %s: the others already have its rows", path)
            continue
        result = combined(result.merge, other, path)
        _note_columns(columns, path, other)
    _warn_of_partial_columns(columns, result)
    return result


def _note_columns(columns: dict[str, frozenset[str]], path: str, model: "Model") -> None:
    if model.rows and not model.schema.columns.sparse:
        columns[path] = frozenset(model.schema.columns.names)


def _warn_of_partial_columns(columns: dict[str, frozenset[str]], total: "Model") -> None:
    by_sites: dict[tuple[str, ...], list[str]] = {}
    for name in total.schema.columns.names if columns else ():
        if lacking := tuple(path for path, names in columns.items() if name not in names):
            by_sites.setdefault(lacking, []).append(name)
    for lacking, names in list(by_sites.items())[:_MOST_WARNINGS]:
        sites = f"{len(columns) - len(lacking)} of {counted(len(columns), 'model')}"
        message = (
            f"only {sites} had {listed(names)}: the rows of {listed(lacking, 3)} count as gaps"
        )
        warnings.warn(message, DataWarning, stacklevel=1)
    if rest := [name for names in list(by_sites.values())[_MOST_WARNINGS:] for name in names]:
        warnings.warn(f"only some of the models had {listed(rest)}", DataWarning, stacklevel=1)


def model_paths(patterns: Sequence[str]) -> list[str]:
    """The model files that names, globs and folders stand for."""
    from ovig.reading.paths import matches

    paths = []
    for path in (path for pattern in patterns for path in matches(pattern)):
        inside = sorted(map(str, Path(path).glob("*.ovig"))) if Path(path).is_dir() else [path]
        if not inside:
            raise DataError(f"{path} is a folder with no .ovig file")
        paths += inside
    return paths


def load_recorded(path: str, encoder: str | None = None) -> "Model":
    """A model whose record covers its rows: for any from Python or a stream, it names the file.

    The entry outlasts an erasure, so a window still knows the day's file that has changed with it.
    """
    from ovig.model.file import load_model
    from ovig.model.model import Model
    from ovig.model.sources import Source, added

    model = load_model(path, encoder)
    record = model.state.sources
    if (rest := model.rows - sum(it.rows for it in record)) > 1e-12 * model.rows:
        record = added(record, [Source.of(sha256(Path(path))[:16], path, rest)])
    return Model(model.state._replace(sources=record), model.decision, model.position)


def combined(operation: "Callable[[Model], Model]", other: "Model", path: str) -> "Model":
    """The result of a model's `merge` or `subtract`. A refusal names the other's file."""
    try:
        return operation(other)
    except (DataError, SettingError) as error:
        raise DataError(f"cannot {operation.__name__} {path}: {error}") from error
