"""Each class's count, mean and centred scatter (eqs 16-21), with weights and gaps."""

import numpy as np

from ovig.arrays import Flags, Floats, Ints, State, pick
from ovig.kernels import moments as kernels
from ovig.kernels.scatter import add_tiles
from ovig.kernels.threads import map_threads, slices, thread_count
from ovig.statistics import precision
from ovig.statistics.triangles import pack, unpack
from ovig.statistics.weights import remaining

# With up to this many rows for each class, a plain loop beats setting up tiles.
_FEW_ROWS = 4
# Rows are sorted by class in slabs of this many numbers, and go to BLAS in smaller tiles.
_SLAB_CELLS = 2**20
_TILE_CELLS = 2**16
_LEAST_ROWS = 1024
# From this width BLAS beats our own tiles, and keeps the cores busy by itself.
_WIDE = 512
_BY_CLASS = ("count", "present", "mean", "scatter", "pairs", "prints", "noise", "powers")


class Moments:
    """Sums for K classes and D columns. A gap (NaN) counts as its class's mean.

    With `diagonal`, the products of different columns are left out. `floor` is the scatter that
    the model adds to each column anyway, against which lost digits are judged. With `tails`,
    which excludes `diagonal`, there are `powers` too.
    """

    def __init__(
        self,
        classes: int = 0,
        width: int = 0,
        *,
        diagonal: bool = False,
        floor: float = 0.0,
        tails: bool = False,
    ) -> None:
        self.diagonal = diagonal
        self.floor = floor
        self.count = np.zeros(classes)
        """(K,) the weight of each class's rows."""
        self.present = np.zeros((classes, width))
        """(K, D) the weight of the rows that have a value."""
        self.mean = np.zeros((classes, width))
        """(K, D) eq. 16, over the values; 0 where there is none."""
        self.scatter = np.zeros((classes, 1 if diagonal else width, width))
        """(K, D, D) eq. 17; (K, 1, D) if `diagonal`."""
        self.pairs: Floats | None = None
        """(K, 2, D, D), only once there is a gap. Over the rows that have columns i and j,
        [k, 0, i, j] sums the weight and [k, 1, i, j] sums weight·(x_i - mean_i). They are what
        it takes to move the scatter to another mean without losing digits."""
        self.prints = np.zeros((classes, 2, width))
        """(K, 2, D) sums of the values' fingerprints and their squares: see `precision`."""
        self.noise = np.zeros((classes, width))
        """(K, D) the rounding error that subtraction has left in each column's scatter."""
        self.powers = np.zeros((classes, 2, width)) if tails else None
        """(K, 2, D) sums of the third and fourth powers of x - mean."""

    @property
    def width(self) -> int:
        return int(self.mean.shape[1])

    def squares(self) -> Floats:
        """(K, D) the scatter's diagonal."""
        return self.scatter[:, 0] if self.diagonal else np.einsum("kii->ki", self.scatter)

    def excess_kurtosis(self) -> Floats:
        """(K, D), or 0 where unknown. Digits that subtraction has cost make it err upwards."""
        if self.powers is None:
            return np.zeros_like(self.mean)
        squares = self.squares()
        with np.errstate(all="ignore"):
            fourths = self.powers[:, 1] / squares / squares
            doubt = (self.noise / squares) ** 2 * (16 / np.finfo(np.float64).eps)
            return np.where(squares > 0, self.present * (fourths + doubt) - 3, 0)

    def blank(self) -> "Moments":
        """Empty sums of the same shape."""
        shape, tails = (len(self.count), self.width), self.powers is not None
        return Moments(*shape, diagonal=self.diagonal, floor=self.floor, tails=tails)

    def learn(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        """Add C-ordered rows."""
        if len(rows) <= _FEW_ROWS * len(self.count):
            if self.pairs is not None:
                kernels.add_gapped_rows(rows, classes, weights, *self._sums(), self.pairs)
                return
            if kernels.add_rows(rows, classes, weights, *self._sums()):
                return
        slab = max(32 * _LEAST_ROWS, _SLAB_CELLS // max(1, self.width))
        threads = 1 if 2 * len(rows) <= slab or self.width >= _WIDE else thread_count()

        def learned(sums: "Moments", share: slice) -> "Moments":
            for part in slices(share.stop - share.start, slab):
                sums._add_slab(rows[share][part], classes[share][part], weights[share][part])
            return sums

        if threads == 1:
            learned(self, slice(0, len(rows)))
            return
        # Rows, not classes, are shared out: the shares are even, and split every pass.
        shares = slices(len(rows), -(-len(rows) // threads))
        for part in map_threads(lambda share: learned(self.blank(), share), shares):
            self.add(part)

    def _sums(self) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats | None]:
        return self.count, self.present, self.mean, self.scatter, self.prints, self.powers

    def _add_slab(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        if self.pairs is None and not self.diagonal and 0 < self.width < _WIDE:
            order, starts = kernels.group_by_class(classes, len(self.count))
            # One compiled form serves sums with and without powers.
            powers = np.zeros_like(self.prints) if self.powers is None else self.powers
            rows = np.ascontiguousarray(rows)
            left = add_tiles(rows, order, starts, weights, *self._sums()[:-1], powers)
            if not len(left):
                return
            rows, classes, weights = rows[left], classes[left], weights[left]
        self.add(self._of(rows, classes, weights))

    def _of(self, rows: Floats, classes: Ints, weights: Floats) -> "Moments":
        """The sums of these rows alone: means in one pass, then the scatter through BLAS."""
        part = self.blank()
        kernels.class_means(
            rows, classes, weights, part.count, part.present, part.mean, part.prints
        )
        if not self.diagonal and (part.present != part.count[:, None]).any():
            part.pairs = np.zeros((len(self.count), 2, self.width, self.width))
        order, starts = kernels.group_by_class(classes, len(self.count))
        tile = max(_LEAST_ROWS, _TILE_CELLS // max(1, self.width))
        for k in np.flatnonzero(part.count):
            for start in range(starts[k], starts[k + 1], tile):
                chosen = order[start : min(start + tile, starts[k + 1])]
                centred = kernels.centre(rows, chosen, weights, part.mean[k])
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
        """`pairs`, written out even when there is no gap."""
        if self.pairs is not None:
            return self.pairs
        pairs = np.zeros((len(self.count), 2, self.width, self.width))
        pairs[:, 0] = self.count[:, None, None]
        return pairs

    def add(self, other: "Moments") -> None:
        """Chan's rule: become the sums of both sets of rows."""
        self._combine(other, 1.0, self.count + other.count, self.present + other.present)

    def subtract(self, other: "Moments") -> None:
        """Take out the rows of `other`, or raise `DataError`, perhaps half done."""
        before = precision.Before(self.present, self.mean, self.squares().copy(), other.present > 0)
        count, present = remaining(self.count, other.count), remaining(self.present, other.present)
        precision.check_last_rows(before, other.mean, other.squares(), emptied=present == 0)
        self._combine(other, -1.0, count, present)
        self.clear(present == 0)
        self.prints *= present[:, None] > 0
        precision.settle(self, before)
        if np.allclose(present, count[:, None], rtol=1e-11, atol=0):
            self.present, self.pairs = np.repeat(count[:, None], self.width, axis=1), None

    def _combine(self, other: "Moments", sign: float, count: Floats, present: Floats) -> None:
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
        self.prints += sign * other.prints
        self.noise = np.hypot(self.noise, other.noise)

    def about(self, centre: Floats) -> tuple[Floats, Floats]:
        """`scatter` and `pairs` taken about `centre`, (K, D) or (D,), rather than the means."""
        pairs = self.full_pairs().copy()
        shift = np.where(self.present > 0, self.mean - centre, 0.0)
        across = pairs[:, 1] * shift[:, None, :]
        pairs[:, 1] += pairs[:, 0] * shift[:, :, None]
        return self.scatter + across.swapaxes(1, 2) + pairs[:, 1] * shift[:, None, :], pairs

    def clear(self, flat: Flags) -> None:
        """Wipe the rounding that is left in columns known to have no spread, given as (K, D)."""
        kept = ~flat
        self.noise *= kept
        self.scatter *= kept[:, None, :]
        if not self.diagonal:
            self.scatter *= kept[:, :, None]
        if self.powers is not None:
            self.powers *= kept[:, None, :]
        if self.pairs is not None:
            self.pairs[:, 1] *= kept[:, :, None]
            there = self.present > 0
            self.pairs *= (there[:, :, None] & there[:, None, :])[:, None]

    def scale(self, factor: float) -> None:
        """Multiply every row's weight by `factor`."""
        for name in _BY_CLASS:
            if name != "mean" and (sums := getattr(self, name)) is not None:
                sums *= factor

    def arrange_classes(self, source: Ints) -> None:
        """Class i was class `source[i]`, or is new at -1."""
        for name in _BY_CLASS:
            if getattr(self, name) is not None:
                setattr(self, name, pick(getattr(self, name), source, 0))

    def arrange_columns(self, source: Ints, *, gaps: bool = False) -> None:
        """Column i was column `source[i]`. One that is new held `gaps` so far, or else zeros."""
        new = source < 0
        gaps_appear = gaps and new.any() and self.count.any()
        if not self.diagonal and (self.pairs is not None or gaps_appear):
            self.pairs = pick(self.full_pairs(), source, 2, 3)
        self.scatter = pick(self.scatter, source, *((2,) if self.diagonal else (1, 2)))
        self.prints = pick(self.prints, source, 2)
        self.powers = None if self.powers is None else pick(self.powers, source, 2)
        self.present, self.mean, self.noise = (
            pick(sums, source, 1) for sums in (self.present, self.mean, self.noise)
        )
        if not gaps:
            self.present[:, new] = self.count[:, None]
            if self.pairs is not None:
                both = np.minimum(self.present[:, :, None], self.present[:, None, :])
                self.pairs[:, 0] = np.where(new[:, None] | new, both, self.pairs[:, 0])

    def state(self) -> State:
        """The arrays to save. `pairs` is empty where there is no gap."""
        return {
            "count": self.count,
            "present": self.present,
            "mean": self.mean,
            "scatter": self.squares() if self.diagonal else pack(self.scatter),
            "pairs": np.zeros((0, 2, self.width, self.width)) if self.pairs is None else self.pairs,
            "prints": self.prints,
            "noise": self.noise,
        } | ({} if self.powers is None else {"powers": self.powers})

    def restore(self, state: State) -> None:
        """Take back a `state` of this shape; any other raises `ValueError`."""
        for name in ("count", "present", "mean", "prints", "noise", "powers"):
            if getattr(self, name) is not None:
                setattr(self, name, state[name].reshape(getattr(self, name).shape))
        scatter = state["scatter"] if self.diagonal else unpack(state["scatter"], self.width)
        self.scatter = scatter.reshape(self.scatter.shape)
        shape = (len(self.count), 2, self.width, self.width)
        self.pairs = state["pairs"].reshape(shape) if state["pairs"].size else None
        if (self.present < 0).any() or (self.count < 0).any() or (self.squares() < 0).any():
            raise ValueError("a count or a variance is negative")
