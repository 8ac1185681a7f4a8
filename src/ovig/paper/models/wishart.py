"""The paper's Gaussian-Wishart prior (eqs 9-11) and the closed form of its posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ovig.arrays import Floats
from ovig.errors import SettingError
from ovig.kernels.threads import map_threads, slices
from ovig.paper.kernels import online_loop as kernels
from ovig.paper.kernels.factors import (
    COUNT,
    HALF_LOG_DET,
    MEAN,
    NUMBERS,
    PIVOTS,
    absorb_means,
    aligned_copy,
    blank_factors,
)
from ovig.predictors.predictor import Predictor
from ovig.sums.base import Layout
from ovig.sums.erasable import ErasableMoments
from ovig.sums.fields import NUMBER, Indices
from ovig.sums.moments import Moments
from ovig.tables.table import Table

_SCORING_BLOCK = 8192


@dataclass(kw_only=True, eq=False, repr=False)
class PriorSettings:
    """The prior's parameters, under the paper's names.

    `m0` is one number, or one for each column. `W0` is one number, a diagonal or a whole matrix. A
    `v0` of None means the number of columns.
    """

    m0: ArrayLike = 0.0
    beta0: float = 1.0
    v0: float | None = None
    W0: ArrayLike = 1.0


class Posterior(NamedTuple):
    """The posterior q(μ) = N(m, H⁻¹) and q(Λ) = Wishart(W, v) of eqs 12-15.

    Every array has the classes along its first axis.
    """

    m: Floats
    H: Floats
    v: Floats
    W: Floats
    mean_deviation: Floats
    """The square roots of the diagonal of H⁻¹, of shape (classes, columns)."""


def _finite_setting(name: str, value: object, most_axes: int = 0) -> Floats:
    """Return a setting as a float array, or raise `SettingError` if it cannot be one.

    It may have at most `most_axes` dimensions, and each number must be below 1e100 in size.
    """
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim > most_axes or not (np.abs(array) < 1e100).all():
        kind = "finite numbers" if most_axes else "a finite number"
        raise SettingError(f"{name} must be {kind}, not {value!r}")
    return array


class Prior:
    """The prior of eqs 9-10, checked and written out for `width` columns.

    Invalid settings raise `SettingError`. A width of 0 makes only the checks that need no columns.
    """

    def __init__(self, settings: PriorSettings, width: int) -> None:
        m0, scale = _finite_setting("m0", settings.m0, 1), _finite_setting("W0", settings.W0, 2)
        self.beta0 = float(_finite_setting("beta0", settings.beta0))
        self.v0 = float(width if settings.v0 is None else _finite_setting("v0", settings.v0))
        if self.beta0 <= 0:
            raise SettingError(f"beta0 must be above 0, not {settings.beta0}")
        if self.v0 <= width - 1:
            raise SettingError(f"v0 must be above {width - 1} for {width} columns, not {self.v0:g}")
        for name, array in (("m0", m0), ("W0", scale)):
            if width and set(array.shape) - {width}:
                raise SettingError(f"{name} has shape {array.shape}, but there are {width} columns")
        matrix = scale if scale.ndim == 2 else np.diag(np.atleast_1d(scale))
        symmetric = matrix.shape == matrix.T.shape and np.allclose(matrix, matrix.T, atol=0)
        if not (symmetric and matrix.size and np.linalg.eigvalsh(matrix)[0] > 0):
            raise SettingError("W0 must be positive, or a symmetric positive definite matrix")
        self.width = width
        self.positional = bool(m0.ndim or scale.ndim)
        """Whether the prior tells the columns apart by their position."""
        self.m0 = np.resize(m0, width)
        inverse = np.linalg.inv(matrix)
        self.W0_inverse = inverse if len(inverse) == width else inverse[0, 0] * np.eye(width)
        self.floor = float(np.diag(inverse).min())
        """The least that the prior adds to any column's scatter."""

    def live_factors(self, moments: Moments) -> Floats:
        """Return the factors of A⁻¹ for each class, where A = W0⁻¹ + S + β0·n/(β0+n)·J.

        S is the class's scatter, and J the outer product of its mean's distance from m0. J goes in
        as a rank-one update, because written out it would swamp S on data far from m0.
        """
        factors = blank_factors(len(moments.count), self.width)
        for k, scatter in enumerate(moments.scatter):
            root = np.linalg.inv(_cholesky(self.W0_inverse + scatter))
            write_factor(factors[k], np.asarray(root, float))
        factors[:, MEAN, : self.width] = self.m0
        absorb_means(factors, moments.mean, moments.count, self.beta0)
        return factors

    def fixed_point(self, live: Floats) -> Floats:
        """Return new factors of E[Λ] = (v0 + n)·A⁻¹, to which Algorithm 1 converges."""
        published = aligned_copy(live)
        freedom = self.v0 + live[:, NUMBERS, COUNT]
        published[:, PIVOTS] *= freedom[:, None]
        published[:, NUMBERS, HALF_LOG_DET] += 0.5 * self.width * np.log(freedom)
        return published

    def posterior(self, published: Floats, counts: Floats) -> Posterior:
        """Return eqs 12-15, given the factors of E[Λ] and the weight of each class's rows."""
        roots = np.array([read_factor(factor, self.width) for factor in published])
        precision = roots.swapaxes(1, 2) @ roots
        beta, v = self.beta0 + counts, self.v0 + counts + 1
        variance = (np.linalg.inv(roots) ** 2).sum(axis=2) / beta[:, None]
        m = published[:, MEAN, : self.width].copy()
        H, W = precision * beta[:, None, None], precision / v[:, None, None]
        return Posterior(m, H, v, W, np.sqrt(variance))


def _cholesky(matrix: Floats) -> Floats:
    """Return the lower Cholesky factor, raising the diagonal slightly if that is needed.

    With huge collinear columns, rounding can outweigh W0⁻¹ and leave the matrix indefinite.
    """
    for lift in (0.0, 1e-15, 1e-13, 1e-11, 1e-9, 1e-7):
        try:
            return np.asarray(np.linalg.cholesky(matrix + np.diag(lift * np.diag(matrix))), float)
        except np.linalg.LinAlgError:
            continue
    return np.asarray(np.linalg.cholesky(matrix + np.diag(1e-5 * np.diag(matrix))), float)


def write_factor(factor: Floats, root: Floats) -> None:
    """Store the precision rootᵀ·root in one class's `factor`. `root` is lower triangular."""
    width, diagonal = len(root), np.diag(root)
    factor[:width, :width] = np.tril(root) / diagonal[:, None]
    factor[PIVOTS, :width] = diagonal**2
    factor[NUMBERS, HALF_LOG_DET] = np.log(diagonal).sum()


def read_factor(factor: Floats, width: int) -> Floats:
    """Return the lower triangular root of the precision rootᵀ·root in one class's `factor`."""
    root: Floats = np.sqrt(factor[PIVOTS, :width, None]) * factor[:width, :width]
    return root


class WishartMoments(ErasableMoments):
    """Each class's moments, together with the `Prior` for their number of columns."""

    def __init__(self, settings: PriorSettings, layout: Layout | None = None) -> None:
        self._settings = settings
        self.prior = Prior(settings, len(layout.columns.numbers) if layout else 0)
        super().__init__(layout, floor=self.prior.floor)

    def reindex(self, layout: Layout, indices: Indices) -> None:
        if (numbers := indices.get(NUMBER)) is not None:
            self.prior = Prior(self._settings, len(numbers))
            if self.prior.positional and self.width and (numbers != np.arange(len(numbers))).any():
                raise SettingError(
                    "m0 or W0 is given column by column, so the column order must agree"
                )
        super().reindex(layout, indices)


@dataclass(slots=True)
class WishartPredictor(Predictor):
    """The predictor of eq. 1: a Gaussian for each class, whose precision is E[Λ]."""

    published: Floats
    moments: WishartMoments
    lower_bounds: Sequence[Floats] = ()
    """For each class, eq. 19 after each step of Algorithm 1. It is empty if that was not run."""

    def scores(self, table: Table) -> Floats:
        """Return log scores of shape (rows, classes), up to a constant that all classes share."""
        rows, published, counts = table.numbers, self.published, self.moments.count
        scores = np.empty((len(rows), len(counts)))
        if len(rows) <= _SCORING_BLOCK:
            kernels.score(rows, published, counts, scores)
        else:
            blocks = slices(len(rows), _SCORING_BLOCK)
            jobs = [(rows[block], published, counts, scores[block]) for block in blocks]
            list(map_threads(lambda arguments: kernels.score(*arguments), jobs))
        return scores

    def posterior(self) -> Posterior:
        """Return eqs 12-15 for all the rows learned, even if this predictor lags behind them."""
        prior, published = self.moments.prior, self.published
        if not self.lower_bounds:
            published = prior.fixed_point(prior.live_factors(self.moments))
        return prior.posterior(published, self.moments.count)
