"""Choosing the columns and histograms that are worth the sampler's work.

Work is counted in rough nanoseconds of one core. No clock is read, or results would differ.
"""

from functools import cached_property

import numpy as np

from ovig.arrays import Flags, Floats, Ints, sum_by
from ovig.kernels.histogram_scores import pair_dependence
from ovig.predictors.interactions import Judge, hidden_interaction
from ovig.sums.histograms import Histograms
from ovig.sums.marginals import Marginals

# In a table of more columns than the first number, those that tell nothing of the class are left
# out, and at most the second number are kept.
_SCREENED_WIDTH, _MOST_COLUMNS = 128, 200
# A column tells something if it stands this many standard deviations above chance by itself, or
# the second number with a partner. That bar is higher because there are so many partners.
_TELLING_ALONE, _TELLING_IN_PAIR = 2.0, 7.0
# Such a pair is worth naming if its interaction tells this share of what the best pair does.
_NOTABLE_SHARE = 0.2
# Another column can count as at most this much of a copy, however closely it agrees.
_MOST_OVERLAP = 0.5
# The pairs may take this share of a sweep's work, or more if the other kinds leave some.
_PAIRS_SHARE = 0.45
# A triple or group that tells nothing of the class is worth this share of one that tells most.
_PLAIN_WORTH = 0.1


class Screening:
    """Ranks a solve's pairs, triples and groups by what they tell, and knows what each costs.

    `histograms` are on the grids of a solve. Their `classes` had so many `rows` each, and a draw
    has so many `standins`. The `silent` columns are never drawn.

    Attributes
    ----------
    columns : which columns are worth drawing.
    is_wide : whether there are so many columns that only some are drawn.
    interactions : sets of columns that tell the class only together.
    coarse_pair : in a wide table, two columns whose interaction tells much of the class, or [].
    """

    def __init__(
        self, histograms: Histograms, classes: Ints, rows: Floats, standins: int, silent: Flags
    ) -> None:
        singles, self._pairs, *larger = histograms.marginals[1:]
        chance = round(float(np.square(rows / max(rows.sum(), 1)).sum()), 6)
        self._judge = judge = Judge(classes, rows / histograms.totals[classes], chance)
        singles = singles.on_grid(self._pairs.grid, singles.axes)
        alone, *scores = (
            judge.agreement(each.counts, each.offsets) for each in (singles, self._pairs, *larger)
        )
        self._rows, self.is_wide = float(rows.sum()), alone.shape[1] > _SCREENED_WIDTH
        self.silent, self.columns, self.coarse_pair = silent, ~silent, list[int]()
        if self.is_wide:
            self._screen(alone, scores[0])
        self.interactions: list[list[int]] = []

        self._works, values = [], []
        for marginals, (right, _, filled) in zip((self._pairs, *larger), scores, strict=True):
            varies = np.append(self.columns & (marginals.grid.sizes > 1), False)[marginals.axes]
            is_kept = np.append(self.columns, True)[marginals.axes].all(axis=1)
            is_useful = is_kept & (varies.sum(axis=1) >= (2 if marginals is self._pairs else 3))
            if is_useful.any():
                best = int(np.where(is_useful, right, -np.inf).argmax())
                found = hidden_interaction(marginals, best, judge)
                self.interactions += [found] if found and found not in self.interactions else []
            work = _sweep_work(marginals, filled, standins, len(classes))
            self._works.append(np.where(is_useful, work, np.inf))
            gain = np.maximum(right, 0) / np.maximum(right.max(initial=0), 1)
            # The more cells a histogram fills, the more it says about the rows.
            values.append(filled * (_PLAIN_WORTH + gain) / work)
        self._larger_values = np.concatenate(values[1:])
        # Drawing a bin for each cell takes this much work in a sweep, whichever histograms it uses.
        self._column_work = float(
            standins * (45 + self._pairs.grid.sizes[self.columns] / 2).sum() + 1
        )

    def _screen(self, alone: Floats, in_pairs: Floats) -> None:
        """Set `columns` and `coarse_pair`, given the agreement of the singles and of the pairs."""
        strength = alone[0] / self._judge.deviation(alone[1]) / _TELLING_ALONE
        columns = self._pairs.axes[:, 1:]
        beyond = in_pairs[0] - np.maximum(alone[0], 0)[columns].sum(axis=1)
        together = beyond / self._judge.deviation(in_pairs[1]) / _TELLING_IN_PAIR
        together *= self.columns[columns].all(axis=1)
        np.maximum.at(strength, columns, together[:, None])
        strength[~self.columns] = -np.inf
        ranks = np.argsort(np.argsort(-strength, kind="stable"))
        self.columns &= ranks < np.clip(np.count_nonzero(strength > 1), 1, _MOST_COLUMNS)
        notable = (together > 1) & (beyond > _NOTABLE_SHARE * in_pairs[0].max(initial=0))
        if notable.any():
            self.coarse_pair = columns[np.where(notable, beyond, 0).argmax()].tolist()

    def redundancy(self) -> Floats:
        """Return about how many other columns repeat what each one says.

        That is the sum of its pairs' mean square contingencies, φ².
        """
        useful, excess, _ = self._dependence
        overlaps = np.repeat(np.minimum(excess / self._rows, _MOST_OVERLAP), 2)
        totals = sum_by(self._pairs.axes[useful, 1:].ravel(), overlaps, len(self.columns))
        return np.asarray(np.round(np.maximum(totals, 0), 2))

    def within(self, work: float) -> tuple[list[Ints], float]:
        """Choose histograms for sweeps of about so much `work`.

        Return the numbers of the chosen pairs, triples and groups, and the true work of a sweep.
        """
        pair_works, larger_works = self._works[0], np.concatenate(self._works[1:])
        work = max(work - self._column_work, work / 2)
        for_pairs = max(work * _PAIRS_SHARE, work - _total(larger_works))
        pairs = _first_within(self._pairs_by_need, pair_works, for_pairs)
        spent = _total(pair_works[pairs])
        by_value = np.argsort(-self._larger_values, kind="stable")
        larger = _first_within(by_value, larger_works, work - spent)
        spent += _total(larger_works[larger]) + self._column_work
        triples = len(self._works[1])
        return [pairs, larger[larger < triples], larger[larger >= triples] - triples], spent

    @cached_property
    def _dependence(self) -> tuple[Ints, Floats, Floats]:
        """The numbers of the pairs that are of use, and both lines of their `pair_dependence`."""
        pairs, useful = self._pairs, np.flatnonzero(self._works[0] < np.inf)
        layout = pairs.offsets[useful], self._judge.classes, self._judge.scales
        excess, deviation = pair_dependence(pairs.readable_counts, *layout, pairs.shapes[useful])
        return useful, excess, deviation

    @cached_property
    def _pairs_by_need(self) -> Ints:
        """The pairs in order: each column's closest partner, then its next, and so on.

        Columns that depend on each other but are drawn apart would have their evidence counted
        twice, so every column needs its own strongest pairs.
        """
        useful, excess, deviation = self._dependence
        by_dependence = useful[np.argsort(-excess / deviation, kind="stable")]
        columns = self._pairs.axes[by_dependence, 1:].ravel()
        by_column = np.argsort(columns, kind="stable")
        ranks, rising = np.empty_like(columns), columns[by_column]
        ranks[by_column] = np.arange(len(columns)) - np.searchsorted(rising, rising)
        return by_dependence[np.argsort(ranks.reshape(-1, 2).min(axis=1), kind="stable")]


def _sweep_work(marginals: Marginals, filled: Floats, standins: int, classes: int) -> Floats:
    """Return the work that each histogram adds to a sweep. It has so many `filled` cells."""
    shapes, axes = marginals.shapes, (marginals.axes >= 0).sum(axis=1)
    by_row = axes * (4.5 + axes / 8) + shapes.sum(axis=1) / 10
    by_cell = classes * (shapes.prod(axis=1) / 2 + 200) + 1.5 * filled
    return np.asarray(np.rint(standins * by_row + axes * by_cell))


def _total(works: Floats) -> float:
    """Return the work of those histograms that are of use. The others have an infinite work."""
    return float(works[works < np.inf].sum())


def _first_within(ranked: Ints, works: Floats, most: float) -> Ints:
    """Return, in rising order, as many of the `ranked` histograms as `most` work pays for."""
    useful = ranked[works[ranked] < np.inf]
    return np.sort(useful[works[useful].cumsum() <= most])
