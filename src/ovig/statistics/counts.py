"""How much weight each class has given to each key: the table of eq. 8."""

import numpy as np

from ovig.arrays import Floats, Ints, Keys, State, pick
from ovig.statistics.weights import remaining


class Counts:
    """Only keys that have weight are kept, in rising order, whichever came first."""

    def __init__(self, classes: int = 0) -> None:
        self.keys = np.zeros(0, np.uint64)
        self.weights = np.zeros((0, classes))
        """(keys, classes)"""

    def find(self, keys: Keys) -> Ints:
        """Each key's row in `weights`, or -1."""
        if not len(self.keys):
            return np.full(keys.shape, -1)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def _places(self, keys: Keys) -> Ints:
        """Each key's row, with room made for those that are new."""
        places = self.find(keys)
        if (places >= 0).all():
            return places
        # np.unique hashes, which takes ten times as long as sorting does.
        new = np.sort(keys[places < 0])
        new = new[np.append(True, new[1:] != new[:-1])]
        before = np.searchsorted(self.keys, new)
        self.keys = np.insert(self.keys, before, new)
        self.weights = np.insert(self.weights, before, 0.0, axis=0)
        return np.searchsorted(self.keys, keys)

    def learn(self, keys: Keys, classes: Ints, weights: Floats) -> None:
        """Add `weights[i]` to the count of `keys[i]` in `classes[i]`."""
        places = self._places(keys)
        np.add.at(self.weights.reshape(-1), places * self.weights.shape[1] + classes, weights)

    def add(self, other: "Counts") -> None:
        places = self._places(other.keys)
        self.weights[places] += other.weights

    def subtract(self, other: "Counts") -> None:
        places = self._places(other.keys)
        self.weights[places] = remaining(self.weights[places], other.weights)
        self._drop_unused()

    def scale(self, factor: float) -> None:
        self.weights *= factor

    def arrange_classes(self, source: Ints) -> None:
        self.weights = pick(self.weights, source, 1)
        self._drop_unused()

    def _drop_unused(self) -> None:
        used = self.weights.any(axis=1)
        self.keys, self.weights = self.keys[used], self.weights[used]

    def state(self) -> State:
        """Most keys meet few classes, so only the cells that have weight are saved."""
        cells = np.flatnonzero(self.weights)
        return {"keys": self.keys, "cells": cells, "weights": self.weights.reshape(-1)[cells]}

    def restore(self, state: State) -> None:
        """Take back a `state`; one that cannot be right raises `ValueError` or `IndexError`."""
        self.keys = state["keys"].astype(np.uint64, casting="safe")
        if (self.keys[1:] <= self.keys[:-1]).any() or (state["weights"] <= 0).any():
            raise ValueError("the counts are out of order or not positive")
        self.weights = np.zeros((len(self.keys), self.weights.shape[1]))
        self.weights.reshape(-1)[state["cells"]] = state["weights"]
