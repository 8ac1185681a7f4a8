"""Each class's count, mean and centred scatter (eqs 16-21), with weights and gaps."""

import warnings
from typing import Any, Self

import numpy as np

from ovig.arrays import Arrays, Flags, Floats, Ints
from ovig.errors import DataWarning
from ovig.kernels import moment_loops as kernels
from ovig.kernels.count_loops import group_by_class
from ovig.kernels.scatter import add_tiles
from ovig.kernels.threads import map_threads, slices, thread_count
from ovig.sums import cancellation
from ovig.sums.base import Layout, Sum
from ovig.sums.counts import remaining
from ovig.sums.description import ClassMoments, ColumnMoments, Description, NumberColumns
from ovig.sums.fields import CLASS, NUMBER, Indices, dense
from ovig.tables.table import Rows

# With up to this many rows for each class, a plain loop is faster than `add_tiles`. Nor is that
# kernel worth the seconds that it takes to compile, if the plain loop has at most this many
# multiplications to do, which take a fraction of a millisecond.
_FEW_ROWS, _LITTLE_WORK = 4, 2**20
# The plain loop's work on one value, apart from the scatter, as a number of multiplications.
_WORK_PER_VALUE = 32
# Rows are sorted by class in slabs of this many numbers, and go to BLAS in smaller tiles.
_SLAB_CELLS = 2**20
_TILE_CELLS = 2**16
_LEAST_ROWS = 1024
# From this width BLAS beats our own tiles, and keeps the cores busy by itself.
_WIDE = 512
# Whatever its spread, a mean is rounded at about this share of its size, over a tolerance of 1e-6.
_MEAN_ROUNDING = 1e-8
FARTHEST = 1e10
"""Past this many deviations from zero, a mean's rounding can move a probability by 1e-6."""
FLAT = 1e-14
"""A column whose spread is below this share of its mean holds nothing but rounding."""


def _suits_plain_loop(rows: Floats) -> bool:
    """Return whether a batch can be added a row at a time, with no loss of speed or precision.

    That loop rounds the mean after every row, which matters in a column that lies far from zero.
    """
    if rows.size * (rows.shape[1] + _WORK_PER_VALUE) > _LITTLE_WORK:
        return False
    highest = np.fmax.reduce(rows)
    span = highest - np.fmin.reduce(rows)
    return not ((span > 0) & (np.abs(highest) > 1e-4 * FARTHEST * span)).any()


class Moments(Sum):
    """Centred sums for K classes and D number columns. A gap (NaN) counts as its class's mean.

    floor : the scatter that the model adds to each column anyway. Digits that a subtraction loses
        are judged against it.
    gaps : whether a column that is added later was all gaps in the earlier rows. Otherwise, and
        always in a sparse table, it was zeros.
    tails : whether to keep `powers` too.
    """

    diagonal = False
    """Whether only the scatter's diagonal is kept."""
    fingerprinted = True
    """False where the values are computed, so that their last bits vary from one batch to another.
    Fingerprints would then not cancel, and would leave a trace of each row that is taken out."""
    judged_columns: int | None = None
    """If it is set, a subtraction checks the precision of only this many leading columns."""
    _faded = False
    """Whether the sums have been scaled, which turns off `warn_of_offset`. Under a half-life any
    spread may dwindle, and the order of the rows matters anyway."""

    count: Floats = dense(CLASS, kind="count")
    """The weight of each class's rows."""
    present: Floats = dense(CLASS, NUMBER, kind="count")
    """The weight of each class's rows that have a value in each column."""
    mean: Floats = dense(CLASS, NUMBER, kind="mean")
    """The mean of those values (eq. 16), or 0 where there are none."""
    scatter: Floats = dense(CLASS, NUMBER, NUMBER, half="symmetric")
    """The weighted sums of products of the values less their means (eq. 17)."""
    pairs: Floats | None = dense(CLASS, 2, NUMBER, NUMBER, optional=True)
    """None until there is a gap. Over class k's rows that have both columns i and j, [k, 0, i, j]
    sums the weight, and [k, 1, i, j] sums weight·(x_i - mean_i). With these, the scatter can be
    moved to another mean without losing digits."""
    fingerprints: Floats = dense(CLASS, 2, NUMBER, bookkeeping=True)
    """Sums of the values' fingerprints and their squares: see `cancellation`."""
    rounding: Floats = dense(CLASS, NUMBER, kind="error")
    """Roughly the rounding error that subtraction has left in each column's scatter."""
    powers: Floats | None = dense(CLASS, 2, NUMBER, optional=True)
    """The sums of the third and fourth powers of x - mean, or None without `tails`."""

    def __init__(
        self,
        layout: Layout | None = None,
        *,
        floor: float = 0.0,
        gaps: bool = False,
        tails: bool = False,
    ) -> None:
        super().__init__(layout)
        self.floor, self._gaps = floor, gaps
        if tails:
            self.powers = np.zeros_like(self.fingerprints)

    @property
    def width(self) -> int:
        """The number of columns, D."""
        return int(self.mean.shape[1])

    def squares(self) -> Floats:
        """Return the scatter's diagonal, (K, D), as a view."""
        return self.scatter[:, 0] if self.diagonal else np.einsum("kii->ki", self.scatter)

    def excess_kurtosis(self) -> Floats:
        """Return the excess kurtosis, (K, D), or 0 where it is unknown.

        Where a subtraction has cost digits, it errs upwards.
        """
        if self.powers is None:
            return np.zeros_like(self.mean)
        squares = self.squares()
        with np.errstate(all="ignore"):
            fourths = self.powers[:, 1] / squares / squares
            doubt = (self.rounding / squares) ** 2 * (16 / np.finfo(np.float64).eps)
            return np.where(squares > 0, self.present * (fourths + doubt) - 3, 0)

    def by_class(self) -> ClassMoments:
        """Return the sums of each column alone, which share these arrays."""
        unknown = np.full((2, *self.mean.shape), np.nan)
        cubes, fourths = unknown if self.powers is None else self.powers.swapaxes(0, 1)
        return ClassMoments(self.present, self.mean, self.squares(), cubes, fourths)

    def without_outliers(self) -> ClassMoments:
        """Return `by_class` without any values that are summed apart. Here, none is."""
        return self.by_class()

    def column_moments(self) -> ColumnMoments:
        """Return the moments of each column over all classes together."""
        return self.by_class().pooled()

    def describe(self) -> Description:
        scatter = None if self.diagonal else self.scatter
        both = self.by_class(), self.without_outliers()
        numbers = NumberColumns(both[0].pooled(), self.present, self.mean, scatter, *both)
        return Description(class_weights=self.count, numbers=numbers if self.layout.named else None)

    def empty_like(self, layout: Layout | None = None) -> "Moments":
        """Return empty sums with the same options, and by default the same layout.

        They are plain `Moments` or `DiagonalMoments`, whatever subclass this is.
        """
        kind, tails = DiagonalMoments if self.diagonal else Moments, self.powers is not None
        empty_like = kind(layout or self.layout, floor=self.floor, gaps=self._gaps, tails=tails)
        empty_like.fingerprinted = self.fingerprinted
        return empty_like

    def learn(self, rows: Rows) -> None:
        """Add the rows, and warn of any column that varies only in its last digits."""
        self.add_rows(rows.table.numbers, rows.classes, rows.weights)
        watched = self.layout.named and not self._faded
        if watched and len(rows.classes) > 1 and self.count.sum() > 10:
            spread, size = self.squares().sum(axis=0), (self.present * self.mean**2).sum(axis=0)
            for j in np.flatnonzero((spread * FARTHEST**2 < size) & (spread > FLAT**2 * size)):
                warn_of_offset(self.layout.columns.numbers[int(j)])

    def scale(self, factor: float) -> None:
        super().scale(factor)
        self._faded = True

    def add_rows(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        """Add `rows`, a C-ordered (rows, D) array, given each one's class number and weight."""
        if len(rows) <= _FEW_ROWS * len(self.count) or _suits_plain_loop(rows):
            arrays = self.kernel_sums(), self.powers
            if self.pairs is None and kernels.add_rows(rows, classes, weights, *arrays):
                return
            if not self.diagonal:
                self.pairs = self.full_pairs()
                kernels.add_gapped_rows(rows, classes, weights, *arrays, self.pairs)
                return
        slab = max(32 * _LEAST_ROWS, _SLAB_CELLS // max(1, self.width))
        threads = 1 if 2 * len(rows) <= slab or self.width >= _WIDE else thread_count()

        def add_share(sums: Moments, share: slice) -> Moments:
            for part in slices(share.stop - share.start, slab):
                sums._add_slab(rows[share][part], classes[share][part], weights[share][part])
            return sums

        if threads == 1:
            add_share(self, slice(0, len(rows)))
            return
        # The threads share out rows, not classes, so that their work is even in every pass.
        shares = slices(len(rows), -(-len(rows) // threads))
        for part in map_threads(lambda share: add_share(self.empty_like(), share), shares):
            self.absorb(part)

    def kernel_sums(self) -> kernels.MomentSums:
        """Return the arrays that the kernels update in place, in the order that they take them."""
        return self.count, self.present, self.mean, self.scatter, self.fingerprints

    def _add_slab(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        """Add a large block of rows: by the kernel `add_tiles` where it applies, or else by BLAS.

        That kernel needs a full scatter, fewer than `_WIDE` columns, and no gaps.
        """
        if self.pairs is None and not self.diagonal and 0 < self.width < _WIDE:
            order, starts = group_by_class(classes, len(self.count))
            # One compiled form serves sums with and without powers.
            powers = np.zeros_like(self.fingerprints) if self.powers is None else self.powers
            rows = np.ascontiguousarray(rows)
            gapped = add_tiles(rows, order, starts, weights, self.kernel_sums(), powers)
            if not len(gapped):
                return
            rows, classes, weights = rows[gapped], classes[gapped], weights[gapped]
        self.absorb(self._sums_of(rows, classes, weights))

    def _sums_of(self, rows: Floats, classes: Ints, weights: Floats) -> "Moments":
        """Return the sums of these rows alone: the means in one pass, and the rest by BLAS."""
        part = self.empty_like()
        means = kernels.class_means(rows, classes, weights, len(self.count))
        part.count, part.present, part.mean, part.fingerprints = means
        if not self.diagonal and (part.present != part.count[:, None]).any():
            part.pairs = np.zeros((len(self.count), 2, self.width, self.width))
        order, starts = group_by_class(classes, len(self.count))
        tile = max(_LEAST_ROWS, _TILE_CELLS // max(1, self.width))
        for k in np.flatnonzero(part.count):
            for start in range(starts[k], starts[k + 1], tile):
                chosen = order[start : min(start + tile, starts[k + 1])]
                centred = kernels.centre_rows(rows, chosen, weights, part.mean[k])
                if self.diagonal:
                    part.scatter[k, 0] += np.einsum("ti,ti->i", centred, centred)
                else:
                    part.scatter[k] += centred.T @ centred
                if part.powers is not None:
                    kernels.add_centred_powers(centred, weights[chosen], part.powers[k])
                if part.pairs is not None:
                    flags = ~np.isnan(rows[chosen]) * np.sqrt(weights[chosen])[:, None]
                    part.pairs[k, 0] += flags.T @ flags
                    part.pairs[k, 1] += centred.T @ flags
        return part

    def full_pairs(self) -> Floats:
        """Return `pairs`, or if there has been no gap, a new array of what it would hold."""
        if self.pairs is not None:
            return self.pairs
        pairs = np.zeros((len(self.count), 2, self.width, self.width))
        pairs[:, 0] = self.count[:, None, None]
        return pairs

    def add(self, other: Self) -> None:
        self.absorb(other)

    def absorb(self, other: "Moments") -> None:
        """Add the fields of `other` that `Moments` declares, by Chan's rule, but no subclass's."""
        self._combine(other, 1.0, self.count + other.count, self.present + other.present)

    def subtract(self, other: Self, slack: float = 0) -> None:
        before = cancellation.MomentsBefore.of(self, touched=other.present > 0)
        count = remaining(self.count, other.count, slack)
        present = remaining(self.present, other.present, slack)
        cancellation.check_last_rows(before, other.mean, other.squares(), emptied=present == 0)
        self._combine(other, -1.0, count, present)
        self.clear(present == 0)
        self.fingerprints *= (present[:, None] > 0) & self.fingerprinted
        cancellation.finish_subtraction(self, before)
        self.drop_needless_pairs(slack)

    def drop_needless_pairs(self, slack: float) -> None:
        """Set `pairs` back to None if no row that is left has a gap.

        `slack` is the rounding error that the counts may have.
        """
        count = self.count[:, None]
        if np.allclose(self.present, count, rtol=1e-11, atol=slack):
            self.present, self.pairs = np.repeat(count, self.width, axis=1), None

    def zero_columns(self) -> Flags | None:
        zeros = (self.mean == 0) & (self.squares() == 0) & (self.present == self.count[:, None])
        return np.asarray(zeros.all(axis=0)) if self.layout.named else None

    def check_column_weights(self, counts: Floats, slack: float) -> None:
        remaining(self.count[:, None], self.present, slack)

    def _combine(self, other: "Moments", sign: float, count: Floats, present: Floats) -> None:
        """Add `sign` times `other` in place. `count` and `present` are those of the result."""
        step = other.mean - self.mean
        share = sign * np.divide(other.present, present, np.zeros_like(present), where=present > 0)
        mean = np.where(present > 0, self.mean + share * step, 0.0)
        if self.powers is not None:
            powers = np.zeros_like(self.powers)
            for side, direction in ((self, 1.0), (other, sign)):
                assert side.powers is not None
                sums = (side.present, side.squares().copy(), side.powers)
                kernels.add_powers(powers, direction, *sums, side.mean - mean)
            self.powers = powers
        if self.diagonal:
            self.scatter[:, 0] += sign * other.scatter[:, 0] + self.present * share * step**2
        elif self.pairs is None and other.pairs is None:
            gain = self.count * share[:, :1].sum(axis=1)
            kernels.add_scatters(self.scatter, other.scatter, sign, gain, step)
        else:
            (scatter, pairs), (more, more_pairs) = self.about(mean), other.about(mean)
            self.scatter, self.pairs = scatter + sign * more, pairs + sign * more_pairs
        self.count, self.present, self.mean = count, present, mean
        self.fingerprints += sign * other.fingerprints
        self.rounding = np.hypot(self.rounding, other.rounding)

    def about(self, centre: Floats) -> tuple[Floats, Floats]:
        """Return `scatter` and `pairs` taken about `centre`, (K, D) or (D,), and not the means."""
        pairs = self.full_pairs().copy()
        shift = np.where(self.present > 0, self.mean - centre, 0.0)
        across = pairs[:, 1] * shift[:, None, :]
        pairs[:, 1] += pairs[:, 0] * shift[:, :, None]
        return self.scatter + across.swapaxes(1, 2) + pairs[:, 1] * shift[:, None, :], pairs

    def clear(self, flat: Flags) -> None:
        """Zero the centred sums where `flat`, (K, D), says that they hold nothing but rounding."""
        kept = ~flat
        self.rounding *= kept
        self.scatter *= kept[:, None, :]
        if not self.diagonal:
            self.scatter *= kept[:, :, None]
        if self.powers is not None:
            self.powers *= kept[:, None, :]
        if self.pairs is not None:
            self.pairs[:, 1] *= kept[:, :, None]
            there = self.present > 0
            self.pairs *= (there[:, :, None] & there[:, None, :])[:, None]

    def bytes_needed(self, layout: Layout) -> int:
        """Estimate the bytes needed, allowing for `pairs` if a gap can come."""
        pairs = 16 * layout.classes * len(layout.columns.numbers) ** 2
        return super().bytes_needed(layout) + (pairs if self._gaps and self.pairs is None else 0)

    def reindex(self, layout: Layout, indices: Indices) -> None:
        new = indices[NUMBER] < 0 if NUMBER in indices else np.zeros(0, bool)
        gaps = self._gaps and not layout.columns.sparse
        if gaps and new.any() and self.count.any():
            self.pairs = self.full_pairs()
        super().reindex(layout, indices)
        if NUMBER in indices and not new.any():  # The only column with gaps may have gone.
            self.drop_needless_pairs(0)
        if new.any() and not gaps:  # The new columns have held zeros so far.
            self.present[:, new] = self.count[:, None]
            if self.pairs is not None:
                both = np.minimum(self.present[:, :, None], self.present[:, None, :])
                self.pairs[:, 0] = np.where(new[:, None] | new, both, self.pairs[:, 0])

    @np.errstate(over="ignore", invalid="ignore")
    def comparable(self, name: str, other: Self) -> tuple[Any, Any, Floats | None]:
        """Return both sums' arrays called `name`, and the scale for their difference.

        For the centred sums and the means, the scale comes from each column's standard deviation,
        so that units and offsets do not matter. For other arrays it is None.
        """
        ours, theirs, scale = super().comparable(name, other)
        if ours is None and theirs is None:
            return ours, theirs, scale
        count = np.maximum(self.count, other.count)[:, None, None]
        deviation = self.deviation_with(other, np.array([self.mean, other.mean]))
        if name == "mean":
            scale = deviation
        elif name == "scatter":
            scale = count * deviation * (deviation if self.diagonal else deviation[:, None])
        elif name == "pairs":
            ours, theirs = self.full_pairs(), other.full_pairs()
            scale = count[:, None] * np.array([deviation**0, deviation])[:, :, None]
        elif name == "powers":
            rows = max(float(count.sum()), 1e-300)
            fourths = (np.abs(ours[:, 1]) + np.abs(theirs[:, 1])).sum(axis=0) / rows
            scale = rows * (fourths + deviation**4) ** np.array([[0.75], [1]])
        return ours, theirs, scale

    @np.errstate(over="ignore", invalid="ignore")
    def deviation_with(self, other: "Moments", means: Floats) -> Floats:
        """Return each column's deviation over both sums, plus the rounding of these `means`."""
        rows = max(float(np.maximum(self.count, other.count).sum()), 1e-300)
        deviation: Floats = np.sqrt((self.squares() + other.squares()).sum(axis=0) / (2 * rows))
        deviation += _MEAN_ROUNDING * np.abs(means).max(axis=(0, 1), initial=0)
        return deviation

    def arrays(self) -> Arrays:
        """Return the arrays to save, with `rounding` replaced by a `ceiling`: the squares plus it.

        An error that is too small to matter is lost in that sum, and so leaves no trace in the
        file.
        """
        arrays = super().arrays()
        arrays["ceiling"] = self.squares() + arrays.pop("rounding")
        arrays["fingerprints"] = self.fingerprints * self.fingerprinted
        return arrays

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays | {"rounding": arrays["ceiling"]})
        self.rounding = np.maximum(self.rounding - self.squares(), 0)
        if (self.squares() < 0).any():
            raise ValueError("a variance is negative")


class DiagonalMoments(Moments):
    """`Moments` without the products of different columns."""

    diagonal = True
    scatter: Floats = dense(CLASS, 1, NUMBER)


def warn_of_offset(name: str) -> None:
    """Warn that the mean of the column `name` is more than `FARTHEST` deviations from zero."""
    cause = (
        f"column {name!r} varies only in its last digits, so rounding can move the probabilities "
        "with the order of the rows"
    )
    warnings.warn(DataWarning(cause, "subtract a constant from it"), stacklevel=1)
