"""Ridge regression of the one-hot classes on the waves, from their sums alone."""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints
from ovig.hashing import mix, uniform
from ovig.kernels.wave_loops import weighted_scatter
from ovig.predictors.covariances import likeliest, ridge_path
from ovig.sums.wave_map import FEATURES, WAVES

# For a kernel whose mean diagonal is 1. A floor for each row keeps rounding from growing.
_PENALTIES = 2.0 ** np.arange(-11, 8)
_LEAST_PENALTY = 1e-7
# Below this many rows the scatter's low rank is worth using. No plain sum of weights lands on it.
_FEW_ROWS = 111 * np.pi
# With more rows the penalty is chosen on a quarter of the waves, as 1/64 of the work.
_PILOT = np.arange(FEATURES) // 6 % 4 == 1
_PILOT_FACTOR = 0.35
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
    squares: Floats
    """(classes,) the scatter of each class's estimates."""
    freedom: float
    """The effective number of parameters."""


def fit(products: Floats, totals: Floats, counts: Floats, waves: Flags) -> Ridge:
    """The ridge on these waves whose penalty the sums favour. Every class has a row."""
    used = np.flatnonzero(np.tile(waves, 2))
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

    scatter, targets, gains = problem(used)
    if rows < _FEW_ROWS:
        slopes, penalty, freedom = _low_rank_solution(scatter, targets, rows, blind)
    else:
        pilot = problem(used[_PILOT[used]])
        penalty = _likeliest_penalty(*pilot[:2], rows, blind)
        slopes, freedom = _solution(scatter, targets, penalty)
    every = np.zeros_like(across)
    every[used] = slopes * gains
    squares = (slopes * (targets - penalty * slopes)).sum(axis=0)
    across[used] += penalty * slopes / gains
    return Ridge(every, mean, across, squares, freedom)


def _priors(variances: Floats, between: Floats) -> Floats:
    """How large each feature's squared slope is expected to be; the same for cosine and sine.

    A wave's variance is near 0 where it is a straight line on this data, and near 1 where it is
    noise. Waves whose class means differ count for more.
    """
    spread = np.minimum(variances[:WAVES] + variances[WAVES:], 1)
    telling = (between[:WAVES] + between[WAVES:]) / (spread + 1e-6)
    telling = np.sqrt(telling / (telling.mean() + 1e-6) + 0.1)
    return np.tile((1 - 0.99 * spread) / (spread + 0.005) * telling, 2)


def _likeliest_penalty(scatter: Floats, targets: Floats, rows: float, blind: float) -> float:
    """By the marginal likelihood. Cross-validation is misled by rare classes and repeated rows."""
    penalties = _PENALTIES + _LEAST_PENALTY * rows
    values, fits, _ = ridge_path(scatter, targets, penalties / _PILOT_FACTOR)
    volumes = np.log1p(values * _PILOT_FACTOR / penalties[:, None]).sum(axis=1)
    return likeliest(penalties, -(rows * np.log(np.maximum(blind - fits, 0) + 0.1) + volumes) / 2)


def _cross_validate(
    gram: Floats, within: Floats, rows: float, blind: float, whole: float
) -> tuple[float, float]:
    """The penalty by generalised cross-validation, and the effective number of parameters.

    The problem is `_low_rank_solution`'s, and `whole` is the squared size of the true targets.
    """
    penalties = _PENALTIES[2:] + _LEAST_PENALTY * rows
    values, fits, sizes = ridge_path(gram, within, penalties)
    explained = 2 * (whole - fits) / penalties - sizes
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
    both = np.hstack([_PROBES[: len(targets)], targets])
    both = solve_triangular(factor, both, trans="T", check_finite=False)
    probed, halfway = np.hsplit(both, [_PROBES.shape[1]])
    freedom = max(len(targets) - penalty * float((probed**2).sum()), 0)
    return solve_triangular(factor, halfway, check_finite=False), freedom


def _low_rank_solution(
    scatter: Floats, targets: Floats, rows: float, blind: float
) -> tuple[Floats, float, float]:
    """The slopes, penalty and freedom, by Woodbury's identity. Overwrites `scatter`."""
    from scipy.linalg import lapack

    factor, order, rank, _ = lapack.dpstrf(scatter.T, tol=1e-14 * rows, overwrite_a=True)
    # The tridiagonal form needs two directions; one of zeros changes nothing.
    root = np.zeros((len(targets), max(rank, 2)))
    root[order - 1, :rank] = np.tril(factor[:rank].T)
    gram, within = root.T @ root, root.T @ targets
    penalty, freedom = _cross_validate(gram, within, rows, blind, float((targets**2).sum()))
    np.einsum("ii->i", gram)[:] += penalty
    return (targets - root @ np.linalg.solve(gram, within)) / penalty, penalty, freedom
