"""Which model of a folder holds each row of an erasure request."""

from collections.abc import Sequence

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError
from ovig.ledger.ledger import Ledger, holders_first
from ovig.ledger.repeats import Source, find_same
from ovig.reading import Batch
from ovig.wording import listed

_NOWHERE = -1


class Holders:
    """The models at `paths`, in `folder`, known by their `ledgers`."""

    def __init__(self, folder: str, paths: Sequence[str], ledgers: Sequence[Ledger]) -> None:
        self._folder, self._paths, self._ledgers = folder, paths, ledgers
        self._sources = [(at, it) for at, ledger in enumerate(ledgers) for it in ledger.all_sources]

    def of(self, batches: Sequence[Batch], keys: Sequence[Ints]) -> dict[int, list[Ints]]:
        """Return, by each holder's position, which rows of each batch are to leave it.

        `keys` has each batch's row keys. A row that cannot be placed raises `DataError`.
        """
        every = np.concatenate(keys)
        holders, starts = self._listed_in(every), np.cumsum([0, *map(len, keys)])
        listed_below = np.array([it.listed_below for it in self._ledgers])
        for row in np.flatnonzero(holders == _NOWHERE).tolist():
            if len(possible := np.flatnonzero(every[row] >= listed_below)) == 1:
                holders[row] = possible[0]
                continue
            at = int(np.searchsorted(starts, row, "right")) - 1
            place = batches[at].table.place(row - starts[at])
            if not len(possible):
                raise DataError(
                    f"{place}: no model in {self._folder} holds this row: it was never learned, "
                    "or has already gone"
                )
            names = listed([self._paths[k] for k in possible.tolist()], 3)
            raise DataError(
                f"{place}: there is no telling which of {names} holds this row, since they do not "
                "list all their rows: unlearn from the one that learned it"
            )
        each = np.split(holders, starts[1:-1])
        return {at: [np.flatnonzero(it == at) for it in each] for at in np.unique(holders).tolist()}

    def _listed_in(self, keys: Ints) -> Ints:
        """Return the model that lists each row. Of equal rows, each takes one copy."""
        distinct, places = np.unique(keys, return_inverse=True)
        order, copies = np.argsort(keys, kind="stable"), np.empty(len(keys))
        copies[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        holders, taken = np.full(len(keys), _NOWHERE), np.zeros(len(distinct))
        for position in holders_first(distinct, [source for _, source in self._sources]):
            at, source = self._sources[position]
            taken += np.ceil(source.rows.weights_of(distinct) * (1 - 1e-9))
            if (found := (holders == _NOWHERE) & (copies < taken[places])).any():
                self._check_alone(at, source)
                holders[found] = at
        return holders

    def _check_alone(self, at: int, source: Source) -> None:
        """Refuse a source that a second model has too, where its rows would stay."""
        others = [(k, it) for k, it in self._sources if k != at]
        if (twin := find_same(source, [it for _, it in others])) is not None:
            raise DataError(
                f"{self._paths[at]} and {self._paths[others[twin][0]]} hold the same rows, and "
                "erasing them from one would leave them in the other: keep copies and merged "
                f"models out of {self._folder}"
            )
