"""How strange a row's numbers are: the tail of its distance from each class."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.threads import slices
from ovig.predictors.student import StudentClasses
from ovig.sums.moments import Moments
from ovig.sums.pooled import PooledMoments

# The fewest degrees of freedom: with fewer, a Student-t has no kurtosis to match.
_HEAVIEST = 4.0
# One wild column may not make a whole class's tails the heaviest.
_MOST_EXCESS = 30.0
_SLAB_ROWS = 4096
# A value differs from a constant when it is this share away, beyond any rounding.
_APART = 1e-9


class NumberNovelty:
    """Each class's tails are as heavy as its columns' kurtosis shows, and heavier for few rows."""

    def __init__(self, classes: StudentClasses, moments: Moments | PooledMoments) -> None:
        self._classes, self._seen = classes, np.flatnonzero(moments.count)
        self._tails = np.full(len(self._seen), _HEAVIEST)
        used = classes.spread.used
        if isinstance(moments, Moments) and len(used):
            # Light tails in one column do not make up for heavy ones in another.
            excess = moments.excess_kurtosis()[self._seen][:, used].clip(0, _MOST_EXCESS)
            self._tails += 1 / (excess.mean(axis=1) / 6 + 1 / moments.count[self._seen])

        rows = moments.present.sum(axis=0)
        rows[used] = 0
        self._flat = flat = np.flatnonzero(rows)
        self._constants = moments.mean[moments.present[:, flat].argmax(axis=0), flat]
        # The rule of succession, for each constant column, and Bonferroni's over them.
        self._chances_of_change = len(flat) / (rows[flat] + 1)

    def chances(self, rows: Floats) -> Floats:
        """The chance that a row of a known class has numbers at least this strange."""
        return np.concatenate([self._chances(rows[slab]) for slab in slices(len(rows), _SLAB_ROWS)])

    def _chances(self, rows: Floats) -> Floats:
        from scipy.special import fdtrc

        squared, columns, _ = self._classes.distances(rows)
        freedom, tails = np.maximum(columns, 1), self._tails
        ratios = (squared / self._classes.stretch)[:, self._seen] / freedom * tails / (tails - 2)
        chances: Floats = fdtrc(freedom, tails, ratios).max(axis=1)
        # The distances leave out the columns that have never varied.
        changed = np.abs(rows[:, self._flat] - self._constants) > _APART * np.abs(self._constants)
        surprise = np.where(changed, self._chances_of_change, 1).min(axis=1, initial=1)
        np.minimum(chances, surprise, out=chances)
        return chances
