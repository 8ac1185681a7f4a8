"""The default model's head for wide rows: a linear discriminant, shrunk by the evidence.

It needs no sums of its own. It is solved from the class means and the overall scatter that the
Gaussian model keeps, with a gap counted as its column's mean.
"""

from functools import cached_property

import numpy as np

from ovig.arrays import Floats
from ovig.learners.categorical import CategoryClasses
from ovig.learners.covariances import likeliest, overall_spread
from ovig.learners.gaussian import GaussianPredictor
from ovig.statistics.categories import CategoryCounts
from ovig.statistics.numbers import NumberSums, dense_blocks
from ovig.statistics.pooled import PooledMoments
from ovig.tables.columns import Columns
from ovig.tables.table import Table

MOST_NARROW = 256
"""With more number columns than this, rows are wide. Saved models depend on it."""

# Wide columns tend to share a unit, in which a rare word rightly counts for less than a common
# one. One whose spread is further than this from the typical is taken to have a unit of its own.
_SPREAD_RANGE = 4.0
# The ridge penalties that the evidence weighs, for each row learned.
_PENALTIES = 2.0 ** np.arange(-12, 9)
# The columns are weighted by the very rows that the evidence is taken on, which flatters them.
_CAUTION = 1.4
# Classes that lie far apart have their rare confusions far out in tails that are not Gaussian.
_FAR_APART, _TAILS = 6.0, 10.0


def is_wide(columns: Columns) -> bool:
    """Whether this head answers, instead of the waves."""
    return len(columns.numbers) > MOST_NARROW


class WidePredictor:
    """The discriminant for the numbers, and the Gaussian model's counts for the categories."""

    def __init__(self, numbers: NumberSums, categories: CategoryCounts) -> None:
        self._sums, self._columns = (numbers, categories), numbers.columns
        self._numbers = Discriminant(PooledMoments.of(numbers.moments))
        self._categories = CategoryClasses(categories) if categories.names else None

    @cached_property
    def gaussian(self) -> GaussianPredictor:
        """Solved only if it is wanted, so ask before the sums change."""
        return GaussianPredictor(*self._sums)

    def scores(self, table: Table) -> Floats:
        """As `Learner.scores`."""
        blocks = dense_blocks(table.numbers, self._columns)
        scores = np.concatenate([self._numbers.scores(block) for _, block in blocks])
        if self._categories is not None:
            scores += self._categories.log_likelihoods(table.strings)
        return scores


class Discriminant:
    """Solved from moments, with which it shares no array."""

    def __init__(self, moments: PooledMoments) -> None:
        spread = overall_spread(moments)
        self._used, self._centre = spread.used, spread.centre
        self._seen = seen = moments.count > 0
        counts = moments.count[seen]
        self._shares = counts / counts.sum()
        self._slopes, self._offsets = np.zeros((len(spread.used), len(counts))), 0 * counts
        if len(spread.used) and len(counts) > 1:
            sums = (moments.present[:, spread.used] * spread.means)[seen].T
            gains = _gains(spread.deviation, sums, counts)
            scatter = moments.total.scatter[0][np.ix_(spread.used, spread.used)]
            scatter *= gains / spread.deviation
            scatter *= (gains / spread.deviation)[:, None]
            sums *= gains[:, None]
            slopes = _slopes(scatter, sums, counts)
            self._offsets = (slopes * sums / counts).sum(axis=0) / 2
            self._slopes = slopes * (gains / spread.deviation)[:, None]
        # The mean squared Mahalanobis distance of the classes from their centre.
        self._apart = 2 * float(self._shares @ self._offsets)

    def scores(self, rows: Floats) -> Floats:
        """(rows, classes) log probabilities."""
        centred = rows[:, self._used] - self._centre
        centred[np.isnan(centred)] = 0
        linear = centred @ self._slopes
        logits = linear - self._offsets + np.log(self._shares)
        behind = (logits.max(axis=1, keepdims=True) - logits) / np.sqrt(
            1 + self._apart / _FAR_APART
        )
        curved = (1 + behind / _TAILS) ** -_TAILS
        # Where classes overlap, the first-order form is the safer: one rare word cannot rule it.
        straight = self._shares * np.maximum(1 + linear, 0.1)
        share = 0.5 / (1 + self._apart)
        blend = (1 - share) * _normalised(curved) + share * _normalised(straight)
        scores = np.full((len(rows), len(self._seen)), -np.inf)
        scores[:, self._seen] = np.log(blend + 1e-300)
        return scores


def _normalised(chances: Floats) -> Floats:
    shares: Floats = chances / chances.sum(axis=1, keepdims=True)
    return shares


def _gains(deviation: Floats, sums: Floats, counts: Floats) -> Floats:
    """How large each standardised column's slope is expected to be; their mean square is 1."""
    logs = np.log(deviation)
    relative = np.clip(np.exp(logs - np.median(logs)), 1 / _SPREAD_RANGE, _SPREAD_RANGE)
    telling = (sums**2).sum(axis=1) / counts.sum()
    gains: Floats = relative * (telling + telling.mean() + 1e-9) ** 0.25
    return gains / float(np.sqrt(np.mean(gains**2)))


def _slopes(scatter: Floats, sums: Floats, counts: Floats) -> Floats:
    """Each class's mean, over the shrunk covariance within classes. It overwrites `scatter`."""
    from scipy.linalg import cho_factor, cho_solve

    penalty = _CAUTION * _likeliest_penalty(scatter, sums, counts)
    means = sums / counts
    scatter -= means @ sums.T
    np.einsum("ii->i", scatter)[:] += penalty
    factor = cho_factor(scatter.T, overwrite_a=True, check_finite=False)
    slopes: Floats = counts.sum() * cho_solve(factor, means, check_finite=False)
    return slopes


def _likeliest_penalty(scatter: Floats, sums: Floats, counts: Floats) -> float:
    """By the marginal likelihood of a ridge regression of the one-hot classes on the columns.

    Once the scatter is tridiagonal, which costs far less than its eigenvectors, every penalty's
    residual and determinant take time in proportion to the width.
    """
    from scipy.linalg import lapack

    rows, width = counts.sum(), len(scatter)
    if width == 1:
        return float(rows * _PENALTIES[0])
    reflectors, diagonal, beside, scales, _ = lapack.dsytrd(scatter.T, lower=1, lwork=64 * width)
    turned = sums.copy(order="F")
    turned[1:] = lapack.dormqr("L", "T", reflectors[1:, :-1], scales, sums[1:], 64 * len(counts))[0]
    variance = rows - counts @ counts / rows
    evidence = np.empty(len(_PENALTIES))
    for rung, penalty in enumerate(rows * _PENALTIES):
        pivots, _, solved, _ = lapack.dptsv(diagonal + penalty, beside, turned)
        residual = max(variance - (solved * turned).sum(), 0) + 1e-12 * rows
        evidence[rung] = -max(rows - 1, 0) * np.log(residual) - np.log(pivots / penalty).sum()
    return float(rows * likeliest(_PENALTIES, evidence / 2))
