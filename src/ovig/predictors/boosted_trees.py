"""The predictor of the model `boosted`. `boosting.py` fits its trees."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.scores import normalise
from ovig.kernels.threads import blockwise
from ovig.predictors.features import Features
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.stored import CLASS, Storable, stored, stored_list, stored_part
from ovig.predictors.text_head import TextPredictor
from ovig.predictors.trees import Forest
from ovig.predictors.words import TextEvidence
from ovig.sums.base import Layout
from ovig.sums.grid import column_order, keys_of
from ovig.tables.table import Table

_BLOCK_ROWS = 2048
# The Gaussian head weighs as much as trees that have learned this many rows of each class.
_GAUSSIAN_ROWS = 20


@dataclass(eq=False)
class BoostedTrees(Storable):
    """The forests and their features. Answering changes nothing, and does not need LightGBM.

    The columns are numbered in the order of `column_order`, which depends on their names alone.
    Model files hold these arrays, so their names and order must not change.
    """

    layout: Layout
    classes: Ints = stored("output", dtype=np.int64, below=CLASS, distinct=True)
    """The class of each of the forests' outputs. The other classes have no counts."""
    base: Floats = stored("output")
    """The score of each output before any tree."""
    spares: Ints = stored("spare", 2, dtype=np.int64)
    """Pairs of a column and the forest that answers when it is a gap. If a row has several such
    gaps, the last pair decides."""
    rows: float = stored()
    """About how many rows were learned, whatever their weights."""
    forests: list[Forest] = stored_list("forest", Forest)
    """The main forest, and then the spare ones, for gaps where the main one expects none."""
    features: Features | None = stored_part(Features, only_with="forest")
    """None, with no forest either, if there is only one class or no column."""

    def __post_init__(self) -> None:
        self._prepare(self.layout)

    def _prepare(self, layout: Layout) -> None:
        """Order the columns, and check the forests, whether they were just grown or loaded."""
        self._order = column_order(layout.columns)
        self._class_bases = np.full(layout.classes, -np.inf)
        self._class_bases[self.classes] = self.base
        bounds = len(layout.columns.names), len(self.forests)
        rows_fit = self.rows > 0 if len(self.classes) else not self.forests
        if not (rows_fit and ((self.spares >= 0) & (self.spares < bounds)).all()):
            raise ValueError("the trees do not fit the classes and columns")
        if self.features is not None:
            for forest in self.forests:
                forest.check(len(self.features.slots))

    def scores(self, table: Table) -> Floats:
        """Return log probabilities, up to a constant for each row, as (rows, classes)."""
        scores = np.tile(self._class_bases, (len(table), 1))
        if self.forests:
            ask = partial(self._ask_forests, Forest.scores)
            scores[:, self.classes] += blockwise(ask, _BLOCK_ROWS, table, threads=True)
        return scores

    def contributions(self, table: Table) -> Floats:
        """Return the Shapley values of `scores`, as (rows, columns + 1, classes).

        The last column is the base score, so the sum over the columns is the row's scores.
        """
        by_feature = self._ask_forests(Forest.contributions, table)
        by_column = by_feature[..., :-1] @ self._columns_of_features()
        out = np.zeros((len(table), len(self._class_bases), len(self._order) + 1))
        out[:, self.classes] = np.dstack([by_column, by_feature[..., -1]])
        out[..., -1] += self._class_bases
        return out.swapaxes(1, 2)

    def gains(self) -> Floats:
        """Return the gain of the main forest's splits on each of the table's columns."""
        columns = self._columns_of_features()
        return self.forests[0].gains(len(columns)) @ columns

    def _columns_of_features(self) -> Floats:
        """Return the share of each feature that each column has. A difference is half of each."""
        assert self.features is not None
        columns = np.eye(len(self._order))[self._order]
        return (columns[self.features.first] + columns[self.features.second]) / 2

    def _ask_forests(self, ask: Callable[[Forest, Floats, int], Floats], table: Table) -> Floats:
        """Return `ask(forest, features, outputs)` for the main forest and the table's rows.

        For a row with a gap in a column of `spares`, the answer is mixed with that of the spare
        forest, which was trained with gaps in that column.
        """
        assert self.features is not None
        features = self.features.of_keys(keys_of(table, self._order))
        answers = ask(self.forests[0], features, len(self.classes))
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
                answers[rows] += share * (spare - answers[rows])
        return answers


class BoostedPredictor(TextPredictor):
    """Averages the trees' probabilities with the Gaussian head's, which matter with few rows."""

    trees: BoostedTrees = stored_part(BoostedTrees)

    def __init__(
        self, gaussian: GaussianPredictor, text: TextEvidence, trees: BoostedTrees
    ) -> None:
        super().__init__(gaussian, text)
        self.trees = trees

    def _head_scores(self, table: Table) -> Floats:
        if not len(self.trees.classes):
            return self.gaussian.scores(table)
        return self._averaged(self.trees.scores(table), table)

    def _averaged(self, tree_scores: Floats, table: Table) -> Floats:
        """Return the log of the weighted sum of the trees' and the Gaussian head's probabilities.

        `tree_scores` are the trees' scores for the table, and are overwritten.
        """
        both = tree_scores, self.gaussian.scores(table)
        weights = self.trees.rows, _GAUSSIAN_ROWS * len(self.trees.classes)
        for scores, weight in zip(both, weights, strict=True):
            normalise(scores)
            scores += math.log(weight)
        averaged: Floats = np.logaddexp(*both)
        return averaged

    def has_contributions(self) -> bool:
        return bool(self.trees.forests)

    def contributions(self, table: Table) -> Floats:
        """Return the trees' Shapley values. To the trees, a cell of prose is a gap."""
        return self.trees.contributions(self.text.without_prose(table))

    def scores_given(self, table: Table, contributed: Floats) -> Floats:
        return self.text.add_to(self._averaged(contributed, self.text.without_prose(table)), table)

    def gains(self) -> Floats | None:
        return self.trees.gains() if self.trees.forests else None
