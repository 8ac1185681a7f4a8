"""Class means at several half-lives, each measured by the covariance of its own recent misses.

The arrays are those of `learners.recent.RecentMeans`. A miss is a row less the mean that its class
had before it, so a mean that lags or jitters gets a wide covariance by itself.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import inlined, kernel
from ovig.kernels.whitening import distances, factor_precision, whiten

MEMORY = 1024.0
"""The half-life of overall variances and of covariances, which need more rows than a mean does."""
TAILS = 5.0
"""The degrees of freedom of a class's Student-t over all columns."""
FARTHEST = 30.0
"""Values are pulled in to this many deviations, so that one wild cell is soon forgotten."""
RIDGE = 1e-3
"""The share of a column's overall variance that is added to its variance within the classes."""
POOLED_ROWS, POOLED_SHARE = 4.0, 0.05
"""How far a class's own variance in a column leans towards that of all classes."""

HALF_LIFE, GAIN, BY_COLUMN = range(3)
"""The cells of a track."""
WEIGHT, CENTRE, VARIANCE, ORIGIN = range(4)
"""The rows of `overall`. The origin is the centre as it was when the factors were made."""
NOW, DUE = range(2)
"""The cells of `clock`: the rows learned, and the row at which to factor again."""

_KEEP = 0.5 ** (1 / MEMORY)
# Fading stops short of the numbers that processors are slow on.
_FAINT = 1e-140
# A variance below this share of the squared mean is rounding.
_FLAT = 1e-28


@inlined
def _flushed(value: float, least: float) -> float:
    return value if abs(value) > least else 0.0


@inlined
def _varies(overall: Floats, j: int) -> bool:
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
    """One class's log likelihood with its own variances: a Student-t of 4 degrees a column."""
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
def _move_mean(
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
    """Learn a row, from which `level` has been taken, into its class on one track."""
    miss = np.zeros(len(row))
    for j in range(len(row)):
        misses[j] = _flushed(misses[j] * _KEEP, _FAINT)
        if held[j] > 0:
            # A weight of zero would mean that there is no mean.
            held[j] = max(held[j] * fade, _FAINT)
            if known[j] > 0:
                miss[j] = row[j] - mean[j]
                misses[j] += weight
        squares[j] = _flushed(squares[j] * fade, _FAINT**2)
        if known[j] > 0:
            held[j] += weight
            share = weight / held[j]
            mean[j] = _flushed(mean[j] + share * (row[j] - mean[j]), _FAINT)
            squares[j] += weight * (1 - share) * miss[j] ** 2
            level[j] = _flushed(level[j] + gain * (1 - share) * miss[j], _FAINT)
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
    """Each column's deviation within the classes, or 0 if it is constant. Counts the others."""
    for j in range(len(scatter)):
        for i in range(len(misses)):
            scatter[j, i] = _flushed(scatter[j, i], _FAINT**2)
    varying = 0
    for j in range(len(misses)):
        # The overall variance is worth one row, which is all there is at first.
        variance = overall[VARIANCE, j]
        within = (scatter[min(j, len(scatter) - 1), j] + variance) / (misses[j] + 1)
        deviations[j] = np.sqrt(within + RIDGE * variance) if _varies(overall, j) else 0.0
        varying += _varies(overall, j)
    return varying


@kernel
def follow_means(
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
    """Write log likelihoods to `evidence`. If `classes` are given, each row is then learned.

    `evidence` is (rows, experts, K): one expert for each track, and a second if it goes by column.
    """
    count, width = means.shape[1:]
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
            columns = distances(point, known, factors[h], whitened[h], scores)
            for k in range(count):
                scores[k] = -(TAILS + columns) / 2 * np.log1p(min(scores[k], 1e300) / TAILS)
            expert += 1
            if tracks[h, BY_COLUMN]:
                for k in range(count):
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
                overall[CENTRE, j] = _flushed(overall[CENTRE, j] + share * step, _FAINT)
                variance = (1 - share) * (overall[VARIANCE, j] + share * step**2)
                overall[VARIANCE, j] = _flushed(variance, _FAINT**2)
        for h in range(len(tracks)):
            fade = 0.5 ** ((clock[NOW] - last_seen[y]) / tracks[h, HALF_LIFE])
            sums = (levels[h], present[h, y], means[h, y], squares[h, y], misses[h], scatters[h])
            _move_mean(levelled[h], known, weight, fade, tracks[h, GAIN], *sums)
            whiten(means[h, y], present[h, y], origin, factors[h], whitened[h, y])
        last_seen[y] = clock[NOW]

        if clock[NOW] >= clock[DUE]:
            varying = 0
            for j in range(width):
                origin[j] = overall[CENTRE, j]
            for h in range(len(tracks)):
                varying = _set_deviations(scatters[h], misses[h], overall, deviations[h])
                factor_precision(scatters[h], misses[h], deviations[h], factors[h])
                for k in range(count):
                    whiten(means[h, k], present[h, k], origin, factors[h], whitened[h, k])
            # A full factor takes about D rows' work, so it is made once in D rows.
            pause = max(32, varying if factors.shape[1] > 1 else 0)
            clock[DUE] = clock[NOW] + min(clock[NOW] / 8, pause)
