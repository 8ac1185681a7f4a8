"""Solves class means and covariances from the sums, in units of each column's overall spread."""

from dataclasses import dataclass

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.evidence import wishart_evidence
from ovig.kernels.mahalanobis import invert_lower
from ovig.predictors.stored import CLASS, NUMBER, Storable, stored
from ovig.sums.moments import FLAT, Moments
from ovig.sums.pooled import PooledMoments

# The pooled covariance leans towards a spherical one by this many rows for each column.
_SPHERICAL_ROWS = 1.0
# Keeps the spherical covariance from vanishing if every column tells the classes apart exactly.
_MIN_VARIANCE = 1e-6
# The candidates for how many rows the pooled covariance is worth to a class.
_STRENGTHS = np.power(2.0, np.arange(2, 17), dtype=np.float64)
# Whatever the evidence, this share of a new class's covariance is the pooled one, and half of that
# once the class has `_HALVING_ROWS`. Otherwise a column that happens to be constant in one class
# would outvote the others.
_POOLED_SHARE = 0.7
_HALVING_ROWS = 100.0
# A correlation is trusted as if this many more rows had shown none.
_DOUBTING_ROWS = 10.0
# From this width LAPACK's triangular inverse is worth importing SciPy for.
_LAPACK_WIDTH = 128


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
    """Return the geometric mean of the candidate `strengths` under their posterior.

    A strength is a prior's weight or a penalty. `evidence` is the log posterior of each, up to a
    constant. Unlike the best candidate, this mean cannot jump because of rounding.
    """
    posterior = np.exp(evidence - evidence.max())
    return float(np.exp(posterior @ np.log(strengths) / posterior.sum()))


def ridge_path(
    scatter: Floats, targets: Floats, penalties: Floats
) -> tuple[Floats, Floats, Floats]:
    """Solve a ridge regression for each of several penalties, and return only summaries.

    They are the eigenvalues of `scatter`, and for each penalty the dot products slopes·targets and
    slopes·slopes. `scatter` is XᵀX, of which only the lower half is read, and `targets` is XᵀY.

    A tridiagonal form costs far less than eigenvectors do, and each penalty then takes time in
    proportion to the width.
    """
    from scipy.linalg import lapack

    reflectors, diagonal, off_diagonal, scales, _ = lapack.dsytrd(scatter, True, 32 * len(scatter))
    rotated, work = targets.copy(order="F"), 64 * targets.shape[1]
    rotated[1:] = lapack.dormqr("L", "T", reflectors[1:, :-1], scales, targets[1:], work)[0]
    fits, sizes = np.empty((2, len(penalties)))
    for place, penalty in enumerate(penalties):
        slopes = lapack.dptsv(diagonal + penalty, off_diagonal, rotated)[2].T
        fits[place], sizes[place] = np.vdot(slopes, rotated.T), np.vdot(slopes, slopes)
    return np.maximum(lapack.dsterf(diagonal, off_diagonal)[0], 0), fits, sizes


def inverse_factors(covariances: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor of each of a stack of matrices."""
    factors = np.asarray(np.linalg.cholesky(covariances), float)
    if covariances.shape[-1] < _LAPACK_WIDTH:
        inverses = np.zeros(factors.shape)
        invert_lower(factors, inverses)
        return inverses
    from scipy.linalg.lapack import dtrtri

    for factor in factors:
        factor[:] = dtrtri(factor.T, overwrite_c=True)[0].T
    return factors


def overall_spread(moments: Moments | PooledMoments) -> Spread:
    """Return the columns' `Spread`, whose standard units make a model blind to unit and offset."""
    present = moments.present
    rows = np.maximum(present.sum(axis=0), 1e-300)
    # Measuring from one class's mean gives equal means a spread of exactly zero.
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
    """Return the covariance of each class in standard units, as (classes, used, used).

    Each is shrunk towards the pooled covariance, with a strength chosen by marginal likelihood. If
    the moments are pooled, there is only that one, as (1, used, used).
    """
    if not len(spread.used):
        return np.ones((len(moments.count), 0, 0))
    present = moments.present[:, spread.used]
    freedom = np.maximum(present - 1, 0)
    if isinstance(moments, PooledMoments):
        return _pooled(_within(moments, spread), freedom.sum(axis=0))[None]
    scatters = _standardised(moments.scatter, spread)
    if moments.pairs is not None:
        scatters = _mend_gaps(scatters, _submatrices(moments.pairs[:, 0], spread.used))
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
    """Return the outer product of each vector with itself."""
    return vectors[..., :, None] * vectors[..., None, :]


def _submatrices(matrices: Floats, used: Ints) -> Floats:
    """Return the rows and columns `used` of each of a stack of matrices, copied only if need be."""
    return matrices if len(used) == matrices.shape[-1] else matrices.take(used, 1).take(used, 2)


def _standardised(scatters: Floats, spread: Spread) -> Floats:
    """Return a stack of scatters in standard units, for the used columns, in a new array."""
    scatters = _submatrices(scatters, spread.used) / spread.deviation
    scatters /= spread.deviation[:, None]
    return scatters


def _within(moments: PooledMoments, spread: Spread) -> Floats:
    """Return the scatter about the class means, in standard units."""
    total, present = moments.total, moments.present[:, spread.used]
    within: Floats = _standardised(moments.within()[None], spread)[0]
    if total.pairs is None:
        return within
    # The total counts a gap as the overall mean, which widens the classes: narrow them again.
    exact = present.sum(axis=0) * (1 - spread.separation)
    within *= _outer(np.sqrt(exact / np.maximum(within.diagonal(), exact + 1e-300)))
    mended: Floats = _mend_gaps(within[None], _submatrices(total.pairs[:, 0], spread.used))[0]
    return mended


def _mend_gaps(scatters: Floats, pairs: Floats) -> Floats:
    """Return the scatters, without the fading of correlations that a gap's filling causes.

    The sums count a gap as the mean. `pairs` has the weight of the rows that have values in both of
    two columns. Each product is scaled up to the rows that lacked it, if enough rows had it.
    Correlations from different rows need not fit together, so no direction may end up thinner than
    their noise.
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
    """Return the covariance within classes, shrunk towards a spherical one.

    `within` is their scatter, which is overwritten. `freedom` is each column's degrees of freedom.
    """
    prior_rows = _SPHERICAL_ROWS * len(within)
    typical = (max(within.trace(), 0) + 1) / (freedom.sum() + 1) + _MIN_VARIANCE
    np.einsum("ii->i", within)[:] += prior_rows * typical
    within *= _outer((freedom + prior_rows) ** -0.5)
    return within
