"""What a model's sums say of each column, whichever model keeps them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Floats, runs, sum_by
from ovig.model.state import State
from ovig.sums import tokens
from ovig.sums.base import Sums
from ovig.sums.categories import CategoryCounts
from ovig.sums.counts import Counts
from ovig.sums.moments import Moments
from ovig.sums.pooled import PooledMoments
from ovig.sums.text import TextCounts, prose_counts

# Free text has many cells that come only once, and more tokens in each than one word gives.
_LEAST_NEW, _LEAST_TOKENS = 0.2, 4


class Shape(NamedTuple):
    """Each number column over all classes. A moment that the sums do not keep is NaN."""

    present: Floats
    mean: Floats
    variance: Floats
    skewness: Floats
    kurtosis: Floats

    @classmethod
    def of(cls, moments: Moments | PooledMoments) -> "Shape":
        moments = moments.total if isinstance(moments, PooledMoments) else moments
        weights, present = moments.present, moments.present.sum(axis=0)
        # Taken from one class's mean, so that a constant column has no spread at all.
        origin = moments.mean[weights.argmax(axis=0), np.arange(moments.width)]
        with np.errstate(all="ignore"):
            shift = np.nan_to_num((weights * (moments.mean - origin)).sum(axis=0) / present)
            step, squares = (moments.mean - origin - shift) * (weights > 0), moments.squares()
            variance = np.nan_to_num((squares + weights * step**2).sum(axis=0) / present)
            powers = moments.powers
            cubes, fourths = (np.nan, np.nan) if powers is None else powers.swapaxes(0, 1)
            third = cubes + step * (3 * squares + weights * step**2)
            fourth = fourths + step * (4 * cubes + step * (6 * squares + weights * step**2))
            skewness = third.sum(axis=0) / present / variance**1.5
            kurtosis = fourth.sum(axis=0) / present / variance / variance
        return cls(present, origin + shift, variance, skewness, kurtosis)


class Summary:
    """Columns have the names of the sums, so a text that an encoder reads is many numbers."""

    def __init__(self, state: State) -> None:
        recipe, self.columns = state.recipe, state.recipe.columns_of(state.schema.columns)
        self._sums = [part for _, part in recipe.unfaded(state.memory, exact=True).walk()]
        self.encoded = {*state.schema.columns.strings} - {*self.columns.strings}
        """The text columns that an encoder reads."""
        moments = self._first(Moments, PooledMoments)
        self.moments = moments if moments and moments.layout.named else None
        """None if the model keeps none, or only of columns that it has mixed."""
        self.counts: Floats = moments.count if moments else state.counts
        self.counts_words = self._first(TextCounts) is not None
        counted = self._first(Sums)
        weight = float(self.counts.sum())
        self.rows = max(float(counted.rows), 1) if counted else weight
        self.unit = weight / self.rows if weight else 1.0
        """The weight of an average row. It is rows that tell how far a figure can be trusted."""

    def _first(self, *kinds: type) -> Any:
        return next((part for part in self._sums if isinstance(part, kinds)), None)

    @cached_property
    def shape(self) -> Shape | None:
        return self.moments and Shape.of(self.moments)

    @cached_property
    def categories(self) -> dict[str, Counts]:
        """Each string column's cells by hash. Prose is among them, though only text counts it."""
        names, short = self.columns.strings, self._first(CategoryCounts)
        if short is None:
            return {}
        text = self._first(TextCounts)
        cells = short.counts + prose_counts(text, short) if text else short.counts
        return dict(zip(names, cells.by_column(len(names)), strict=True))

    @cached_property
    def texts(self) -> dict[str, Counts]:
        """The tokens of each column of free text."""
        found, sums = {}, self._first(TextCounts)
        each = sums.counts.by_column(len(self.columns.strings)) if sums else ()
        for name, text in zip(self.columns.strings, each, strict=False):
            words, cells = text[text.buckets < tokens.BUCKETS], text[text.buckets >= tokens.BUCKETS]
            rows = totals(cells)[1] / self.unit
            # With millions of rows, distinct cells share a bucket.
            new = rows[rows < 1.5 + 4 * rows.sum() / tokens.BUCKETS].sum() > _LEAST_NEW * rows.sum()
            long = words.weights.sum() >= _LEAST_TOKENS * cells.weights.sum()
            if name in sums.forced or (new and long):
                found[name] = words
        return found


def totals(counts: Counts) -> tuple[Any, Floats]:
    """The buckets of one column's counts, and the weight of each over all classes."""
    buckets, places = runs(counts.buckets)
    return buckets, sum_by(places, counts.weights)
