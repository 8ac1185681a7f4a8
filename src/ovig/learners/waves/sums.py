"""The sums of the wave features."""

import numpy as np

from ovig.arrays import Floats, Ints, State, pick
from ovig.kernels.threads import slices
from ovig.learners.waves.features import WAVES, WaveMap
from ovig.statistics.triangles import pack, unpack
from ovig.tables.columns import Columns
from ovig.tables.table import Table

FEATURES = 2 * WAVES


class WaveSums:
    """A part of a `Solved` learner. Features lie in [-1, 1], so plain sums lose no digits."""

    def __init__(self) -> None:
        self.map = WaveMap(Columns())
        self.totals = np.zeros((0, FEATURES))
        self.products = np.zeros((FEATURES, FEATURES))

    @staticmethod
    def bytes_needed(classes: int, columns: Columns) -> int:
        return 8 * FEATURES * (FEATURES + classes)

    def arrange_classes(self, source: Ints) -> None:
        self.totals = pick(self.totals, source, 0)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self.map = WaveMap(columns)

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        for rows in slices(len(table), 1024):
            roots = np.sqrt(weights[rows])[:, None]
            features = self.map.features(table[rows]) * roots
            self.products += features.T @ features
            np.add.at(self.totals, classes[rows], features * roots)

    def add(self, other: "WaveSums") -> None:
        self.totals += other.totals
        self.products += other.products

    def subtract(self, other: "WaveSums") -> None:
        self.totals -= other.totals
        self.products -= other.products

    def scale(self, factor: float) -> None:
        self.totals *= factor
        self.products *= factor

    def state(self) -> State:
        return {"totals": self.totals, "products": pack(self.products)}

    def restore(self, state: State) -> None:
        self.totals = state["totals"].reshape(self.totals.shape)
        self.products = unpack(state["products"], FEATURES)
