"""One run of a study, its outcome, and the log from which an interrupted study resumes."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ovig.reading import read
from ovig.version import VERSION

FOLDS = 10
"""The number of folds into which the label-noise part cuts a data set."""


@dataclass(frozen=True)
class Dataset:
    """A file, folder or query that a study reads, with a digest of what it held."""

    name: str
    path: Path | str = field(repr=False)
    """A file or a folder, or else a database's URL, which may hold a password."""
    options: dict[str, Any] = field(compare=False)
    """The keyword arguments of `ovig.read`."""
    digest: str
    """A hash of the data and the options, so that results are not reused once either changes."""

    @classmethod
    def of(cls, name: str, path: Path | str, options: dict[str, Any]) -> "Dataset":
        """Return the data set at `path`, which is read to compute its digest.

        `path` is a `Path` for a file or a folder, or a str for a database's URL. `options` are
        keyword arguments of `ovig.read`, and are hashed too.
        """
        if isinstance(path, Path) and not path.is_dir():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        else:
            digests = [file.digest() for file in read(path, **options).opened()]
            digest = hashlib.sha256("".join(digests).encode())
        digest.update(json.dumps(options, sort_keys=True).encode())
        return cls(name, path, options, digest.hexdigest()[:20])


@dataclass(frozen=True)
class Run:
    """One model on one shuffle of a data set or, if `noise` is given, on one fold of it."""

    dataset: Dataset
    model: str
    """The model's name, perhaps with settings: `ovig` or `ovig:update=always:beta0=2`."""
    seed: int
    """The shuffle's seed, or the fold's number."""
    rows: int | None = None
    """If given, only this many rows of the shuffle are used."""
    noise: float | None = None
    """The share of the training labels that are made wrong."""

    @property
    def group(self) -> tuple[str, str, float | None]:
        """The data set's name, the model and the noise. The runs of a group are averaged."""
        return self.dataset.name, self.model, self.noise

    @property
    def key(self) -> str:
        """The text that identifies this run in a `RunLog`."""
        return json.dumps([self.dataset.digest, self.model, self.seed, self.rows, self.noise])


@dataclass(frozen=True)
class Result:
    """What a run that succeeded has measured. Saved logs hold these fields by name."""

    rows: int
    columns: int
    classes: int
    majority: float
    """The error of always answering the commonest class of the same rows."""
    error: float
    seconds: float
    """Processor time, on one thread, without reading or compiling."""
    top_errors: list[float] = field(default_factory=list)
    """For k from 1 to 5, the share of rows whose true class was not among the best k."""
    top_majority: list[float] = field(default_factory=list)
    """The same shares for always answering the k commonest classes."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    """The learning curve, as pairs of the rows so far and the error over them."""
    warnings: list[str] = field(default_factory=list)
    """The warnings that the reader and the model gave about the data."""


@dataclass(frozen=True)
class Failure:
    """A run that raised an error, or whose process died."""

    reason: str


Outcome = Result | Failure


class RunLog:
    """A file with a JSON line for each run that has succeeded.

    Failures are not recorded, so a resumed study tries them again. Lines that another version of
    ovig wrote are ignored.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.results: dict[str, Result] = {}
        """The recorded results, by `Run.key`."""
        text = path.read_text(errors="replace") if path.exists() else ""
        for line in text.splitlines():
            try:
                entry = json.loads(line)
                if entry["version"] == VERSION:
                    self.results[entry["key"]] = Result(**entry["result"])
            except (ValueError, KeyError, TypeError):
                continue  # A crash cut this line short, so its run is made again.
        if text and not text.endswith("\n"):
            self._append("\n")

    def record(self, run: Run, result: Result) -> None:
        """Add a result to `results` and to the file."""
        self.results[run.key] = result
        entry = {"dataset": run.dataset.name, "key": run.key, "version": VERSION}
        self._append(json.dumps(entry | {"result": asdict(result)}) + "\n")

    def _append(self, text: str) -> None:
        with self._path.open("a") as file:
            file.write(text)
