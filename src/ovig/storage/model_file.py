"""Saving and loading a model, or an export, which has a whole predictor in place of the sums."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numba
import numpy as np

from ovig import limits
from ovig.arrays import Floats, nest, unnest
from ovig.encoder.encoder import Encoder
from ovig.errors import DataError, ModelFileError, OvigError
from ovig.ledger.ledger import Ledger
from ovig.model.decisions import Decision
from ovig.model.guesses import Guesses
from ovig.model.model import Model, Position
from ovig.model.state import State
from ovig.recipes.recipe import Recipe
from ovig.recipes.registry import SAVED_MODELS, recipe_class
from ovig.recipes.settings import plain
from ovig.storage.archive import Header, check_kind, read_archive, write_archive
from ovig.storage.drafts import Drafts, Location
from ovig.storage.migration import upgraded, with_ledger
from ovig.sums.outline import ExportRecord
from ovig.tables.columns import Columns, Numbered
from ovig.tables.conventions import Conventions
from ovig.tables.schema import Schema
from ovig.version import VERSION


def save_model(model: Model, path: Location, *, solve: bool = True) -> None:
    """Write the model. Whatever happens, `path` holds the old file or the whole new one.

    A model that is slow to solve is solved first, unless `solve` leaves that to the file's reader.
    """
    with saving(path), Drafts() as drafts:
        draft_model(model, path, drafts, solve=solve)
        drafts.commit()


@contextmanager
def saving(path: Location) -> Iterator[None]:
    """Report a failure of the disk within the block as one to save the model at `path`."""
    try:
        yield
    except OSError as error:
        raise ModelFileError(f"{path}: cannot save the model: {error.strerror or error}") from error


def draft_model(model: Model, path: Location, drafts: Drafts, *, solve: bool = True) -> Path:
    """Write the model as one of `drafts`, to take the place of `path`. Return the draft's path."""
    if solve and model.recipe.slow_to_solve and model.has_rows:
        model = _solved_snapshot(model)
    with drafts.write(path) as file:
        _write(model, file)
    return Path(file.name)


def model_bytes(model: Model) -> bytes:
    """Return the contents of the file that would hold the model as it is."""
    file = BytesIO()
    _write(model, file)
    return file.getvalue()


def _solved_snapshot(model: Model) -> Model:
    with model.lock:
        model.solved()
        return model.snapshot()


def versions_in_use() -> dict[str, str | None]:
    """Return the versions of ovig and of all else that a solve depends on."""
    import scipy

    packages = {package.__name__: str(package.__version__) for package in (np, scipy, numba)}
    return {"ovig": VERSION, "python": platform.python_version(), **packages}


def _write(model: Model, file: IO[bytes]) -> None:
    """Write the model to an open file as it is, with whatever solution it has."""
    with model.lock:
        state, position = model.state, model.position
    ledger, listed = state.known_rows.saved()
    header = _described(state.recipe, state.schema, state.counts, model.decision) | ledger
    header |= {"position": position.rows, "last_row": position.checksum}
    header["changes"] = position.changes
    arrays = state.memory.arrays() | nest("solution", state.solution()) | nest("ledger", listed)
    # The rounding error is saved added to each class's weight, so that a negligible one is lost.
    arrays["classes.ceiling"] = state.counts + state.rounding
    if guesses := state.guesses:
        counts = guesses.counts.tolist()
        header["guesses"] = {"counts": counts, "rows": guesses.rows, "basis": guesses.basis}
        arrays |= nest("guesses", guesses.memory.arrays())
    if record := state.recipe.export:
        header |= {"kind": "export", "export": record._asdict()}
    write_archive(file, header | {"saved_with": versions_in_use()}, arrays, deflate=bool(record))


def load_model(
    path: Location,
    encoder: Location | None = None,
    *,
    or_export: bool = False,
    contents: bytes | None = None,
) -> Model:
    """Read and check a model file. It runs no code from the file, and fetches nothing it names.

    `encoder` says where the model's own encoder is to be had. An export is refused unless
    `or_export` allows it. `contents` is as for `read_archive`.
    """
    with read_archive(path, contents=contents) as (header, arrays):
        _check_kind(header, path, "export" if or_export and "export" in header else "model")
        header, arrays = upgraded(header, arrays, path)
        recipe, schema, counts, decision = _description(header, path)
        ledger = Ledger.restored(recipe.listed_rows, header, unnest("ledger", arrays))
        rounding = np.maximum(arrays["classes.ceiling"].reshape(counts.shape) - counts, 0)
        state = State(recipe, schema, State.empty(recipe, schema).memory, counts, rounding, ledger)
        state.memory.restore(arrays)
        if guessed := header.get("guesses"):
            memory = State.empty(recipe, schema).as_sum
            memory.restore(unnest("guesses", arrays))
            weights = np.array(guessed["counts"], np.float64).reshape(counts.shape)
            guesses = Guesses(memory, weights, int(guessed["rows"]), float(guessed["basis"]))
            state = state.with_guesses(guesses)
        position = Position(int(header["position"]), header["last_row"], int(header["changes"]))
        model = Model(state.with_solution(unnest("solution", arrays)), decision, position)
        model.saved_with = dict(header.get("saved_with", {"ovig": None}))
    if encoder is not None:
        model.use_encoder(os.fspath(encoder))
    return model


def load_ledger(path: Location) -> tuple[Ledger, float]:
    """Return a model file's ledger and the weight of its rows, without reading its sums."""
    with read_archive(path, only="ledger.") as (header, arrays):
        check_kind(header, path, "model")
        header, arrays = with_ledger(header, arrays)
        ledger = Ledger.restored(limits.MAX_LISTED_ROWS, header, unnest("ledger", arrays))
        return ledger, float(sum(header["counts"]))


def file_checksum(path: Location) -> str:
    """Return the checksum in a model file's header, which tells it from any other model."""
    with read_archive(path, only="classes.") as (header, _):
        return str(header["sha256"])


def store_path(model_path: Location) -> Path:
    """Return the path of the SQLite file that a server or a stream keeps beside a model."""
    return Path(f"{os.path.realpath(model_path)}.sqlite")


def models_in(folder: str) -> list[str]:
    """Return the paths of a folder's model files, in the order of their names."""
    if not (paths := sorted(map(str, Path(folder).glob("*.ovig")))):
        raise DataError(f"{folder} is a folder with no .ovig file")
    return paths


def _check_kind(header: Header, path: Location, wanted: str) -> None:
    """Refuse a file that is of another kind, or of a model that this release does not have."""
    check_kind(header, path, wanted)
    if header["model"] not in SAVED_MODELS:
        raise ModelFileError(f"{path} holds the unknown model {header['model']!r}: upgrade ovig")


def _described(recipe: Recipe, schema: Schema, counts: Floats, decision: Decision) -> Header:
    """Return the part of a header that says what the model takes and how it answers."""
    header = {
        "model": recipe.name,
        "version": recipe.version,
        "settings": recipe.parameters,
        "classes": schema.labels,
        "counts": counts.tolist(),
        "numbers": _names_to_json(schema.columns.numbers),
        "strings": schema.columns.strings,
        "sparse": schema.columns.sparse,
        "order": _names_to_json(schema.order),
        "conventions": schema.conventions.to_json(),
        "decision": plain(asdict(decision)),
    }
    if recipe.drawn_as:
        header["drawn_as"] = recipe.drawn_as
    if recipe.embedding:
        header["encoder"] = recipe.embedding.encoder.record()
    return header


def _description(header: Header, path: Location) -> tuple[Recipe, Schema, Floats, Decision]:
    """Return the recipe, schema, class weights and decision in a header, after checking them.

    This is the inverse of `_described`. `path` names the file in errors.
    """
    kind = recipe_class(header["model"])
    if header["version"] > kind.version:
        raise ModelFileError(
            f"{path} holds the newer version {header['version']} of {header['model']}: upgrade ovig"
        )
    recipe = kind(header["settings"], header["version"])
    recipe.drawn_as = {name: str(old) for name, old in header.get("drawn_as", {}).items()}
    if recipe.embedding:
        recipe = recipe.with_encoder(Encoder.from_record(header["encoder"]))
    if "export" in header:
        recipe = recipe.exported(ExportRecord(**header["export"]))
    labels, counts = header["classes"], np.array(header["counts"], np.float64)
    if labels != sorted(set(labels)) or counts.shape != (len(labels),) or not (counts >= 0).all():
        raise OvigError("its classes and their counts do not agree")
    numbers, order = _names_from_json(header["numbers"]), _names_from_json(header["order"])
    columns = Columns(numbers, tuple(header["strings"]), header["sparse"])
    schema = Schema(columns, order, labels, Conventions.from_json(header["conventions"]))
    return recipe, schema, counts, Decision(**header["decision"])


def _names_to_json(names: Sequence[str]) -> list[str] | dict[str, int]:
    """Return column names as a list, or as a range if they are only numbered."""
    if isinstance(names, Numbered):
        return {"first": names.numbers.start, "count": len(names)}
    return list(names)


def _names_from_json(names: Any) -> Sequence[str]:
    """Return column names from a header, which has a list of them or a `Numbered` range."""
    if isinstance(names, dict):
        return Numbered(range(names["first"], names["first"] + names["count"]))
    return tuple(names)
