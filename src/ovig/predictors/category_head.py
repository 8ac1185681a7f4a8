"""What the string columns say about the class, each on its own (eq. 8, smoothed by evidence)."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ovig.arrays import Floats, Ints, find, runs, sum_by
from ovig.kernels.count_loops import add_category_scores
from ovig.kernels.evidence import dirichlet_evidence
from ovig.predictors.covariances import likeliest
from ovig.sums.categories import BUCKETS, CategoryCounts, category_buckets
from ovig.tables.table import GAP, Coded

# How many rows the column's overall class shares may be worth to one category.
_STRENGTHS = np.power(3.0, np.arange(-3, 11), dtype=np.float64)
# Until a category has come twice the evidence is flat, and a few rows is the likeliest strength.
_LOG_PRIOR = -0.5 * (np.log(_STRENGTHS / 3) / 3) ** 2


class CategoryClasses:
    """It takes memory only for the (category, class) pairs that have met."""

    def __init__(self, categories: CategoryCounts) -> None:
        self._counts = counts = categories.counts
        classes, width = categories.layout.classes, len(categories.layout.columns.strings)
        columns = counts.columns.astype(np.int64)
        self._keys, self._category = runs(columns * BUCKETS + counts.buckets)
        self._totals = totals = sum_by(self._category, counts.weights)
        self._column_of = column_of = self._keys // BUCKETS
        ends = np.searchsorted(column_of, np.arange(width + 1)).tolist()
        self._columns = [slice(start, stop) for start, stop in pairwise(ends)]
        self.sizes = np.diff(ends)
        """How many categories each column has."""

        def by_column_and_class(values: Floats) -> Floats:
            sums = sum_by(columns * classes + counts.classes, values, width * classes)
            return sums.reshape(width, classes)

        self.present = rows = by_column_and_class(counts.weights)
        """(columns, classes) the weight of the rows that have a value."""
        # Each class's share of the rows that have a value in the column.
        self._shares = rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-300)
        # The rows, split by those shares, that every category of a column starts with. They are
        # few where categories tell classes apart, and very many for an identifier.
        self._strengths = strengths = np.empty(width)
        for j, own in enumerate(counts.by_column(width)):
            given = own.classes, own.weights, totals[self._columns[j]], self._shares[j]
            evidence = dirichlet_evidence(*given, _STRENGTHS)
            strengths[j] = likeliest(_STRENGTHS, evidence + _LOG_PRIOR)

        # Bayes' rule on p(class | category), in a form that holds for a class with no share:
        # p(category | class) is in proportion to base·(1 + lift).
        bases = strengths[column_of] * (totals / (totals + strengths[column_of]) + 1e-300)
        shares = np.maximum(self._shares[columns, counts.classes], 1e-200)
        lifts = counts.weights / (shares * strengths[columns])
        norms = by_column_and_class(bases[self._category] * lifts) + 1e-300
        norms += sum_by(column_of, bases, width)[:, None]
        starts: Ints = np.searchsorted(self._category, np.arange(len(totals) + 1))
        self._logs = starts, counts.classes, np.log1p(lifts), np.log(bases), -np.log(norms)

    def add_log_likelihoods(self, strings: Sequence[Coded], scores: Floats) -> None:
        """Add log p(category | class, a known category). A gap or a new one favours no class."""
        places = find(self._keys, category_buckets(strings, BUCKETS))
        add_category_scores(places, *self._logs, scores)

    def log_constants(self, strings: Sequence[Coded]) -> Floats:
        """(rows,) what `add_log_likelihoods` leaves out: the chances of being new, or not."""
        buckets = category_buckets(strings, BUCKETS)
        new = self._chances_of_new[:, None]
        chances = np.where(find(self._keys, buckets) < 0, new, 1 - new)
        constants: Floats = np.log(np.where(buckets == GAP, 1, chances)).sum(axis=0)
        return constants

    @cached_property
    def _chances_of_new(self) -> Floats:
        """Good-Turing: new categories are about as common as those seen once."""
        once = np.minimum(self._totals, np.maximum(2 - self._totals, 0))
        once = sum_by(self._column_of, once, len(self.present))
        chances: Floats = (once + 1) / (self.present.sum(axis=1) + 2)
        return chances

    def variety(self) -> float:
        """In how many columns two rows that have values are expected to differ."""
        shares = self._totals / self.present.sum(axis=1)[self._column_of]
        return float(shares @ (1 - shares))

    def rarities(self, strings: Sequence[Coded]) -> Floats:
        """(columns, rows) the share of rows, this one among them, whose category is as rare."""
        buckets, totals = category_buckets(strings, BUCKETS), np.append(self._totals, 0)
        rarities = np.empty(buckets.shape)
        for j, places in enumerate(find(self._keys, buckets)):
            rising = np.sort(totals[self._columns[j]])
            rows = np.append(0, rising.cumsum()) + 1
            # The margin keeps a tie a tie, whatever order the weights were summed in.
            as_rare = np.searchsorted(rising, (totals[places] + 1) * (1 + 1e-9))
            rarities[j] = rows[as_rare] / rows[-1]
        return np.where(buckets == GAP, 1, rarities)

    def separation(self) -> list[float]:
        """The share of the Brier score that each column removes, leaving each row out in turn."""
        columns, _, classes, counts = self._counts.entries
        category = self._category
        priors = self._strengths[:, None] * self._shares
        prior, own = priors[columns, classes], np.minimum(counts, 1)
        smoothed, rest = counts + prior, self._totals[category] + self._strengths[columns] - own
        squares = sum_by(category, counts * (counts + 2 * prior))[category]
        squares += (priors**2).sum(axis=1)[columns] - 2 * own * smoothed + own**2
        losses = counts * (1 - 2 * (smoothed - own) / rest + squares / rest**2)
        loss = sum_by(columns, losses, len(priors))
        blind = self.present.sum(axis=1) - (self.present * self._shares).sum(axis=1)
        removed = np.where(blind > 1e-9, 1 - loss / np.maximum(blind, 1e-9), 0)
        return [max(0.0, share) for share in removed.tolist()]
