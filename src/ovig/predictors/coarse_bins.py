"""Noticing a column whose bins are too coarse for the trees to learn it well.

Bins may depend only on which values occur, or models could not merge exactly. So nothing stops a
thin spread of outliers from taking the bins that a dense core needs, and nothing tells in advance
which pairs of a wide table deserve fine bins. The counts show both afterwards.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, sum_by
from ovig.errors import DataWarning
from ovig.predictors.standins import StandIns
from ovig.sums.grid import GAP_KEY, RUNS, numbers_of
from ovig.wording import listed, shown

# A column is crowded if one of its bins in the pairs holds `_CROWDED_BINS` times the rows of an
# average bin. As a share of all the rows, that threshold is kept within `_CROWDED_SHARES`.
_CROWDED_BINS, _CROWDED_SHARES = 32, (1 / 8, 1 / 3)
# Fewer values than this make no crowd, as when a rate hardly moved for some months.
_LEAST_VALUES = 20
# Only a column with so many bins in its pairs is checked, and only in a table of so many rows.
_MANY_BINS, _MANY_ROWS = 24, 500
# One fine bin that has this share of the rows may hide a core too, if the column has at least so
# many fine bins and they have been coarsened.
_HIDING_SHARE, _MANY_FINE_BINS = 1 / 2, 2000
# A pair that interacts is too coarse if a column has this many times as many bins alone.
_MANY_VALUES = 4


class _Crowd(NamedTuple):
    """The values of one column that share a bin of its pairs."""

    is_hidden: bool
    """Whether most of them share a fine bin too."""
    share: float
    """Their share of the rows."""
    typical: float
    """Their median."""
    name: str


def warn_of_coarse_bins(standins: StandIns, names: Sequence[str]) -> None:
    """Warn of any columns that are crowded into few bins, and of a coarse pair that interacts.

    `names` are those of the stand-ins' columns.
    """
    if crowds := sorted(_crowds(standins, names), reverse=True):
        worst, others = crowds[0], [crowd.name for crowd in crowds[1:]]
        loss = "learn the column's own effect, but not how it interacts with others"
        cause = (
            f"outliers have taken the bins of {shown(worst.name)}: {worst.share:.0%} of its values "
            f"share one, near {worst.typical:.3g}, where the trees "
            f"{'cannot tell them apart' if worst.is_hidden else loss}"
        )
        cause += f" (much the same holds for {listed(others)})" if others else ""
        remedy = "clip such a column to its usual range or blank its outliers, and learn again"
        warnings.warn(DataWarning(cause, remedy, "give its range in a plan"), stacklevel=2)

    pair, sizes = standins.screening.coarse_pair, standins.pair_grid.sizes
    if pair and (standins.grid.sizes >= _MANY_VALUES * sizes)[pair].any():
        cause = (
            f"{shown(names[pair[0]])} and {shown(names[pair[1]])} interact, but with "
            f"{len(names):,} columns there is room for only {sizes[pair[0]]} by {sizes[pair[1]]} "
            "bins of them together"
        )
        remedy = "drop the columns that have no importance, and learn the rows again"
        warnings.warn(DataWarning(cause, remedy), stacklevel=2)


def _crowds(standins: StandIns, names: Sequence[str]) -> Iterator[_Crowd]:
    """Yield the crowd of each number column that has one."""
    grid, coarse = standins.grid, standins.pair_grid
    counts, moves = standins.counts.sum(axis=0, dtype=float), grid.bin_map(coarse)
    is_checked = ~standins.is_category & (coarse.sizes >= _MANY_BINS) & (coarse.levels != RUNS)
    is_checked &= ~standins.screening.silent
    for j in np.flatnonzero(is_checked).tolist() if standins.rows.sum() >= _MANY_ROWS else ():
        own, edges = slice(grid.starts[j], grid.starts[j + 1]), grid.column(j)
        # Zero and a gap each have a bin of their own, which hides nothing.
        shares = counts[own] / counts[own].sum() * ((edges != 0) & (edges != GAP_KEY))
        may_hide = grid.levels[j] > 0 and grid.sizes[j] >= _MANY_FINE_BINS
        if is_hidden := bool(may_hide and shares.max() >= _HIDING_SHARE):
            crowded = moves[own] == moves[own][shares.argmax()]
        else:
            # One common value is no crowd, so each bin's most common value is not counted.
            commonest = np.zeros(coarse.sizes[j])
            np.maximum.at(commonest, moves[own], shares)
            spread = sum_by(moves[own], shares) - commonest
            least = np.clip(_CROWDED_BINS / coarse.sizes[j], *_CROWDED_SHARES)
            if spread.max() < least or len(names) == 1:
                continue
            crowded = moves[own] == spread.argmax()
            if grid.levels[j] == 0 and crowded.sum() < _LEAST_VALUES:
                continue
        typical = _typical(edges[crowded], shares[crowded])
        yield _Crowd(is_hidden, float(shares[crowded].sum()), typical, names[j])


def _typical(edges: Floats, shares: Floats) -> float:
    """Return the median number of some bins, given their edges and their shares of the rows."""
    return float(numbers_of(edges)[np.searchsorted(shares.cumsum(), shares.sum() / 2)])
