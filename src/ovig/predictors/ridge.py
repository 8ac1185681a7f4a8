"""Ridge regression of the one-hot classes on the waves, from their sums alone."""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints
from ovig.hashing import mix, uniform
from ovig.kernels.wave_loops import weighted_scatter
from ovig.predictors.covariances import likeliest, ridge_path
from ovig.sums.wave_map import FEATURES, WAVES

# The candidate penalties, for a kernel whose mean diagonal is 1. Each row adds `_MIN_PENALTY` to
# them, which keeps the effect of rounding from growing with the rows.
_PENALTIES = 2.0 ** np.arange(-11, 8)
_MIN_PENALTY = 1e-7
# Below this many rows the scatter's low rank is worth using. No plain sum of weights lands on it.
_FEW_ROWS = 111 * np.pi
# With more rows the penalty is chosen on a *pilot* of a quarter of the waves, which is 1/64 of the
# work. The pilot's best penalty is then multiplied by `_PILOT_FACTOR`.
_PILOT = np.arange(FEATURES) // 6 % 4 == 1
_PILOT_FACTOR = 0.35
_ALL = np.arange(FEATURES)
# Random signs, each feature in one probe, that estimate the trace of an inverse.
_PROBES = np.sign(uniform(mix(_ALL)) - 0.5)[:, None] * (_ALL[:, None] % 32 == np.arange(32))


class Ridge(NamedTuple):
    """A fitted ridge regression. Its estimates are the shares plus (features - mean) @ slopes."""

    slopes: Floats
    """(FEATURES, classes)"""
    mean: Floats
    """The features' mean."""
    credit: Floats
    """(FEATURES, classes): `slopes.T @ credit` is what the fit takes off the classes' scatter."""
    squares: Floats
    """For each class, the sum of the squares of its centred estimates over the learned rows."""
    freedom: float
    """The effective number of parameters."""


def fit(products: Floats, totals: Floats, counts: Floats, waves: Flags) -> Ridge:
    """Fit the ridge on the chosen `waves`, with the penalty that the sums favour.

    `waves` has a flag for each wave, and the others get slopes of 0. `products` and `totals` are
    those of `WaveSums`, and `counts` is the weight of each class. Every class must have a row.
    """
    used = np.flatnonzero(np.tile(waves, 2))
    rows = float(counts.sum())
    mean = totals.sum(axis=0) / rows
    cross = totals.T - np.outer(mean, counts)
    if not _PILOT[used].any():  # Nearly every wave has been left out.
        return Ridge(np.zeros_like(cross), mean, cross, np.zeros(len(counts)), 0.0)
    variances = np.maximum(products.diagonal() / rows - mean**2, 0)
    priors = _priors(variances, cross**2 @ (1 / counts) / rows)
    baseline = rows - float(counts @ counts) / rows

    def problem(chosen: Ints) -> tuple[Floats, Floats, Floats]:
        """Return XᵀX and XᵀY of these features, centred and scaled, and then their scales."""
        gains = np.sqrt(priors[chosen] / (priors[chosen] @ variances[chosen] + 1e-3 * len(chosen)))
        scatter = np.zeros((len(chosen), len(chosen)))
        weighted_scatter(products, mean, rows, chosen, gains, scatter)
        return scatter, cross[chosen] * gains[:, None], gains[:, None]

    scatter, targets, gains = problem(used)
    if rows < _FEW_ROWS:
        slopes, penalty, freedom = _low_rank_solution(scatter, targets, rows, baseline)
    else:
        pilot = problem(used[_PILOT[used]])
        penalty = _likeliest_penalty(*pilot[:2], rows, baseline)
        slopes, freedom = _solution(scatter, targets, penalty)
    every = np.zeros_like(cross)
    every[used] = slopes * gains
    squares = (slopes * (targets - penalty * slopes)).sum(axis=0)
    cross[used] += penalty * slopes / gains
    return Ridge(every, mean, cross, squares, freedom)


def _priors(variances: Floats, between: Floats) -> Floats:
    """Return how large each feature's squared slope is expected to be.

    `between` is the part of the features' `variances` that lies between the classes. A wave's
    cosine and sine get the same prior. Its variance is near 0 where it is a straight line on this
    data, and near 1 where it is noise. Waves whose class means differ count for more.
    """
    spread = np.minimum(variances[:WAVES] + variances[WAVES:], 1)
    relevance = (between[:WAVES] + between[WAVES:]) / (spread + 1e-6)
    relevance = np.sqrt(relevance / (relevance.mean() + 1e-6) + 0.1)
    return np.tile((1 - 0.99 * spread) / (spread + 0.005) * relevance, 2)


def _likeliest_penalty(scatter: Floats, targets: Floats, rows: float, baseline: float) -> float:
    """Return the ridge penalty that the marginal likelihood of a quarter of the waves favours.

    `scatter` and `targets` are XᵀX and XᵀY of those waves' features, and `rows` is the total
    weight.

    Cross-validation would be misled by rare classes and repeated rows. `baseline` is the sum of the
    squared errors of always answering with the classes' shares.
    """
    penalties = _PENALTIES + _MIN_PENALTY * rows
    values, fits, _ = ridge_path(scatter, targets, penalties / _PILOT_FACTOR)
    volumes = np.log1p(values * _PILOT_FACTOR / penalties[:, None]).sum(axis=1)
    return likeliest(
        penalties, -(rows * np.log(np.maximum(baseline - fits, 0) + 0.1) + volumes) / 2
    )


def _cross_validate(
    gram: Floats, within: Floats, rows: float, baseline: float, target_squares: float
) -> tuple[float, float]:
    """Return the penalty by generalised cross-validation, and the effective number of parameters.

    With R the low-rank root of the scatter, `gram` is RᵀR and `within` is Rᵀ times the targets.
    `target_squares` is the sum of the squares of the targets themselves.

    `rows` is the total weight, and `baseline` is the sum of the squared errors of always answering
    with the classes' shares.
    """
    penalties = _PENALTIES[2:] + _MIN_PENALTY * rows
    values, fits, sizes = ridge_path(gram, within, penalties)
    explained = 2 * (target_squares - fits) / penalties - sizes
    freedoms = (values / (values + penalties[:, None])).sum(axis=1)
    losses = (np.maximum(baseline - explained, 0) + 0.1) * inflation(freedoms, rows)
    penalty = likeliest(penalties, -min(rows, 200) * np.log(losses))
    return penalty, float((values / (values + penalty)).sum())


def inflation(freedom: Floats | float, rows: float) -> Floats:
    """Return the factor by which squared errors are larger on new rows than on those learned.

    `freedom` is the fit's effective number of parameters, and `rows` the weight of its rows.
    """
    factor: Floats = np.maximum(1 - (1 + freedom) / rows, 0.01) ** -2
    return factor


def _solution(scatter: Floats, targets: Floats, penalty: float) -> tuple[Floats, float]:
    """Return the slopes and about how many effective parameters they have. Overwrites `scatter`.

    `scatter` is XᵀX and `targets` is XᵀY. Raises `LinAlgError` if the scatter plus the penalty is
    not positive definite.
    """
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
    scatter: Floats, targets: Floats, rows: float, baseline: float
) -> tuple[Floats, float, float]:
    """Return the slopes, the penalty and the effective number of parameters, for few rows.

    It uses Woodbury's identity, and overwrites `scatter`.

    `scatter` is XᵀX, `targets` is XᵀY, and `rows` is the total weight. `baseline` is the sum of the
    squared errors of always answering with the classes' shares.
    """
    from scipy.linalg import lapack

    factor, order, rank, _ = lapack.dpstrf(scatter.T, tol=1e-14 * rows, overwrite_a=True)
    # The tridiagonal form needs two directions; one of zeros changes nothing.
    root = np.zeros((len(targets), max(rank, 2)))
    root[order - 1, :rank] = np.tril(factor[:rank].T)
    gram, within = root.T @ root, root.T @ targets
    penalty, freedom = _cross_validate(gram, within, rows, baseline, float((targets**2).sum()))
    np.einsum("ii->i", gram)[:] += penalty
    return (targets - root @ np.linalg.solve(gram, within)) / penalty, penalty, freedom
