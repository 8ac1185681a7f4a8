"""Which sentence encoder a model has: finding its files, and refusing any others."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ovig.errors import DataError, OvigError, SettingError
from ovig.extras import require
from ovig.limits import MAX_DENSE_COLUMNS
from ovig.model.network import Network, open_network

_WEIGHTS, _TOKENIZER = ("onnx/model.onnx", "model.onnx"), "tokenizer.json"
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
            files, folder = self._find()
            network = open_network(*files)
            if self.sha256 not in (None, network.sha256):
                raise DataError(
                    f"the encoder {self.name} is not the one this model learned with: its files "
                    f"hash to {network.sha256[:12]}, not {str(self.sha256)[:12]}"
                )
            network.check()
            self.sha256, self.width, self.folder = network.sha256, network.width, folder
            self._network = network
        return self._network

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
        moved = Encoder(name, sha256=self.sha256, width=self.width)
        moved.open()
        return moved

    def become(self, other: "Encoder") -> None:
        """In place, because the model and its learner both hold this object."""
        vars(self).update(vars(other))

    def shared_with(self, other: "Encoder") -> "Encoder":
        """The encoder of two models that are to be added or subtracted."""
        mine, theirs = replace(self), replace(other)
        if mine.name != theirs.name:
            for encoder in (mine, theirs):
                if encoder.sha256 is None:
                    encoder.open()
        if mine.sha256 is None:
            return theirs
        if theirs.sha256 not in (None, mine.sha256):
            raise DataError(
                f"the models' encoders differ: {mine.name} ({mine.sha256[:12]}) in one and "
                f"{theirs.name} ({str(theirs.sha256)[:12]}) in the other"
            )
        return mine

    def record(self) -> dict[str, Any]:
        """What the model file says of the encoder."""
        return {name: getattr(self, name) for name in ("name", "folder", "sha256", "width")}

    @classmethod
    def recorded(cls, record: dict[str, Any]) -> "Encoder":
        """Undo `record`. One that cannot be right raises `ValueError`."""
        folder, sha256, width = record["folder"], record["sha256"], record["width"]
        known = isinstance(sha256, str) and 0 < width <= MAX_DENSE_COLUMNS
        if not (known or (sha256, width) == (None, 0)) or not isinstance(folder, str | None):
            raise OvigError("its record of the encoder is not valid")
        return cls(record["name"], False, folder, sha256, int(width))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_network": None}


def _in_folder(folder: Path) -> tuple[Path, Path]:
    found = [folder / name for name in _WEIGHTS if (folder / name).is_file()]
    if not (found and (folder / _TOKENIZER).is_file()):
        lacking = _TOKENIZER if found else " or ".join(_WEIGHTS)
        raise OvigError(f"the encoder's folder {folder} has no {lacking}")
    return found[0], folder / _TOKENIZER


def _from_hub(name: str, may_download: bool) -> tuple[Path, Path]:
    """Hugging Face's cache comes first, so a model in use neither waits for a network nor moves."""
    hub = require("huggingface_hub", "encoder")
    errors = require("huggingface_hub.errors", "encoder")

    def fetch(**options: bool) -> tuple[Path, Path]:
        tokenizer = Path(hub.hf_hub_download(name, _TOKENIZER, **options))
        try:
            return Path(hub.hf_hub_download(name, _WEIGHTS[0], **options)), tokenizer
        except errors.EntryNotFoundError:
            return Path(hub.hf_hub_download(name, _WEIGHTS[1], **options)), tokenizer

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
    except Exception as error:  # The client lets its HTTP library's errors through.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = "Hugging Face cannot be reached"
        if status in (401, 403, 404):
            cause = "it is no folder, and Hugging Face offers no such model in ONNX form"
        raise OvigError(f"cannot get the encoder {name}: {cause}; {_USE_A_FOLDER}") from error
