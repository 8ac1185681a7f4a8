"""The model file: NumPy arrays and one JSON header in a zip. docs/model-file.md has the format."""

import glob
import hashlib
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from ovig import limits
from ovig.arrays import Arrays, nest, unnest
from ovig.encoder.encoder import Encoder
from ovig.errors import ModelFileError, OvigError
from ovig.model.decisions import Decision
from ovig.model.guesses import Guesses
from ovig.model.migration import from_format_1
from ovig.model.model import Model, Position
from ovig.model.sources import Source
from ovig.model.state import State
from ovig.recipes.registry import MODELS, recipe_class
from ovig.recipes.settings import plain
from ovig.tables.columns import Columns, Numbered
from ovig.tables.conventions import Conventions
from ovig.tables.schema import Schema

FORMAT = 2
_HEADER = "model.json"
# Where a zip has the name of its first member.
_NAME_OFFSET = 30
# What reading a damaged zip, array or header can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ArithmeticError),
    *(ValueError, LookupError, TypeError, AttributeError, SyntaxError, TokenError),
)

Location = str | os.PathLike[str]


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
    with model.lock:
        if solve and model.recipe.slow_to_solve and model.has_rows:
            model.predictor()
        state, position = model.state, model.position
    recipe, schema = state.recipe, state.schema
    arrays = state.memory.arrays() | nest("solution", state.solution())
    header = {
        "ovig_format": FORMAT,
        "model": recipe.name,
        "version": recipe.version,
        "settings": recipe.parameters,
        "classes": schema.labels,
        "counts": state.counts.tolist(),
        "rounding": state.rounding.tolist(),
        "numbers": _names_out(schema.columns.numbers),
        "strings": schema.columns.strings,
        "sparse": schema.columns.sparse,
        "order": _names_out(schema.order),
        "conventions": schema.conventions.to_json(),
        "position": position.rows,
        "last_row": position.checksum,
        "changes": position.changes,
        "decision": plain(asdict(model.decision)),
    }
    if recipe.drawn_as:
        header["drawn_as"] = recipe.drawn_as
    if state.sources:
        header["sources"] = state.sources
    if recipe.embedding:
        header["encoder"] = recipe.embedding.encoder.record()
    if guesses := state.guesses:
        counts = guesses.counts.tolist()
        header["guesses"] = {"counts": counts, "rows": guesses.rows, "basis": guesses.basis}
        arrays |= nest("guesses", guesses.memory.arrays())
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header["sha256"] = _digest(header, arrays)
    try:
        with replacing(path, before_commit) as file, zipfile.ZipFile(file, "w") as archive:
            # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    except OSError as error:
        raise ModelFileError(f"{path}: cannot save the model: {error.strerror or error}") from error


@contextmanager
def replacing(
    path: Location, before_commit: Callable[[Path], None] | None = None
) -> Iterator[IO[bytes]]:
    """Write beside `path`, flush to the disk, then rename over it."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError("it is not an ordinary file")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if before_commit:
            before_commit(draft)
        draft.replace(target)
        # Or a loss of power could undo the rename. Not every system can flush a folder.
        with suppress(OSError), ExitStack() as stack:
            stack.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
            os.fsync(folder)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def output(path: Location) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole."""
    try:
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise OvigError(f"cannot write {path}: {error.strerror or error}") from error


def holds_other_data(path: Path) -> bool:
    """Whether there is a file with something in it that does not even begin as a model does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_NAME_OFFSET + len(_HEADER))
    return bool(start) and start[_NAME_OFFSET:] != _HEADER.encode()


def remove_drafts(path: Location) -> None:
    """Delete what writers that were killed in `replacing` left. Only for the holder of the lock."""
    target = Path(os.path.realpath(path))
    for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError):
            draft.unlink()


def load_model(path: Location, encoder: Location | None = None) -> Model:
    """Read and check a model file. It runs no code from the file, and fetches nothing it names.

    `encoder` says where the model's own encoder is to be had.
    """
    model = _open(path)
    if encoder is not None:
        model.use_encoder(os.fspath(encoder))
    return model


def _open(path: Location) -> Model:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise ModelFileError(f"{path}: cannot open the model: {error.strerror}") from error
    with file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{path} is not an ovig model file")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path)
        except (ModelFileError, ImportError):
            raise
        except _DAMAGE as error:
            cause = f" ({error})" if isinstance(error, OvigError | zipfile.BadZipFile) else ""
            raise ModelFileError(f"{path} is damaged: truncated or altered{cause}") from error


def _read(archive: zipfile.ZipFile, path: Location) -> Model:
    size = sum(member.file_size for member in archive.infolist())
    if size > limits.MAX_FILE_BYTES:
        raise ModelFileError(
            f"{path} would unpack to {size / 1e9:,.1f} GB, over the limit of "
            f"{limits.MAX_FILE_BYTES / 1e9:.1f} GB that no saved model reaches: get a sound copy"
        )
    if _HEADER not in archive.namelist():
        raise ModelFileError(f"{path} is not an ovig model file, or is damaged: it has no header")
    header = json.loads(archive.read(_HEADER))
    if header["ovig_format"] > FORMAT:
        raise ModelFileError(
            f"{path} has the newer format {header['ovig_format']}, and this ovig reads up to "
            f"{FORMAT}: upgrade ovig"
        )
    members = [member for member in archive.infolist() if member.filename != _HEADER]
    arrays = {m.filename.removesuffix(".npy"): _read_array(archive, m) for m in members}
    if header.pop("sha256") != _digest(header, arrays):
        raise OvigError("its checksum does not match")
    if header["model"] not in MODELS:
        raise ModelFileError(f"{path} holds the unknown model {header['model']!r}: upgrade ovig")
    if header["ovig_format"] == 1:
        header, arrays = from_format_1(header, arrays)
    if header["version"] > recipe_class(header["model"]).version:
        raise ModelFileError(
            f"{path} holds the newer version {header['version']} of {header['model']}: upgrade ovig"
        )
    return _build(header, arrays)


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
        recipe = recipe.with_encoder(Encoder.recorded(header["encoder"]))
    labels = header["classes"]
    counts, rounding = np.array([header["counts"], header["rounding"]], dtype=np.float64)
    if labels != sorted(set(labels)) or counts.shape != (len(labels),) or not (counts >= 0).all():
        raise OvigError("its classes and their counts do not agree")
    columns = Columns(_names_in(header["numbers"]), tuple(header["strings"]), header["sparse"])
    conventions = Conventions.from_json(header["conventions"])
    schema = Schema(columns, _names_in(header["order"]), labels, conventions)
    state = State.empty(recipe, schema)._replace(counts=counts, rounding=rounding)
    state.memory.restore(arrays)
    record = (Source(str(a), str(b), rows + 0) for a, b, rows in header.get("sources", ()))
    state = state._replace(sources=tuple(record))
    if guessed := header.get("guesses"):
        (memory := State.empty(recipe, schema).memory).restore(unnest("guesses", arrays))
        weights = np.array(guessed["counts"], np.float64).reshape(counts.shape)
        guesses = Guesses(memory, weights, int(guessed["rows"]), float(guessed["basis"]))
        state = state.guessing(guesses)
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
