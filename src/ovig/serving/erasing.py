"""Taking rows out of a server: out of its model, the model's file, the store and the measures."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError, ModelFileError
from ovig.model.model import Model
from ovig.model.row_by_row import Place
from ovig.serving.changes import Change
from ovig.serving.pairing import record_keys
from ovig.serving.records import Notation, RecentAnswers, Record
from ovig.serving.service import OnCommit, Service
from ovig.serving.store import Store, StoreError
from ovig.tables.labels import Label, label_key
from ovig.tables.raw import coded
from ovig.wording import shown


def erase(
    service: Service,
    notation: Notation,
    records: Sequence[Record],
    place: Place,
    on_commit: OnCommit,
    *,
    trial: bool = False,
) -> bool:
    """Take labelled rows out of the model and its file, and delete what the store has of them.

    Return whether any row left the model. One that still waits for its label was never in it, and
    needs only its ID.

    The caller holds the lock of the checkpoints, and then the model's. The new file is drafted
    before anything is logged, so a disk that has no room for it raises `StoreError` and changes
    nothing.

    `notation` says how the records' cells are written, and `place` puts a record's index into words
    for errors. `on_commit` is given the counts of the change, inside the store's transaction.

    With `trial`, the rows were taught only to try the model, and undoing that must not reset the
    figures of the real traffic. So the stored answers and the measures then stay, unless they could
    name a class that has gone with the rows.
    """
    store, model, checkpoints = service.store, service.model, service.checkpoints
    assert store is not None
    indices = _learned_among(store, records, place)
    chosen, counts = [records[at] for at in indices], {"unlearned": len(indices)}

    def forget_ids() -> None:
        waiting = sum(store.forget(record.id) for record in records if record.id is not None)
        if not trial:
            store.forget_figures()
        on_commit(counts | {"erased": waiting})

    def place_of_chosen(t: int) -> str:
        return place(indices[t])

    if not chosen:
        with store.transaction(sync=True):
            forget_ids()
        checkpoints.erasure_on_disk = True
        return False

    rows = notation.row_by_row(model)
    xs, labels = [record.x for record in chosen], [str(record.label) for record in chosen]
    table = rows.read(xs, place_of_chosen, learning=True)
    keys = record_keys(rows, chosen, place_of_chosen)
    _check_ids(store, model, chosen, keys, place_of_chosen)
    entry, is_logged = Change(True, notation, time.time(), xs, labels).to_json(), False
    board, classes_before = service.board, len(model.labels)

    def log_erasure() -> None:
        nonlocal is_logged
        with store.transaction(sync=True):
            store.log.append(model.position.changes, entry)
            forget_ids()
            if trial and len(model.labels) == classes_before:
                store.forget_checksums()
            else:
                scrub(store, model, np.unique(keys))
                service.erased_at, board.recent_answers = model.position.changes, RecentAnswers()
        is_logged = checkpoints.erasure_unsaved = checkpoints.erasure_on_disk = True
        if not (trial and board.labels() <= {*model.labels}):
            board.forget()

    with service.all_or_nothing():
        outcome = model.unlearn(table, coded(labels))
        doubts = {"unchecked": outcome.unchecked, "twins": outcome.twins}
        counts |= {name: round(weight) for name, weight in doubts.items() if weight}
        service.number_change()
        try:
            checkpoints.save(before_commit=log_erasure)
        except ModelFileError as error:
            if not is_logged:
                raise StoreError(error.cause, *error.remedies) from error.__cause__
            checkpoints.note_unsaved()  # The erasure stands, and a later checkpoint will save it.
    return True


def scrub(store: Store, model: Model, keys: Ints) -> None:
    """Delete from the store everything that could reveal rows which were erased from the model.

    `keys` are the sorted, distinct keys of the rows that may have been erased. An ID is kept if the
    model's ledger still lists its row, and its label is still a class.
    """
    lost_labels = [label for label in store.labels() if not is_class(model, label)]
    store.scrub(keys[model.ledger.weights_of(keys) == 0], lost_labels, model.labels)


def is_class(model: Model, label: Label) -> bool:
    """Return whether a label, however it is spelled, is one of the model's classes."""
    with suppress(DataError):
        return model.match_labels([label])[0] in model.labels
    return False


def _learned_among(store: Store, records: Sequence[Record], place: Place) -> list[int]:
    """Return the indices of the records that are to be unlearned from the model.

    A record that still waits for its label is left out, as is one that repeats an earlier record
    with the same ID. Raise `DataError` for one that lacks its features or label, or whose ID was
    learned with another label.
    """
    seen, chosen = dict[str | None, Record](), []
    for at, record in enumerate(records):
        known = store.find(record.id) if record.id else None
        if record.id and (known or record).label is None:
            continue  # The row waits for its label, or has expired while it waited.
        if record.label is None or not record.x:
            raise DataError(f"{place(at)}: to unlearn a row takes its features and label")
        if known and label_key(str(known.label)) != label_key(record.label):
            raise DataError(f"{place(at)}: this ID was learned as {shown(known.label)}")
        earlier = seen.get(record.id) if record.id else None
        if earlier is None or (earlier.x, earlier.label) != (record.x, record.label):
            chosen.append(at)
        seen[record.id] = record
    return chosen


def _check_ids(
    store: Store, model: Model, records: Sequence[Record], keys: Ints, place: Place
) -> None:
    """Refuse a row that would leave under an ID which is not its own. `keys` has each row's key.

    An erased ID is forgotten, so a repeated request looks like one for an ID that has expired.
    Such a row may leave only if the model lists a copy of it that no other ID accounts for.
    """
    stored = [store.find(record.id) if record.id else None for record in records]
    stored_keys = np.array([row.key for row in stored if row and row.key is not None], np.int64)
    distinct = np.union1d(keys, stored_keys)
    held = dict(zip(distinct.tolist(), model.ledger.weights_of(distinct).tolist(), strict=True))
    # Renaming a column changes every row's key, and leaves the rows unlisted.
    may_be_edited = any(source.is_unlisted for source in model.ledger.sources)
    has_unknown_id = any(record.id and not row for record, row in zip(records, stored, strict=True))
    claimed = store.count_ids(distinct) if has_unknown_id else Counter[int]()
    for at, (record, known, key) in enumerate(zip(records, stored, keys.tolist(), strict=True)):
        if known and known.key not in (None, key) and (held[known.key] or not may_be_edited):
            raise DataError(f"{place(at)}: this ID was learned with other cells")
        if record.id is None or known:
            continue
        claimed[key] += 1
        if claimed[key] <= held[key] + 1e-9:
            continue
        if key < model.ledger.listed_below:
            raise DataError(
                f"{place(at)}: the model does not hold this row under this ID: it was never "
                "learned, or has already gone"
            )
        raise DataError(
            f"{place(at)}: this ID is not known, and the model does not list all its rows, so this "
            "one may have gone already",
            "if you are sure that it has not, send it without its ID",
        )
