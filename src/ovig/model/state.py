"""All that a model has learned, as one value that never changes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Arrays, Floats, pick
from ovig.ledger.ledger import Ledger
from ovig.model.admission import check_size
from ovig.model.guesses import Guesses
from ovig.predictors.predictor import Lagging, Predictor
from ovig.recipes.recipe import Recipe
from ovig.sums.base import Layout
from ovig.sums.fields import CLASS, NUMBER, STRING, Indices
from ovig.tables.alignment import name_indices
from ovig.tables.labels import indices_in
from ovig.tables.schema import Schema
from ovig.tables.table import Rows


class State(NamedTuple):
    """Only a state whose `memory` is a draft, and which nobody else has yet, may be changed."""

    recipe: Recipe
    schema: Schema
    memory: Any
    """What the recipe keeps of the rows."""
    counts: Floats
    """The weight of each class's rows."""
    rounding: Floats
    """Roughly the error that subtracting fractional weights has left in each class's counts."""
    clock: int = 0
    """Counts the rows that are learned, for `lagging` to fall due."""
    predictor: Predictor | None = None
    """Of all the rows, if it has been solved."""
    lagging: Lagging | None = None
    guessed: Guesses | None = None
    """Read it through `guesses`."""
    ledger: Ledger | None = None
    """Which rows it holds. None while whoever teaches it keeps that record instead."""

    @classmethod
    def empty(cls, recipe: Recipe, schema: Schema | None = None) -> "State":
        """With no row, and room for the classes and columns of `schema`."""
        ledger = Ledger(recipe.listed_rows)
        state = cls(recipe, Schema(), recipe.start(), np.zeros(0), np.zeros(0), ledger=ledger)
        return state if schema is None else state.reindexed(schema)

    @property
    def known_rows(self) -> Ledger:
        """The `ledger` of a state that keeps its own."""
        assert self.ledger is not None
        return self.ledger

    def listing(self, rows: Rows) -> Ledger | None:
        """Return the `ledger` with these rows too."""
        if self.ledger is None:
            return None
        if not self.recipe.additive or self.recipe.half_life is not None:
            # Such rows can never be unlearned, so there is no reason to keep their keys.
            return self.ledger.learned(np.zeros(0, np.int64), np.zeros(0))
        return self.ledger.learned(self.recipe.row_keys(rows, self.schema.labels), rows.weights)

    def unlike_a_refit(self) -> str | None:
        """Say why learning the same rows afresh would give other answers, if it would."""
        sums = self.recipe.unfaded(self.memory).walk()
        return next(filter(None, (part.unlike_a_refit() for _, part in sums)), None)

    @property
    def guesses(self) -> Guesses | None:
        """The model-labelled rows, until the labelled ones have outgrown them."""
        return None if self.guessed is None or self.guessed.outgrown(self.counts) else self.guessed

    def guessing(self, guesses: Guesses | None) -> "State":
        """The same with these in place of its `guesses`."""
        if guesses is self.guessed:
            return self
        return self._replace(guessed=guesses, predictor=None, lagging=None)

    def sums(self) -> Any:
        """What a predictor is solved from."""
        sums = self.recipe.unfaded(self.memory, exact=True)
        return sums if self.guesses is None else self.guesses.added_to(sums)

    def draft(self) -> "State":
        """The same with a copy of its memory, to change."""
        return self._replace(memory=self.memory.copy(), predictor=None)

    def reindexed(self, schema: Schema) -> "State":
        """Give a draft the classes and columns of `schema`, keeping what is known of each."""
        state, layout, indices = self.ahead(schema)
        if indices:
            self.memory.reindex(layout, indices)
            state = state._replace(guessed=self.guesses and self.guesses.reindexed(layout, indices))
        return state

    def ahead(self, schema: Schema) -> "tuple[State, Layout, Indices]":
        """`reindexed` but for the sums, and what those would need to follow."""
        old, new = (self.recipe.columns_of(each.columns) for each in (self.schema, schema))
        state, indices = self._replace(schema=schema), {}
        if new is not old and new != old:
            indices[NUMBER] = name_indices(old.numbers, new.numbers)
            indices[STRING] = name_indices(old.strings, new.strings)
            state = state._replace(lagging=self.lagging and self.lagging.widened(old, self.clock))
        if schema.labels != self.schema.labels:
            indices[CLASS] = classes = indices_in(self.schema.labels, schema.labels)
            state = state._replace(
                counts=pick(self.counts, classes, 0),
                rounding=pick(self.rounding, classes, 0),
                lagging=state.lagging and state.lagging.reindexed(classes),
            )
        layout = Layout(len(schema.labels), new)
        if indices:
            check_size(self.recipe.name, self.memory, layout)
        return state, layout, indices

    def learned(self, blocks: Iterable[Rows]) -> "State":
        """Teach a draft some rows, as the recipe's `blocks` gives them."""
        state = self
        for rows in blocks:
            self.memory.learn(rows)
            state = state.counted(rows)
        return state

    def counted(self, rows: Rows) -> "State":
        """For a draft whose memory has just learned these rows."""
        counts = self.counts + np.bincount(rows.classes, rows.weights, len(self.counts))
        lagging = self.lagging and self.lagging.after(rows.classes, self.clock)
        clock, ledger = self.clock + len(rows.classes), self.listing(rows)
        return self._replace(counts=counts, clock=clock, lagging=lagging, ledger=ledger)

    def solved(self) -> "State":
        """The same with its `predictor`."""
        if self.predictor is not None:
            return self
        return self._replace(predictor=self.recipe.solve(self.sums()))

    def solution(self) -> Arrays:
        """What is worth keeping of `predictor`: nothing, unless it was slow to solve."""
        worth_it = self.recipe.slow_to_solve and self.predictor is not None
        return self.recipe.saved(self.predictor) if worth_it else {}

    def with_solution(self, arrays: Arrays) -> "State":
        """The same with the `predictor` that gave this `solution`."""
        if not arrays:
            return self
        return self._replace(predictor=self.recipe.restored(self.sums(), arrays))

    def caught_up(self) -> "State":
        """The same with a new `lagging` predictor."""
        recipe, sums = self.recipe, self.recipe.unfaded(self.memory)
        state = self.solved() if recipe.half_life is None else self._replace(predictor=None)
        predictor = recipe.solve(sums) if state.predictor is None else state.predictor
        if not recipe.lag:
            return state._replace(lagging=Lagging(predictor, self.clock + 1, self.counts > 0))
        due = self.clock + recipe.rows_between_solves(sums, predictor)
        return state._replace(lagging=Lagging(predictor, due, sums.counts > 0))
