"""Add models that were learned apart, giving the model of all their rows."""

import argparse
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ovig.cli.output.saving import add_output_options, write_model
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
    from ovig.jobs.once import is_merged

    result = load_recorded(paths[0])
    columns: dict[str, frozenset[str]] = {}
    _note_columns(columns, paths[0], result)
    for path in paths[1:]:
        other = load_recorded(path)
        with naming("merge", path):
            if once and is_merged(result, other, path):
                logging.getLogger("ovig").info("skipped %s: the others already have its rows", path)
                continue
            result = result.merge(other)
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
    from ovig.reading.paths import expand_pattern
    from ovig.storage.model_file import models_in

    paths = (path for pattern in patterns for path in expand_pattern(pattern))
    return [it for path in paths for it in (models_in(path) if Path(path).is_dir() else [path])]


def load_recorded(path: str) -> "Model":
    """Open a model, and name its file as the source of any rows from Python or a stream.

    Rows that an older release learned are not listed, so they are known by the file's own hash,
    unless the file has had an erasure that its hash would tell of.
    """
    from ovig.jobs.intake import source_name
    from ovig.jobs.receipts import sha256
    from ovig.storage.model_file import load_model

    model = load_model(path)
    ledger = model.ledger
    by_hash = not ledger.erased and any(it.is_unlisted and not it.name for it in ledger.sources)
    model.use_ledger(ledger.named(source_name(path), sha256(Path(path))[:16] if by_hash else ""))
    return model


@contextmanager
def naming(verb: str, path: str) -> Iterator[None]:
    """Let a refusal within the block say which file could not be merged or subtracted."""
    try:
        yield
    except (DataError, SettingError) as error:
        raise DataError(f"cannot {verb} {path}: {error}") from error
