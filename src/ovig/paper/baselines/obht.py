"""The baseline `obht`: online bagging of river's Hoeffding trees."""

import copy
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn, Self

import numpy as np

from ovig.arrays import Arrays, Floats, Ints, pick
from ovig.errors import ModelFileError
from ovig.extras import require
from ovig.hashing import mix, uniform
from ovig.paper.kernels.linear_loops import MOST_COPIES
from ovig.recipes.recipe import LearnerRecipe
from ovig.recipes.settings import whole
from ovig.sums.base import Layout, Memory
from ovig.sums.fields import CLASS, dense
from ovig.tables.table import Rows, Table

_POISSON_CDF = np.cumsum([math.exp(-1) / math.factorial(k) for k in range(16)])
# A class that has had a row keeps a finite score, even if no tree votes for it.
_LEAST_VOTE = 1e-300
_BLOCK = 256
# river's compiled statistics refuse a second thread, even one that only reads them.
_RIVER_LOCK = threading.Lock()
_NO_FILE = (
    "obht cannot be kept in a model file, which holds arrays alone and not river's trees: "
    "use it with evaluate or compare, or pickle the estimator in Python"
)

RiverRow = dict[str, float]


@lru_cache(maxsize=8)
def poisson_block(seed: int, trees: int, block: int) -> list[list[int]]:
    """Return how often each tree sees each row in a block of `_BLOCK` rows, as [row][tree].

    The counts are Poisson(1) draws from a hash of the row's number, so they do not depend on how
    the stream is cut into batches.
    """
    rows = np.arange(block * _BLOCK, (block + 1) * _BLOCK)
    keys = mix(seed, rows[:, None], np.arange(trees))
    draws: list[list[int]] = np.searchsorted(_POISSON_CDF, uniform(keys)).tolist()
    return draws


class BaggedTrees(Memory):
    """Online bagging (Oza and Russell, 2001) of river's trees, whose defaults are MOA's."""

    arrivals: Ints = dense(CLASS, dtype=np.int64)
    """Each class's place in the order of arrival, counted from 1, or 0 if it has had no row.

    The trees know a class by this number, because a later class cannot change it.
    """

    def __init__(self, trees: int, seed: int) -> None:
        super().__init__()
        tree = require("river.tree", "river").HoeffdingTreeClassifier
        self._trees, self._seed = [tree() for _ in range(trees)], seed
        self._copies = 0
        """The rows learned so far, where a row counts once for each unit of its weight."""
        self._arrived = 0
        """The number of classes that have had a row."""

    def copy(self) -> Self:
        with _RIVER_LOCK:
            return copy.deepcopy(self)

    def bytes_needed(self, layout: Layout) -> int:
        """Return about the size of the first leaves. river stops a tree's growth at 100 MB."""
        return 64 * len(self._trees) * layout.classes * len(layout.columns.numbers)

    def _rows(self, table: Table) -> Iterator[RiverRow]:
        """Return the table's rows as the dicts that river takes."""
        names = list(self.layout.columns.numbers)
        return (dict(zip(names, row.tolist(), strict=True)) for row in table.dense())

    def learn(self, rows: Rows) -> None:
        table, classes, weights = rows[:3]
        for row, k, weight in zip(self._rows(table), classes, weights.tolist(), strict=True):
            self._learn_row(row, k, weight)

    def _learn_row(self, row: RiverRow, k: int, weight: float) -> None:
        """Teach the trees a row of class k. Each unit of weight is a copy with its own draws."""
        if not self.arrivals[k]:
            self._arrived += 1
            self.arrivals[k] = self._arrived
        label, left = int(self.arrivals[k]) - 1, min(weight, MOST_COPIES)
        while left > 0:
            block, place = divmod(self._copies, _BLOCK)
            draws = poisson_block(self._seed, len(self._trees), block)[place]
            for tree, times in zip(self._trees, draws, strict=True):
                if times:
                    tree.learn_one(row, label, w=times * min(left, 1.0))
            self._copies += 1
            left -= 1

    def _votes(self, row: RiverRow) -> list[float]:
        """Return the sum of the trees' probabilities for each class, in order of arrival."""
        votes = [_LEAST_VOTE] * self._arrived
        for tree in self._trees:
            for label, share in tree.predict_proba_one(row).items():
                # A tree gives NaN where every class's density has underflowed.
                if share > 0:
                    votes[label] += share
        return votes

    def _log_votes(self, votes: Floats) -> Floats:
        """Return the logarithms of (rows, arrivals) votes, rearranged into the order of classes."""
        with np.errstate(divide="ignore"):
            scores: Floats = np.log(pick(votes, self.arrivals - 1, 1))
        return scores

    def scores(self, table: Table) -> Floats:
        """Return the logarithms of the trees' summed probabilities, of shape (rows, classes)."""
        with _RIVER_LOCK:
            return self._log_votes(np.array([self._votes(row) for row in self._rows(table)]))

    def test_then_train(self, rows: Rows) -> Floats:
        """Return each row's `scores` from just before it is learned."""
        table, classes, weights = rows[:3]
        votes = np.zeros((len(table), len(self.arrivals)))
        for t, row in enumerate(self._rows(table)):
            votes[t, : self._arrived] = self._votes(row)
            self._learn_row(row, classes[t], float(weights[t]))
        return self._log_votes(votes)

    def arrays(self) -> NoReturn:
        raise ModelFileError(_NO_FILE)

    def restore(self, arrays: Arrays) -> NoReturn:
        raise ModelFileError(_NO_FILE)


class OBHTRecipe(LearnerRecipe):
    """Online bagging of Hoeffding trees. It needs the `river` extra."""

    name = "obht"
    numbers_only = True

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        trees: int = 10
        seed: int = 0
        """The seed of the draws that decide how often each tree sees each row."""

    def sums(self) -> BaggedTrees:
        trees = whole("trees", self.settings.trees, 1, 10_000)
        return BaggedTrees(trees, whole("seed", self.settings.seed, 0))
