"""What the string columns say about the class, each on its own (eq. 8, smoothed by evidence)."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.evidence import dirichlet_evidence
from ovig.learners.covariances import likeliest
from ovig.statistics.categories import BUCKETS, CategoryCounts, category_buckets, column_of
from ovig.statistics.counts import Counts
from ovig.tables.table import GAP, Coded

# How many rows the column's overall class shares may be worth to one category.
_STRENGTHS = np.power(3.0, np.arange(-3, 11), dtype=np.float64)
# Until a category has come twice the evidence is flat, and a few rows is the likeliest strength.
_LOG_PRIOR = -0.5 * (np.log(_STRENGTHS / 3) / 3) ** 2


class CategoryClasses:
    """Solved from counts, with which it shares no array."""

    def __init__(self, categories: CategoryCounts) -> None:
        self._counts = Counts()
        self._counts.keys = categories.counts.keys.copy()
        self._counts.weights = counts = categories.counts.weights.copy()
        ends = np.searchsorted(column_of(self._counts.keys), np.arange(len(categories.names) + 1))
        self._columns = [slice(start, stop) for start, stop in pairwise(ends.tolist())]
        self._strengths = [_strength(counts[column]) for column in self._columns]
        # log p(category | class, a category seen before). The last row serves the unseen and gaps.
        self._log_likelihoods = np.zeros((len(counts) + 1, counts.shape[1]))
        for column, strength in zip(self._columns, self._strengths, strict=True):
            totals = counts[column].sum(axis=1, keepdims=True)
            # Bayes' rule on p(class | category), in a form that holds for a class with no share.
            joint = counts[column] / np.maximum(_shares(counts[column]), 1e-200) + strength
            joint *= totals / (totals + strength) + 1e-300
            self._log_likelihoods[column] = np.log(joint / joint.sum(axis=0))

    def _places(self, buckets: Ints) -> Ints:
        return self._counts.find(buckets.astype(np.uint64))

    def log_likelihoods(self, strings: Sequence[Coded]) -> Floats:
        """(rows, K), up to a constant for each row. A gap or a new category favours no class."""
        places = self._places(category_buckets(strings, BUCKETS))
        scores: Floats = self._log_likelihoods[places[0]]
        for column in places[1:]:
            scores += self._log_likelihoods[column]
        return scores

    def log_constants(self, strings: Sequence[Coded]) -> Floats:
        """(rows,) what `log_likelihoods` leaves out: the chances of being new, or not."""
        buckets = category_buckets(strings, BUCKETS)
        new = self._chances_of_new[:, None]
        chances = np.where(self._places(buckets) < 0, new, 1 - new)
        constants: Floats = np.log(np.where(buckets == GAP, 1, chances)).sum(axis=0)
        return constants

    @cached_property
    def _chances_of_new(self) -> Floats:
        """Good-Turing: new categories are about as common as those seen once."""
        totals = [self._counts.weights[column].sum(axis=1) for column in self._columns]
        once = np.array([np.minimum(rows, np.maximum(2 - rows, 0)).sum() for rows in totals])
        chances: Floats = (once + 1) / (np.array([rows.sum() for rows in totals]) + 2)
        return chances

    def rarities(self, strings: Sequence[Coded]) -> Floats:
        """(columns, rows) the share of rows, this one among them, whose category is as rare."""
        buckets = category_buckets(strings, BUCKETS)
        totals = np.append(self._counts.weights.sum(axis=1), 0)
        rarities = np.empty(buckets.shape)
        for j, places in enumerate(self._places(buckets)):
            rising = np.sort(totals[self._columns[j]])
            rows = np.append(0, rising.cumsum()) + 1
            # The margin keeps a tie a tie, whatever order the weights were summed in.
            as_rare = np.searchsorted(rising, (totals[places] + 1) * (1 + 1e-9))
            rarities[j] = rows[as_rare] / rows[-1]
        return np.where(buckets == GAP, 1, rarities)

    def separation(self) -> list[float]:
        """The share of the Brier score that each column removes, leaving each row out in turn."""
        shares = []
        for column, strength in zip(self._columns, self._strengths, strict=True):
            counts = self._counts.weights[column]
            smoothed, own = counts + strength * _shares(counts), np.minimum(counts, 1)
            rest = smoothed.sum(axis=1, keepdims=True) - own
            squares = (smoothed**2).sum(axis=1, keepdims=True) - 2 * own * smoothed + own**2
            loss = (counts * (1 - 2 * (smoothed - own) / rest + squares / rest**2)).sum()
            classes = counts.sum(axis=0)
            blind = classes.sum() - classes @ classes / max(classes.sum(), 1e-300)
            shares.append(max(0.0, float(1 - loss / blind)) if blind > 1e-9 else 0.0)
        return shares


def _shares(counts: Floats) -> Floats:
    """Each class's share of the rows that have a value in this column."""
    classes: Floats = counts.sum(axis=0)
    return classes / max(float(classes.sum()), 1e-300)


def _strength(counts: Floats) -> float:
    """The rows, split by `_shares`, that every category of a column starts with.

    They are few where categories tell classes apart, and very many for an identifier.
    """
    evidence = dirichlet_evidence(counts.T.copy(), counts.sum(axis=1), _shares(counts), _STRENGTHS)
    return likeliest(_STRENGTHS, evidence + _LOG_PRIOR)
