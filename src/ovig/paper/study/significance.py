"""The paper's tests (section 5.3.1), after Demšar (2006) and García and Herrera (2008)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ovig.arrays import Floats
from ovig.extras import require

LEVEL = 0.05

FEWEST_SHUFFLES = 6
"""With fewer pairs, Wilcoxon's two-sided p cannot fall to `LEVEL`."""

MOST_FOR_BERGMANN_HOMMEL = 10
"""It visits every partition of the models: 115,975 for ten, 27 million for thirteen."""

# Equal error rates, summed or subtracted in another order, must still tie.
_DECIMALS = 12

Verdict = Literal["win", "draw", "loss"]


class Duel(NamedTuple):
    p: float
    verdict: Verdict


def verdict(p: float, lead: float) -> Verdict:
    """The result for a model that is ahead if `lead` is positive."""
    if not p <= LEVEL or lead == 0:
        return "draw"
    return "win" if lead > 0 else "loss"


def wilcoxon(control: ArrayLike, rival: ArrayLike) -> Duel:
    """The signed-rank test on errors paired by shuffle, and what it means for `control`.

    As in the paper, a significant difference goes to whichever had the lower error more often.
    Zero differences are dropped, equal ones share their ranks, and p is two-sided and exact.
    """
    gains = np.round(np.subtract(rival, control), _DECIMALS)
    gains = gains[gains != 0]
    p = _signed_rank_p(gains)
    return Duel(p, verdict(p, np.sign(gains).sum()))


def _signed_rank_p(gains: Floats) -> float:
    """The share of all ways to sign the ranks whose sum is as far from the middle as this one's.

    With ties, SciPy's method depends on its version and on the number of pairs.
    """
    ranks = np.rint(2 * stats.rankdata(np.abs(gains))).astype(int)  # Shared ranks may be halves.
    lesser = min(ranks[gains > 0].sum(), ranks[gains < 0].sum())
    chances = np.zeros(lesser + 1)  # Of each sum up to that one.
    chances[0] = 1
    for rank in ranks:
        chances[rank:] += chances[:-rank].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


@dataclass(frozen=True)
class Friedman:
    """Models ranked on each of several sets, and the tests that follow from their mean ranks."""

    ranks: dict[str, float]
    sets: int
    p: float
    """That all the models perform alike."""

    @property
    def _standard_error(self) -> float:
        models = len(self.ranks)
        return math.sqrt(models * (models + 1) / (6 * self.sets))

    def unadjusted(self, first: str, second: str) -> float:
        """The p-value that two models perform alike, as if no other pair were tested."""
        distance = round(abs(self.ranks[first] - self.ranks[second]), _DECIMALS)
        return math.erfc(distance / self._standard_error / math.sqrt(2))

    def hommel(self, control: str) -> dict[str, float]:
        """Each other model against `control`."""
        rivals = [model for model in self.ranks if model != control]
        adjusted = _adjust([self.unadjusted(control, rival) for rival in rivals], "hommel")
        return dict(zip(rivals, adjusted, strict=True))

    def holm(self) -> dict[tuple[str, str], float]:
        """Every pair. It rejects less than `bergmann_hommel`, but suits any number of models."""
        pairs = list(combinations(self.ranks, 2))
        adjusted = _adjust([self.unadjusted(*pair) for pair in pairs], "holm")
        return dict(zip(pairs, adjusted, strict=True))

    def bergmann_hommel(self, cap: float = 1.0) -> dict[tuple[str, str], float]:
        """Every pair. The paper's Table 6 has `cap=math.inf`.

        The pairs that can be alike all at once are those within the groups of some partition of
        the models. Each such set is given Bonferroni's p, its size times its smallest p. A pair
        takes the largest of these among the sets whose smallest p is no larger than its own.
        """
        raw = {pair: self.unadjusted(*pair) for pair in combinations(self.ranks, 2)}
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
        """Nemenyi's: mean ranks that lie further apart differ at `LEVEL`."""
        spread = stats.studentized_range.ppf(1 - LEVEL, len(self.ranks), np.inf)
        return float(spread) / math.sqrt(2) * self._standard_error


def friedman(errors: Floats, models: Sequence[str]) -> Friedman:
    """Rank the models on each row of `errors`, (sets, models). Ties share their ranks."""
    ranks = stats.rankdata(np.round(errors, _DECIMALS), axis=1)
    # SciPy's own test refuses two models. This is its statistic, with the correction for ties.
    centred, freedom = ranks - (len(models) + 1) / 2, len(models) - 1
    spread = (centred**2).sum()
    statistic = freedom * (centred.sum(axis=0) ** 2).sum() / spread if spread else 0.0
    mean_ranks = dict(zip(models, ranks.mean(axis=0).tolist(), strict=True))
    return Friedman(mean_ranks, len(errors), float(stats.chi2.sf(statistic, freedom)))


def _adjust(raw: list[float], method: str) -> list[float]:
    multitest = require("statsmodels.stats.multitest", "study")
    return [float(p) for p in multitest.multipletests(raw, method=method)[1]]


def _partitions(models: list[str]) -> Iterator[list[list[str]]]:
    """Every way to split the models into groups, each group in the models' order."""
    if not models:
        yield []
        return
    *others, last = models
    for groups in _partitions(others):
        yield [*groups, [last]]
        for place, group in enumerate(groups):
            yield [*groups[:place], [*group, last], *groups[place + 1 :]]
