"""Starting a service: opening its store, and making up for whatever happened since it last ran.

A crash leaves logged changes that the model file lacks. An erasure by another program leaves a
store that still tells of the erased rows, unless that program calls `clean_stores`.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from ovig.errors import DataWarning, ModelFileError, OvigError
from ovig.model.model import Model
from ovig.model.row_by_row import this_row
from ovig.serving.changes import Change
from ovig.serving.erasing import is_class, scrub
from ovig.serving.log import log
from ovig.serving.measures import Scoreboard
from ovig.serving.policy import Policy
from ovig.serving.service import Service
from ovig.serving.store import Store, StoreError
from ovig.storage.drafts import Location
from ovig.storage.lock import writing
from ovig.storage.model_file import file_checksum, load_model, models_in, save_model, store_path
from ovig.tables.raw import coded
from ovig.wording import counted


@contextmanager
def open_service(model: Model, path: Location, policy: Policy) -> Iterator[Service]:
    """Give a service for a model that is new or was loaded from `path`, and close it afterwards.

    Raise `ModelFileError` if the store beside that path belongs to another model.
    """
    if policy.read_only or not (policy.ids or policy.durable):
        yield Service(model, path, policy, None)
        return
    if not Path(path).exists():
        if store_path(path).exists():
            raise ModelFileError(
                f"{path} is gone, but {store_path(path).name} still has its waiting rows and IDs",
                "put the model back",
                "delete that file too",
            )
        save_model(model, path)
    with closing(Store(store_path(path), policy.pending_seconds)) as store:
        service = Service(model, path, policy, store)
        _recover(service, store, path)
        yield service


def clean_stores(path: Location) -> None:
    """Delete what tells of erased rows from the store beside a model, or each one in a folder.

    The model has been saved by now, so a failure is only warned of. The next service that opens the
    store cleans it in any case.
    """
    for model_path in models_in(str(path)) if Path(path).is_dir() else [path]:
        if not (store := store_path(model_path)).exists():
            continue
        try:
            with writing(model_path), closing(Store(store, math.inf)) as opened:
                _clean(opened, load_model(model_path, or_export=True))
        except ModelFileError as error:
            cause = f"{store.name} may still tell of erased rows ({error.cause})"
            message = f"{cause}, until ovig serve or ovig stream next opens it"
            warnings.warn(message, DataWarning, stacklevel=3)


def _clean(store: Store, model: Model) -> None:
    """Scrub the store if the model has had an erasure that the store's own server did not make."""
    with store.transaction(sync=True):
        store.upgrade()
        binding, board = store.binding(), Scoreboard(window=0)
        if model.ledger.erased <= binding.erased:
            return
        if store.log.entries().fetchone():
            raise StoreError("it has changes to another model")
        scrub(store, model, store.keys())
        store.forget_figures()
        board.restore(store.scoreboard())
        board.forget()
        # The binding stays as it was, so that a retry comes here again if the sweep fails.
        store.checkpointed(binding, board.to_json())
    store.sweep()
    if store.has_traces:
        raise StoreError("another process is reading it")


def _recover(service: Service, store: Store, path: Location) -> None:
    """Replay the logged changes, and record in the store which model file it belongs to.

    If another program has erased rows from the file, their traces are deleted from the store. Raise
    `ModelFileError` if the log belongs to another model.
    """
    model, checkpoints = service.model, service.checkpoints
    checksum, changes_in_file = file_checksum(path), model.position.changes
    # A warning may quote a cell, and has already been given to whoever sent the row.
    with store.transaction(), warnings.catch_warnings(action="ignore", category=DataWarning):
        store.upgrade()
        binding, entries = store.binding(), [*store.log.entries()]
        is_own_file = checksum in binding.checksums
        # A store from ovig 0.1 has no checksum, so only a gap in the numbers shows another model.
        is_foreign = binding.checksums or (entries and entries[0][0] > changes_in_file + 1)
        if entries and not is_own_file and is_foreign:
            raise _another_model(path)
        service.board.restore(store.scoreboard())
        try:
            rows = sum(_redo(service, number, Change.from_json(text)) for number, text in entries)
        except OvigError as error:
            raise _another_model(path) from error
        is_older = changes_in_file < binding.changes
        if is_older or model.ledger.erased != binding.erased or _has_lost_class(service, store):
            # If another program changed the file, any ID whose row it does not list may be that of
            # an erased row. An erasure in the server's own log has already removed its IDs.
            scrub(store, model, np.zeros(0, np.int64) if is_own_file else store.keys())
            store.forget_figures()
            service.board.forget()
            checkpoints.note_unsaved()
        store.bind(binding._replace(checksums=[checksum]))
    if not model.position.changes:
        # Numbering a change makes the file differ from one learned afresh from the same rows.
        service.number_change()
        checkpoints.first_position = model.position
    if rows:
        log.info(
            "recovered %s since the last checkpoint from %s", counted(rows, "row"), store.path.name
        )
    if checkpoints.has_unsaved or not is_own_file:
        checkpoints.try_to_save()
    checkpoints.sweep()


def _redo(service: Service, number: int, change: Change) -> int:
    """Make a logged change again, and return the number of its rows that the model lacked.

    A crash just after a checkpoint leaves changes that the model has, but the measures lack.
    """
    model, board = service.model, service.board
    is_missing = number > model.position.changes
    if is_missing:
        rows = change.notation.row_by_row(model)
        if change.unlearn:
            model.unlearn(rows.table(change.xs, this_row, learning=True), coded(change.labels))
        else:
            service.teach(rows, change.notation, change.xs, change.labels)
        model.position = model.position._replace(changes=number)
    for name, measures in board.measures.items():
        measures.add(getattr(change, name), change.time)
    if change.unlearn:
        board.forget()
    elif change.labels and not change.trial:
        board.previous = model.match_labels(change.labels[-1:])[0]
    service.checkpoints.note_unsaved(len(change.xs))
    return len(change.xs) if is_missing else 0


def _has_lost_class(service: Service, store: Store) -> bool:
    """Return whether the store or the measures name a label that is not a class of the model."""
    labels = store.labels() | service.board.labels()
    return not all(is_class(service.model, label) for label in labels)


def _another_model(path: Location) -> ModelFileError:
    """Return the error for a log whose changes were not made to the model at `path`."""
    name = store_path(path).name
    return ModelFileError(
        f"{name} has changes to another model than {path}",
        "put that model back",
        f"delete {name} and {name}-wal, which loses those changes and the waiting rows",
    )
