"""The two naive Bayes baselines (eqs 3-8). Given classes, their kernels also learn as they go."""

from dataclasses import dataclass

import numpy as np

from ovig.arrays import Floats, Ints, find
from ovig.paper.baselines.value_counts import ValueCounts, value_keys
from ovig.paper.kernels.bayes_loops import add_column_scores, gaussian_scores, running_log_counts
from ovig.predictors.predictor import Predictor
from ovig.sums.moments import DiagonalMoments
from ovig.tables.table import Table

_NO_CLASSES, _NO_WEIGHTS = np.zeros(0, np.int64), np.zeros(0)


@dataclass(slots=True)
class GaussianBayes(Predictor):
    """Eqs 4-7, where each variance starts at the moments' `floor`."""

    moments: DiagonalMoments

    def scores(
        self, table: Table, classes: Ints = _NO_CLASSES, weights: Floats = _NO_WEIGHTS
    ) -> Floats:
        """With `classes`, each row goes into the moments once it is scored."""
        held = self.moments
        sums = held.count, held.present, held.mean, held.scatter, held.fingerprints
        return gaussian_scores(table.dense(), classes, weights, held.floor, *sums)


@dataclass(slots=True)
class DiscreteBayes(Predictor):
    """Eq. 8, with `smoothing` added to every count."""

    sums: ValueCounts
    smoothing: float

    def scores(
        self, table: Table, classes: Ints = _NO_CLASSES, weights: Floats = _NO_WEIGHTS
    ) -> Floats:
        """With `classes`, each row counts for those below it, in a copy of the cells they touch."""
        count = len(self.sums.counts)
        if len(classes):
            scores = running_log_counts(self.sums.counts, classes, weights)
        else:
            with np.errstate(divide="ignore"):
                scores = np.tile(np.log(self.sums.counts), (len(table), 1))
        for counts, keys, there in zip(self.sums.by_column(), *value_keys(table), strict=True):
            places = np.full(len(table), -1)
            distinct, places[there] = np.unique(keys[there], return_inverse=True)
            # The last row takes the counts of the values that these rows do not have.
            cells = np.zeros((len(distinct) + 1, count))
            cells[find(distinct, counts.buckets), counts.classes] = counts.weights
            values = np.count_nonzero(np.diff(counts.buckets)) + bool(len(counts))
            sums = cells, counts.by_class(count), int(values)
            add_column_scores(places, classes, weights, self.smoothing, *sums, scores)
        return scores
