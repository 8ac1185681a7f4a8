"""The predictor of the model `boosted`. `boosting.py` fits its trees."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ovig.arrays import Flags, Floats, Ints
from ovig.errors import Option, SettingError
from ovig.kernels.threads import blockwise
from ovig.predictors.features import NUMERIC, Features
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.predictor import Predictor
from ovig.predictors.stored import CLASS, Storable, stored, stored_part
from ovig.predictors.text_head import TextPredictor
from ovig.predictors.trees import Forest
from ovig.predictors.withheld import Withheld
from ovig.predictors.words import TextEvidence
from ovig.sums.base import Layout
from ovig.sums.grid import column_order, keys_of_categories
from ovig.sums.histograms import UNIT, Histograms
from ovig.sums.sizing import SINGLES
from ovig.sums.text import without_prose
from ovig.tables.table import Table
from ovig.wording import listed

_BLOCK_ROWS = 2048
_ONLY_TREES = "a model with a plan keeps only counts in its bins, which give no density or novelty"
_NO_GAUSSIAN = "an export of boosted has only the trees and words, which give no density or novelty"


@dataclass(eq=False)
class BoostedTrees(Storable, Predictor):
    """Some features and one forest. They are the whole predictor of a model that has a plan.

    Model files hold these arrays, so their names and order must not change.
    """

    layout: Layout
    classes: Ints = stored("output", dtype=np.int64, below=CLASS, distinct=True)
    """The class of each of the forest's outputs. The other classes have no counts."""
    base: Floats = stored("output")
    """The score of each output before any tree."""
    features: Features = stored_part(Features)
    forest: Forest = stored_part(Forest)
    """It has no tree if there is only one class or no column."""

    def __post_init__(self) -> None:
        self._prepare(self.layout)

    def _prepare(self, layout: Layout) -> None:
        """Check the forest, whether it was just grown or loaded."""
        self.features._prepare(layout)
        self.forest.check(len(self.features.slots))
        # Where every count has faded to nothing, no class is likelier than another.
        self._class_bases = np.full(layout.classes, -np.inf if len(self.classes) else 0.0)
        self._class_bases[self.classes] = self.base

    def scores(self, table: Table) -> Floats:
        """Return log probabilities, up to a constant for each row, as (rows, classes)."""

        def of_block(block: Table) -> Floats:
            return self.forest.scores(self.features.of_table(block), len(self.classes))

        scores = np.tile(self._class_bases, (len(table), 1))
        scores[:, self.classes] += blockwise(of_block, _BLOCK_ROWS, table, threads=True)
        return scores

    def log_density(self, table: Table) -> Floats:
        raise SettingError(_ONLY_TREES)

    def novelty(self, table: Table) -> Floats:
        raise SettingError(_ONLY_TREES)

    def has_contributions(self) -> bool:
        return len(self.forest.outputs) > 0

    def scores_given(self, table: Table, contributed: Floats) -> Floats:
        return contributed

    def contributions(self, table: Table) -> Floats:
        """Return the Shapley values of `scores`, as (rows, columns + 1, classes).

        The last column is the base score, so the sum over the columns is the row's scores.
        """
        by_feature = self.forest.contributions(self.features.of_table(table), len(self.classes))
        by_column = by_feature[..., :-1] @ self.features.shares_of_columns()
        out = np.zeros((len(table), len(self._class_bases), by_column.shape[2] + 1))
        out[:, self.classes] = np.dstack([by_column, by_feature[..., -1]])
        out[..., -1] += self._class_bases
        return out.swapaxes(1, 2)

    def gains(self) -> Floats | None:
        """Return the gain of the forest's splits on each of the table's columns, if it has any."""
        if not self.has_contributions():
            return None
        shares = self.features.shares_of_columns()
        return self.forest.gains(len(shares)) @ shares

    def plain_trees(self) -> "BoostedTrees":
        return self

    def place_of(self, column: str) -> int:
        """Return the number by which the features know the column of this name."""
        columns = self.layout.columns
        return int(np.argmax(column_order(columns) == columns.names.index(column)))

    def known_categories(self, column: str, names: list[str]) -> list[str]:
        keys, grid = keys_of_categories(names), self.features.grid
        return [*compress(names, np.isin(keys, grid.column(self.place_of(column))))]

    def uses_any(self, columns: Flags) -> bool:
        """Return whether there is a feature of any of the flagged columns of the table."""
        return bool(self.features.shares_of_columns()[:, columns].any())

    def without_rare(self, histograms: Histograms, withheld: Withheld) -> "BoostedTrees":
        """Return the trees without the categories and the leaves that too few rows support."""
        if not (withheld.least and self.has_contributions()):
            return self
        singles, least = histograms.marginals[SINGLES], withheld.least
        counts = withheld.scaled(singles.counts / UNIT).sum(axis=0)
        features = self.features.with_common_categories(singles.grid, counts, least)
        # A small table gets several extra stand-ins for each row, which count in the covers too.
        rows = withheld.scaled(histograms.totals / UNIT).sum() / least * withheld.least_rows
        for_each_row = max(round(float(self.forest.covers.max() / rows), 3), 1)
        forest = self.forest.pruned(withheld.least_rows * for_each_row)
        return replace(self, features=features, forest=forest)._with_ranks_for_rates()

    def _with_ranks_for_rates(self) -> "BoostedTrees":
        """Return trees that answer alike, but know only the order of the categories' rates.

        The rates show the categories' counts, and so by subtraction those of any that are withheld.
        """
        features, forest = self.features, self.forest
        rates, values = np.zeros_like(features.rates), forest.values.copy()
        for f in np.flatnonzero(features.slots != NUMERIC).tolist():
            thresholds = forest.thresholds(np.arange(len(features.slots)) == f)
            bins = slice(*features.starts[features.first[f] :][:2]), features.slots[f]
            # A new category may be given the rate 0, so that must keep its place.
            origin = thresholds.searchsorted(0)
            splits = (forest.children > 0) & (forest.features == f)
            rates[bins] = thresholds.searchsorted(features.rates[bins]) - origin
            values[splits] = thresholds.searchsorted(values[splits]) - origin + 0.5
        return replace(
            self, features=replace(features, rates=rates), forest=replace(forest, values=values)
        )


class TreesWithWords(Storable, Predictor):
    """Answers by the trees, and by the words of any free text. It is what `boosted` exports."""

    text: TextEvidence = stored_part(TextEvidence)
    trees: BoostedTrees = stored_part(BoostedTrees)
    _trees_read_prose: bool = stored(dtype=bool)
    """Whether the histograms counted a cell of prose as a category, and not as a gap."""
    _is_monotonic: bool = stored(dtype=bool)
    """Whether some column is constrained, which the words must then not undo."""

    def __init__(
        self, text: TextEvidence, trees: BoostedTrees, trees_read_prose: bool, is_monotonic: bool
    ) -> None:
        self.text, self.trees, self._trees_read_prose = text, trees, trees_read_prose
        self._is_monotonic = is_monotonic

    def _as_counted(self, table: Table) -> Table:
        """Return the table with the gaps that the histograms would have counted."""
        return without_prose(table, self.text.forced, only_forced=self._trees_read_prose)

    def scores(self, table: Table) -> Floats:
        return self.scores_given(table, self.trees.scores(self._as_counted(table)))

    def has_contributions(self) -> bool:
        return self.trees.has_contributions()

    def contributions(self, table: Table) -> Floats:
        """Return the trees' Shapley values."""
        return self.trees.contributions(self._as_counted(table))

    def scores_given(self, table: Table, contributed: Floats) -> Floats:
        return self.text.add_to(contributed, table, keep_order=self._is_monotonic)

    def gains(self) -> Floats | None:
        return self.trees.gains()

    def log_density(self, table: Table) -> Floats:
        raise SettingError(_NO_GAUSSIAN)

    def novelty(self, table: Table) -> Floats:
        raise SettingError(_NO_GAUSSIAN)

    def known_categories(self, column: str, names: list[str]) -> list[str]:
        return self.trees.known_categories(column, names)

    def plain_trees(self) -> BoostedTrees:
        if names := self.text.read_columns():
            raise SettingError(
                f"the model reads {listed(names)} by its words, which ONNX has no operator for",
                Option("drop", None, "to do without such a column"),
            )
        return self.trees


class BoostedPredictor(TreesWithWords):
    """The trees and words, with a Gaussian head that gives only densities and novelty."""

    def __init__(
        self,
        gaussian: GaussianPredictor,
        text: TextEvidence,
        trees: BoostedTrees,
        trees_read_prose: bool,
        is_monotonic: bool,
    ) -> None:
        super().__init__(text, trees, trees_read_prose, is_monotonic)
        self._densities = TextPredictor(gaussian, text)

    def log_density(self, table: Table) -> Floats:
        return self._densities.log_density(table)

    def novelty(self, table: Table) -> Floats:
        return self._densities.novelty(table)

    def separation(self) -> dict[str, float]:
        return self._densities.separation()
