"""The paper's tests (section 5.3.1), after Demšar (2006) and García and Herrera (2008)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ovig.arrays import Floats
from ovig.extras import require

LEVEL = 0.05
"""The significance level of every test."""

FEWEST_SHUFFLES = 6
"""With fewer pairs, Wilcoxon's two-sided p cannot fall to `LEVEL`."""

MOST_FOR_BERGMANN_HOMMEL = 10
"""That test visits every partition of the models: 115,975 for ten, 27 million for thirteen."""

# Errors are rounded to this many decimals, so that floating-point noise cannot break a tie.
_DECIMALS = 12

Verdict = Literal["win", "draw", "loss"]
Hypothesis = TypeVar("Hypothesis")


class Duel(NamedTuple):
    """The test of two models on one data set, and its verdict for the first of them."""

    p: float
    verdict: Verdict


def verdict(p: float, lead: float) -> Verdict:
    """Return "win" or "loss", by the sign of `lead`, if p is significant, and otherwise "draw".

    `lead` is positive if the first model did better than the second.
    """
    if not p <= LEVEL or lead == 0:
        return "draw"
    return "win" if lead > 0 else "loss"


def wilcoxon(control: ArrayLike, rival: ArrayLike) -> Duel:
    """Return the signed-rank test of two models' errors, which are paired by shuffle.

    The verdict is for `control`. As in the paper, a significant difference goes to the model that
    had the lower error more often. Zero differences are dropped, equal ones share their ranks, and
    p is two-sided and exact.
    """
    gains = np.round(np.subtract(rival, control), _DECIMALS)
    gains = gains[gains != 0]
    p = _signed_rank_p(gains)
    return Duel(p, verdict(p, np.sign(gains).sum()))


def _signed_rank_p(gains: Floats) -> float:
    """Return the exact two-sided p-value of the signed-rank test on these nonzero differences.

    It is the share of all ways to sign the ranks whose sum is at least as far from the middle as
    the one observed. SciPy is not used, because with ties its method depends on its version and on
    the number of pairs.
    """
    ranks = np.rint(2 * stats.rankdata(np.abs(gains))).astype(int)  # Doubled, as ties give halves.
    lesser = min(ranks[gains > 0].sum(), ranks[gains < 0].sum())
    chances = np.zeros(lesser + 1)  # The probability of each sum of ranks up to `lesser`.
    chances[0] = 1
    for rank in ranks:
        chances[rank:] += chances[:-rank].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


@dataclass(frozen=True)
class Friedman:
    """Models ranked on each of several sets, and the tests that follow from their mean ranks."""

    ranks: dict[str, float]
    """Each model's mean rank, where 1 is best."""
    sets: int
    """The number of data sets."""
    p: float
    """The p-value for the hypothesis that all the models perform alike."""

    @property
    def _standard_error(self) -> float:
        """The standard error of the difference between two mean ranks."""
        models = len(self.ranks)
        return math.sqrt(models * (models + 1) / (6 * self.sets))

    def unadjusted(self, first: str, second: str) -> float:
        """Return the p-value that two models perform alike, as if no other pair were tested."""
        distance = round(abs(self.ranks[first] - self.ranks[second]), _DECIMALS)
        return math.erfc(distance / self._standard_error / math.sqrt(2))

    def _unadjusted_pairs(self) -> dict[tuple[str, str], float]:
        """Return the p-value of every pair of models, with no correction for multiple tests."""
        return {pair: self.unadjusted(*pair) for pair in combinations(self.ranks, 2)}

    def hommel(self, control: str) -> dict[str, float]:
        """Return Hommel's adjusted p-value for each other model against `control`."""
        rivals = [model for model in self.ranks if model != control]
        return _adjust({rival: self.unadjusted(control, rival) for rival in rivals}, "hommel")

    def holm(self) -> dict[tuple[str, str], float]:
        """Return Holm's adjusted p-value for every pair of models.

        It finds fewer differences than `bergmann_hommel`, but is quick for any number of models.
        """
        return _adjust(self._unadjusted_pairs(), "holm")

    def bergmann_hommel(self, cap: float = 1.0) -> dict[tuple[str, str], float]:
        """Return the Bergmann-Hommel adjusted p-value for every pair of models, at most `cap`.

        The pairs that can be alike all at once are those within the groups of some partition of the
        models. Each such set of pairs is given Bonferroni's p, which is its size times its smallest
        p. A pair takes the largest of these among the sets whose smallest p is no larger than its
        own. The paper's Table 6 has `cap=math.inf`.
        """
        raw = self._unadjusted_pairs()
        largest_set: dict[float, int] = {}
        for groups in _partitions(list(self.ranks)):
            alike = [raw[pair] for group in groups for pair in combinations(group, 2)]
            if alike:
                least = min(alike)
                largest_set[least] = max(largest_set.get(least, 0), len(alike))
        return {
            pair: min(cap, max(size * least for least, size in largest_set.items() if least <= p))
            for pair, p in raw.items()
        }

    def critical_difference(self) -> float:
        """Return Nemenyi's critical difference: mean ranks further apart differ significantly."""
        spread = stats.studentized_range.ppf(1 - LEVEL, len(self.ranks), np.inf)
        return float(spread) / math.sqrt(2) * self._standard_error


def friedman(errors: Floats, models: Sequence[str]) -> Friedman:
    """Return Friedman's test of `errors`, of shape (sets, models). Ties share their ranks."""
    ranks = stats.rankdata(np.round(errors, _DECIMALS), axis=1)
    # SciPy's own test refuses two models. This is its statistic, with the correction for ties.
    centred, freedom = ranks - (len(models) + 1) / 2, len(models) - 1
    spread = (centred**2).sum()
    statistic = freedom * (centred.sum(axis=0) ** 2).sum() / spread if spread else 0.0
    mean_ranks = dict(zip(models, ranks.mean(axis=0).tolist(), strict=True))
    return Friedman(mean_ranks, len(errors), float(stats.chi2.sf(statistic, freedom)))


def _adjust(raw: dict[Hypothesis, float], method: str) -> dict[Hypothesis, float]:
    """Return the p-values adjusted for multiple tests, by one of statsmodels' methods."""
    multitest = require("statsmodels.stats.multitest", "study")
    adjusted = multitest.multipletests(list(raw.values()), method=method)[1]
    return dict(zip(raw, adjusted.tolist(), strict=True))


def _partitions(models: list[str]) -> Iterator[list[list[str]]]:
    """Yield every way to split the models into groups. Each group keeps the models' order."""
    if not models:
        yield []
        return
    *others, last = models
    for groups in _partitions(others):
        yield [*groups, [last]]
        for place, group in enumerate(groups):
            yield [*groups[:place], [*group, last], *groups[place + 1 :]]
