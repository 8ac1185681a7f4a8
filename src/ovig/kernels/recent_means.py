"""The `adaptive` model's class means, at several half-lives.

A *track* is one set of class means, with its own half-life. A *miss* is a row less the mean that
its class had before it. Each track measures distance by the covariance of its own recent misses, so
a mean that lags or jitters gets a wide covariance by itself. A track may also have a *level*: an
offset that all classes share, as from a drifting sensor, which is taken off each row first.

In the helpers, arrays are (D,) for D columns unless they are described, and `known` is 1 where the
row has a value and 0 at a gap. `held` is one class's entry of `present`.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import inlined, kernel
from ovig.kernels.whitening import factor_precision, squared_distances, whiten

MEMORY = 1024.0
"""The half-life of overall variances and of covariances, which need more rows than a mean does."""
TAILS = 5.0
"""The degrees of freedom of a class's Student-t over all columns."""
FARTHEST = 30.0
"""Values are clipped to this many deviations, so that one outlier is soon forgotten."""
RIDGE = 1e-3
"""The share of a column's overall variance that is added to its variance within the classes."""
POOLED_ROWS, POOLED_SHARE = 4.0, 0.05
"""A class's variance in a column starts with so many rows of the pooled variance, and always has
this share of it."""

HALF_LIFE, GAIN, BY_COLUMN = range(3)
"""The columns of `tracks`: the half-life of the means, the share of each miss that moves the
level, and whether the track has a second expert that scores column by column."""
WEIGHT, CENTRE, VARIANCE, ORIGIN = range(4)
"""The rows of `overall`: each column's faded weight, mean and variance over all classes, and that
mean as it was when the factors were last made."""
NOW, DUE = range(2)
"""The entries of `clock`: the rows learned, and the row at which to make the factors again."""

# What each row leaves of the sums whose half-life is `MEMORY`.
_KEEP = 0.5 ** (1 / MEMORY)
# Fading stops at this size, short of the slow subnormal numbers.
_FAINT = 1e-140
# A variance below this share of the squared mean is rounding.
_FLAT = 1e-28


@inlined
def _zero_if_tiny(value: float, least: float) -> float:
    return value if abs(value) > least else 0.0


@inlined
def _varies(overall: Floats, j: int) -> bool:
    """Return whether column j has varied by more than rounding."""
    return bool(overall[VARIANCE, j] > _FLAT * overall[CENTRE, j] ** 2)


@kernel
def _column_score(
    row: Floats,
    known: Floats,
    origin: Floats,
    deviations: Floats,
    held: Floats,
    mean: Floats,
    squares: Floats,
) -> float:
    """Return a row's log likelihood in one class, up to a constant, with independent columns.

    Each column is a Student-t of 4 degrees of freedom with the class's own variance. Where the
    class has had no value, its mean is taken to be `origin`.

    `deviations` are pooled over the classes, and are 0 for a constant column. `held`, `mean` and
    `squares` are the class's weight, mean and centred sum of squares in each column.
    """
    logs, product = 0.0, 1.0
    for j in range(len(row)):
        if known[j] > 0 and deviations[j] > 0:
            unit = 1 / deviations[j] ** 2
            own = (min(squares[j] * unit, 1e30) + POOLED_ROWS) / (held[j] + POOLED_ROWS)
            variance = own + POOLED_SHARE * (1 - own)
            miss = row[j] - (mean[j] if held[j] > 0 else origin[j])
            product *= variance * (1 + min(miss**2 * unit / (2 * variance), 1e12)) ** 5
            # One logarithm serves many columns.
            if not 1e-200 < product < 1e200:
                logs, product = logs + np.log(product), 1.0
    return float(-0.5 * (logs + np.log(product)))


@kernel
def _learn_row(
    row: Floats,
    known: Floats,
    weight: float,
    fade: float,
    gain: float,
    level: Floats,
    held: Floats,
    mean: Floats,
    squares: Floats,
    misses: Floats,
    scatter: Floats,
) -> None:
    """Learn a row, less its level, into its class on one track.

    The class's sums are first multiplied by `fade`. The arrays from `level` on are updated in
    place. `scatter` is (D, D), or (1, D) for only its diagonal.

    `known` is positive where the row has a value. `held` is the weight behind each column's `mean`,
    and `squares` is the centred sum of squares. `gain` is the rate at which `level` follows the
    row's difference from that mean. `scatter` sums the products of those differences, and `misses`
    their weights.
    """
    miss = np.zeros(len(row))
    for j in range(len(row)):
        misses[j] = _zero_if_tiny(misses[j] * _KEEP, _FAINT)
        if held[j] > 0:
            # A weight of zero would mean that there is no mean.
            held[j] = max(held[j] * fade, _FAINT)
            if known[j] > 0:
                miss[j] = row[j] - mean[j]
                misses[j] += weight
        squares[j] = _zero_if_tiny(squares[j] * fade, _FAINT**2)
        if known[j] > 0:
            held[j] += weight
            share = weight / held[j]
            mean[j] = _zero_if_tiny(mean[j] + share * (row[j] - mean[j]), _FAINT)
            squares[j] += weight * (1 - share) * miss[j] ** 2
            level[j] = _zero_if_tiny(level[j] + gain * (1 - share) * miss[j], _FAINT)
    if len(scatter) == 1:
        for i in range(len(row)):
            scatter[0, i] = scatter[0, i] * _KEEP + weight * miss[i] ** 2
        return
    for j in range(len(row)):
        pull = weight * miss[j]
        for i in range(len(row)):
            scatter[j, i] = scatter[j, i] * _KEEP + pull * miss[i]


@kernel
def _set_deviations(scatter: Floats, misses: Floats, overall: Floats, deviations: Floats) -> int:
    """Write each column's deviation within the classes to `deviations`, or 0 if it is constant.

    Return how many columns vary. Entries of `scatter` that have faded to almost nothing are zeroed.

    `scatter` has the faded sums of the misses' products, and `misses` their weight. `overall` is
    (4, D), with the rows that are described at `WEIGHT`.
    """
    for j in range(len(scatter)):
        for i in range(len(misses)):
            scatter[j, i] = _zero_if_tiny(scatter[j, i], _FAINT**2)
    varying = 0
    for j in range(len(misses)):
        # The overall variance is worth one row, which is all there is at first.
        variance = overall[VARIANCE, j]
        within = (scatter[min(j, len(scatter) - 1), j] + variance) / (misses[j] + 1)
        deviations[j] = np.sqrt(within + RIDGE * variance) if _varies(overall, j) else 0.0
        varying += _varies(overall, j)
    return varying


@kernel
def score_and_learn_means(
    rows: Floats,
    classes: Ints,
    weights: Floats,
    evidence: Floats,
    tracks: Floats,
    clock: Floats,
    last_seen: Floats,
    overall: Floats,
    levels: Floats,
    present: Floats,
    means: Floats,
    squares: Floats,
    misses: Floats,
    scatters: Floats,
    deviations: Floats,
    factors: Floats,
    whitened: Floats,
) -> None:
    """Score each row by its distance from the recent means, and then learn it.

    There are T tracks, K classes and D columns. The arrays from `clock` on are the fields of
    `RecentMeans`, and are updated in place.

    rows : (rows, D).
    classes, weights : (rows,), or empty to score without learning.
    evidence : (rows, experts, K), which gets the log likelihoods. Each track is one expert,
        followed by a second if it also scores column by column.
    tracks : (T, 3), the settings of each track.
    clock : (2,), see `NOW`.
    last_seen : (K,), the row number at which each class last came. Its sums are faded up to that
        row.
    overall : (4, D), see `WEIGHT`.
    levels : (T, D).
    present, means, squares : (T, K, D), the faded weight, mean and centred sum of squares of each
        class's values.
    misses : (T, D), the faded weight of the misses.
    scatters : (T, D, D), the faded sums of the misses' products, or (T, 1, D) for only the
        diagonals.
    deviations : (T, D), from `_set_deviations`.
    factors : shaped as `scatters`, from `factor_precision`.
    whitened : (T, K, D), the means as `whiten` gives them.
    """
    class_count, width = means.shape[1:]
    row, known, point = np.empty(width), np.empty(width), np.empty(width)
    levelled, origin = np.empty((len(tracks), width)), overall[ORIGIN]
    for t in range(len(rows)):
        for j in range(width):
            row[j], known[j] = rows[t, j], not np.isnan(rows[t, j])
            if known[j] > 0 and _varies(overall, j):
                reach = FARTHEST * np.sqrt(overall[VARIANCE, j])
                row[j] = min(max(row[j], overall[CENTRE, j] - reach), overall[CENTRE, j] + reach)
        expert = 0
        for h in range(len(tracks)):
            for j in range(width):
                levelled[h, j] = row[j] - levels[h, j]
            whiten(levelled[h], known, origin, factors[h], point)
            scores = evidence[t, expert]
            columns = squared_distances(point, known, factors[h], whitened[h], scores)
            for k in range(class_count):
                scores[k] = -(TAILS + columns) / 2 * np.log1p(min(scores[k], 1e300) / TAILS)
            expert += 1
            if tracks[h, BY_COLUMN]:
                for k in range(class_count):
                    own = (present[h, k], means[h, k], squares[h, k])
                    evidence[t, expert, k] = _column_score(
                        levelled[h], known, origin, deviations[h], *own
                    )
                expert += 1
        if not len(classes):
            continue

        y, weight = classes[t], weights[t]
        clock[NOW] += 1
        for j in range(width):
            if known[j] > 0:
                overall[WEIGHT, j] = overall[WEIGHT, j] * _KEEP + weight
                step, share = row[j] - overall[CENTRE, j], weight / overall[WEIGHT, j]
                overall[CENTRE, j] = _zero_if_tiny(overall[CENTRE, j] + share * step, _FAINT)
                variance = (1 - share) * (overall[VARIANCE, j] + share * step**2)
                overall[VARIANCE, j] = _zero_if_tiny(variance, _FAINT**2)
        for h in range(len(tracks)):
            fade = 0.5 ** ((clock[NOW] - last_seen[y]) / tracks[h, HALF_LIFE])
            sums = (levels[h], present[h, y], means[h, y], squares[h, y], misses[h], scatters[h])
            _learn_row(levelled[h], known, weight, fade, tracks[h, GAIN], *sums)
            whiten(means[h, y], present[h, y], origin, factors[h], whitened[h, y])
        last_seen[y] = clock[NOW]

        if clock[NOW] >= clock[DUE]:
            varying = 0
            for j in range(width):
                origin[j] = overall[CENTRE, j]
            for h in range(len(tracks)):
                varying = _set_deviations(scatters[h], misses[h], overall, deviations[h])
                factor_precision(scatters[h], misses[h], deviations[h], factors[h])
                for k in range(class_count):
                    whiten(means[h, k], present[h, k], origin, factors[h], whitened[h, k])
            # A full factor takes about D rows' work, so it is made once in D rows.
            pause = max(32, varying if factors.shape[1] > 1 else 0)
            clock[DUE] = clock[NOW] + min(clock[NOW] / 8, pause)
