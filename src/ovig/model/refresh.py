"""When a model that learns a few rows at a time solves its predictor again.

A solve for every row would be too slow, so a predictor stays in use until the rows have grown by
the recipe's `lag`. A new class or column ends its use sooner: at once in a small model, and after
a few more rows in a large one. River's adapter, test-then-train, the pipe and the server all follow
this one rule.
"""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, pick
from ovig.model.state import State
from ovig.predictors.predictor import Predictor
from ovig.recipes.recipe import Recipe
from ovig.tables.alignment import align
from ovig.tables.columns import Columns
from ovig.tables.labels import indices_in
from ovig.tables.schema import Schema
from ovig.tables.table import Table


def grace_rows(count: int) -> int:
    """Return how many more rows may be learned before a new class or column forces a solve.

    `count` is the number of classes, or of columns, that the predictor has. A solve's cost grows
    with it, so this keeps the cost of each row within bounds.
    """
    return max(0, count - 64)


class LaggingPredictor(NamedTuple):
    """A predictor that stays in use while more rows are learned, and when it is due to be replaced.

    Time is told by `Model.clock`, which counts the rows that the model has learned.
    """

    predictor: Predictor
    due: int
    """The clock's reading from which the predictor is too old to use."""
    seen: Flags
    """Which classes have had rows. The first row of any other brings `due` forward."""
    classes: Ints | None = None
    """If classes have been added since the solve: each one's place among the predictor's, or -1."""
    columns: Columns | None = None
    """If columns have been added since the solve: the predictor's own."""

    @classmethod
    def of(cls, state: State, clock: int) -> "LaggingPredictor":
        """Start to use the state's predictor at this reading of the clock.

        If it has none, one is solved. Under a half-life that is done without rescaling the sums,
        which would take a copy of them, so their weights may be up to 9% too high.
        """
        recipe, sums = state.recipe, state.recipe.unfaded(state.memory)
        predictor = state.predictor or recipe.solve(sums)
        may_lag = recipe.lag and not recipe.export  # An export has no sums, and never falls behind.
        rows = recipe.rows_between_solves(sums, predictor) if may_lag else 1
        return cls(predictor, clock + rows, state.class_weights(state.counts, state.memory) > 0)

    def scores(self, table: Table) -> Floats:
        """Return the predictor's scores for the model's present classes. A new one gets -inf."""
        scores = self.predictor.scores(align(table, self.columns) if self.columns else table)
        return scores if self.classes is None else pick(scores, self.classes, 1, fill=-np.inf)

    def widened(self, recipe: Recipe, old: Schema, new: Schema, clock: int) -> "LaggingPredictor":
        """Return this predictor adapted to a schema that has grown from `old` to `new`.

        New columns bring its next solve forward. `clock` is the number of rows learned so far.
        """
        lagging, columns = self, recipe.columns_of(old.columns)
        if new.columns is not old.columns and recipe.columns_of(new.columns) != columns:
            due = min(self.due, clock + grace_rows(len(columns.numbers) + len(columns.strings)))
            lagging = lagging._replace(due=due, columns=self.columns or columns)
        if new.labels != old.labels:
            indices = indices_in(old.labels, new.labels)
            known = np.arange(len(self.seen)) if self.classes is None else self.classes
            classes = pick(known, indices, 0, fill=-1)
            lagging = lagging._replace(seen=pick(self.seen, indices, 0), classes=classes)
        return lagging

    def after(self, classes: Ints, clock: int) -> "LaggingPredictor":
        """Return this predictor with `seen` and `due` updated for rows that have been learned.

        `classes` has the rows' class numbers, and `clock` is the reading before the first of them.
        The first row of a class brings the next solve forward.
        """
        known = self.seen[classes]
        if known.all():
            return self
        seen = self.seen.copy()
        seen[classes] = True
        due = clock + int(known.argmin()) + 1 + grace_rows(int(np.count_nonzero(self.seen)))
        return self._replace(due=min(self.due, due), seen=seen)
