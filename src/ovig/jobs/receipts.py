"""Receipts: evidence of erasures that holds none of their rows. docs/erasure.md has the format."""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ovig.errors import OvigError, SettingError
from ovig.ledger.repeats import Source
from ovig.model.unlearning import Unlearned
from ovig.storage.drafts import Drafts
from ovig.version import VERSION
from ovig.wording import whole_if_possible

Json = dict[str, Any]

_MARK = "ovig_receipt"


def sha256(path: Path) -> str:
    """Return a file's SHA-256, which an auditor can check without ovig."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def described(sources: Sequence[Source]) -> Json:
    """Return a request's size and hashes. Its classes and file names could identify a person."""
    sizes = [whole_if_possible(it.rows.weight or 0) for it in sources]
    fingerprint = sum(it.rows.fingerprint or 0 for it in sources) % 2**64
    both = zip(sources, sizes, strict=True)
    files = [{"fingerprint": it.digest, "rows": rows} for it, rows in both if it.digest]
    return {"rows": sum(sizes), "fingerprint": f"{fingerprint:016x}", "sources": files}


class ReceiptFile:
    """A JSON file with the latest receipt at its top level, and all others under "earlier"."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._receipts: list[Json] = []
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise OvigError(f"cannot write {path}: {cause}")

    def read(self) -> None:
        """Take in the receipts that are there. The caller holds the file's lock from now on."""
        if not self.path.is_file() or not self.path.stat().st_size:
            return
        with self.path.open("rb") as file:
            start = file.read(64)
        try:
            latest = json.loads(self.path.read_bytes()) if _MARK.encode() in start else {}
            self._receipts = [*latest.pop("earlier", ()), latest]
            for receipt in self._receipts:
                receipt.setdefault("models", [{side: receipt[side] for side in ("from", "to")}])
        except (ValueError, LookupError, TypeError, AttributeError):
            raise SettingError(
                f"{self.path} is not a receipt, and --receipt would overwrite it"
            ) from None

    def location(self, model: str) -> str:
        """Return a hash of the path from this file to a model, which may name private folders."""
        way = os.path.relpath(os.path.realpath(model), os.path.realpath(self.path.parent))
        return hashlib.sha256(os.fsencode(way)).hexdigest()[:16]

    def of_request(self, request: Json) -> list[Json]:
        """Return the receipts for the same rows, latest first. `request` is from `described`."""

        def is_same(removed: Json) -> bool:
            same_files = bool(request["sources"]) and removed.get("sources") == request["sources"]
            return bool(same_files or removed.get("fingerprint") == request["fingerprint"])

        return [it for it in reversed(self._receipts) if is_same(it.get("removed", {}))]

    def draft(self, drafts: Drafts, request: Json, outcome: Unlearned, files: Json) -> None:
        """Write the file with one more receipt. `files` has what it says of the models."""
        found = {name: whole_if_possible(getattr(outcome, name)) for name in ("unchecked", "twins")}
        time = datetime.now(UTC).isoformat(timespec="seconds")
        receipt = {_MARK: 2, "ovig": VERSION, "time": time, "removed": request | found} | files
        # The same step, made again from the same input, is not another erasure.
        earlier = [it for it in self._receipts if any(it.get(key) != files[key] for key in files)]
        with drafts.write(self.path) as file:
            text = json.dumps(receipt | ({"earlier": earlier} if earlier else {}), indent=2)
            file.write(text.encode() + b"\n")


def led_to(receipt: Json, hashes: Collection[str]) -> bool:
    """Return whether every file that a receipt's erasure wrote is among those with these hashes."""
    return all(model["to"]["sha256"] in hashes for model in receipt["models"])


def started_from(receipt: Json, hashes: Collection[str]) -> bool:
    """Return whether any file with one of these hashes is as it was before a receipt's erasure."""
    return any(model["from"]["sha256"] in hashes for model in receipt["models"])
