"""Class means with one scatter for all classes: what wide rows can afford."""

import numpy as np

from ovig.arrays import Floats, Ints, Matrix, State, nest, pick, unnest
from ovig.kernels.moments import class_means
from ovig.statistics import precision
from ovig.statistics.moments import Moments
from ovig.statistics.weights import remaining


class PooledMoments:
    """`count`, `present` and `mean` are as in `Moments`; `total` takes all rows as one class."""

    def __init__(self, classes: int = 0, width: int = 0) -> None:
        self.count = np.zeros(classes)
        self.present = np.zeros((classes, width))
        self.mean = np.zeros((classes, width))
        self.total = Moments(1, width)

    @classmethod
    def of(cls, moments: "Moments | PooledMoments") -> "PooledMoments":
        """What the same rows would have given, had they been pooled from the start."""
        if isinstance(moments, PooledMoments):
            return moments
        pooled = cls(0, moments.width)
        pooled.count, pooled.present, pooled.mean = moments.count, moments.present, moments.mean
        for k in np.flatnonzero(moments.count):
            one = Moments(1, moments.width)
            for name in ("count", "present", "mean", "scatter", "pairs", "prints", "noise"):
                if getattr(moments, name) is not None:
                    setattr(one, name, getattr(moments, name)[k : k + 1])
            pooled.total.add(one)
        return pooled

    def within(self) -> Floats:
        """(D, D) the scatter about the class means, where a gap counts as the overall mean."""
        offsets = (self.mean - self.total.mean) * self.present
        offsets /= np.sqrt(np.where(self.count > 0, self.count, 1))[:, None]
        within: Floats = self.total.scatter[0] - offsets.T @ offsets
        return within

    def folded(self, fold: Matrix) -> "PooledMoments":
        """The sums of `rows @ fold`, where a gap counts as zero."""
        total, width = self.total, fold.shape[1]
        result = PooledMoments(len(self.count), width)
        if not self.count.any():
            return result
        result.count = self.count
        result.present += self.count[:, None]
        filled = self.present / np.where(self.count > 0, self.count, 1)[:, None]
        result.mean = np.ascontiguousarray((self.mean * filled) @ fold)

        # With its gaps at zero, a column is its centred values plus its mean times a 0/1 flag.
        scatter, mean, rows = total.scatter[0], total.mean[0], total.count[0]
        if total.pairs is not None:
            flags = total.pairs[0, 0] - np.outer(total.present, total.present) / rows
            across = total.pairs[0, 1] * mean
            scatter = scatter + across + across.T + flags * np.outer(mean, mean)
        result.total.count += rows
        result.total.present += rows
        result.total.mean[:] = (total.mean * total.present / rows) @ fold
        result.total.scatter[0] = fold.T @ scatter @ fold
        # Exact while a row has one value in a bucket. Otherwise unlearning only grows warier.
        result.total.prints[0] = total.prints[0] @ fold
        result.total.noise[:] = total.noise @ fold
        return result

    def learn(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        """Add C-ordered rows."""
        met, places = np.unique(classes, return_inverse=True)
        count, prints = np.zeros(len(met)), np.zeros((len(met), 2, rows.shape[1]))
        present, mean = np.zeros((2, len(met), rows.shape[1]))
        class_means(rows, places, weights, count, present, mean, prints)
        self.count[met] += count
        self._move_means(met, mean, present, self.present[met] + present)
        self.total.learn(rows, np.zeros(len(rows), np.int64), weights)

    def _move_means(self, which: Ints | slice, mean: Floats, weight: Floats, sums: Floats) -> None:
        share = np.divide(weight, sums, np.zeros_like(sums), where=sums > 0)
        self.mean[which] = (self.mean[which] + share * (mean - self.mean[which])) * (sums > 0)
        self.present[which] = sums

    def add(self, other: "PooledMoments") -> None:
        self.count = self.count + other.count
        self._move_means(slice(None), other.mean, other.present, self.present + other.present)
        self.total.add(other.total)

    def subtract(self, other: "PooledMoments") -> None:
        self.count = remaining(self.count, other.count)
        left = remaining(self.present, other.present)
        self._move_means(slice(None), other.mean, -other.present, left)
        total = self.total
        before = precision.Before(total.present, total.mean, total.squares().copy(), left > 0)
        total.subtract(other.total)
        # The total knows its constant columns exactly, whatever rounding the means have kept.
        self.mean = np.where((total.squares() == 0) & (left > 0), total.mean, self.mean)
        precision.check_spread(self.within(), before.slack()[0])

    def scale(self, factor: float) -> None:
        self.count *= factor
        self.present *= factor
        self.total.scale(factor)

    def arrange_classes(self, source: Ints) -> None:
        self.count, self.present, self.mean = (
            pick(sums, source, 0) for sums in (self.count, self.present, self.mean)
        )

    def arrange_columns(self, source: Ints, *, gaps: bool) -> None:
        self.present, self.mean = pick(self.present, source, 1), pick(self.mean, source, 1)
        if not gaps:
            self.present[:, source < 0] = self.count[:, None]
        self.total.arrange_columns(source, gaps=gaps)

    def state(self) -> State:
        own = {"count": self.count, "present": self.present, "mean": self.mean}
        return own | nest("total", self.total.state())

    def restore(self, state: State) -> None:
        """Take back a `state` of this shape; any other raises `ValueError`."""
        for name in ("count", "present", "mean"):
            setattr(self, name, state[name].reshape(getattr(self, name).shape))
        self.total.restore(unnest("total", state))
