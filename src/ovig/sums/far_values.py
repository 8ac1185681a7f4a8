"""Which values of a column lie so far from the rest that they must be summed apart.

A value of 999999 among values near 1 rounds their squares away, and subtracting it later cannot
bring those digits back. So values are grouped by *octave*, which is their sign and their power of
two. The octaves that are near the bulk of a column form its *core*. Each other octave gets an extra
column, in which all other rows have a gap. When its last value is unlearned that column is simply
dropped, and the core has lost nothing.

Saved models depend on how an octave is numbered, but not on which octaves are called far.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, find, sum_by
from ovig.kernels.moment_loops import add_powers
from ovig.sums.base import Layout
from ovig.sums.fields import CLASS, NUMBER, Indices
from ovig.sums.moments import Moments

KEYS_PER_COLUMN = 8192
"""The *key* of an octave in column j is (j + ½) times this, plus the octave's number."""
MOST_APART = 128
"""The most extra columns. Past it, the columns with the most far octaves are summed whole."""

# A value is far if it is more than this many deviations, times the fourth root of the core's
# weight, from the core's mean. Unlearning any nearer one leaves an error of about 32**4 * 1e-16 in
# the fourth powers, which suffer most.
_REACH = 32
# A column that has had only one value so far has no deviation, so it reaches this many octaves.
_OCTAVES_OF_A_CONSTANT = 5
# The core grows from the octave that holds this quantile of the values' sizes. It is low, because
# outliers are nearly always large, but not 0, because values near zero are spread thinly.
_SEED_QUANTILE = 0.25
# Added to a float's exponent, it makes even the smallest one positive.
_EXPONENT_OFFSET = 1100


def octaves(values: Floats) -> Ints:
    """Number each value's octave, so that the numbers rise with the values. Zero has number 0."""
    numbers: Ints = np.sign(values).astype(np.int64) * (np.frexp(values)[1] + _EXPONENT_OFFSET)
    return numbers


def _keys(columns: Ints, values: Floats) -> Ints:
    """Return the key of each value's octave, given its column."""
    return columns * KEYS_PER_COLUMN + KEYS_PER_COLUMN // 2 + octaves(values)


def _split_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Return the column and the octave's number that each key stands for."""
    return keys // KEYS_PER_COLUMN, keys % KEYS_PER_COLUMN - KEYS_PER_COLUMN // 2


class ValueGroups(NamedTuple):
    """Sets of values, each from one column, with their weight, mean and centred sum of squares."""

    keys: Ints
    """The key of the octave that each group's mean lies in."""
    weights: Floats
    means: Floats
    squares: Floats
    mixed: Flags
    """Whether a group may span several octaves. Such a group can only be part of the core."""

    @classmethod
    def of_cells(cls, rows: Floats, weights: Floats, chosen: Flags) -> "ValueGroups":
        """Group the `chosen` values of these rows by column and octave."""
        t, j = np.divmod(np.flatnonzero(chosen), rows.shape[1])
        values, weights = rows[t, j], weights[t]
        keys, places = np.unique(_keys(j, values), return_inverse=True)
        totals = _pool_groups(places, len(keys), weights, values, np.zeros(len(values)))
        return cls(keys, *totals, np.zeros(len(keys), bool))

    @classmethod
    def joined(cls, parts: Sequence["ValueGroups"]) -> "ValueGroups":
        """Return the groups of all the parts that have any weight."""
        arrays = [np.concatenate(field) for field in zip(*parts, strict=True)]
        return cls(*(array[arrays[1] > 0] for array in arrays))


def _pool_groups(
    places: Ints, size: int, weights: Floats, means: Floats, squares: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the weight, mean and squares at each of `size` places, pooling the groups there.

    Group i has `weights[i]`, `means[i]` and the centred `squares[i]`, and goes to `places[i]`.
    """
    total = sum_by(places, weights, size)
    mean = sum_by(places, weights * means, size) / np.where(total > 0, total, 1)
    return total, mean, sum_by(places, squares + weights * (means - mean[places]) ** 2, size)


def choose_far(groups: ValueGroups, width: int) -> tuple[Ints, Floats]:
    """Return the rising keys of the octaves to sum apart, and the fences of the `width` columns.

    The fences are (2, width), the low and then the high ones. A later value between them is sure to
    belong to the core.
    """
    columns, octave = _split_keys(groups.keys)
    core = _seeds(groups, width)
    # The core takes in the octaves within its reach, which widens its reach, until none is added.
    while True:
        held = groups.weights * core, groups.means, groups.squares * core
        weight, mean, squares = _pool_groups(columns, width, *held)
        deviation = np.sqrt(squares / np.where(weight > 0, weight, 1))
        constant = deviation <= 1e-12 * np.abs(mean)
        reach = np.where(constant, 1e-12 * np.abs(mean), _REACH * deviation)
        reach *= np.maximum(weight, 1) ** 0.25
        fences = np.array([mean - reach, mean + reach])
        low, high = octaves(fences)[:, columns]
        near = (low <= octave) & (octave <= high)
        candidates = constant[columns] & ~core
        if candidates.any():
            near |= candidates & _near_a_constant(columns, np.abs(octave), candidates, mean)
        if not (near & ~core).any():
            break
        core |= near
    far = np.unique(groups.keys[~core])
    if len(far) > MOST_APART:
        sizes = np.bincount(far // KEYS_PER_COLUMN, minlength=width)
        order = np.argsort(sizes, kind="stable")
        given_up = order[sizes[order].cumsum() > MOST_APART]
        return choose_far(groups._replace(mixed=groups.mixed | np.isin(columns, given_up)), width)
    fences[:, weight == 0] = np.inf
    return far, fences


def _seeds(groups: ValueGroups, width: int) -> Flags:
    """Return which groups each column's core starts to grow from."""
    columns, octave = _split_keys(groups.keys)
    order = np.lexsort((groups.keys, np.abs(octave), columns))
    shares = groups.weights / sum_by(columns, groups.weights, width)[columns]
    # Each column's shares add up to 1, so one running sum serves them all.
    filled = np.unique(columns)
    firsts = np.searchsorted(shares[order].cumsum(), np.arange(len(filled)) + _SEED_QUANTILE)
    unmixed = ~np.isin(columns, columns[groups.mixed])
    return groups.mixed | (unmixed & np.isin(groups.keys, groups.keys[order[firsts]]))


def _near_a_constant(columns: Ints, sizes: Ints, candidates: Flags, constants: Floats) -> Flags:
    """Return which groups are near their column's core, if that has had only one value.

    Zero is near any constant, and a constant zero is near the smallest of the `candidates`. `sizes`
    has the absolute number of each group's octave, and `constants` has each column's value.
    """
    smallest = np.full(len(constants), KEYS_PER_COLUMN)
    np.minimum.at(smallest, columns[candidates], sizes[candidates])
    own = np.where(constants == 0, smallest, np.abs(octaves(constants)))[columns]
    near: Flags = (sizes == 0) | (np.abs(sizes - own) <= _OCTAVES_OF_A_CONSTANT)
    return near


class SplitMoments(NamedTuple):
    """Moments of a table's columns, followed by one extra column for each far octave."""

    keys: Ints
    """The rising keys of the far octaves."""
    moments: Moments

    @property
    def width(self) -> int:
        """The number of the table's own columns."""
        return self.moments.width - len(self.keys)

    @property
    def owners(self) -> Ints:
        """For each column of `moments`, the column of the table that its values come from."""
        return np.append(np.arange(self.width), self.keys // KEYS_PER_COLUMN)

    def groups(self) -> ValueGroups:
        """Return one group for each column of `moments`, with all classes together."""
        sums = self.moments
        places = np.tile(np.arange(sums.width), len(sums.count))
        flat = (array.reshape(-1) for array in (sums.present, sums.mean, sums.squares()))
        weights, means, squares = _pool_groups(places, sums.width, *flat)
        keys = _keys(self.owners, means)
        keys[self.width :] = self.keys
        # No row of weight 1 can lie further from the mean than this.
        radius = np.sqrt(np.maximum(squares, 0) / np.clip(weights, 1e-300, 1))
        mixed = (octaves(means - radius) != octaves(means + radius)) & (radius > 1e-12 * abs(means))
        mixed[self.width :] = False
        return ValueGroups(keys, weights, means, np.maximum(squares, 0), mixed)

    def split_rows(self, rows: Floats) -> Floats:
        """Return the rows with each far value moved to its extra column."""
        wide = np.hstack([rows, np.full((len(rows), len(self.keys)), np.nan)])
        for j in np.unique(self.keys // KEYS_PER_COLUMN).tolist():
            filled = np.flatnonzero(~np.isnan(rows[:, j]))
            places = find(self.keys, _keys(np.array(j), rows[filled, j]))
            far = filled[places >= 0]
            wide[far, self.width + places[places >= 0]], wide[far, j] = rows[far, j], np.nan
        return wide

    def regrouped(self, keys: Ints) -> "SplitMoments":
        """Return new sums of the same rows, in which exactly these octaves are kept apart.

        `keys` are the octaves' keys, in ascending order.
        """
        groups, width = self.groups(), self.width
        places = np.where(groups.mixed, -1, find(keys, groups.keys))
        targets = np.where(places < 0, self.owners, width + places)
        layout = _split_layout(self.moments.layout, width, keys)
        return SplitMoments(keys, _merge_columns(self.moments, targets, layout))

    def reindexed(self, layout: Layout, indices: Indices) -> "SplitMoments":
        """Rearrange `moments` in place, as `Memory.reindex` does, and return it with new keys."""
        keys, own = self.keys, {axis: indices[axis] for axis in (CLASS,) if axis in indices}
        if NUMBER in indices:
            new, old = np.nonzero(indices[NUMBER][:, None] == keys // KEYS_PER_COLUMN)
            keys = new * KEYS_PER_COLUMN + keys[old] % KEYS_PER_COLUMN
            own[NUMBER] = np.append(indices[NUMBER], self.width + old)
        self.moments.reindex(_split_layout(layout, len(layout.columns.numbers), keys), own)
        return SplitMoments(keys, self.moments)


def _split_layout(layout: Layout, width: int, keys: Ints) -> Layout:
    """Return the layout's first `width` number columns, and then an extra one for each key.

    An extra column has the name of its owner, which is what an error should show.
    """
    names = layout.columns.numbers[:width]
    numbers = (*names, *(names[j] for j in (keys // KEYS_PER_COLUMN).tolist()))
    return replace(layout, columns=replace(layout.columns, numbers=numbers))


def _merge_columns(old: Moments, targets: Ints, layout: Layout) -> Moments:
    """Return moments whose column `targets[j]` has the values of `old`'s column j.

    Columns that share a target must never both have a value in one row.
    """
    new, order = old.empty_like(layout), np.argsort(targets, kind="stable")
    used, starts = np.unique(targets[order], return_index=True)

    def summed(array: Floats, *axes: int) -> Floats:
        for axis in axes:
            array = np.moveaxis(array, axis, -1)
            total = np.zeros((*array.shape[:-1], new.width))
            total[..., used] = np.add.reduceat(array[..., order], starts, axis=-1)
            array = np.moveaxis(total, -1, axis)
        return np.ascontiguousarray(array)

    new.count, new.present = old.count.copy(), summed(old.present, 1)
    shares = old.present / np.where(new.present > 0, new.present, 1)[:, targets]
    new.mean = summed(shares * old.mean, 1)
    centre = np.ascontiguousarray(new.mean[:, targets])
    shift = np.where(old.present > 0, old.mean - centre, 0.0)
    if old.diagonal:
        new.scatter = summed(old.scatter + (old.present * shift**2)[:, None], 2)
    else:
        scatter, pairs = old.about(centre)
        new.scatter, new.pairs = summed(scatter, 1, 2), summed(pairs, 2, 3)
    if old.powers is not None:
        powers = np.zeros_like(old.powers)
        add_powers(powers, 1.0, old.present, old.squares().copy(), old.powers, shift)
        new.powers = summed(powers, 2)
    new.fingerprints, new.rounding = summed(old.fingerprints, 2), summed(old.rounding, 1)
    return new
