"""Histograms whose bins and sets of columns were fixed by a plan, with exact or noisy counts.

They have the same cells whatever rows they hold. So sites can add noise or masks to theirs cell by
cell, and taking rows out always leaves what learning the others afresh would give.
"""

import hashlib
import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from ovig.arrays import Arrays, Floats, Ints, pick, unnest
from ovig.errors import DataError
from ovig.sums.base import ArrayDifference, Layout
from ovig.sums.counts import Counts
from ovig.sums.description import ColumnMoments, Description, NumberColumns
from ovig.sums.fields import CLASS, Indices
from ovig.sums.grid import Grid, column_order
from ovig.sums.histograms import KINDS, UNIT, Histograms
from ovig.sums.marginals import Marginals
from ovig.sums.sizing import SINGLES


class Blueprint(NamedTuple):
    """The cells that a plan's histograms have."""

    classes: int
    kinds: list[tuple[Grid, Ints]]
    """The grid and the sets of columns of each of the histograms' `marginals`."""
    buckets: Ints
    """For each bin of the singles, its category's bucket as in `categories.py`, or else -1."""
    budgets: tuple[float, ...] = ()
    """If the counts get noise, the share of the privacy budget for each kind but the totals."""

    @property
    def cells(self) -> int:
        """The number of cells in all the histograms but the totals."""
        return self.classes * sum(grid.cells(axes) for grid, axes in self.kinds[SINGLES:])

    @property
    def digest(self) -> str:
        """A hash by which sites can tell that they have all made the same cells from their plan."""
        parts = [part for grid, axes in self.kinds for part in (grid.edges, grid.starts, axes)]
        return hashlib.sha256(b"".join(part.astype("<f8").tobytes() for part in parts)).hexdigest()


class PlannedHistograms(Histograms):
    """Histograms with the cells of a blueprint. Its rows must already be in the plan's bins."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint, self.order = blueprint, np.zeros(0, np.int64)
        self.marginals = [Marginals.zeros(*kind, blueprint.classes) for kind in blueprint.kinds]

    def bytes_needed(self, layout: Layout) -> int:
        return self.nbytes

    def reindex(self, layout: Layout, indices: Indices) -> None:
        """Adopt the plan's layout, which is the only one that these histograms can have.

        A class that `indices` says is new loses its counts.
        """
        if (layout.classes, len(layout.columns.names)) != (len(self.totals), len(self._fine.sizes)):
            raise DataError("the model's plan fixes its classes and columns")
        self.layout, self.order = layout, column_order(layout.columns)
        if CLASS in indices:
            source = indices[CLASS]
            self.marginals = [m._replace(counts=pick(m.counts, source, 0)) for m in self.marginals]

    @property
    def _fine(self) -> Grid:
        return self.marginals[SINGLES].grid

    @property
    def sizes(self) -> Ints:
        """The number of `cells` that each kind of histogram has, from the singles on."""
        return np.array([marginals.counts.size for marginals in self.marginals[SINGLES:]])

    def cells(self) -> Ints:
        """Return the number of rows in each cell of every histogram but the totals, as one line."""
        return np.concatenate([m.counts.ravel() for m in self.marginals[SINGLES:]]) // UNIT

    def set_cells(self, cells: Ints) -> None:
        """Replace the counts with a line such as `cells` returns, and work out the totals."""
        parts = np.split(cells * UNIT, self.sizes.cumsum()[:-1])
        self.marginals = self.marginals[:SINGLES] + [
            held._replace(counts=part.reshape(held.counts.shape))
            for held, part in zip(self.marginals[SINGLES:], parts, strict=True)
        ]
        self.marginals[0] = self.marginals[0]._replace(counts=self._summed_totals()[:, None])

    def _summed_totals(self) -> Ints:
        """Return each class's count, which every histogram adds up to."""
        return np.asarray(self.marginals[SINGLES].counts[:, : self._fine.sizes[0]].sum(axis=1))

    def for_solving(self, rows: float = math.inf) -> Self:
        """Return a copy without the bins that are empty."""
        trimmed, fine = self.copy(), self._fine
        filled = fine.keep_edges(self.marginals[SINGLES].counts.sum(axis=0) > 0)
        trimmed.marginals = []
        for held in self.marginals:
            kept = np.zeros(len(held.grid.edges), bool)
            kept[np.repeat(held.grid.starts[:-1], filled.sizes) + filled.bin_map(held.grid)] = True
            trimmed.marginals.append(held.on_grid(held.grid.keep_edges(kept), held.axes))
        return trimmed

    def differences(self, other: Self) -> Iterator[ArrayDifference]:
        both = zip(self.marginals[SINGLES:], other.marginals[SINGLES:], strict=True)
        found = (each for pair in both for each in self._largest_difference(*pair, other))
        return islice(found, 1)

    def describe(self) -> Description:
        """Return each column's moments or categories, as far as its bins show them."""
        fine, counts = self._fine, self.marginals[SINGLES].counts / UNIT
        names, places = self.layout.columns.names, np.argsort(self.order).tolist()
        width = len(self.layout.columns.numbers)
        figures, by_class = np.zeros((5, width)), np.zeros((2, len(counts), width))
        categories = {}
        for place, j in enumerate(places):
            own = slice(fine.starts[j], fine.starts[j + 1] - 1)  # The last bin is that of a gap.
            if place < width:
                figures[:, place], by_class[:, :, place] = _moments(
                    fine.numbers(j)[:-1], counts[:, own]
                )
            else:
                classes, bins = np.nonzero(counts[:, own])
                buckets, weights = self.blueprint.buckets[own][bins], counts[:, own][classes, bins]
                categories[names[place]] = Counts.of(0, buckets, classes, weights)
        numbers = NumberColumns(ColumnMoments(*figures), by_class[0], by_class[1])
        return Description(numbers=numbers, categories=categories)

    def restore(self, arrays: Arrays) -> None:
        if not np.array_equal(arrays["edges"], self._fine.edges):
            raise ValueError("the histograms do not fit the plan")
        self.marginals = [Marginals.zeros(m.grid, m.axes, len(m.counts)) for m in self.marginals]
        for name, marginals in zip(KINDS, self.marginals, strict=True):
            marginals.restore_counts(unnest(name, arrays))


def _moments(numbers: Floats, counts: Floats) -> tuple[list[float], list[Floats]]:
    """Return a column's `ColumnMoments`, and each class's weight and mean.

    `counts` is (classes, bins), and `numbers` has the middle of each bin.
    """
    weights, present = counts.sum(axis=0), counts.sum(axis=1)
    shares = weights / (weights.sum() or 1)
    mean = shares @ numbers
    variance = shares @ np.square(numbers - mean)
    scaled = (numbers - mean) / (math.sqrt(variance) or math.nan)
    overall = [weights.sum(), mean, variance, shares @ scaled**3, shares @ scaled**4]
    return overall, [present, counts @ numbers / np.where(present > 0, present, 1)]


class NoisyHistograms(PlannedHistograms):
    """The total of some shares' histograms, whose counts have noise and may be negative.

    `marginals` has the totals, the singles, the singles again in middling bins, and the pairs. No
    trees are solved from these, but from an estimate that is made of them.

    Attributes
    ----------
    variances : the variance of the noise in a cell of each kind but the totals.
    shares : the checksum of each share that is in the total.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.variances: Floats = np.ones(len(self.sizes))
        self.shares: frozenset[str] = frozenset()

    def _summed_totals(self) -> Ints:
        """Return the best estimate of each class's count, which is at least one row.

        Every histogram adds up to it, and those with the least noise in all count for the most.
        """
        sums, precisions = [], []
        for held, variance in zip(self.marginals[SINGLES:], self.variances, strict=True):
            sizes = np.diff(held.offsets)
            sums.append(held.counts @ np.repeat(1 / (variance * sizes), sizes))
            precisions.append((1 / (variance * sizes)).sum())
        rows = np.rint(sum(sums) / sum(precisions) / UNIT)
        return np.asarray(np.maximum(rows, 1).astype(np.int64) * UNIT)

    def describe(self) -> Description:
        """Return nothing, since the noise would pass for the rows' own spread."""
        return Description()

    def arrays(self) -> Arrays:
        checksums = [[*bytes.fromhex(checksum)] for checksum in sorted(self.shares)]
        shares = np.array(checksums, np.uint8).reshape(-1, 32)
        return {"cells": self.cells(), "variances": self.variances, "shares": shares}

    def restore(self, arrays: Arrays) -> None:
        self.variances = arrays["variances"].astype(np.float64).reshape(self.sizes.shape)
        if not (self.variances > 0).all():
            raise ValueError("the noise has no variance")
        self.shares = frozenset(line.tobytes().hex() for line in arrays["shares"])
        self.set_cells(arrays["cells"].astype(np.int64).reshape(self.sizes.sum()))
