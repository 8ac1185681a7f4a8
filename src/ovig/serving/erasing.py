"""Which rows of a request to /unlearn leave the model, given what the store knows of their IDs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError
from ovig.model.model import Model
from ovig.model.row_by_row import Place, RowByRow
from ovig.serving.records import Record
from ovig.serving.store import Store
from ovig.tables.labels import Label, indices_in, label_key, match_labels
from ovig.tables.table import Rows
from ovig.wording import shown


def record_keys(rows: RowByRow, records: Sequence[Record], place: Place) -> Ints:
    """Return the key by which the model knows each of these labelled records."""
    model, table = rows.model, rows.table([it.x for it in records], place, learning=False)
    labels = match_labels(model.labels, [str(it.label) for it in records])
    distinct = sorted({*labels})
    classes = indices_in(distinct, labels)
    return model.recipe.row_keys(Rows(table, classes, np.ones(len(classes))), distinct)


def is_class(model: Model, label: Label) -> bool:
    """Return whether a label, however it is spelled, is one of the model's classes."""
    with suppress(DataError):
        return match_labels(model.labels, [label])[0] in model.labels
    return False


def learned_among(store: Store, records: Sequence[Record], place: Place) -> list[int]:
    """Return the places of the rows that are to leave the model. One with an ID leaves once."""
    seen, chosen = dict[str | None, Record](), []
    for at, record in enumerate(records):
        known = store.find(record.id) if record.id else None
        if known.label is None if known else record.id and record.label is None:
            continue  # The row only waits for its label, or did.
        if record.label is None or not record.x:
            raise DataError(f"{place(at)}: to unlearn a row takes its features and label")
        if known and label_key(str(known.label)) != label_key(record.label):
            raise DataError(f"{place(at)}: this ID was learned as {shown(known.label)}")
        if not (record.id and seen.get(record.id) == record):
            chosen.append(at)
        seen[record.id] = record
    return chosen


def check_ids(
    store: Store, model: Model, records: Sequence[Record], keys: Ints, place: Place
) -> None:
    """Refuse a row that would leave under an ID which is not its own.

    An erased ID is forgotten, so a repeated request looks like one for an ID that has expired.
    Such a row may leave only if the model lists a copy of it that no other ID accounts for.
    """
    known = [store.find(it.id) if it.id else None for it in records]
    own = np.array([it.key for it in known if it and it.key is not None], np.int64)
    distinct = np.union1d(keys, own)
    held = dict(zip(distinct.tolist(), model.ledger.weights_of(distinct).tolist(), strict=True))
    # Renaming a column changes every row's key, and leaves the rows unlisted.
    may_be_edited = any(it.is_unlisted for it in model.ledger.sources)
    strange = any(record.id and not it for record, it in zip(records, known, strict=True))
    claimed = store.labelled_with(distinct) if strange else Counter[int]()
    for at, (record, its, key) in enumerate(zip(records, known, keys.tolist(), strict=True)):
        if its and its.key not in (None, key) and (held[its.key] or not may_be_edited):
            raise DataError(f"{place(at)}: this ID was learned with other cells")
        if record.id is None or its:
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
            "one may have gone already: if you are sure that it has not, send it without its ID"
        )
