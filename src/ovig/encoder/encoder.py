"""Which sentence encoder a model has: finding its files, and refusing any others."""

import json
import logging
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from ovig.encoder.network import POOLINGS, Network, external_files, open_network
from ovig.errors import DataError, DataWarning, OvigError, SettingError
from ovig.extras import require
from ovig.limits import MAX_DENSE_COLUMNS

_WEIGHTS, _TOKENIZER = ("onnx/model.onnx", "model.onnx"), "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_NOT_OFFERED = (401, 403, 404)
_HUB_NAME = re.compile(r"\w[\w.-]{,95}(/\w[\w.-]{,95})?", re.ASCII)
_USE_A_FOLDER = (
    f"pass --encoder FOLDER (encoder= in Python) with a copy of its {_WEIGHTS[0]} and {_TOKENIZER}"
)


@dataclass
class Encoder:
    """An encoder is known by its files' hash. Its name only says where to look for them."""

    name: str
    """A folder, or a model on Hugging Face."""
    may_download: bool = True
    """False for a name that came out of a model file: a file must not choose what is fetched."""
    folder: str | None = None
    """Where the folder was, from any working directory."""
    sha256: str | None = None
    width: int = 0
    pooling: str = "mean"
    """Read from the encoder's files when `sha256` is, and kept from then on."""
    _network: Network | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise SettingError(f"encoder must be a model's name or a folder, not {self.name!r}")

    def open(self) -> Network:
        """The network, ready to embed. The first one opened is the only one accepted after."""
        if self._network is None:
            if self.sha256 is None and not self.may_download:
                raise OvigError(
                    f"the model has no hash of its encoder yet: confirm {self.name} with --encoder"
                )
            (weights, tokenizer), folder = self._find()
            pooling = (
                self.pooling if self.sha256 else self._stated_pooling(tokenizer.parent, folder)
            )
            network = open_network(weights, tokenizer, pooling)
            if self.sha256 not in (None, network.sha256, network.graph_sha256):
                raise DataError(
                    f"the encoder {self.name} is not the one this model learned with: its files "
                    f"hash to {network.sha256[:12]}, not {str(self.sha256)[:12]}"
                )
            network.check()
            self.sha256, self.width, self.folder = network.sha256, network.width, folder
            self.pooling, self._network = "mean" if network.pools_itself else pooling, network
        return self._network

    def _stated_pooling(self, place: Path, folder: str | None) -> str:
        if folder is None and not (place / _POOLING).is_file():
            _fetch_pooling(self.name, place)
        return _pooling_in(place / _POOLING) if (place / _POOLING).is_file() else "mean"

    def _find(self) -> tuple[tuple[Path, Path], str | None]:
        for place in filter(None, (self.name, self.folder)):
            with suppress(OSError, RuntimeError):  # A name too long, or a ~user who is not here.
                if (folder := Path(place).expanduser().resolve()).is_dir():
                    return _in_folder(folder), str(folder)
        if self.folder or not _HUB_NAME.fullmatch(self.name) or Path(self.name).is_file():
            raise OvigError(f"the encoder {self.name} is not a folder here: {_USE_A_FOLDER}")
        return _from_hub(self.name, self.may_download), None

    def found_at(self, name: str) -> "Encoder":
        """The same encoder under a name that the user gives. Other files are refused."""
        moved = Encoder(name, sha256=self.sha256, width=self.width, pooling=self.pooling)
        moved.open()
        return moved

    def shared_with(self, other: "Encoder") -> "Encoder":
        """The encoder of two models that are to be added or subtracted."""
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
                with suppress(OvigError):  # Opening renews a hash that left out some weights.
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
        """What the model file says of the encoder."""
        keys = "name", "folder", "sha256", "width", "pooling"
        return {key: getattr(self, key) for key in keys}

    @classmethod
    def recorded(cls, record: dict[str, Any]) -> "Encoder":
        """Undo `record`. One that cannot be right raises `ValueError`."""
        folder, sha256, width = record["folder"], record["sha256"], record["width"]
        known = isinstance(sha256, str) and 0 < width <= MAX_DENSE_COLUMNS
        if not (known or (sha256, width) == (None, 0)) or not isinstance(folder, str | None):
            raise OvigError("its record of the encoder is not valid")
        pooling = str(record.get("pooling", "mean"))  # Files of ovig 0.1.0 have none.
        if not POOLINGS.keys() >= {*pooling.split("+")}:
            raise OvigError(f"its encoder's pooling, {pooling}, is not known")
        return cls(record["name"], False, folder, sha256, int(width), pooling)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_network": None}


def _in_folder(folder: Path) -> tuple[Path, Path]:
    found = [folder / name for name in _WEIGHTS if (folder / name).is_file()]
    if not (found and (folder / _TOKENIZER).is_file()):
        lacking = _TOKENIZER if found else " or ".join(_WEIGHTS)
        raise OvigError(f"the encoder's folder {folder} has no {lacking}")
    return found[0], folder / _TOKENIZER


def _pooling_in(path: Path) -> str:
    """What sentence-transformers wrote: a flag for each mode, or in later versions their names."""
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
    """Bring the pooling file into Hugging Face's cache, unless the model is known to have none."""
    hub = require("huggingface_hub", "encoder")
    if not (same := _same_revision(snapshot)) or hub.try_to_load_from_cache(name, _POOLING, **same):
        return
    try:
        hub.hf_hub_download(name, _POOLING, **same)
    except Exception as error:
        if _status(error) not in _NOT_OFFERED:
            message = f"cannot ask Hugging Face for the pooling of {name}, so the mean is used"
            warnings.warn(message, DataWarning, stacklevel=2)


def _same_revision(snapshot: Path) -> dict[str, Any]:
    """Options that fetch a file from the commit that the files in hand came from."""
    return {"revision": snapshot.name} if snapshot.parent.name == "snapshots" else {}


def _status(error: Exception) -> int | None:
    """The server's answer. The client wraps that of a mirror in an error of its own."""
    response = getattr(error, "response", getattr(error.__cause__, "response", None))
    return getattr(response, "status_code", None)


def _from_hub(name: str, may_download: bool) -> tuple[Path, Path]:
    """Hugging Face's cache comes first, so a model in use neither waits for a network nor moves."""
    hub = require("huggingface_hub", "encoder")
    errors = require("huggingface_hub.errors", "encoder")

    def fetch(**options: bool) -> tuple[Path, Path]:
        tokenizer = Path(hub.hf_hub_download(name, _TOKENIZER, **options))
        options |= _same_revision(tokenizer.parent)
        try:
            weights = Path(hub.hf_hub_download(name, graph := _WEIGHTS[0], **options))
        except errors.EntryNotFoundError:
            weights = Path(hub.hf_hub_download(name, graph := _WEIGHTS[1], **options))
        for file in external_files(weights, weights.read_bytes()):
            hub.hf_hub_download(
                name, PurePosixPath(graph).parent.joinpath(file).as_posix(), **options
            )
        return weights, tokenizer

    try:
        return fetch(local_files_only=True)
    except (OSError, ValueError):
        if not may_download:
            raise OvigError(
                f"the model needs the encoder {name}, which is not on this machine: name it with "
                f"--encoder to download it, or {_USE_A_FOLDER}"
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
        raise OvigError(f"cannot get the encoder {name}: {cause}; {_USE_A_FOLDER}") from error
