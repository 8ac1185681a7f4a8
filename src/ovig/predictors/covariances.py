"""From sums to class means and covariances, in units of each column's overall spread."""

from dataclasses import dataclass

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.evidence import wishart_evidence
from ovig.kernels.mahalanobis import invert_lower
from ovig.predictors.stored import CLASS, NUMBER, Storable, stored
from ovig.sums.moments import FLAT, Moments
from ovig.sums.pooled import PooledMoments

# The pooled covariance leans towards a round one by this many rows for each column.
_ROUND_ROWS = 1.0
# Keeps the round covariance from vanishing when every column tells the classes apart exactly.
_LEAST_VARIANCE = 1e-6
# How many rows the pooled covariance may be worth to a class; the evidence chooses.
_STRENGTHS = np.power(2.0, np.arange(2, 17), dtype=np.float64)
# Whatever the evidence, this share of a new class's covariance is pooled; the share halves by
# these rows. Without it, a column that happens to be constant in one class outvotes the others.
_POOLED_SHARE = 0.7
_HALVING_ROWS = 100.0
# A correlation is trusted as if this many more rows had shown none.
_DOUBTING_ROWS = 10.0
# From this width LAPACK's triangular inverse is worth importing SciPy for.
_WIDE = 128


@dataclass(eq=False)
class Spread(Storable):
    """The number columns that vary, with their overall means and deviations.

    In *standard units*, a value is measured from its column's `centre`, in `deviation`s.
    """

    used: Ints = stored("used", dtype=np.int64, below=NUMBER, distinct=True)
    """The columns that vary."""
    centre: Floats = stored("used")
    deviation: Floats = stored("used")
    means: Floats = stored(CLASS, "used")
    """The class means in standard units, with 0 where a class has no value."""
    separation: Floats = stored("used")
    """The share of each column's variance that lies between the classes."""
    constants: Floats = stored(NUMBER)
    """For every column, the mean of one class. That is the column's value if it does not vary."""


def likeliest(strengths: Floats, evidence: Floats) -> float:
    """The posterior's geometric mean. Unlike the best rung, rounding cannot make it jump."""
    posterior = np.exp(evidence - evidence.max())
    return float(np.exp(posterior @ np.log(strengths) / posterior.sum()))


def ridge_path(
    scatter: Floats, targets: Floats, penalties: Floats
) -> tuple[Floats, Floats, Floats]:
    """The scatter's eigenvalues; and for each penalty, slopes·targets and slopes·slopes.

    A tridiagonal form costs far less than eigenvectors, and a ridge of any penalty then takes time
    in proportion to the width. Only the lower half of `scatter` is read.
    """
    from scipy.linalg import lapack

    reflectors, diagonal, beside, scales, _ = lapack.dsytrd(scatter, True, 32 * len(scatter))
    turned, work = targets.copy(order="F"), 64 * targets.shape[1]
    turned[1:] = lapack.dormqr("L", "T", reflectors[1:, :-1], scales, targets[1:], work)[0]
    fits, sizes = np.empty((2, len(penalties)))
    for rung, penalty in enumerate(penalties):
        slopes = lapack.dptsv(diagonal + penalty, beside, turned)[2].T
        fits[rung], sizes[rung] = np.vdot(slopes, turned.T), np.vdot(slopes, slopes)
    return np.maximum(lapack.dsterf(diagonal, beside)[0], 0), fits, sizes


def inverse_factors(covariances: Floats) -> Floats:
    """The inverse of the lower Cholesky factor of each of a stack of matrices."""
    factors = np.asarray(np.linalg.cholesky(covariances), float)
    if covariances.shape[-1] < _WIDE:
        return invert_lower(factors)
    from scipy.linalg.lapack import dtrtri

    for factor in factors:
        factor[:] = dtrtri(factor.T, overwrite_c=True)[0].T
    return factors


def overall_spread(moments: Moments | PooledMoments) -> Spread:
    """Standard units make the model blind to each column's unit and offset."""
    present = moments.present
    rows = np.maximum(present.sum(axis=0), 1e-300)
    # Taken about one of the means, so that equal means have no spread at all.
    origin = moments.mean[present.argmax(axis=0), np.arange(present.shape[1])]
    shift = (present * (moments.mean - origin)).sum(axis=0) / rows
    offsets = (moments.mean - origin - shift) * (present > 0)
    between = (present * offsets**2).sum(axis=0)
    if isinstance(moments, Moments):
        total = moments.squares().sum(axis=0) + between
    else:
        total = moments.total.squares()[0]
    centre, deviation = origin + shift, np.sqrt(total / rows)
    used = np.flatnonzero(deviation > FLAT * np.abs(centre) + 1e-150)
    separation = np.minimum(between[used] / total[used], 1)
    means = offsets.take(used, axis=1) / deviation[used]
    return Spread(used, centre[used], deviation[used], means, separation, origin)


def class_covariances(moments: Moments | PooledMoments, spread: Spread) -> Floats:
    """(K, used, used), or (1, used, used) when the classes share one."""
    if not len(spread.used):
        return np.ones((len(moments.count), 0, 0))
    present = moments.present[:, spread.used]
    freedom = np.maximum(present - 1, 0)
    if isinstance(moments, PooledMoments):
        return _pooled(_within(moments, spread), freedom.sum(axis=0))[None]
    scatters = _standard(moments.scatter, spread)
    if moments.pairs is not None:
        scatters = _mend_gaps(scatters, _chosen(moments.pairs[:, 0], spread.used))
    pooled = _pooled(scatters.sum(axis=0), freedom.sum(axis=0))
    most = freedom.max(axis=1)
    if moments.pairs is not None:
        # Where a class has fewer values, the pooled covariance stands in for the missing ones.
        scatters += _outer(np.sqrt(most[:, None] - freedom)) * pooled

    whiten = inverse_factors(pooled[None])[0]
    whitened = whiten @ scatters[most > 0] @ whiten.T
    strength = likeliest(_STRENGTHS, wishart_evidence(whitened, most[most > 0], _STRENGTHS))
    own = (1 - _POOLED_SHARE / (1 + most / _HALVING_ROWS)) / (strength + most)
    scatters *= own[:, None, None]
    scatters += (1 - own * most)[:, None, None] * pooled
    # A class with no value in a column could have its mean wherever other classes have theirs.
    np.einsum("kii->ki", scatters)[:] += (present == 0) * spread.separation
    return scatters


def _outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]


def _chosen(matrices: Floats, used: Ints) -> Floats:
    return matrices if len(used) == matrices.shape[-1] else matrices.take(used, 1).take(used, 2)


def _standard(scatters: Floats, spread: Spread) -> Floats:
    scatters = _chosen(scatters, spread.used) / spread.deviation
    scatters /= spread.deviation[:, None]
    return scatters


def _within(moments: PooledMoments, spread: Spread) -> Floats:
    """The scatter about the class means, in standard units."""
    total, present = moments.total, moments.present[:, spread.used]
    within: Floats = _standard(moments.within()[None], spread)[0]
    if total.pairs is None:
        return within
    # The total counts a gap as the overall mean, which widens the classes: narrow them again.
    exact = present.sum(axis=0) * (1 - spread.separation)
    within *= _outer(np.sqrt(exact / np.maximum(within.diagonal(), exact + 1e-300)))
    mended: Floats = _mend_gaps(within[None], _chosen(total.pairs[:, 0], spread.used))[0]
    return mended


def _mend_gaps(scatters: Floats, pairs: Floats) -> Floats:
    """Undo the fading of correlations that comes from counting a gap as the mean.

    Each product is scaled up to the rows that lacked it, if enough rows had it. Correlations from
    different rows need not fit together, so no direction may end up thinner than their noise.
    """
    full = _outer(np.sqrt(np.einsum("kii->ki", pairs))) + 1e-300
    lacking = np.maximum(1 - pairs / full, 0)
    gain = 1 + lacking * full / (pairs + _DOUBTING_ROWS)
    roots = np.sqrt(np.maximum(np.einsum("kii->ki", scatters), 0))
    correlations = scatters * gain / (_outer(roots) + 1e-300)
    noise = np.sqrt((lacking / (pairs + _DOUBTING_ROWS)).mean(axis=(1, 2)))
    values, vectors = np.linalg.eigh(correlations)
    vectors *= np.sqrt(np.hypot(values, noise[:, None]))[:, None, :] * roots[:, :, None]
    mended: Floats = vectors @ vectors.swapaxes(1, 2)
    return mended


def _pooled(within: Floats, freedom: Floats) -> Floats:
    """The covariance within classes, shrunk towards a round one. It overwrites `within`."""
    prior_rows = _ROUND_ROWS * len(within)
    typical = (max(within.trace(), 0) + 1) / (freedom.sum() + 1) + _LEAST_VARIANCE
    np.einsum("ii->i", within)[:] += prior_rows * typical
    within *= _outer((freedom + prior_rows) ** -0.5)
    return within
