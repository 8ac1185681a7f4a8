"""A run, what it gives, and the journal that keeps it for a study that is resumed."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ovig.errors import SettingError
from ovig.reading import read
from ovig.recipes.settings import assignment

FOLDS = 10


def split_model(description: str) -> tuple[str, dict[str, Any]]:
    """The name and settings in `ovig:update=always:beta0=2`."""
    name, *texts = description.split(":")
    settings = {}
    for text in texts:
        if (setting := assignment(text)) is None:
            raise SettingError(f"in {description!r}, a setting must be written as NAME=VALUE")
        settings[setting[0]] = setting[1]
    return name, settings


@dataclass(frozen=True)
class Dataset:
    name: str
    path: Path | str = field(repr=False)
    """A file or a folder, or else a database's URL, which may hold a password."""
    options: dict[str, Any] = field(compare=False)
    """The keyword arguments of `ovig.read`."""
    digest: str
    """Of its bytes and options: results of a file that has since changed are not reused."""

    @classmethod
    def of(cls, name: str, path: Path | str, options: dict[str, Any]) -> "Dataset":
        if isinstance(path, Path) and not path.is_dir():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        else:
            prints = [file.digest() for file in read(path, **options).opened()]
            digest = hashlib.sha256("".join(prints).encode())
        digest.update(json.dumps(options, sort_keys=True).encode())
        return cls(name, path, options, digest.hexdigest()[:20])


@dataclass(frozen=True)
class Run:
    """One model on one shuffle of a set or, with `noise`, on one fold of it."""

    dataset: Dataset
    model: str
    """A name, perhaps with settings: `ovig` or `ovig:update=always:beta0=2`."""
    seed: int
    """The shuffle's seed, or the fold's number."""
    rows: int | None = None
    """Use only this many rows of the shuffle."""
    noise: float | None = None
    """The share of the training labels that are made wrong."""

    @property
    def cell(self) -> tuple[str, str, float | None]:
        """What the runs that are averaged together have in common."""
        return self.dataset.name, self.model, self.noise

    @property
    def key(self) -> str:
        return json.dumps([self.dataset.digest, self.model, self.seed, self.rows, self.noise])


@dataclass(frozen=True)
class Result:
    rows: int
    columns: int
    classes: int
    majority: float
    """The error of always answering the commonest class of the same rows."""
    error: float
    seconds: float
    """Processor time, on one thread, without reading or compiling."""
    top_errors: list[float] = field(default_factory=list)
    """How often the true class was not among the best one, two, ... five."""
    top_majority: list[float] = field(default_factory=list)
    """The same for always answering the commonest classes."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    """Rows so far, and the error over them."""
    warnings: list[str] = field(default_factory=list)
    """What the reader and the model had to say of the file."""


@dataclass(frozen=True)
class Failure:
    reason: str


Outcome = Result | Failure


class Journal:
    """A JSON line for each finished run. Failures are not kept, so they are tried again."""

    def __init__(self, path: Path, version: str) -> None:
        self._path, self._version = path, version
        self.results: dict[str, Result] = {}
        text = path.read_text(errors="replace") if path.exists() else ""
        for line in text.splitlines():
            try:
                entry = json.loads(line)
                if entry["version"] == version:
                    self.results[entry["key"]] = Result(**entry["result"])
            except (ValueError, KeyError, TypeError):
                continue  # A line that a crash cut short: its run is made again.
        if text and not text.endswith("\n"):
            self._append("\n")

    def __contains__(self, run: Run) -> bool:
        return run.key in self.results

    def record(self, run: Run, result: Result) -> None:
        self.results[run.key] = result
        about = {"dataset": run.dataset.name, "key": run.key, "version": self._version}
        self._append(json.dumps(about | {"result": asdict(result)}) + "\n")

    def _append(self, text: str) -> None:
        with self._path.open("a") as file:
            file.write(text)
