"""The model file: NumPy arrays and one JSON header in a zip. docs/model-file.md has the format."""

import hashlib
import json
import logging
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ovig import limits
from ovig.arrays import Arrays, nest, unnest
from ovig.encoder.encoder import Encoder
from ovig.errors import DataError, ModelFileError, OvigError
from ovig.ledger.ledger import Ledger
from ovig.model.decisions import Decision
from ovig.model.guesses import Guesses
from ovig.model.model import Model, Position
from ovig.model.state import State
from ovig.recipes.registry import MODELS, recipe_class
from ovig.recipes.settings import plain
from ovig.storage.drafts import Drafts, Location, finish_commit
from ovig.storage.migration import from_format_1, from_format_2, with_ledger
from ovig.tables.columns import Columns, Numbered
from ovig.tables.conventions import Conventions
from ovig.tables.schema import Schema

FORMAT = 3
_HEADER = "model.json"
# Where a zip has the name of its first member.
_NAME_OFFSET = 30
# What reading a damaged zip, array or header can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ArithmeticError),
    *(ValueError, LookupError, TypeError, AttributeError, SyntaxError, TokenError),
)


def save_model(
    model: Model,
    path: Location,
    *,
    solve: bool = True,
    before_commit: Callable[[Path], None] | None = None,
) -> None:
    """Write the model. Whatever happens, `path` holds the old file or the whole new one.

    A model that is slow to solve is solved first, unless `solve` leaves that to the file's reader.
    `before_commit` is given the finished draft, just before that takes the path's place.
    """
    with saving(path), Drafts() as drafts:
        draft = draft_model(model, path, drafts, solve=solve)
        if before_commit:
            before_commit(draft)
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
    with model.lock:
        if solve and model.recipe.slow_to_solve and model.has_rows:
            model.solved()
        state, position = model.state, model.position
    recipe, schema = state.recipe, state.schema
    ledger, listed = state.known_rows.saved()
    arrays = state.memory.arrays() | nest("solution", state.solution()) | nest("ledger", listed)
    # The rounding error is saved added to each class's weight, so that a negligible one is lost.
    arrays["classes.ceiling"] = state.counts + state.rounding
    header = {
        "ovig_format": FORMAT,
        "model": recipe.name,
        "version": recipe.version,
        "settings": recipe.parameters,
        "classes": schema.labels,
        "counts": state.counts.tolist(),
        "numbers": _names_out(schema.columns.numbers),
        "strings": schema.columns.strings,
        "sparse": schema.columns.sparse,
        "order": _names_out(schema.order),
        "conventions": schema.conventions.to_json(),
        "position": position.rows,
        "last_row": position.checksum,
        "changes": position.changes,
        "decision": plain(asdict(model.decision)),
        **ledger,
    }
    if recipe.drawn_as:
        header["drawn_as"] = recipe.drawn_as
    if recipe.embedding:
        header["encoder"] = recipe.embedding.encoder.record()
    if guesses := state.guesses:
        counts = guesses.counts.tolist()
        header["guesses"] = {"counts": counts, "rows": guesses.rows, "basis": guesses.basis}
        arrays |= nest("guesses", guesses.memory.arrays())
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header["sha256"] = _digest(header, arrays)
    with drafts.write(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return Path(file.name)


def store_path(model_path: Location) -> Path:
    """Return the path of the SQLite file that a server or a stream keeps beside a model."""
    return Path(f"{os.path.realpath(model_path)}.sqlite")


def models_in(folder: str) -> list[str]:
    """Return the paths of a folder's model files, in the order of their names."""
    if not (paths := sorted(map(str, Path(folder).glob("*.ovig")))):
        raise DataError(f"{folder} is a folder with no .ovig file")
    return paths


def holds_other_data(path: Path) -> bool:
    """Whether there is a file with something in it that does not even begin as a model does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_NAME_OFFSET + len(_HEADER))
    return bool(start) and start[_NAME_OFFSET:] != _HEADER.encode()


def load_model(path: Location, encoder: Location | None = None) -> Model:
    """Read and check a model file. It runs no code from the file, and fetches nothing it names.

    `encoder` says where the model's own encoder is to be had.
    """
    with _opened(path) as (archive, header):
        model = _read(archive, header, path)
    if encoder is not None:
        model.use_encoder(os.fspath(encoder))
    return model


def load_ledger(path: Location) -> tuple[Ledger, float]:
    """Return a model file's ledger and the weight of its rows, without reading its sums."""
    with _opened(path) as (archive, header):
        arrays = _read_arrays(archive, "ledger.")
        if header["ovig_format"] < 3:
            header, arrays = with_ledger(header, arrays)
        ledger = Ledger.restored(limits.MAX_LISTED_ROWS, header, unnest("ledger", arrays))
        return ledger, float(sum(header["counts"]))


def file_checksum(path: Location) -> str:
    """Return the checksum in a model file's header, which tells it from any other model."""
    with _opened(path) as (_, header):
        return str(header["sha256"])


@contextmanager
def _opened(path: Location) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """Give the archive and its header. Within the block, any sign of damage is named as such."""
    try:
        finish_commit(Path(os.path.realpath(path)).parent)
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise ModelFileError(f"{path}: cannot open the model: {error.strerror}") from error
    with file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{path} is not an ovig model file")
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive, _header(archive, path)
        except (ModelFileError, ImportError):
            raise
        except _DAMAGE as error:
            cause = f" ({error})" if isinstance(error, OvigError | zipfile.BadZipFile) else ""
            raise ModelFileError(f"{path} is damaged: truncated or altered{cause}") from error


def _header(archive: zipfile.ZipFile, path: Location) -> dict[str, Any]:
    size = sum(member.file_size for member in archive.infolist())
    if size > limits.MAX_FILE_BYTES:
        raise ModelFileError(
            f"{path} would unpack to {size / 1e9:,.1f} GB, over the limit of "
            f"{limits.MAX_FILE_BYTES / 1e9:.1f} GB that no saved model reaches: get a sound copy"
        )
    if _HEADER not in archive.namelist():
        raise ModelFileError(f"{path} is not an ovig model file, or is damaged: it has no header")
    header: dict[str, Any] = json.loads(archive.read(_HEADER))
    if header["ovig_format"] > FORMAT:
        raise ModelFileError(
            f"{path} has the newer format {header['ovig_format']}, and this ovig reads up to "
            f"{FORMAT}: upgrade ovig"
        )
    return header


def _read(archive: zipfile.ZipFile, header: dict[str, Any], path: Location) -> Model:
    arrays = _read_arrays(archive)
    if header.pop("sha256") != _digest(header, arrays):
        raise OvigError("its checksum does not match")
    if header["model"] not in MODELS:
        raise ModelFileError(f"{path} holds the unknown model {header['model']!r}: upgrade ovig")
    if header["ovig_format"] == 1:
        header, arrays = from_format_1(header, arrays)
    if header["ovig_format"] < 3:
        header, arrays = from_format_2(header, arrays)
        if header["erased"]:
            logging.getLogger("ovig").warning(
                "warning: rows that ovig 0.1 took out of %s can be read from that file until this "
                "release saves it again, as ovig merge FILE -o FILE does",
                path,
            )
    if header["version"] > recipe_class(header["model"]).version:
        raise ModelFileError(
            f"{path} holds the newer version {header['version']} of {header['model']}: upgrade ovig"
        )
    return _build(header, arrays)


def _read_arrays(archive: zipfile.ZipFile, prefix: str = "") -> Arrays:
    """Return the arrays whose names start with `prefix`."""
    return {
        member.filename.removesuffix(".npy"): _read_array(archive, member)
        for member in archive.infolist()
        if member.filename.startswith(prefix) and member.filename != _HEADER
    }


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    """Unlike np.load, this allocates only what is in the file, whatever shape it claims."""
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        if fortran_order or dtype.kind not in "biuf":
            raise OvigError(f"{member.filename} is not a plain array of numbers")
        array = np.frombuffer(file.read(), dtype).reshape(shape).copy()
    if not np.isfinite(array).all():
        raise OvigError(f"{member.filename} holds a number that is not finite")
    return array


def _build(header: dict[str, Any], arrays: Arrays) -> Model:
    recipe = recipe_class(header["model"])(header["settings"], header["version"])
    recipe.drawn_as = {name: str(was) for name, was in header.get("drawn_as", {}).items()}
    if recipe.embedding:
        recipe = recipe.with_encoder(Encoder.from_record(header["encoder"]))
    labels = header["classes"]
    counts, ceiling = np.array([header["counts"], arrays["classes.ceiling"]], dtype=np.float64)
    if labels != sorted(set(labels)) or counts.shape != (len(labels),) or not (counts >= 0).all():
        raise OvigError("its classes and their counts do not agree")
    columns = Columns(_names_in(header["numbers"]), tuple(header["strings"]), header["sparse"])
    conventions = Conventions.from_json(header["conventions"])
    schema = Schema(columns, _names_in(header["order"]), labels, conventions)
    ledger = Ledger.restored(recipe.listed_rows, header, unnest("ledger", arrays))
    rounding = np.maximum(ceiling - counts, 0)
    state = State.empty(recipe, schema)._replace(counts=counts, rounding=rounding, ledger=ledger)
    state.memory.restore(arrays)
    if guessed := header.get("guesses"):
        (memory := State.empty(recipe, schema).as_sum).restore(unnest("guesses", arrays))
        weights = np.array(guessed["counts"], np.float64).reshape(counts.shape)
        guesses = Guesses(memory, weights, int(guessed["rows"]), float(guessed["basis"]))
        state = state.with_guesses(guesses)
    state = state.with_solution(unnest("solution", arrays))
    position = Position(int(header["position"]), header["last_row"], int(header.get("changes", 0)))
    return Model(state, Decision(**header["decision"]), position)


def _digest(header: dict[str, Any], arrays: Arrays) -> str:
    """SHA-256 of the header without its digest, then of each array, in the order of the names."""
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _names_out(names: Sequence[str]) -> Any:
    if isinstance(names, Numbered):
        return {"first": names.numbers.start, "count": len(names)}
    return list(names)


def _names_in(names: Any) -> Sequence[str]:
    if isinstance(names, dict):
        return Numbered(range(names["first"], names["first"] + names["count"]))
    return tuple(names)
