"""A model's sentence encoder: finding its files, and refusing any but those it learned with."""

import json
import logging
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from ovig.encoder.network import POOLINGS, Network, external_files, open_network
from ovig.errors import DataError, DataWarning, Option, OvigError, SettingError
from ovig.extras import require
from ovig.limits import MAX_DENSE_COLUMNS

_WEIGHTS, _TOKENIZER = ("onnx/model.onnx", "model.onnx"), "tokenizer.json"
_POOLING = "1_Pooling/config.json"
# The HTTP statuses with which Hugging Face answers for a model or file that it does not offer.
_NOT_OFFERED = (401, 403, 404)
_HUB_NAME = re.compile(r"\w[\w.-]{,95}(/\w[\w.-]{,95})?", re.ASCII)
_USE_A_FOLDER = Option("encoder", "FOLDER", f"with a copy of its {_WEIGHTS[0]} and {_TOKENIZER}")


@dataclass
class Encoder:
    """A sentence encoder, identified by the hash of its files. Its name only says where to look."""

    name: str
    """A folder, or the name of a model on Hugging Face."""
    may_download: bool = True
    """False for a name that came out of a model file: a file must not choose what is fetched."""
    folder: str | None = None
    """The absolute path of the folder in which the files were last found, if it was a folder."""
    sha256: str | None = None
    """The hash of the files, or None until they are first opened."""
    width: int = 0
    """The length of an embedding, or 0 until the files are first opened."""
    pooling: str = "mean"
    """How tokens are pooled (see `POOLINGS`). It is read once, when the files are first opened."""
    _network: Network | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise SettingError(f"encoder must be a model's name or a folder, not {self.name!r}")

    def open(self) -> Network:
        """Return the network, ready to embed, after downloading it if that is needed and allowed.

        The first call fills in `sha256`, `width` and `pooling`. Once the hash is known, files with
        another hash raise `DataError`. Files that cannot be found or run raise `OvigError`.
        """
        if self._network is None:
            if self.sha256 is None and not self.may_download:
                raise OvigError(
                    "the model has no hash of its encoder yet",
                    Option("encoder", self.name, "to confirm it"),
                )
            (weights, tokenizer), folder = self._find()
            pooling_file = tokenizer.parent / _POOLING
            if self.sha256 is None and folder is None and not pooling_file.is_file():
                _fetch_pooling(self.name, tokenizer.parent)
            pooling = self.pooling if self.sha256 else _read_pooling(pooling_file)
            network = open_network(weights, tokenizer, pooling)
            if self.sha256 not in (None, network.sha256, network.graph_sha256):
                raise DataError(
                    f"the encoder {self.name} is not the one this model learned with: its files "
                    f"hash to {network.sha256[:12]}, not {str(self.sha256)[:12]}"
                )
            # Asking for the width runs the network, so one that is unusable is refused here.
            self.sha256, self.width, self.folder = network.sha256, network.width, folder
            self.pooling, self._network = "mean" if network.pools_itself else pooling, network
        return self._network

    def _find(self) -> tuple[tuple[Path, Path], str | None]:
        """Return the paths of the weights and the tokenizer, and their folder if it is local.

        A folder called `name` is tried first, and then the remembered `folder`. Hugging Face is
        used only if no folder is remembered and `name` can be a repository's name. Otherwise this
        raises `OvigError`.
        """
        for place in filter(None, (self.name, self.folder)):
            with suppress(OSError, RuntimeError):  # The name is too long, or its ~user is unknown.
                if (folder := Path(place).expanduser().resolve()).is_dir():
                    return _in_folder(folder), str(folder)
        if self.folder or not _HUB_NAME.fullmatch(self.name) or Path(self.name).is_file():
            raise OvigError(f"the encoder {self.name} is not a folder here", _USE_A_FOLDER)
        return _from_hub(self.name, self.may_download), None

    def found_at(self, name: str) -> "Encoder":
        """Return this encoder, opened under a name that the user gives. Other files are refused."""
        moved = Encoder(name, sha256=self.sha256, width=self.width, pooling=self.pooling)
        moved.open()
        return moved

    def shared_with(self, other: "Encoder") -> "Encoder":
        """Return the one encoder of two models that are to be added or subtracted.

        Raises `DataError` if their files or pooling differ. Neither encoder is changed, and the
        files are opened only where the recorded names and hashes do not settle the question.
        """
        mine, theirs = replace(self), replace(other)
        if mine.name != theirs.name:
            for encoder in (mine, theirs):
                if encoder.sha256 is None:
                    encoder.open()
        if mine.sha256 is None:
            return theirs
        if theirs.sha256 is None:
            return mine
        if theirs.sha256 != mine.sha256:
            for encoder in (mine, theirs):
                # ovig 0.1.0 left external weights out of the hash. Opening computes it in full.
                with suppress(OvigError):
                    encoder.open()
        if theirs.sha256 != mine.sha256:
            raise DataError(
                f"the models' encoders differ: {mine.name} ({str(mine.sha256)[:12]}) in one and "
                f"{theirs.name} ({str(theirs.sha256)[:12]}) in the other"
            )
        if theirs.pooling != mine.pooling:
            raise DataError(
                f"the models' encoders differ in their pooling: {mine.pooling} in one and "
                f"{theirs.pooling} in the other; learn one of them again"
            )
        return mine

    def record(self) -> dict[str, Any]:
        """Return what a model file stores about the encoder, as JSON values."""
        keys = "name", "folder", "sha256", "width", "pooling"
        return {key: getattr(self, key) for key in keys}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Encoder":
        """Return the encoder that `record` described. An invalid record raises `OvigError`."""
        folder, sha256, width = record["folder"], record["sha256"], record["width"]
        was_opened = isinstance(sha256, str) and 0 < width <= MAX_DENSE_COLUMNS
        never_opened = (sha256, width) == (None, 0)
        if not (was_opened or never_opened) or not isinstance(folder, str | None):
            raise OvigError("its record of the encoder is not valid")
        pooling = str(record.get("pooling", "mean"))  # Files of ovig 0.1.0 have none.
        if not POOLINGS.keys() >= {*pooling.split("+")}:
            raise OvigError(f"its encoder's pooling, {pooling}, is not known")
        return cls(record["name"], False, folder, sha256, int(width), pooling)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the network out of a pickle. It is opened again when it is needed."""
        return self.__dict__ | {"_network": None}


def _in_folder(folder: Path) -> tuple[Path, Path]:
    """Return the paths of the weights and the tokenizer in a local folder."""
    found = [folder / name for name in _WEIGHTS if (folder / name).is_file()]
    if not (found and (folder / _TOKENIZER).is_file()):
        lacking = _TOKENIZER if found else " or ".join(_WEIGHTS)
        raise OvigError(f"the encoder's folder {folder} has no {lacking}")
    return found[0], folder / _TOKENIZER


def _read_pooling(path: Path) -> str:
    """Return the pooling that a sentence-transformers file states, or "mean" if there is no file.

    The file has a flag for each mode or, in later versions of that library, the modes' names.

    Several modes are joined with "+". Raises `OvigError` if the file is unreadable or names an
    unknown mode.
    """
    if not path.is_file():
        return "mean"
    try:
        config = json.loads(path.read_bytes())
        flagged = [
            name
            for name in POOLINGS
            if any(config.get(f"pooling_mode_{name}{end}") for end in ("", "_token", "_tokens"))
        ]
        named = config.get("pooling_mode") or flagged or "mean"
        names = [named] if isinstance(named, str) else named
        if not POOLINGS.keys() >= {*names}:
            raise ValueError(f"the pooling {named} is not known")
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise OvigError(f"cannot use {path}: {error}") from error
    return "+".join(names)


def _fetch_pooling(name: str, snapshot: Path) -> None:
    """Download the pooling file into `snapshot`, the model's folder in Hugging Face's cache.

    A model need not have one. If Hugging Face cannot be asked, this warns and goes on.
    """
    hub, revision = require("huggingface_hub", "encoder"), _same_revision(snapshot)
    # The cache answers with the file's path, or with a mark if the file is known not to exist.
    if not revision or hub.try_to_load_from_cache(name, _POOLING, **revision):
        return
    try:
        hub.hf_hub_download(name, _POOLING, **revision)
    except Exception as error:
        if _status(error) not in _NOT_OFFERED:
            message = f"cannot ask Hugging Face for the pooling of {name}, so the mean is used"
            warnings.warn(message, DataWarning, stacklevel=2)


def _same_revision(snapshot: Path) -> dict[str, str]:
    """Return the download options that fetch a file from the same commit as a cached folder."""
    return {"revision": snapshot.name} if snapshot.parent.name == "snapshots" else {}


def _status(error: Exception) -> int | None:
    """Return the HTTP status behind an error, if any. The client wraps a mirror's in its own."""
    response = getattr(error, "response", getattr(error.__cause__, "response", None))
    return getattr(response, "status_code", None)


def _from_hub(name: str, may_download: bool) -> tuple[Path, Path]:
    """Return the paths of the weights and the tokenizer of a model on Hugging Face.

    The cache is tried first, so that a model in use neither waits for the network nor moves to a
    newer revision.
    """
    hub = require("huggingface_hub", "encoder")
    errors = require("huggingface_hub.errors", "encoder")

    def fetch(**options: bool | str) -> tuple[Path, Path]:
        tokenizer = Path(hub.hf_hub_download(name, _TOKENIZER, **options))
        options |= _same_revision(tokenizer.parent)
        try:
            weights, prefix = Path(hub.hf_hub_download(name, _WEIGHTS[0], **options)), "onnx"
        except errors.EntryNotFoundError:
            weights, prefix = Path(hub.hf_hub_download(name, _WEIGHTS[1], **options)), ""
        for file in external_files(weights, weights.read_bytes()):
            hub.hf_hub_download(name, str(PurePosixPath(prefix, file)), **options)
        return weights, tokenizer

    try:
        return fetch(local_files_only=True)
    except (OSError, ValueError):
        if not may_download:
            raise OvigError(
                f"the model needs the encoder {name}, which is not on this machine",
                Option("encoder", name, "to download it"),
                _USE_A_FOLDER,
            ) from None
    logging.getLogger("ovig").info("downloading the encoder %s from Hugging Face", name)
    try:
        return fetch()
    except OvigError:
        raise
    except Exception as error:  # The client lets its HTTP library's errors through.
        cause = "Hugging Face cannot be reached"
        if _status(error) in _NOT_OFFERED:
            cause = "it is no folder, and Hugging Face offers no such model in ONNX form"
        raise OvigError(f"cannot get the encoder {name}: {cause}", _USE_A_FOLDER) from error
