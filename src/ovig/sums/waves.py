"""The sums of the wave features."""

from typing import Self

import numpy as np

from ovig.arrays import Arrays, Floats
from ovig.errors import PrecisionError
from ovig.kernels.threads import ONE_BLAS_THREAD, map_threads, slices
from ovig.kernels.wave_loops import add_to_classes
from ovig.sums.base import Layout, Sum
from ovig.sums.cancellation import lasting_error
from ovig.sums.categories import category_keys
from ovig.sums.fields import CLASS, dense
from ovig.sums.numbers import is_wide
from ovig.sums.wave_map import FEATURES, WAVES, wave_map
from ovig.tables.table import Rows

# Features are made in tiles that stay in cache, multiplied in blocks, and threads take slabs.
TILE_ROWS = 64
_BLOCK_ROWS = 2048
SLAB_ROWS = 8192
# Rounding is about 1e-16 of the weight that the sums once held, and the ridge magnifies it.
_ROUNDING, _ALLOWED = 1e-16, 1e-9


class WaveSums(Sum):
    """Features lie in [-1, 1], so they need no centring."""

    totals: Floats = dense(CLASS, FEATURES)
    """The weighted sums of the features."""
    products: Floats = dense(FEATURES, FEATURES, half="lower")
    """The weighted sums of their products."""
    rounding: Floats = dense(kind="error")
    """Roughly the rounding error that subtraction has left behind, as a weight."""

    def suits(self, layout: Layout) -> bool:
        return not is_wide(layout.columns)

    def mixed_columns(self) -> set[str]:
        return {*self.layout.columns.names}

    def learn(self, rows: Rows) -> None:
        count = len(rows.classes)
        if count <= _BLOCK_ROWS:
            from scipy.linalg.blas import dsyrk

            with ONE_BLAS_THREAD:  # In place, and on the lower half alone.
                features = self._weighted(rows, self.totals)
                self.products = dsyrk(1.0, features.T, 1.0, self.products.T, overwrite_c=True).T
            return
        # Two slabs at least, to keep two cores busy.
        for totals, products in map_threads(self._of, rows.blocks(min(SLAB_ROWS, -(-count // 2)))):
            self.totals += totals
            self.products += products

    def _of(self, rows: Rows) -> tuple[Floats, Floats]:
        """The sums of these rows alone. NumPy's product, unlike SciPy's, lets other threads run."""
        totals = np.zeros_like(self.totals)
        features = self._weighted(rows, totals)
        return totals, np.tril(features.T @ features)

    def _weighted(self, rows: Rows, totals: Floats) -> Floats:
        """Add the features to `totals`, and give them times the roots of their weights."""
        numbers, categories = rows.table.dense(), category_keys(rows.table)
        waves, features = wave_map(self.layout.columns), np.empty((len(numbers), FEATURES))
        for tile in slices(len(numbers), TILE_ROWS):
            made = waves.features(numbers[tile], categories[tile], features[tile])
            add_to_classes(made, rows.classes[tile], rows.weights[tile], totals)
        return features

    def subtract(self, other: Self, slack: float = 0) -> None:
        held = self._weight()
        super().subtract(other, slack)
        left = self._weight()
        if 1e-11 * held + slack < left < np.hypot(self.rounding, _ROUNDING * held) / _ALLOWED:
            raise PrecisionError.of()
        np.maximum(self.rounding, lasting_error(held, left, _ROUNDING), out=self.rounding)

    def _weight(self) -> Floats:
        """Of all the rows, since cos² + sin² = 1."""
        return np.asarray(self.products.trace() / WAVES)

    def arrays(self) -> Arrays:
        """Save the weight plus its rounding error, so that an error too small to matter is lost."""
        arrays = super().arrays()
        arrays["ceiling"] = np.asarray(self._weight() + arrays.pop("rounding"))
        return arrays

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays | {"rounding": arrays["ceiling"]})
        np.maximum(self.rounding - self._weight(), 0, out=self.rounding)
