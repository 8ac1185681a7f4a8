"""Erasing rows from a model file, or from a folder of them, all or nothing and with a receipt."""

import logging
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import DataError, DataWarning, SettingError
from ovig.jobs import overwriting, receipts
from ovig.jobs.holders import Holders
from ovig.jobs.intake import source_of
from ovig.jobs.receipts import Json, ReceiptFile, sha256
from ovig.ledger.ledger import Ledger
from ovig.ledger.repeats import NO_SOURCE, Source
from ovig.ledger.row_list import RowList
from ovig.model import admission, algebra
from ovig.model.model import Model
from ovig.model.state import State
from ovig.model.unlearning import ErasureRequest, Unlearned
from ovig.reading import Batch, Reader
from ovig.reading.reader import joined_schemas
from ovig.storage.drafts import COMMIT, Drafts
from ovig.storage.lock import remove_stale_drafts, writing
from ovig.storage.model_file import draft_model, load_model, models_in, saving, store_path
from ovig.tables.schema import Schema
from ovig.wording import whole_if_possible


@dataclass(frozen=True)
class WeightedBatch(Batch):
    """Rows of a request that come with their weights, which those of a file never do."""

    weights: Floats | None = None


def _weights(batch: Batch) -> Floats | None:
    return batch.weights if isinstance(batch, WeightedBatch) else None


Piece = Batch | Source
"""Some rows of a request, or a source without rows that names the file which has just ended."""
ReadRequest = Callable[[Model], Iterable[Piece]]
"""Reads a request by the columns and conventions of a model."""


@dataclass(frozen=True)
class Erasure:
    """What `ovig.unlearn` has done. Each row counts by its weight.

    Attributes
    ----------
    rows : int or float
        The rows that were removed.
    unchecked : int or float
        How many of them the model could not show that it held. They were subtracted all the same.
    twins : int or float
        The rows that stay, and are equal to one that was removed.
    files : list of str
        The model files that were written.
    repeated : bool
        Whether the receipt showed that these rows had gone before, so that none were removed.

    Examples
    --------
    >>> import ovig
    >>> ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb")).save("m.ovig")
    >>> ovig.unlearn("m.ovig", [[9]], ["b"])
    Erasure(rows=1, unchecked=0, twins=0, files=['m.ovig'], repeated=False)
    """

    rows: float = 0
    unchecked: float = 0
    twins: float = 0
    files: list[str] = field(default_factory=list)
    repeated: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return every field as a JSON value."""
        return asdict(self)


def pieces_of(reader: Reader) -> Iterator[Piece]:
    """Yield a reader's batches, and after each file what it is known by."""
    for file in reader.opened():
        yield from file
        yield source_of(file, RowList())


class Eraser:
    """One erasure from `path`, which is a model file or a folder of them.

    The result replaces the model, or goes to `output`. The other arguments are as on the command
    line. After `run`, `model` is the result, unless the path was a folder.
    """

    def __init__(
        self,
        path: str,
        *,
        output: str | None = None,
        receipt: str | None = None,
        encoder: str | None = None,
        min_class_rows: int = 0,
        force: bool = False,
    ) -> None:
        self._path, self._output, self._is_folder = path, output or path, Path(path).is_dir()
        self._encoder, self._least, self._force = encoder, min_class_rows, force
        self._in_place = os.path.realpath(self._output) == os.path.realpath(path)
        if self._is_folder and not self._in_place:
            raise SettingError(f"{path} is a folder, whose models change in place: leave out -o")
        if not self._in_place:
            overwriting.check_output(self._output)
        if receipt and (receipt == "-" or Path(receipt).resolve() == Path(self._output).resolve()):
            raise SettingError(f"--receipt {receipt}: a receipt needs a file of its own")
        self._receipts = ReceiptFile(Path(receipt)) if receipt else None
        self.model: Model | None = None
        self._changes: list[Json] = []
        self._written: list[str] = []

    def run(self, read: ReadRequest) -> Erasure:
        """Erase the rows. If anything is refused, no file has changed."""
        # Each lock is taken before its file is read, and is held until all files are replaced.
        with ExitStack() as locks, saving(self._output), Drafts() as drafts:
            locks.enter_context(
                writing(Path(self._path, COMMIT) if self._is_folder else self._output)
            )
            if self._receipts:
                locks.enter_context(writing(self._receipts.path))
                self._receipts.read()
            if self._is_folder:
                found = self._from_folder(read, drafts, locks)
            else:
                found = self._from_file(read, drafts)
            if found and self._receipts:
                files = self._files() | {"location": self._receipts.location(self._output)}
                self._receipts.draft(drafts, *found, files)
            if self._written:
                drafts.commit()
        for path in models_in(self._path) if self._is_folder else [self._path]:
            remove_stale_drafts(path)
        if not found:
            return Erasure(files=self._written, repeated=True)
        self._warn(outcome := found[1])
        rows, unchecked, twins = map(whole_if_possible, outcome)
        return Erasure(rows, unchecked, twins, self._written)

    def _from_file(self, read: ReadRequest, drafts: Drafts) -> tuple[Json, Unlearned] | None:
        if self._in_place:  # Before a row that is only in the log is called one that is not held.
            overwriting.check_no_log(self._path)
        self.model = model = load_model(self._path, self._encoder)
        request = ErasureRequest(model.state)
        for piece in read(model):
            if isinstance(piece, Batch):
                request.add(*piece.labelled, _weights(piece))
            else:
                request.end_source(piece)
        request.end_source()
        described = _described(request.sources)
        if self._was_done(described, [self._path], [model.ledger], request.keys):
            if not self._in_place:
                self._draft(model, self._path, model.rows, drafts)
            return None
        rows = model.rows
        outcome = _erased(model, request, self._path)
        self._draft(model, self._path, rows, drafts)
        return described, outcome

    def _from_folder(
        self, read: ReadRequest, drafts: Drafts, locks: ExitStack
    ) -> tuple[Json, Unlearned] | None:
        """Find the model that holds each row, and draft each such model without its rows.

        Those models are read twice, so that only one model's sums are in memory at a time.
        """
        paths, ledgers, schema = models_in(self._path), [], Schema()
        for path in paths:
            recipe = (model := load_model(path, self._encoder)).recipe
            algebra.check_additive(recipe)
            overwriting.check_no_log(path)
            ledgers.append(model.ledger)
            try:
                schema = joined_schemas(schema, model.schema)
            except DataError as error:
                raise DataError(f"{path} does not fit the models before it: {error}") from None
        batches, keys, sources, rows = [], [], list[Source](), RowList()
        for piece in [*read(Model(State.empty(recipe)._replace(schema=schema))), NO_SOURCE]:
            if isinstance(piece, Batch):
                wider, admitted = admission.admit(recipe, schema, *piece.labelled)
                batches.append(piece)
                keys.append(recipe.row_keys(admitted, wider.labels))
                weights = _weights(piece)
                rows = rows.with_rows(keys[-1], admitted.weights if weights is None else weights)
            elif rows.weight:
                sources, rows = [*sources, piece._replace(rows=rows)], RowList()
        described = _described(sources)
        distinct = np.unique(np.concatenate(keys))
        if self._was_done(described, paths, ledgers, distinct):
            return None
        unchecked = 0.0
        for at, chosen in Holders(self._path, paths, ledgers).of(batches, keys).items():
            locks.enter_context(writing(paths[at]))
            model = load_model(paths[at], self._encoder)
            request, held = ErasureRequest(model.state), model.rows
            for batch, places in zip(batches, chosen, strict=True):
                (table, labels), weights = batch.labelled, _weights(batch)
                request.add(
                    table[places], labels[places], None if weights is None else weights[places]
                )
            unchecked += _erased(model, request, paths[at]).unchecked
            ledgers[at] = model.ledger
            self._draft(model, paths[at], held, drafts)
        twins = sum(float(it.weights_of(distinct).sum()) for it in ledgers)
        return described, Unlearned(described["rows"], unchecked, twins)

    def _was_done(
        self, request: Json, paths: Sequence[str], ledgers: Sequence[Ledger], keys: Ints
    ) -> bool:
        """Return whether an earlier receipt shows that these rows have left these models."""
        if not (self._receipts and (earlier := self._receipts.of_request(request))):
            return False
        hashes = {sha256(Path(path)) for path in paths}
        location = self._receipts.location(self._path)

        def applies(receipt: Json) -> bool:
            """Return whether the models are what this erasure wrote, or have come from that."""
            if receipts.led_to(receipt, hashes):
                return True
            if "location" in receipt:
                is_here = receipt["location"] == location
            else:  # A receipt of ovig 0.1 has only the name.
                is_here = receipt["to"]["file"] == self._name and any(it.erased for it in ledgers)
            return is_here and not receipts.started_from(receipt, hashes)

        if (receipt := next(filter(applies, earlier), None)) is None:
            return False
        told = f"{self._receipts.path} shows that these rows have already left {self._path}"
        if not receipts.led_to(receipt, hashes):
            # The models have changed since. If they list the rows again, and no equal row had
            # stayed behind, the rows have come back.
            twins = receipt["removed"].get("twins")
            if not twins and any(it.weights_of(keys).any() for it in ledgers):
                return False
            if twins or any(source.rows.level for it in ledgers for source in it.all_sources):
                told += " (if they have been learned again since, name a new receipt)"
        logging.getLogger("ovig").warning("warning: %s, so no more are removed", told)
        return True

    @property
    def _name(self) -> str:
        return Path(os.path.abspath(self._path)).name  # noqa: PTH100

    def _draft(self, model: Model, path: str, rows_before: float, drafts: Drafts) -> None:
        target = path if self._is_folder else self._output
        overwriting.check_class_sizes(model, self._least)
        if not (self._in_place or self._force):
            overwriting.check_replacing(target, model)
        draft = draft_model(model, target, drafts)
        before = {"file": Path(path).name, "sha256": sha256(Path(path)), "rows": rows_before}
        after = {"file": Path(target).name, "sha256": sha256(draft), "rows": model.rows}
        self._changes.append({"from": before, "to": after})
        self._written.append(target)

    def _files(self) -> Json:
        """Return what a receipt says of the models. A folder's rows are those of its holders."""
        if not self._is_folder:
            return self._changes[0] | {"models": self._changes}
        rows = {side: sum(it[side]["rows"] for it in self._changes) for side in ("from", "to")}
        sides = {side: {"file": self._name, "sha256": None, "rows": rows[side]} for side in rows}
        return sides | {"models": self._changes}

    def _warn(self, outcome: Unlearned) -> None:
        if outcome.unchecked:
            warnings.warn(algebra.unchecked_message(outcome.unchecked), DataWarning, stacklevel=3)
        for store in filter(Path.exists, map(store_path, self._written)):
            message = (
                f"{store.name} may still tell of these rows, until ovig serve or ovig stream next "
                "opens it"
            )
            warnings.warn(message, DataWarning, stacklevel=3)


def _described(sources: Sequence[Source]) -> Json:
    if not sources:
        raise DataError("there is no labelled row to unlearn")
    return receipts.described(sources)


def _erased(model: Model, request: ErasureRequest, path: str) -> Unlearned:
    try:
        return model.erase(request)
    except DataError as error:
        raise DataError(f"cannot unlearn from {path}: {error}") from error
