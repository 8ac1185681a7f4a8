"""Confidence intervals for proportions, and for the ratios and differences among several.

The lowest and highest of several rates are picked after seeing them, so an interval for that one
pair would find a disparity among equal groups far too often. The intervals here hold for all pairs
at once, by Bonferroni's correction, and so they also hold for whichever pair is picked.
"""

from typing import TypeAlias

import numpy as np

from ovig.arrays import Floats, Ints

Interval: TypeAlias = tuple[float, float]
"""The lower and the upper limit."""

CONFIDENCE = 0.95


def wilson_interval(count: int, rows: int) -> Interval | None:
    """Return Wilson's interval for the proportion `count` in `rows`, or None with no rows."""
    if not rows:
        return None
    from scipy.stats import binomtest

    low, high = binomtest(count, rows).proportion_ci(CONFIDENCE, method="wilson")
    return float(low), float(high)


class PairwiseLimits:
    """Simultaneous intervals that compare two or more proportions, each of `counts` in `rows`.

    Each pair is compared by the method of variance estimates recovery (MOVER), which combines the
    limits of the two proportions. Those are Clopper and Pearson's, since Wilson's lower limit is
    too high for a count of one or two at the levels that Bonferroni's correction asks for.

    `families` is the number of such sets of proportions whose intervals must all hold together.
    """

    def __init__(self, counts: Ints, rows: Ints, families: int = 1) -> None:
        from scipy.special import betaincinv

        tail = (1 - CONFIDENCE) / (families * len(rows) * (len(rows) - 1))
        others = rows - counts
        self._rates = counts / rows
        self._low = np.where(counts, betaincinv(np.maximum(counts, 1), others + 1, tail), 0)
        self._high = 1 - np.where(others, betaincinv(np.maximum(others, 1), counts + 1, tail), 0)

    def ratios_to_highest(self) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of each proportion's ratio to the highest of them."""
        rates, low, high = self._rates, self._low, self._high
        # The lower limit of p[i] / p[j] is the r at which that of p[i] - r p[j] is 0. It is the
        # root of a quadratic, in the form that stays finite when the square's coefficient is 0.
        constant, square = (low * (2 * rates - low))[:, None], high * (2 * rates - high)
        product = np.outer(rates, rates)
        divisor = product + np.sqrt(np.maximum(product**2 - constant * square, 0))
        lower = np.divide(constant, divisor, out=np.zeros_like(divisor), where=divisor > 0)
        np.fill_diagonal(lower, 1)
        # A ratio to the highest is the least of the ratios to each, and the upper limit of a ratio
        # is the reciprocal of the lower limit of its reciprocal.
        return lower.min(axis=1), 1 / lower.max(axis=0)

    def ratio(self) -> Interval:
        """Return the interval for the lowest proportion divided by the highest."""
        lower, upper = self.ratios_to_highest()
        return float(lower.min()), float(upper.min())

    def difference(self) -> Interval:
        """Return the interval for the highest proportion less the lowest."""
        rates = self._rates
        lower = rates[:, None] - rates - np.hypot((rates - self._low)[:, None], self._high - rates)
        np.fill_diagonal(lower, 0)
        return float(lower.max()), float(-lower.min())
