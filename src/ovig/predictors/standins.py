"""Stand-ins: made-up rows whose histograms match those of the rows that were learned."""

import hashlib
from functools import cache

import numpy as np

from ovig.arrays import Floats, Ints, Shorts, Singles
from ovig.hashing import mix, uniform
from ovig.kernels import gibbs as kernels
from ovig.kernels.threads import map_threads
from ovig.sums.histograms import UNIT, Histograms
from ovig.sums.marginals import Marginals

# A draw has at most this many stand-ins, cells and scores, unless that would leave a class with
# fewer than `_MIN_IN_CLASS` of its rows.
_MAX_ROWS, _MAX_CELLS, _MAX_SCORES, _MIN_IN_CLASS = 100_000, 2**22, 2**20, 50
# The sweeps of a draw take about this many nanoseconds, but their number stays in this range.
_WORK, _SWEEPS = 3e9, (4, 20)
# The inverse temperature of the first sweep.
_FIRST_COLDNESS = 4.0
# The weights of single rows show in a histogram with at least the first number of filled cells.
# With more than the second, some cell is likely to hold only one row.
_FEW_CELLS, _MANY_CELLS = 20, 200
# How many of the fullest histograms are examined for that.
_EXAMINED = 8


@cache
def _noise() -> Singles:
    """Return the sampler's fixed table of Gumbel noise, rounded to 256ths."""
    gumbel = -np.log(-np.log(uniform(mix(np.arange(kernels.NOISE_LENGTH)))))
    return np.asarray(np.rint(gumbel * 256) / 256, np.float32)


def _rounded(counts: Ints, factor: float | Floats) -> Singles:
    """Scale counts and round them to 64ths, which hides how fractional weights were rounded."""
    scaled = counts * (64 * factor)
    return np.asarray(np.rint(scaled, out=scaled) / 64, np.float32)


def _effective_rows(table: Ints) -> float:
    """Return Kish's effective sample size, from the sparse part of a pair's histogram."""
    filled = table > 0
    lone = filled & (np.outer(filled.sum(axis=1), filled.sum(axis=0)) < filled.sum() / 3)
    cells = table[lone if lone.sum() >= _FEW_CELLS else filled].tolist()
    return float(int(table.sum()) * sum(cells) / max(sum(n * n for n in cells), 1))


def _rows_behind(marginals: Marginals, k: int) -> tuple[float, bool]:
    """Return about how many rows class k's counts are worth, and whether their weights were uneven.

    A stand-in for each unit of a large weight would repeat rows, and the trees would trust them too
    far. The fullest histogram, if it is mostly empty, shows what single rows weigh.
    """
    counts, offsets, shapes = marginals.counts[k], marginals.offsets, marginals.shapes
    filled = np.add.reduceat(counts > 0, offsets[:-1], dtype=np.int64)
    fullest = np.argsort(-filled, kind="stable")[:_EXAMINED]
    tables = [counts[offsets[h] : offsets[h + 1]].reshape(shapes[h, 1:]) for h in fullest]
    cells = np.sort(tables[0][tables[0] > 0]).tolist() or [UNIT]
    total, light = sum(cells), cells[len(cells) // 10]
    plain = float(max(total / UNIT, total**2 / sum(count * count for count in cells)))
    if _FEW_CELLS <= len(cells) < tables[0].size / 2:
        # Rows of weight 1 leave whole counts, and among many cells some hold only one.
        weighted = len(cells) > _MANY_CELLS or any(count % UNIT for count in cells)
        if weighted and any(count % cells[0] for count in cells):
            # Rows that share a cell pass for one heavy row, so the highest figure is the nearest.
            return min(plain, max(map(_effective_rows, tables))), True
        if light > UNIT or light == cells[0]:
            return float(total / light), False
    return plain, False


def _shared_out(rows: Floats, most: int) -> Ints:
    """Return how many stand-ins each class gets: one for each row, but about `most` in all.

    The excess is taken from the largest classes, so that rare ones keep theirs.

    `rows` has the number of rows in each class.
    """
    rising = np.sort(rows)
    levels = (most - (rising.cumsum() - rising)) / np.arange(len(rows), 0, -1)
    shares = np.minimum(rows, max(levels.max(), _MIN_IN_CLASS))
    return np.maximum(np.rint(shares), 1).astype(np.int64)


def _sweep_work(rows: int, pairs: Marginals, triples: Marginals) -> float:
    """Estimate the nanoseconds of one sweep. No clock is read, or results would differ."""
    lines = sum(m.shapes.sum() / 8 + 4 * (m.axes >= 0).sum() for m in (pairs, triples))
    row = lines + (pairs.grid.sizes + 40).sum()
    return float(rows * row + 4 * pairs.counts.size + 6 * triples.counts.size + 1)


class StandIns:
    """Draws rows like those that were counted. It shares no array that learning changes.

    Attributes
    ----------
    grid : the bins that stand-ins are made of.
    is_category : whether each column of `grid` holds strings.
    classes : the classes that have counts, in an order that does not depend on their labels.
    rows : about how many rows each of `classes` had, whatever their weights.
    counts : (classes, bins of `grid`): how many of those rows each bin had.
    y : each stand-in's place in `classes`. It is sorted, and the same for every draw.
    log_weights : for each of `classes`, the logarithm of the weight that one stand-in stands for.
    work : roughly the nanoseconds of one draw.
    """

    def __init__(self, histograms: Histograms) -> None:
        seen = histograms.for_solving()
        used = singles, pairs, triples = seen.marginals[1:]
        self.grid, self.is_category = singles.grid, histograms.is_category
        present, width = np.flatnonzero(histograms.totals).tolist(), len(self.is_category)
        # The classes are ordered by a hash of which cells they fill, since neither their labels
        # nor the rounding of weights can change that.
        detailed = pairs if width > 1 else singles
        present.sort(
            key=lambda k: hashlib.sha256(np.packbits(detailed.counts[k] > 0).data).digest()
        )
        self.classes, totals = np.array(present, np.int64), histograms.totals[present]
        behind = [_rows_behind(detailed, k) if width else (1, False) for k in present]
        self.rows = np.array([rows for rows, _ in behind])
        if any(uneven for _, uneven in behind):
            used = singles, pairs, triples = seen.for_solving(self.rows.sum()).marginals[1:]
        self.counts = _rounded(singles.counts[present], (self.rows / totals)[:, None])

        most = min(_MAX_ROWS, _MAX_CELLS // max(width, 1), _MAX_SCORES // max(len(present), 1))
        self._sizes = _shared_out(self.rows, most)
        self.y = np.repeat(np.arange(len(present)), self._sizes)
        self.log_weights: Floats = np.log(totals / UNIT / self._sizes)
        layouts = [
            (m.axes, m.shapes, m.offsets, m.grid.starts, m.grid.bin_map(coarser.grid))
            for m, coarser in zip(used, (pairs, triples, triples), strict=True)
        ]
        self._targets = [
            [
                kernels.TargetHistograms(_rounded(m.counts[k], factor), *layout)
                for m, layout in zip(used, layouts, strict=True)
            ]
            for k, factor in zip(present, self._sizes / totals, strict=True)
        ]

        sweep = _sweep_work(len(self.y), pairs, triples)
        sweeps = int(np.clip(min(_WORK / sweep, len(self.y) / 25), *_SWEEPS))
        self.work = sweeps * sweep
        # After the sweep that places the columns, the inverse temperature rises from 1 to 16.
        rise = 1 + np.arange(sweeps) / (sweeps - 1)
        self._schedule = np.append(_FIRST_COLDNESS, np.square(np.square(rise)))

    def draw(self, seed: int) -> Shorts:
        """Draw the stand-ins for one seed, and return their bins in `grid`, as (columns, rows)."""

        def one_class(place: int) -> Shorts:
            singles, pairs, triples = self._targets[place]
            bins = np.empty((len(self.is_category), self._sizes[place]), np.uint16)
            kernels.draw_rows(
                singles, pairs, triples, self._schedule, _noise(), mix(seed, place), bins
            )
            return bins

        return np.hstack(list(map_threads(one_class, range(len(self.classes)))))

    def keys(self, bins: Shorts, j: int) -> Floats:
        """Return column j of the draw `bins` as the edges of its bins, one for each stand-in.

        An edge is a key: a number's signed fourth root, a category's hash, or `GAP_KEY`.
        """
        return np.asarray(self.grid.column(j)[bins[j]])
