"""The sums of the waves, which are the random cosine and sine features of `wave_map.py`."""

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

TILE_ROWS = 64
"""Features are made for this many rows at a time, so that they stay in cache."""
SLAB_ROWS = 8192
"""The most rows that one thread takes at a time."""
# Up to this many rows are learned on one thread.
_BLOCK_ROWS = 2048
# Rounding is about 1e-16 of the weight that the sums once held, and the ridge magnifies it.
_ROUNDING, _ALLOWED = 1e-16, 1e-9


class WaveSums(Sum):
    """What a ridge regression of the classes on the waves' features needs.

    The features lie in [-1, 1], so their sums lose no digits for not being centred.
    """

    totals: Floats = dense(CLASS, FEATURES)
    """The weighted sums of the features in each class."""
    products: Floats = dense(FEATURES, FEATURES, half="lower")
    """The weighted sums of their products over all rows. Only the lower triangle is filled."""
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

            # Unlike NumPy's product, this adds in place, and to the lower triangle alone.
            with ONE_BLAS_THREAD:
                features = self._scaled_features(rows, self.totals)
                self.products = dsyrk(1.0, features.T, 1.0, self.products.T, overwrite_c=True).T
            return
        # There are at least two slabs, to keep two cores busy.
        slabs = rows.blocks(min(SLAB_ROWS, -(-count // 2)))
        for totals, products in map_threads(self._sums_of, slabs):
            self.totals += totals
            self.products += products

    def _sums_of(self, rows: Rows) -> tuple[Floats, Floats]:
        """Return the `totals` and `products` of these rows alone.

        It uses NumPy's product, which unlike SciPy's lets other threads run.
        """
        totals = np.zeros_like(self.totals)
        features = self._scaled_features(rows, totals)
        return totals, np.tril(features.T @ features)

    def _scaled_features(self, rows: Rows, totals: Floats) -> Floats:
        """Return the rows' features times the roots of their weights, and add to `totals`.

        `totals` is (classes, FEATURES), and gets the features times the weights themselves.
        """
        numbers, categories = rows.table.dense(), category_keys(rows.table)
        waves, features = wave_map(self.layout.columns), np.empty((len(numbers), FEATURES))
        for tile in slices(len(numbers), TILE_ROWS):
            made = waves.features(numbers[tile], categories[tile], features[tile])
            add_to_classes(made, rows.classes[tile], rows.weights[tile], totals)
        return features

    def subtract(self, other: Self, slack: float = 0) -> None:
        """Take out the rows of `other`, or raise `PrecisionError` if they far outweigh the rest."""
        held = self._total_weight()
        super().subtract(other, slack)
        left = self._total_weight()
        if 1e-11 * held + slack < left < np.hypot(self.rounding, _ROUNDING * held) / _ALLOWED:
            raise PrecisionError.of()
        np.maximum(self.rounding, lasting_error(held, left, _ROUNDING), out=self.rounding)

    def _total_weight(self) -> Floats:
        """Return the weight of all the rows, which the products hold since cos² + sin² = 1."""
        return np.asarray(self.products.trace() / WAVES)

    def arrays(self) -> Arrays:
        """Return the arrays to save, with `rounding` replaced by a `ceiling`: the weight plus it.

        An error that is too small to matter is lost in that sum, and so leaves no trace in the
        file.
        """
        arrays = super().arrays()
        arrays["ceiling"] = np.asarray(self._total_weight() + arrays.pop("rounding"))
        return arrays

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays | {"rounding": arrays["ceiling"]})
        np.maximum(self.rounding - self._total_weight(), 0, out=self.rounding)
