"""The sums of the wave features."""

from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints, State, pick
from ovig.errors import DataError
from ovig.kernels.threads import ONE_BLAS_THREAD, map_threads, slices
from ovig.kernels.waves import add_to_classes
from ovig.learners.projected import SETTLING, Rows, Waiting
from ovig.learners.waves.features import FEATURES, WAVES, WaveMap
from ovig.statistics.triangles import pack, unpack
from ovig.tables.columns import Columns
from ovig.tables.table import Table

_MOST_WAITING = 1024
# Features are made in tiles that stay in cache, multiplied in blocks, and threads take slabs.
TILE_ROWS = 64
_BLOCK_ROWS = 2048
SLAB_ROWS = 8192
# Rounding is about 1e-16 of the weight that the sums once held, and the ridge magnifies it.
_LEAST_SHARE_LEFT = 1e-7


class WaveSums:
    """A part of a `Solved` learner. Features lie in [-1, 1], so they need no centring."""

    def __init__(self) -> None:
        self.map = WaveMap(Columns())
        self._totals = np.zeros((0, FEATURES))
        self._products = np.zeros((FEATURES, FEATURES))
        self._waiting = Waiting()
        # The weight whose rounding subtraction has left behind.
        self._noise = 0.0

    @staticmethod
    def bytes_needed(classes: int, columns: Columns) -> int:
        return 8 * FEATURES * (FEATURES + _MOST_WAITING + classes + len(columns.names))

    def totals(self) -> Floats:
        """(classes, FEATURES) the weighted sums of the features."""
        self._settle()
        return self._totals

    def products(self) -> Floats:
        """The weighted sums of the features' products. Only the lower half is kept."""
        self._settle()
        return self._products

    def _settle(self) -> None:
        with SETTLING:
            if not self._waiting.rows:
                return
            rows, classes, weights = self._waiting.take()
            with ONE_BLAS_THREAD:
                for block in slices(len(classes), _BLOCK_ROWS):
                    some = rows.part(block), classes[block], weights[block]
                    features = self._weighted(*some, self._totals)
                    self._products = _add_products(self._products, features)

    def arrange_classes(self, source: Ints) -> None:
        self._totals = pick(self.totals(), source, 0)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self._settle()
        self.map = WaveMap(columns)

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        if len(classes) <= _BLOCK_ROWS:
            self._waiting.add(table, classes, weights)
            if self._waiting.rows >= _MOST_WAITING:
                self._settle()
            return
        # Two slabs at least, to keep two cores busy.
        slabs = slices(len(table), min(SLAB_ROWS, -(-len(table) // 2)))
        for totals, products in map_threads(
            lambda slab: self._of(table[slab], classes[slab], weights[slab]), slabs
        ):
            self._totals += totals
            self._products += products

    def _of(self, table: Table, classes: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """The sums of these rows alone. NumPy's product, unlike SciPy's, lets other threads run."""
        rows, totals = Rows.of(table), np.zeros_like(self._totals)
        features = self._weighted(rows, classes, weights, totals)
        return totals, np.tril(features.T @ features)

    def _weighted(self, rows: Rows, classes: Ints, weights: Floats, totals: Floats) -> Floats:
        """Add the features to `totals`, and give them times the roots of their weights."""
        features = np.empty((len(classes), FEATURES))
        for tile in slices(len(classes), TILE_ROWS):
            made = self.map.features(rows.part(tile), features[tile])
            add_to_classes(made, classes[tile], weights[tile], totals)
        return features

    def add(self, other: "WaveSums") -> None:
        self._totals += other.totals()
        self._products += other.products()
        self._noise = float(np.hypot(self._noise, other._noise))

    def subtract(self, other: "WaveSums") -> None:
        held = self._weight()
        self._totals -= other.totals()
        self._products -= other.products()
        self._noise = float(np.linalg.norm([self._noise, other._noise, held]))
        if 1e-11 * held < self._weight() < _LEAST_SHARE_LEFT * self._noise:
            raise DataError(
                "too little precision would be left: the weights taken out dwarf the rest; "
                "learn again from the rows you keep"
            )

    def _weight(self) -> float:
        """Of all the rows, since cos² + sin² = 1."""
        return float(self.products().trace()) / WAVES

    def scale(self, factor: float) -> None:
        self._totals = self.totals() * factor
        self._products = self.products() * factor
        self._noise *= factor

    def state(self) -> State:
        products = pack(self.products())
        return {"totals": self.totals(), "products": products, "noise": np.array(self._noise)}

    def restore(self, state: State) -> None:
        """Take back a `state` of this shape; any other raises `ValueError`."""
        self._totals = state["totals"].reshape(self._totals.shape)
        self._products = unpack(state["products"].reshape(-1), FEATURES, mirror=False)
        self._waiting, self._noise = Waiting(), float(state["noise"])

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return self.__dict__


def _add_products(products: Floats, features: Floats) -> Floats:
    """In place where BLAS can, and on the lower half alone."""
    from scipy.linalg.blas import dsyrk

    total: Floats = dsyrk(1.0, features.T, 1.0, products.T, overwrite_c=True).T
    return total
