"""Moments from which any row can be taken out again, even an outlier or a rounded copy."""

from contextlib import suppress
from typing import Any, Self

import numpy as np

from ovig.arrays import Arrays, Floats, Ints, is_close_in_float32, nest, unnest
from ovig.errors import DataError
from ovig.kernels.rows import screen
from ovig.kernels.threads import map_threads, slices
from ovig.sums.base import Layout
from ovig.sums.far_values import MOST_APART, SPAN, Apart, Groups, choose_far
from ovig.sums.fields import NUMBER, Indices, dense
from ovig.sums.moments import DiagonalMoments, Moments

# Rows outside the fences are examined this many at first, since they usually widen the fences.
_FIRST_ROWS = 128
_SCREENED_CELLS = 2**21
# From this many rows it is quicker to sum them once and add that sum twice.
_MANY_ROWS = 2048
# Keeping values apart takes three times the scatter's memory, which larger scatters cannot spare.
_LARGEST_SCATTER = 2**23
_NONE = np.zeros(0, np.int64)


class ErasableMoments(Moments):
    """The fields are always the moments of all the rows, and are what a predictor reads.

    While some values are far from the rest of their columns, the same rows are also summed with
    those values `apart` (see `far_values`). A subtraction is then done there, where it costs no
    digits, and the fields are worked out again from the result.
    """

    in_float32: Floats = dense(NUMBER)
    """The weight of each column's values that a float32 holds exactly."""

    def __init__(self, layout: Layout | None = None, **options: Any) -> None:
        super().__init__(layout, **options)
        self.apart: Apart | None = None
        self.erasable = True
        """False for sums that will never be subtracted from, which then skip all of this."""
        self._fences: Floats | None = None
        self._chosen_at = 0.0
        """The total weight when the far values were last chosen."""
        self._following = False

    def copy(self) -> Self:
        twin = super().copy()
        twin.apart = self.apart and self.apart._replace(moments=self.apart.moments.copy())
        return twin

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self.apart.moments.nbytes if self.apart else 0)

    def _as_apart(self) -> Apart:
        return self.apart or Apart(_NONE, self)

    def _choose(self, *coming: Groups) -> None:
        """Decide afresh which values to keep apart, among those held and those to come."""
        held = self._as_apart()
        groups = Groups.joined([held.groups(), *coming])
        keys, self._fences = choose_far(groups, self.width)
        self._chosen_at = float(self.count.sum())
        if self.scatter.size > _LARGEST_SCATTER or not len(keys):
            self.apart = None
        elif not np.array_equal(keys, held.keys):
            self.apart = held.regrouped(keys)

    def add_rows(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        if not (self.erasable and self.width):
            super().add_rows(rows, classes, weights)
        elif self._following:
            self._screen(rows, weights, self.in_float32)
            self._add_everywhere(rows, classes, weights)
        elif self._screen(rows, weights, self.in_float32):
            self._add_with_strangers(rows, classes, weights)
        elif self.apart is None:
            super().add_rows(rows, classes, weights)
        else:
            self._add_near(rows, classes, weights)
            # What looked far beside a few early rows often turns out to be ordinary.
            if len(rows) > 1 or self.count.sum() > 2 * self._chosen_at:
                self._choose()

    def _screen(self, rows: Floats, weights: Floats, in_float32: Floats) -> bool:
        """Return whether a value lies outside the fences, and count those that fit a float32."""
        if (fences := self._fences) is None:
            fences = np.full((2, self.width), np.inf)
        if rows.size <= _SCREENED_CELLS:
            return screen(rows, weights, fences, in_float32)

        def screened(part: slice) -> tuple[bool, Floats]:
            own = np.zeros(self.width)
            return screen(rows[part], weights[part], fences, own), own

        found = [*map_threads(screened, slices(len(rows), _SCREENED_CELLS // self.width))]
        in_float32 += sum(own for _, own in found)
        return any(outside for outside, _ in found)

    def _add_with_strangers(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        """Learn rows of which some lie outside the fences, choosing the far values on the way."""
        size = _FIRST_ROWS
        while True:
            first = rows[:size], classes[:size], weights[:size]
            self._choose(Groups.of_rows(rows[:size], weights[:size]))
            self._add_everywhere(*first)
            rows, classes, weights, size = rows[size:], classes[size:], weights[size:], 8 * size
            if not len(rows):
                return
            assert self._fences is not None
            if not self._screen(rows, weights, np.zeros(self.width)):
                break
            outside = ((rows < self._fences[0]) | (rows > self._fences[1])).any(axis=1)
            self._add_near(rows[~outside], classes[~outside], weights[~outside])
            rows, classes, weights = rows[outside], classes[outside], weights[outside]
        self._add_near(rows, classes, weights)
        if self.apart:
            self._choose()

    def _add_everywhere(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        super().add_rows(rows, classes, weights)
        if self.apart:
            self.apart.moments.add_rows(self.apart.spread(rows), classes, weights)

    def _add_near(self, rows: Floats, classes: Ints, weights: Floats) -> None:
        """Learn rows that all lie inside the fences."""
        if self.apart is None or len(rows) < _MANY_ROWS:
            self._add_everywhere(rows, classes, weights)
            return
        (part := self.blank()).add_rows(rows, classes, weights)
        self.absorb(part)
        self.apart.moments.absorb(Apart(_NONE, part).regrouped(self.apart.keys).moments)

    def add(self, other: Self) -> None:
        if self.erasable and self.width:
            theirs = other._as_apart()
            self._choose(theirs.groups())
            if self.apart:
                self.apart.moments.absorb(theirs.regrouped(self.apart.keys).moments)
        self.absorb(other)
        self.in_float32 += other.in_float32

    def subtract(self, other: Self, slack: float = 0) -> None:
        rest = None
        # Another model may have summed with its core what this one keeps apart. The whole sums
        # are then the only way, and they refuse if too few digits would be left.
        with suppress(DataError):
            if self.apart:
                (sums := self.apart.moments.copy()).judged_columns = self.width
                sums.subtract(other._as_apart().regrouped(self.apart.keys).moments, slack)
                rest = Apart(self.apart.keys, sums)
        if rest is None:
            super().subtract(other, slack)
        else:
            whole = rest.regrouped(_NONE).moments
            for name in Moments.fields:
                setattr(self, name, getattr(whole, name))
            self.drop_needless_pairs(slack)
        # The subtraction may have left only far values, some of which now become the core.
        self.apart, self._fences = rest, None
        if rest:
            self._choose()
        left, held = self.in_float32 - other.in_float32, self.present.sum(axis=0)
        self.in_float32 = np.where(
            left > 1e-11 * other.in_float32 + slack, np.minimum(left, held), 0
        )

    def follow(self, whole: Self) -> None:
        self._following = True
        self.apart = whole.apart and Apart(_NONE, self).regrouped(whole.apart.keys)

    def as_learned(self, numbers: Floats, classes: Ints) -> None:
        """Round to float32 in columns that held nothing else, and make constants exact."""
        narrow = self.in_float32 >= self.present.sum(axis=0) * (1 - 1e-11)
        with np.errstate(over="ignore"):
            rounded = numbers.astype(np.float32).astype(np.float64)
        np.copyto(numbers, rounded, where=narrow & is_close_in_float32(numbers, rounded))
        held = self._as_apart()
        sums, owners = held.moments, held.owners
        constants = np.where((sums.squares() == 0) & (sums.present > 0), sums.mean, np.nan)[classes]
        t, j = np.nonzero(is_close_in_float32(numbers[:, owners], constants))
        numbers[t, owners[j]] = constants[t, j]

    def scale(self, factor: float) -> None:
        """Only a half-life scales the sums, and a model that has one cannot unlearn."""
        super().scale(factor)
        self.apart, self.erasable = None, False

    def reindex(self, layout: Layout, indices: Indices) -> None:
        super().reindex(layout, indices)
        self.apart, self._fences = self.apart and self.apart.reindexed(layout, indices), None
        if NUMBER in indices:  # A new column has held gaps or zeros so far.
            new = indices[NUMBER] < 0
            self.in_float32[new] = self.present.sum(axis=0)[new]

    def arrays(self) -> Arrays:
        if self.apart is None:
            return super().arrays()
        apart = self.apart.moments.arrays() | {"keys": self.apart.keys}
        return super().arrays() | nest("apart", apart)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self.apart = self._fences = None
        if saved := unnest("apart", arrays):
            keys = saved["keys"].astype(np.int64).reshape(-1)
            in_range = (np.diff(keys, prepend=-1, append=self.width * SPAN) > 0).all()
            if not in_range or len(keys) > MOST_APART:
                raise ValueError("the far values do not fit the columns")
            self.apart = Apart(_NONE, self.blank()).regrouped(keys)
            self.apart.moments.restore(saved)


class ErasableDiagonalMoments(ErasableMoments, DiagonalMoments):
    """`ErasableMoments` without the products of different columns."""
