"""Finding which model of a folder holds each row of an erasure request."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ovig.arrays import Floats, Ints
from ovig.errors import DataError
from ovig.ledger.ledger import Ledger, holders_first
from ovig.ledger.repeats import find_same
from ovig.model import admission
from ovig.model.model import Model
from ovig.model.unlearning import RequestedRows
from ovig.tables.table import Coded, Table
from ovig.wording import listed

WeightedRows: TypeAlias = tuple[Table, Coded, Floats | None]
"""Rows, their labels, and their weights if any were given."""

_NOWHERE = -1


class FolderRequest(RequestedRows):
    """Rows that are to leave a folder of models. They stay in memory until their holders are known.

    `ledgers` has each model's ledger by its path. `blank` is a model without rows that has the
    columns of them all.
    """

    def __init__(self, folder: str, ledgers: Mapping[str, Ledger], blank: Model) -> None:
        super().__init__()
        self._folder, self._paths, self._blank = folder, list(ledgers), blank
        self._ledgers = list(ledgers.values())
        self._batches: list[WeightedRows] = []
        self._row_keys: list[Ints] = []

    def add(self, table: Table, labels: Coded, weights: ArrayLike | None = None) -> None:
        """Check a batch of rows, and keep those whose weight is not zero."""
        recipe = self._blank.recipe
        schema, rows = admission.admit(recipe, self._blank.schema, table, labels, weights)
        if weights is None:
            self._batches.append((table, labels, None))
        else:
            kept = np.flatnonzero(admission.checked_weights(table, weights))
            self._batches.append((table[kept], labels[kept], rows.weights))
        self._row_keys.append(recipe.row_keys(rows, schema.labels))
        self._record(self._row_keys[-1], rows.weights)

    def by_holder(self) -> dict[str, list[WeightedRows]]:
        """Return the batches of rows that are to leave each model, by its path.

        A row that no model lists goes to the one model that could hold it unlisted. Raise
        `DataError` if there is no such model, or more than one.
        """
        listed_below = np.array([ledger.listed_below for ledger in self._ledgers])
        ends = np.cumsum([len(keys) for keys in self._row_keys])
        listing = np.split(self._listing_models(np.concatenate(self._row_keys)), ends[:-1])
        parts: dict[str, list[WeightedRows]] = {path: [] for path in self._paths}
        for batch, keys, holders in zip(self._batches, self._row_keys, listing, strict=True):
            table, labels, weights = batch
            for row in np.flatnonzero(holders == _NOWHERE).tolist():
                possible = np.flatnonzero(keys[row] >= listed_below)
                if len(possible) != 1:
                    raise self._unplaced(possible).at(table.place(row))
                holders[row] = possible[0]
            for holder in np.unique(holders):
                rows = np.flatnonzero(holders == holder)
                own_weights = None if weights is None else weights[rows]
                parts[self._paths[holder]].append((table[rows], labels[rows], own_weights))
        return {path: batches for path, batches in parts.items() if batches}

    def _listing_models(self, keys: Ints) -> Ints:
        """Return, for each row's key, the index of the model that lists it, or `_NOWHERE`.

        Each of several equal rows uses up one listed copy. A source that a second model has too is
        refused, since its rows would stay there.
        """
        held = [(at, new) for at, ledger in enumerate(self._ledgers) for new in ledger.all_sources]
        distinct, places = np.unique(keys, return_inverse=True)
        order, equal_before = np.argsort(keys, kind="stable"), np.empty(len(keys))
        equal_before[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        holders, copies = np.full(len(keys), _NOWHERE), np.zeros(len(distinct))
        for position in holders_first(distinct, [source for _, source in held]):
            holder, source = held[position]
            copies += np.ceil(source.rows.weights_of(distinct) * (1 - 1e-9))
            found = (holders == _NOWHERE) & (equal_before < copies[places])
            holders[found] = holder
            for at, ledger in enumerate(self._ledgers if found.any() else ()):
                if at != holder and find_same(source, ledger.all_sources) is not None:
                    raise DataError(
                        f"{self._paths[holder]} and {self._paths[at]} hold the same rows, and "
                        "erasing them from one would leave them in the other",
                        f"keep copies and merged models out of {self._folder}",
                    )
        return holders

    def _unplaced(self, possible: Ints) -> DataError:
        """Return the error for an unlisted row that none, or several, of the models could hold."""
        if not len(possible):
            return DataError(
                f"no model in {self._folder} holds this row: it was never learned, or has "
                "already gone"
            )
        names = listed([self._paths[at] for at in possible], 3)
        return DataError(
            f"there is no telling which of {names} holds this row, since they do not list all "
            "their rows: unlearn from the one that learned it"
        )
