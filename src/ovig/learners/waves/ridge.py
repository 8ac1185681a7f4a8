"""Ridge regression of the one-hot classes on the waves, from their sums alone."""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.hashing import mix, uniform
from ovig.kernels.waves import weighted_scatter
from ovig.learners.covariances import likeliest, tridiagonal
from ovig.learners.waves.features import FEATURES, WAVES

# For a kernel whose mean diagonal is 1. A floor for each row keeps rounding from growing.
_PENALTIES = 2.0 ** np.arange(-9, 8)
_LEAST_PENALTY = 1e-6
# Below this many rows the scatter's low rank is worth using. No plain sum of weights lands on it.
_FEW_ROWS = 111 * np.pi
# With more rows the penalty is chosen on a quarter of the waves, as 1/64 of the work.
_PILOT = np.flatnonzero(np.arange(FEATURES) // 6 % 4 == 1)
_PILOT_FACTOR = 0.5
_ALL = np.arange(FEATURES)
# Random signs, each feature in one probe, that estimate the trace of an inverse.
_PROBES = np.sign(uniform(mix(_ALL)) - 0.5)[:, None] * (_ALL[:, None] % 32 == np.arange(32))


class Ridge(NamedTuple):
    slopes: Floats
    """(FEATURES, classes)"""
    mean: Floats
    """The features' mean."""
    credit: Floats
    """(FEATURES, classes): `slopes.T @ credit` is what the fit takes off the classes' scatter."""
    freedom: float
    """The effective number of parameters."""


def fit(products: Floats, totals: Floats, counts: Floats) -> Ridge:
    """The ridge whose penalty generalised cross-validation favours. Every class has a row."""
    rows = float(counts.sum())
    mean = totals.sum(axis=0) / rows
    across = totals.T - np.outer(mean, counts)
    variances = np.maximum(products.diagonal() / rows - mean**2, 0)
    priors = _priors(variances, across**2 @ (1 / counts) / rows)
    blind = rows - float(counts @ counts) / rows

    def problem(chosen: Ints) -> tuple[Floats, Floats, Floats]:
        gains = np.sqrt(priors[chosen] / (priors[chosen] @ variances[chosen] + 1e-3 * len(chosen)))
        scatter = weighted_scatter(products, mean, rows, chosen, gains)
        return scatter, across[chosen] * gains[:, None], gains[:, None]

    scatter, targets, gains = problem(_ALL)
    if rows < _FEW_ROWS:
        slopes, penalty, freedom = _low_rank_solution(scatter, targets, rows, blind)
    else:
        penalty = _PILOT_FACTOR * _cross_validate(*problem(_PILOT)[:2], rows, blind)[0]
        slopes, freedom = _solution(scatter, targets, penalty)
    return Ridge(slopes * gains, mean, across + penalty * slopes / gains, freedom)


def _priors(variances: Floats, between: Floats) -> Floats:
    """How large each feature's squared slope is expected to be; the same for cosine and sine.

    A wave's variance is near 0 where it is a straight line on this data, and near 1 where it is
    noise. Waves whose class means differ count for more.
    """
    spread = np.minimum(variances[:WAVES] + variances[WAVES:], 1)
    telling = (between[:WAVES] + between[WAVES:]) / (spread + 1e-6)
    telling = np.sqrt(telling / (telling.mean() + 1e-6) + 0.1)
    return np.tile((1 - 0.99 * spread) / (spread + 0.005) * telling, 2)


def _cross_validate(
    scatter: Floats, targets: Floats, rows: float, blind: float, whole: float | None = None
) -> tuple[float, float]:
    """The penalty, and the effective number of parameters under it.

    With `whole`, the squared size of the true targets, the problem is `_low_rank_solution`'s.
    """
    from scipy.linalg import lapack

    diagonal, beside, turned = tridiagonal(scatter, targets)
    values = np.maximum(lapack.dsterf(diagonal, beside)[0], 0)

    penalties = _PENALTIES + _LEAST_PENALTY * rows
    fits, sizes = np.empty((2, len(penalties)))
    for rung, penalty in enumerate(penalties):
        slopes = lapack.dptsv(diagonal + penalty, beside, turned)[2].T
        fits[rung], sizes[rung] = np.vdot(slopes, turned.T), np.vdot(slopes, slopes)
    explained = (
        fits + penalties * sizes if whole is None else 2 * (whole - fits) / penalties - sizes
    )
    freedoms = (values / (values + penalties[:, None])).sum(axis=1)
    losses = (np.maximum(blind - explained, 0) + 0.1) * inflation(freedoms, rows)
    penalty = likeliest(penalties, -min(rows, 200) * np.log(losses))
    return penalty, float((values / (values + penalty)).sum())


def inflation(freedom: Floats | float, rows: float) -> Floats:
    """How much larger residuals are on new rows than on those learned."""
    factor: Floats = np.maximum(1 - (1 + freedom) / rows, 0.01) ** -2
    return factor


def _solution(scatter: Floats, targets: Floats, penalty: float) -> tuple[Floats, float]:
    """The slopes and an estimate of the effective number of parameters. Overwrites `scatter`."""
    from scipy.linalg import lapack, solve_triangular

    np.einsum("ii->i", scatter)[:] += penalty
    factor, failed = lapack.dpotrf(scatter.T, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError("the waves' scatter is not positive definite")
    both = solve_triangular(factor, np.hstack([_PROBES, targets]), trans="T", check_finite=False)
    probed, halfway = np.hsplit(both, [_PROBES.shape[1]])
    freedom = max(FEATURES - penalty * float((probed**2).sum()), 0)
    return solve_triangular(factor, halfway, check_finite=False), freedom


def _low_rank_solution(
    scatter: Floats, targets: Floats, rows: float, blind: float
) -> tuple[Floats, float, float]:
    """The slopes, penalty and freedom, by Woodbury's identity. Overwrites `scatter`."""
    from scipy.linalg import lapack

    factor, order, rank, _ = lapack.dpstrf(scatter.T, tol=1e-14 * rows, overwrite_a=True)
    # The tridiagonal form needs two directions; one of zeros changes nothing.
    root = np.zeros((FEATURES, max(rank, 2)))
    root[order - 1, :rank] = np.tril(factor[:rank].T)
    gram, within = root.T @ root, root.T @ targets
    penalty, freedom = _cross_validate(gram, within, rows, blind, float((targets**2).sum()))
    np.einsum("ii->i", gram)[:] += penalty
    return (targets - root @ np.linalg.solve(gram, within)) / penalty, penalty, freedom
