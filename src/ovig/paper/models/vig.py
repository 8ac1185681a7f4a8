"""The model `vig`: the paper's batch classifier."""

import math
from dataclasses import dataclass

import numpy as np

from ovig.arrays import Floats
from ovig.paper.kernels.factors import COUNT, NUMBERS
from ovig.paper.models.wishart import (
    Prior,
    PriorSettings,
    WishartMoments,
    WishartPredictor,
    read_factor,
    write_factor,
)
from ovig.recipes.recipe import Recipe
from ovig.recipes.settings import number
from ovig.sums.base import Sums

# Each step divides the distance to the fixed point by v, so only a v close to 1 needs this many.
_MOST_STEPS = 10_000


class VIGRecipe(Recipe):
    """The paper's batch classifier, which iterates Algorithm 1 for each class."""

    name = "vig"
    numbers_only = True
    lag = 0.02
    solver_settings = ("m0", "beta0", "v0", "W0", "tol")

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings(PriorSettings):
        tol: float = 1e-10
        """The iteration stops once a step raises the lower bound by less than this."""

    def sums(self) -> Sums:
        number("tol", self.settings.tol)
        return Sums(moments=WishartMoments(self.settings))

    def solve(self, sums: Sums) -> WishartPredictor:
        moments: WishartMoments = sums["moments"]
        factors = moments.prior.live_factors(moments)
        bounds = [_iterate(factor, moments.prior, self.settings.tol) for factor in factors]
        return WishartPredictor(factors, moments, bounds)


def _iterate(factor: Floats, prior: Prior, threshold: float) -> Floats:
    """Run Algorithm 1 for one class, and return the lower bound (eq. 19) after each step.

    `factor` holds A⁻¹, where A is the part of eq. 15 that no step changes, and is overwritten with
    E[Λ]. The iteration stops once the bound rises by less than `threshold`. The matrices here are
    in the basis where A is the identity. The steps are the same there, and no data is too badly
    scaled for them.
    """
    width, n = prior.width, float(factor[NUMBERS, COUNT])
    whiten = read_factor(factor, width)
    log_det_whiten = 2 * np.log(np.diag(whiten)).sum()
    beta, v = prior.beta0 + n, prior.v0 + n + 1  # eq. 14
    constant = _log_b(-np.linalg.slogdet(prior.W0_inverse)[1], prior.v0, width) - 0.5 * width * (
        n * math.log(2 * math.pi) - math.log(prior.beta0) - v
    )
    # (β0 + n)·H⁻¹, which eq. 13 makes E[Λ]⁻¹, starting from E[Λ] = v0·W0.
    covariance = whiten @ prior.W0_inverse @ whiten.T / prior.v0
    bounds: list[float] = []
    while len(bounds) < _MOST_STEPS:
        W_inverse = np.eye(width) + covariance  # eq. 15
        # Eq. 13 comes before the bound: eq. 19 drops a term that cancels only for the newest H.
        covariance = W_inverse / v
        log_det_W = log_det_whiten - np.linalg.slogdet(W_inverse)[1]
        log_det_H = log_det_W + width * math.log(beta * v)
        traces = v * np.trace(np.linalg.inv(W_inverse))  # eq. 19's three traces sum to v·Tr(AW)
        bounds.append(constant - _log_b(log_det_W, v, width) - 0.5 * (log_det_H + traces))
        if len(bounds) > 1 and bounds[-1] - bounds[-2] < threshold:
            break
    write_factor(factor, np.linalg.inv(np.linalg.cholesky(covariance)) @ whiten)
    return np.array(bounds)


def _log_b(log_det_W: float, v: float, width: int) -> float:
    """Return the logarithm of B(W, v), the Wishart distribution's normaliser in eq. 11."""
    gammas = sum(math.lgamma((v - i) / 2) for i in range(width))
    powers = v * width / 2 * math.log(2) + width * (width - 1) / 4 * math.log(math.pi)
    return float(-v / 2 * log_det_W - powers - gammas)
