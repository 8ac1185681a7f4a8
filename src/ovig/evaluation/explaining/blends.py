"""Reasons for the default model, on tables with categories or telling gaps.

Its waves can do without one category, but read several gaps as a row unlike any learned, and a game
of gaps would credit that to innocent columns. So the game is played with its Gaussian head, which
marginalises a gap exactly, and the values are then moved to fit the whole model's answers.
"""

import copy
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints, pick, sum_by
from ovig.evaluation.columns.summary import Summary
from ovig.predictors.blend import BlendedPredictor
from ovig.tables.alignment import name_indices
from ovig.tables.columns import Columns

# Doing without any column at all moves the log-odds by up to about this, squared.
_NOISE = 0.5
# Gaps count once they tell the classes apart by this many standard errors.
_LEAST_Z = 3


class Anchor(NamedTuple):
    predictor: Any
    """The model's, with the Gaussian head in place of the blend."""
    gaps: Floats
    """(columns, classes): what a gap adds to the log-odds. The Gaussian head ignores that."""

    @classmethod
    def of(cls, predictor: Any, columns: Columns, summary: Summary) -> "Anchor | None":
        """None for a predictor whose own game is sound."""
        if not isinstance(getattr(predictor, "heads", None), BlendedPredictor):
            return None
        twin = copy.copy(predictor)
        twin.heads = head = predictor.heads.gaussian
        evidence = _evidence(head.present().T / summary.unit, summary.counts / summary.unit)
        gaps = pick(evidence, name_indices(head.columns.names, columns.names), 0)
        gaps[np.isin(columns.names, [*summary.texts])] = 0
        return cls(twin, gaps) if gaps.any() or summary.categories.keys() - summary.texts else None


def _evidence(present: Floats, counts: Floats) -> Floats:
    """The log ratio of a gap's chance in each class to that in the others, less chance's part."""
    gaps, shares = np.maximum(counts - present, 0), counts / counts.sum()
    total = gaps.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        ratios = np.log((gaps + shares) / shares * (1 - shares) / (total - gaps + 1 - shares))
        variances = total * (1 - total / counts.sum()) * shares * (1 - shares)
        kept = np.maximum(1 - _LEAST_Z**2 * variances / (gaps - total * shares) ** 2, 0)
    return np.where((total >= 1) & (counts > 0), np.nan_to_num(ratios * kept), 0)


def fitted(
    rows: Ints, shares: Floats, expected: Floats, found: Floats, gaps: Floats, totals: Floats
) -> Floats:
    """The head's `shares` of each player, moved so that those of a row add up to its total.

    Leaving a player out costs the head `expected`, and the whole model `found`. That leaves a gap,
    to which the whole model may give anything up to `gaps`.
    """

    def by_row(values: Floats) -> Floats:
        return sum_by(rows, values, len(totals))[rows]

    # The head counts columns that repeat each other twice, so it is scaled down, by least squares.
    said, totals_of = by_row(shares), totals[rows]
    scale = (totals_of * said + by_row(found * expected)) / (said**2 + by_row(expected**2) + 1e-300)
    scale = scale.clip(0, 1)
    moved: Floats = scale * shares
    beyond = found - scale * expected
    beyond += np.clip(-beyond, np.minimum(gaps, 0), np.maximum(gaps, 0))
    weights = moved**2 + beyond**2 + 1e-300
    # What the head misses is mostly the work of two columns, and leaving out either loses it all.
    moved += beyond / 2 * (beyond**2 / (beyond**2 + _NOISE))
    moved += (totals_of - by_row(moved)) * (weights / by_row(weights))
    return moved
