"""Stand-ins: made-up rows whose histograms match those of the rows that were learned."""

import hashlib
import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from ovig.arrays import Floats, Ints, Shorts, Singles, sum_by
from ovig.hashing import mix, uniform
from ovig.kernels import gibbs
from ovig.kernels.threads import map_threads
from ovig.predictors.effective_rows import rows_behind
from ovig.predictors.screening import Screening
from ovig.predictors.withheld import NOTHING, Withheld
from ovig.sums.column_sets import GROUP_AXES, NO_AXIS
from ovig.sums.grid import RUNS
from ovig.sums.histograms import UNIT, Histograms
from ovig.sums.marginals import Marginals
from ovig.sums.sizing import GROUPS

# At an effort of 1, a draw has at most this many stand-ins, cells and scores, unless that would
# leave a class with fewer than `_MIN_IN_CLASS` of its rows.
_MAX_ROWS, _MAX_CELLS, _MAX_SCORES, _MIN_IN_CLASS = 100_000, 2**24, 2**20, 50
# Estimated counts stand for this many rows at an effort of 1.
_ESTIMATE_ROWS = 30_000
# A plan's pairs are coarse, so columns that repeat each other would each add their fine detail as
# separate evidence. `Screening.redundancy` corrects for that, and is applied at this strength.
_PLANNED_REDUNDANCY = 0.5
# A run of the sampler takes only as many histograms as leave it work for the first number of
# sweeps. If work is left over, it makes up to the second number.
_SWEEPS, _MOST_SWEEPS = 9, 20
# The sweep that places the columns is this many times as cold as a run's start, where coldness is
# the inverse temperature. A run ends at the second number.
_FIRST_COLDNESS, _LAST_COLDNESS = 8.0, 8.0
# A run starts this warm, divided by the number of histograms of a kind that a column is in. Many
# histograms at once would otherwise freeze the rows where they are.
_WARMTH = 20.0


@cache
def _noise() -> Singles:
    """Return the sampler's fixed table of Gumbel noise, rounded to 256ths."""
    gumbel = -np.log(-np.log(uniform(mix(np.arange(gibbs.NOISE_LENGTH)))))
    return np.asarray(np.rint(gumbel * 256) / 256, np.float32)


def _rounded(counts: Ints, factor: float | Floats) -> Singles:
    """Scale counts and round them to 64ths, which hides how fractional weights were rounded."""
    scaled = counts * (64 * factor)
    return np.asarray(np.rint(scaled, out=scaled) / 64, np.float32)


def _shared_out(rows: Floats, most: int) -> Ints:
    """Return how many stand-ins each class gets: one for each row, but about `most` in all.

    The excess is taken from the largest classes, so that rare ones keep theirs.

    `rows` has the number of rows in each class.
    """
    rising = np.sort(rows)
    levels = (most - (rising.cumsum() - rising)) / np.arange(len(rows), 0, -1)
    shares = np.minimum(rows, max(levels.max(), _MIN_IN_CLASS))
    return np.maximum(np.rint(shares), 1).astype(np.int64)


def _own_histograms(groups: Marginals, interactions: list[list[int]]) -> list[Marginals]:
    """Return the histograms of just the columns that interact, as one more kind, or [] if none.

    A group that has such columns spreads the rows over so many cells that it binds them only
    loosely. Without the group's other columns the cells are full, and the stand-ins must comply.
    """
    axes = np.full((len(interactions), GROUP_AXES), NO_AXIS)
    for line, columns in zip(axes, interactions, strict=True):
        line[-len(columns) :] = columns
    axes = axes[groups.find(axes) >= 0]
    return [groups.on_grid(groups.grid, axes)] if len(axes) else []


class StandIns:
    """Draws rows like those that were counted. It shares no array that learning changes.

    Each draw carries on from the one before, so the draws improve as they go.

    Attributes
    ----------
    grid : the bins that stand-ins are made of.
    pair_grid : the coarser bins to which the columns' dependence on each other is known.
    screening : which columns are drawn, and what their histograms show. Any other column is all 0.
    is_category : whether each column of `grid` holds strings.
    classes : the classes that have counts, in an order that does not depend on their labels.
    rows : about how many rows each of `classes` had, whatever their weights.
    is_estimate : whether the counts are smooth estimates, and not those of any rows. They then
        stand for a fixed number of rows, of which a rare class has more than its share.
    is_uneven : whether those rows had unequal weights, or were repeated unequally often.
    counts : (classes, bins of `grid`): how many of those rows each bin had.
    y : each stand-in's place in `classes`. It is sorted, and the same for every draw.
    log_weights : for each of `classes`, the logarithm of the weight that one stand-in stands for.
    log_shares : for each of `classes`, the logarithm of its share of the stand-ins.
    row_effort : what is left of the effort for each stand-in, once their number has had its part.
    """

    def __init__(
        self,
        histograms: Histograms,
        effort: float = 1.0,
        seed: int = 0,
        is_estimate: bool = False,
        withheld: Withheld = NOTHING,
    ) -> None:
        self.is_estimate = is_estimate
        seen = histograms.for_solving()
        singles, pairs = seen.marginals[1:3]
        self.grid, self.is_category = singles.grid, histograms.is_category
        present, width = np.flatnonzero(histograms.totals).tolist(), len(self.is_category)
        # The classes are ordered by a hash of which cells they fill, since neither their labels
        # nor the rounding of weights can change that.
        detailed = pairs if len(pairs.axes) else singles
        present.sort(
            key=lambda k: hashlib.sha256(np.packbits(detailed.counts[k] > 0).data).digest()
        )
        self.classes, totals = np.array(present, np.int64), histograms.totals[present]
        if is_estimate:
            roots = np.sqrt(totals)
            behind = [(rows, False) for rows in effort * _ESTIMATE_ROWS * roots / roots.sum()]
        else:
            behind = [rows_behind(detailed, k) if width else (1, False) for k in present]
        self.rows = np.array([number for number, _ in behind], float)
        self.is_uneven = any(uneven for _, uneven in behind)
        if self.is_uneven:
            seen = histograms.for_solving(self.rows.sum())
        self.counts = _rounded(singles.counts[present], (self.rows / totals)[:, None])

        most = min(_MAX_ROWS, _MAX_CELLS // max(width, 1), _MAX_SCORES // max(len(present), 1))
        self._sizes = _shared_out(self.rows, int(most * effort))
        self.y = np.repeat(np.arange(len(present)), self._sizes)
        # Effort buys more stand-ins while there are rows for them, and then more work on each.
        self.row_effort = effort * _shared_out(self.rows, most).sum() / max(len(self.y), 1)
        self.log_weights: Floats = np.log(totals / UNIT / self._sizes)
        self.log_shares: Floats = np.log(self._sizes / max(len(self.y), 1)).round(4)

        self._joint, self.pair_grid = seen.marginals[2:], seen.marginals[2].grid
        self._scales, self._finest_moves = self._sizes / totals, self.grid.bin_map(self.pair_grid)
        silent = withheld.flags(histograms.layout.columns.names)[histograms.order]
        self.screening = Screening(seen, self.classes, self.rows, len(self.y), silent)
        self._always_drawn = _own_histograms(seen.marginals[GROUPS], self.screening.interactions)
        self._joint += self._always_drawn
        self._redundancy = np.zeros(width)
        if self.screening.is_wide or (self.pair_grid.levels == RUNS).any():
            share = 1 if self.screening.is_wide else _PLANNED_REDUNDANCY
            self._redundancy = share * self.screening.redundancy()
        self._states = [mix(seed, place) for place in range(len(present))]
        self._bins = [np.zeros((len(self._joint), width, size), np.uint8) for size in self._sizes]
        self._placed = np.zeros((len(present), width), bool)

    def draws(
        self, work: float, count: int = 1, advance: Callable[[float], object] = lambda _: None
    ) -> list[Shorts]:
        """Sample for about so many nanoseconds, and return the last `count` draws.

        A draw has the stand-ins' bins in `grid`, as (columns, rows). `advance` is told each share
        of the work as it is done.
        """
        chosen, sweep_work = self.screening.within(work / _SWEEPS)
        chosen += [np.arange(len(marginals.axes)) for marginals in self._always_drawn]
        shapes = self._shapes(chosen)
        most = min(_MOST_SWEEPS * math.sqrt(self.row_effort), len(self.y) / 25)
        sweeps = int(max(min(work / sweep_work, most), _SWEEPS - 1))
        schedule = self._schedule(shapes, max(sweeps, count + 1), count)

        def of_class(place: int) -> list[Shorts]:
            targets, masses, drawn = self._targets(place, chosen), self._masses(place), []
            rows = self._bins[place], self._placed[place]
            for left, coldness in zip(range(len(schedule), 0, -1), schedule, strict=True):
                gibbs.sweep(*rows, shapes, targets, masses, coldness, _noise(), self._states[place])
                advance(self._sizes[place] / len(self.y) / len(schedule))
                if left <= count:
                    drawn.append(self._refined(place))
            return drawn

        by_class = map_threads(of_class, range(len(self.classes)))
        return [np.hstack(parts) for parts in zip(*by_class, strict=True)]

    def folds(self, count: int) -> Ints:
        """Deal the stand-ins of the latest draw into folds. Each class has a row in fold 0.

        A heavy row is drawn several times. Its copies share a fold, or they would give it away.
        """
        places = np.arange(len(self.y)) - np.searchsorted(self.y, self.y)
        if not self.is_uneven:
            return np.asarray(places % count)
        hashes = mix(*np.hstack([bins[0] for bins in self._bins])[self.screening.columns])
        return np.where(places == 0, 0, (hashes % np.uint64(count)).astype(np.int64))

    def _shapes(self, chosen: list[Ints]) -> gibbs.Shapes:
        """Describe the `chosen` pairs, triples and groups to the sampler."""
        kinds = np.repeat(np.arange(len(chosen)), [*map(len, chosen)])
        axes = np.full((len(kinds), max(m.axes.shape[1] for m in self._joint)), -1)
        parents = np.zeros((len(chosen), len(self.is_category), gibbs.MOST_BINS), np.uint8)
        for kind, (marginals, own) in enumerate(zip(self._joint, chosen, strict=True)):
            axes[kinds == kind, -marginals.axes.shape[1] :] = marginals.axes[own]
        for kind, (finer, coarser) in enumerate(pairwise(m.grid for m in self._joint)):
            is_bin = np.arange(gibbs.MOST_BINS) < finer.sizes[:, None]
            parents[kind, is_bin] = finer.bin_map(coarser)
        return gibbs.Shapes(kinds, axes, np.array([m.grid.sizes for m in self._joint]), parents)

    def _targets(self, place: int, chosen: list[Ints]) -> gibbs.Targets:
        """Return the cells that one of `classes` is to fill in the `chosen` histograms."""
        parts = []
        for marginals, own in zip(self._joint, chosen, strict=True):
            shapes = np.append(marginals.grid.sizes, 0)[marginals.axes[own]]
            counts = marginals.readable_counts[self.classes[place]]
            scale = self._scales[place]
            parts.append(gibbs.filled_cells(counts, marginals.offsets[own], shapes, scale))
        wanted, starts, bins, bin_starts = zip(*parts, strict=True)
        return gibbs.Targets(
            np.concatenate(wanted), _chained(starts), np.concatenate(bins), _chained(bin_starts)
        )

    def _masses(self, place: int) -> Floats:
        """Return a class's histogram of each column on `pair_grid`, as (columns, most bins)."""
        width = len(self.is_category)
        cells = np.repeat(np.arange(width), self.grid.sizes) * gibbs.MOST_BINS + self._finest_moves
        return sum_by(cells, self.counts[place], width * gibbs.MOST_BINS).reshape(width, -1)

    def _schedule(self, shapes: gibbs.Shapes, sweeps: int, count: int) -> Floats:
        """Return the inverse temperature of each sweep and kind. The last `count` give draws."""
        places = np.bincount(shapes.kinds, (shapes.axes >= 0).sum(axis=1), len(shapes.sizes))
        in_use = max(len(np.unique(shapes.axes[shapes.axes >= 0])), 1)
        first = np.minimum(_WARMTH / np.maximum(places / in_use, 1), 1)
        # Only squares and roots are taken, since they are rounded alike on every machine.
        rise = np.minimum(np.arange(sweeps) / max(sweeps - (count + 1) // 2, 1), 1)[:, None]
        low, high = np.sqrt(np.sqrt(first)), np.sqrt(np.sqrt(_LAST_COLDNESS))
        schedule = np.square(np.square(low + rise * (high - low)))
        if not self._placed.any():
            schedule = np.vstack([_FIRST_COLDNESS * first, schedule[1:]])
        return np.asarray(schedule)

    def _refined(self, place: int) -> Shorts:
        """Return a class's present rows, with each bin of `pair_grid` dealt out among `grid`'s."""
        # What a class's fine bins add to its coarse ones is dealt out for each column apart. Where
        # many columns say the same, that would count as separate evidence. So those columns take
        # part of their fine bins from all the classes alike.
        own_share = np.repeat(1 / (1 + self._redundancy), self.grid.sizes)
        pooled = self.counts.sum(axis=0, dtype=float) * (self.rows[place] / self.rows.sum())
        weights, starts = (
            own_share * self.counts[place] + (1 - own_share) * pooled,
            self.grid.starts,
        )
        refined = np.zeros(self._bins[place].shape[1:], np.uint16)
        for j in np.flatnonzero(self.screening.columns):
            own, coarse = slice(starts[j], starts[j + 1]), self._bins[place][0, j]
            moves, state = self._finest_moves[own], self._states[place]
            refined[j] = gibbs.deal_bins(weights[own], moves, coarse, state)
        return refined


def _chained(starts: tuple[Ints, ...]) -> Ints:
    """Join several arrays of starts, each from 0 to its total, into one."""
    return np.append(0, np.concatenate([*map(np.diff, starts)]).cumsum())
