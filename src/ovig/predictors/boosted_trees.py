"""The predictor of the model `boosted`. `boosting.py` fits it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ovig.arrays import Arrays, Floats, Ints, nest, unnest
from ovig.kernels.scores import normalise
from ovig.kernels.threads import map_threads, slices
from ovig.predictors.features import Features
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.trees import Forest
from ovig.sums.base import Layout
from ovig.sums.grid import column_order, keys_of
from ovig.tables.table import Table

_ROWS_AT_ONCE = 2048
_PRIOR_ROWS = 20


class BoostedTrees(NamedTuple):
    """The predictor. It changes nothing when it answers, and does not need LightGBM."""

    order: Ints
    """Column j here is the table's column `order[j]`, counting the numbers and then the strings."""
    classes: Ints
    """The class of each of the forests' outputs."""
    base: Floats
    """The score of each class before any tree; -inf for one that has no counts."""
    rows: float
    """About how many rows were learned, whatever their weights."""
    features: Features | None = None
    """None if there is nothing to tell apart, or nothing to do it by."""
    forests: tuple[Forest, ...] = ()
    """The main forest, then the spares, for rows with a gap where the main one expects none."""
    spares: Ints = np.zeros((0, 2), np.int64)
    """Columns, each with the forest that answers without it. Of a row's gaps, the last decides."""

    def scores(self, table: Table) -> Floats:
        """Log probabilities, (rows, classes), up to a constant for each row."""
        scores = np.tile(self.base, (len(table), 1))
        if self.features is not None:
            blocks = slices(len(table), _ROWS_AT_ONCE)
            parts = [table] if len(blocks) == 1 else [table[rows] for rows in blocks]
            scores[:, self.classes] += np.concatenate(list(map_threads(self._votes, parts)))
        return scores

    def _votes(self, table: Table) -> Floats:
        assert self.features is not None
        return self.blended(self.features.of_keys(keys_of(table, self.order)), Forest.scores)

    def blended(self, features: Floats, ask: Callable[[Forest, Floats, int], Floats]) -> Floats:
        """What the forests say of each row, mixed as its gaps require."""
        votes = ask(self.forests[0], features, len(self.classes))
        gaps = np.isnan(features[:, self.spares[:, 0]])
        if gaps.any():
            chosen = np.zeros(len(features), np.int64)
            for rows, forest in zip(gaps.T, self.spares[:, 1], strict=True):
                chosen[rows] = forest
            for forest in np.unique(chosen[chosen > 0]):
                rows = chosen == forest
                spare = ask(self.forests[forest], features[rows], len(self.classes))
                # The main forest still knows much, and a spare that serves several columns less.
                share = 0.8 if np.count_nonzero(self.spares[:, 1] == forest) == 1 else 0.55
                votes[rows] += share * (spare - votes[rows])
        return votes

    def arrays(self) -> Arrays:
        arrays = {"classes": self.classes, "base": self.base[self.classes], "spares": self.spares}
        arrays |= {"rows": np.array(self.rows), "forests": np.array(len(self.forests))}
        for place, forest in enumerate(self.forests):
            arrays |= nest(f"forest{place}", forest.arrays())
        return arrays | (nest("features", self.features.arrays()) if self.features else {})

    @classmethod
    def restored(cls, arrays: Arrays, layout: Layout) -> "BoostedTrees":
        """From the `arrays` of a model of this shape; a damaged one raises `ValueError`."""
        order, base = column_order(layout.columns), np.full(layout.classes, -np.inf)
        try:
            seen, spares = (arrays[name].astype(np.int64) for name in ("classes", "spares"))
            base[seen], rows, count = arrays["base"], float(arrays["rows"]), int(arrays["forests"])
            features, forests = None, []
            if count:
                features = Features.restored(unnest("features", arrays), len(order))
                for place in range(count):
                    own = unnest(f"forest{place}", arrays)
                    forests.append(Forest.restored(own, len(features.slots), len(seen)))
            sound = count >= 0 and rows > 0 and np.isfinite(base).sum() == len(seen) > 0
            sound &= seen.ndim == 1 and spares.shape == (len(spares), 2)
            sound &= ((spares >= 0) & (spares < [len(order), count])).all()
        except (LookupError, TypeError) as error:
            raise ValueError("an array of the trees is absent or has the wrong shape") from error
        if not sound:
            raise ValueError("the trees do not fit the classes and columns")
        return cls(order, seen, base, rows, features, tuple(forests), spares)


class BoostedHeads(NamedTuple):
    """The trees, averaged with the Gaussian head as far as rows are few."""

    trees: BoostedTrees
    gaussian: GaussianPredictor

    def scores(self, table: Table) -> Floats:
        """As `Predictor.scores`."""
        if not len(self.trees.classes):
            return self.gaussian.scores(table)
        both = self.trees.scores(table), self.gaussian.scores(table)
        weights = self.trees.rows, _PRIOR_ROWS * len(self.trees.classes)
        for scores, weight in zip(both, weights, strict=True):
            normalise(scores)
            scores += math.log(weight)
        averaged: Floats = np.logaddexp(*both)
        return averaged
