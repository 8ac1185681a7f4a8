"""What `unlearn --receipt` writes: evidence of an erasure that holds none of its rows."""

import argparse
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ovig import __version__
from ovig.cli.outputs import sha256
from ovig.errors import OvigError, SettingError
from ovig.model.file import output
from ovig.model.model import Model

_MARK = "ovig_receipt"


class Receipt:
    """Files are known by their SHA-256, which an auditor can check without ovig."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._path, self._model, self._output = map(Path, (args.receipt, args.model, args.output))
        self._facts: dict[str, Any] = {}
        if args.receipt == "-" or self._path.resolve() == self._output.resolve():
            raise SettingError(f"--receipt {args.receipt}: a receipt needs a file of its own")
        if not self._path.parent.is_dir():
            raise OvigError(f"cannot write {self._path}: its folder does not exist")
        self._earlier = self._read_earlier()

    def _read_earlier(self) -> dict[str, Any]:
        if not self._path.is_file() or not self._path.stat().st_size:
            return {}
        with self._path.open("rb") as file:
            start = file.read(64)
        try:
            earlier = json.loads(self._path.read_bytes()) if _MARK.encode() in start else None
        except ValueError:
            earlier = None
        if not isinstance(earlier, dict):
            raise SettingError(f"{self._path} is not a receipt, and --receipt would overwrite it")
        return earlier

    def shows_done(self, taken: Model) -> bool:
        """Whether the receipt that is there already is of these rows, and led to this model."""
        after = self._earlier.get("to", {}).get("sha256")
        return self._earlier.get("removed") == _removed(taken) and after == sha256(self._model)

    def shows_earlier(self, taken: Model) -> bool:
        """Whether it is of these rows and this file, which has changed since in some other way."""
        before, after = (self._earlier.get(side, {}) for side in ("from", "to"))
        same = self._earlier.get("removed") == _removed(taken)
        changed = before.get("sha256") != sha256(self._model)
        return same and changed and after.get("file") == self._model.name

    def note(self, before: Model, taken: Model, after: Model) -> None:
        """Say what is to be saved."""
        self._facts = {
            "removed": _removed(taken),
            "from": {"file": self._model.name, "sha256": sha256(self._model), "rows": before.rows},
            "to": {"file": self._output.name, "sha256": None, "rows": after.rows},
        }

    def write(self, draft: Path) -> None:
        """Just before the new model takes its place, so that no erasure lacks its receipt."""
        if not self._facts:
            return
        self._facts["to"]["sha256"] = sha256(draft)
        time = datetime.now(UTC).isoformat(timespec="seconds")
        receipt = {_MARK: 1, "ovig": __version__, "time": time} | self._facts
        with output(self._path) as file:
            file.write(json.dumps(receipt, indent=2).encode() + b"\n")


def _removed(taken: Model) -> dict[str, Any]:
    """No class and no file's name: either may tell of the person."""
    sources = [{"fingerprint": it.fingerprint, "rows": it.rows} for it in taken.state.sources]
    return {"rows": taken.rows, "sources": sources}
