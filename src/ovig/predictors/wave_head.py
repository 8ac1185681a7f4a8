"""The wave head: a ridge regression of the classes on the waves, and a discriminant on top."""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.threads import ONE_BLAS_THREAD, blockwise
from ovig.predictors import ridge
from ovig.predictors.stored import Storable, stored
from ovig.sums.base import Layout
from ovig.sums.wave_map import FEATURES, wave_map
from ovig.sums.waves import TILE_ROWS, WaveSums

# No direction's residual is taken to be smaller than this share of its variance.
_MIN_RESIDUAL = 2e-3


class WaveHead(Storable):
    """Scores the classes that have rows by a ridge regression on random features (waves).

    The public attributes serve to solve the weights of the heads, and are not stored.
    """

    _slopes: Floats = stored(FEATURES, lambda lengths: 2 * lengths["seen"])
    _offsets: Floats = stored(lambda lengths: 2 * lengths["seen"])

    def __init__(self, sums: WaveSums, counts: Floats, left_out: list[int]) -> None:
        """Fit the head from `sums` and from `counts`, the weight of each class.

        Features that use any of the columns `left_out` are dropped.
        """
        self._prepare(sums.layout)
        rows, seen = float(counts.sum()), counts > 0
        shares = counts[seen] / rows
        waves = ~self._map.taken[left_out].any(axis=0)
        with ONE_BLAS_THREAD:
            fit = ridge.fit(sums.products, sums.totals[seen], counts[seen], waves)
        inflation = float(ridge.inflation(fit.freedom, rows))

        baseline = max(1 - float(shares @ shares), 0) + 0.1 / rows
        explained = (fit.slopes * fit.credit).sum(axis=0) / rows
        residual = max(baseline - float(explained.sum()), 0.1 / rows)
        self.loss = min(residual * inflation, baseline)
        """The Brier score to expect on new rows."""
        self.unexplained = self.loss / baseline
        """That score, as a share of the score of always answering with the classes' shares."""
        self.freedom = fit.freedom
        """The ridge's effective number of parameters."""
        self.spreads = np.sqrt(np.maximum(fit.squares / rows, 1e-12 * shares**2))
        """The standard deviation of each class's estimates."""
        left = np.maximum(1 - explained / (shares * (1 - shares) + 1e-12), 1e-6)
        self.ripples = self.spreads * np.sqrt(left)
        """The size of the estimates' errors where they should be 0, as waves cannot lie flat."""
        noise = np.sqrt(left * shares * (1 - shares) * (fit.freedom + 1) / rows)
        self.noise = np.minimum(noise, self.spreads)
        """How far another sample of rows would move the estimates."""

        slopes, offsets = _discriminant(fit, shares, rows, inflation)
        self._slopes = np.hstack([fit.slopes, slopes])
        self._offsets = np.append(shares, offsets) - fit.mean @ self._slopes

    def _prepare(self, layout: Layout) -> None:
        self._map = wave_map(layout.columns)

    def answers(self, numbers: Floats, categories: Ints) -> Floats:
        """Return two answers for each class, side by side, as (rows, 2 · classes).

        First come the ridge's estimates of the probabilities, which sum to 1 but may be negative.
        Then come the discriminant's log likelihoods, up to a constant for each row. `categories`
        are the rows' `category_keys`.
        """
        features, slopes = self._map.features, self._slopes
        both = blockwise(lambda *tile: features(*tile) @ slopes, TILE_ROWS, numbers, categories)
        both += self._offsets
        return both


def _discriminant(
    fit: ridge.Ridge, shares: Floats, rows: float, inflation: float
) -> tuple[Floats, Floats]:
    """Return the slopes and offsets, on the centred features, of a linear discriminant.

    The ridge's estimates alone can mask a class that lies between two others. So the classes are
    taken to be Gaussian in those estimates, and as wide as they will be on new rows. Along a
    direction that leaves the share r unexplained, a class with the code θ has estimates with the
    mean (1 - r)θ and the variance r(1 - r).

    `shares` has each class's share of the total weight, `rows`. `inflation` is the factor by which
    squared errors are larger on new rows than on those learned.
    """
    roots = np.sqrt(shares)
    slopes, credit = fit.slopes / roots, fit.credit / roots
    basis = np.linalg.qr(slopes.T)[0] if len(shares) > FEATURES else np.eye(len(shares))
    explained, turn = np.linalg.eigh((slopes @ basis).T @ (credit @ basis) / rows)
    residuals = np.clip((1 - explained + 0.5 / rows) * inflation, _MIN_RESIDUAL, 1)
    directions = basis @ turn
    codes = directions / roots[:, None]
    return (slopes @ directions / residuals) @ codes.T, codes**2 @ (1 - 1 / residuals) / 2
