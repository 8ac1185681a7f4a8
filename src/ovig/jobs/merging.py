"""Merging and subtracting models or their files, so that a retried step can count only once."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from ovig.errors import DataError, DataWarning, SettingError
from ovig.jobs.learning import source_name, warn_of_skipping
from ovig.jobs.receipts import sha256
from ovig.ledger.ledger import Ledger, warn_of_repeats
from ovig.ledger.repeats import Likeness, Match, find_repeat
from ovig.model.merge_checks import merge_doubts
from ovig.model.model import Model
from ovig.reading.paths import expand_pattern
from ovig.storage.model_file import load_model, models_in
from ovig.wording import counted, listed

_MOST_WARNINGS = 5
# Once a merge has this many doubts about its models, the remaining models are not compared.
_MOST_DOUBTS = 12


def merge_models(parts: Iterable[tuple[str, Model]], *, once: bool, by_name: bool = False) -> Model:
    """Return a model of the rows of all the parts, each of which has a name for messages.

    With `once`, a model is skipped if the earlier ones have all its rows, and raises `DataError` if
    they have only some. With `by_name`, an error begins with the name of the part that caused it.
    It warns of rows that count twice, of columns that only some of the models have, and of models
    that seem to spell their rows differently.
    """
    total: Model | None = None
    merged: list[str] = []
    columns: dict[str, set[str]] = {}
    doubts: list[DataWarning] = []
    for name, model in parts:
        before = total
        with _naming_failures(f"cannot merge {name}") if by_name else nullcontext():
            total = model if total is None else _merged(total, model, name, once=once)
        if total is before:
            continue
        if before is not None and len(doubts) < _MOST_DOUBTS:
            names = merged[0] if len(merged) == 1 else "the models before it", name
            doubts += merge_doubts(before.state, model.state, names)
        merged.append(name)
        if model.rows and not model.schema.columns.sparse:
            columns[name] = set(model.schema.columns.names)
    assert total is not None
    _warn_of_partial_columns(total.schema.columns.names if columns else (), columns)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    return total


def _merged(model: Model, other: Model, name: str, *, once: bool) -> Model:
    """Return a model of the rows of both, or with `once`, `model` itself if it has them already."""
    if once and _is_merged(model.ledger, other.ledger, name):
        logging.getLogger("ovig").info("skipped %s: the others already have its rows", name)
        return model
    total = model.merge(other)
    # `Model.merge` does not warn, since equal rows in a cluster's partitions are different rows.
    repeated = {source.name or name for source in model.ledger.repeated_by(other.ledger)}
    warn_of_repeats(sorted(repeated), stacklevel=5)
    if model.recipe.version != other.recipe.version:
        logging.getLogger("ovig").warning(
            "warning: one of the models keeps the fewer sums of an earlier release, and so will "
            "the merged model; learn that one's rows again to keep them all"
        )
    return total


def subtracted(model: Model, part: Model, name: str, *, once: bool, own_file: str = "") -> Model:
    """Return a new model without the rows of `part`. Messages call the part by `name`.

    With `once`, a part that has already gone is skipped with a warning. `own_file` is the name of
    the model's file: rows that the model lists under that name could have come from anywhere.
    """
    matches = _matches(model.ledger, part.ledger)
    lists_all = len(matches) == len(part.ledger.all_sources)
    has_unnamed = any(source.name in ("", own_file) for source in model.ledger.all_sources)
    cause = f"the model lists {'only some' if matches else 'none'} of the sources of {name}"
    if once and not (lists_all or matches):
        if has_unnamed and not len(model.ledger.without(part.ledger.all_sources).absent):
            raise DataError(
                f"{cause}, but has rows of no listed source, so it cannot tell whether to subtract",
                "leave out the option 'once'",
                "merge it afresh from its parts",
            )
        warnings.warn(f"{cause}, so that is skipped", DataWarning, stacklevel=2)
        return model.snapshot()
    if not (lists_all or has_unnamed) and (matches or _may_take_others(model.ledger, part.ledger)):
        raise DataError(
            f"{cause}, so those rows may have gone already",
            "if they have not, unlearn them",
            "merge the parts that stay",
        )
    if any(_lacks_only(match, part.ledger.erased) for match in matches):
        raise DataError(
            f"the model seems to have rows that were erased from {name}, and would keep them",
            "unlearn them from it first",
            "merge the parts that stay",
        )
    return model.subtract(part)


def _may_take_others(ledger: Ledger, part: Ledger) -> bool:
    """Return whether subtracting a part that has already gone would pass the check of its rows.

    It would if some of them cannot be looked up, or if other rows are equal to them.
    """
    removal = ledger.without(part.all_sources, part.erased)
    left = (removal.ledger.weights_of(source.rows.keys) for source in part.all_sources)
    return not len(removal.absent) and bool(removal.unchecked or any(map(np.any, left)))


def _lacks_only(match: Match, erased: int) -> bool:
    """Return whether the new source is the held one without as many rows as were `erased`."""
    held, new = match.held.rows, match.new.rows
    lacking = len(held.sampled(new.level).keys) - len(new.sampled(held.level).keys)
    return match.likeness is Likeness.WITHIN and erased > 0 and lacking <= erased


def merge_files(patterns: Sequence[str], *, once: bool) -> Model:
    """Return the merge of the models in these files, folders or globs, as `merge_models` does."""
    parts = ((path, _load_with_name(path)) for path in model_paths(patterns))
    return merge_models(parts, once=once, by_name=True)


def subtract_files(path: str, patterns: Sequence[str], *, once: bool) -> Model:
    """Return the model at `path` without the models in these files, folders or globs.

    With `once`, a model that has already been subtracted is skipped with a warning.
    """
    model = load_model(path)
    for part_path in model_paths(patterns):
        part = _load_with_name(part_path)
        with _naming_failures(f"cannot subtract {part_path}"):
            model = subtracted(model, part, part_path, once=once, own_file=Path(path).name)
    return model


def _matches(ledger: Ledger, other: Ledger) -> list[Match]:
    """Return a match for each of the other's sources that repeats one of the ledger's."""
    erased = ledger.erased + other.erased
    matches = (find_repeat(source, ledger.all_sources, erased) for source in other.all_sources)
    return [match for match in matches if match]


def _has_unknown_rows(ledger: Ledger) -> bool:
    """Return whether there are rows that are known neither by their keys nor by a file's name."""
    return any(source.is_unlisted and not source.name for source in ledger.all_sources)


def _is_merged(ledger: Ledger, other: Ledger, name: str) -> bool:
    """Return whether a ledger has all the other's rows. Raise `DataError` if it may have some."""
    matches = _matches(ledger, other)
    if not matches:
        if _has_unknown_rows(ledger) and _has_unknown_rows(other):
            raise DataError(
                "neither model lists its rows or their files, so there is no telling whether "
                "they overlap; the command ovig merge knows such models by their own files"
            )
        return False
    held_names = [source.name for source in ledger.all_sources]

    def is_covered(match: Match) -> bool:
        # Two models that both name a source of ovig 0.1 have it from the same file.
        are_both_old = match.likeness is Likeness.NAMESAKE and match.new.is_unlisted
        return match.is_covered or (are_both_old and held_names.count(match.new.name) == 1)

    if len(matches) < len(other.all_sources) or not all(map(is_covered, matches)):
        names = [match.new.name for match in matches if match.new.name]
        origin = f", from {listed(names, 3)}" if names else ""
        raise DataError(
            f"the others already have some of its rows{origin}, but not the rest, "
            "or have had those erased, so it cannot be merged once"
        )
    if any(match.likeness not in (Likeness.SAME, Likeness.WITHIN) for match in matches):
        warn_of_skipping([name])
    return True


def model_paths(patterns: Iterable[str]) -> Iterator[str]:
    """Yield the paths of the files that these names, folders and globs stand for.

    A folder stands for its shares if it has any, and otherwise for its models.
    """
    for path in [path for pattern in patterns for path in expand_pattern(pattern)]:
        if Path(path).is_dir():
            yield from sorted(map(str, Path(path).glob("*.share"))) or models_in(path)
        else:
            yield path


def _load_with_name(path: str) -> Model:
    """Load a model, and record its file as the source of any rows that have no named source.

    Rows that ovig 0.1 learned are not listed, so they are known by the file's own hash, unless
    the file has had an erasure, which that hash could help to undo.
    """
    model = load_model(path)
    needs_hash = _has_unknown_rows(model.ledger) and not model.ledger.erased
    digest = sha256(path)[:16] if needs_hash else ""
    model.use_ledger(model.ledger.named(source_name(path), digest))
    return model


@contextmanager
def _naming_failures(place: str) -> Iterator[None]:
    """Raise any refusal within the block as a `DataError` that begins with `place`."""
    try:
        yield
    except (DataError, SettingError) as error:
        raise DataError(error.cause, *error.remedies).at(place) from error


def _warn_of_partial_columns(names: Sequence[str], columns: Mapping[str, set[str]]) -> None:
    """Warn of those `names` that some model lacks. `columns` has each model's, by its path."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        if lacking := tuple(path for path in columns if name not in columns[path]):
            groups.setdefault(lacking, []).append(name)
    for lacking, group in list(groups.items())[:_MOST_WARNINGS]:
        some = f"{len(columns) - len(lacking)} of {counted(len(columns), 'model')}"
        message = f"only {some} had {listed(group)}: the rows of {listed(lacking, 3)} count as gaps"
        warnings.warn(message, DataWarning, stacklevel=1)
    if rest := [name for group in list(groups.values())[_MOST_WARNINGS:] for name in group]:
        warnings.warn(f"only some of the models had {listed(rest)}", DataWarning, stacklevel=1)
