"""How the heads' answers become probabilities: every weight is a function of the sums.

docs/lossless.md says how the constants were fitted, and on which data.
"""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.votes import DISCRIMINANT_SOFTNESS, GAUSSIAN_SOFTNESS, add_softened
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.wave_head import WaveHead
from ovig.sums.wave_map import FEATURES

# Each class gets its share of this many rows as a vote.
_SPARE_ROWS = 77.0
# Up to this departure from normal skewness and kurtosis, rows may be Gaussian. It is a step, so
# that the digits which unlearning costs the fourth powers do not reach the probabilities.
_NEAR_NORMAL = 0.02


class Calibration(NamedTuple):
    """The arguments of `kernels.votes.finish_votes`."""

    widths: Floats
    """For each class, how far from 0 the ridge's estimate must be to differ from it."""
    spare: Floats
    log_shares: Floats
    offsets: Floats
    weights: Floats
    """(5,) of the cells in the vote; then of the vote, discriminant, numbers and categories."""
    gaussian_share: float
    """How far the Gaussian model replaces all of that."""


def calibrate(waves: WaveHead, gaussian: GaussianPredictor, counts: Floats) -> Calibration:
    """For classes that have these counts of rows. With no signal, they get their shares."""
    rows, numbers = float(counts.sum()), gaussian.numbers
    shares, size = counts / rows, (rows + 10) / 1000
    # 0 for even classes, and 1 where nearly all rows are in one. Squared error then says little
    # about the unlikely rows, which the categories' counts rank better.
    uneven = max(2 * float(shares @ shares) - 1, 0) ** 2
    damped = np.exp(-3 * uneven)
    vote, discriminant = 0.86 - 0.23 * uneven, 0.41 - 0.21 * uneven
    student = 0.29 * damped * size**-0.14 * waves.unexplained**-0.44 / (numbers.width + 1) ** 0.5
    student = min(student, 1)
    categories = 0.067 / size**0.5 + 0.25 * uneven / (len(gaussian.columns.strings) + 1) ** 0.5
    if gaussian.categories is not None:
        # Each category that varies shifts the phases, until dozens of them leave only noise.
        categories += 0.6 / (1 + (25 / (gaussian.categories.variety() + 1e-9)) ** 4)
    weights = np.array([damped, vote, discriminant, student, categories])

    # The estimates' mean is the class's share. Bending them above 0 moves it, the more so as
    # they spread, and less where a fit of many parameters lifts a few rows and leaves the rest.
    reach = np.minimum(np.log1p(waves.spreads / shares), 2.5)
    offsets = reach * (0.32 + 0.41 * uneven + reach * (0.18 * waves.freedom / FEATURES - 0.33))
    offsets = (offsets - 0.43 * np.log1p(waves.noise / shares)) * 2 / len(counts)
    # Three of the heads start from the shares, which must count only once.
    offsets += (1 - vote) * (log_shares := np.log(shares))
    add_softened(log_shares, DISCRIMINANT_SOFTNESS, -discriminant, offsets)
    add_softened(log_shares, GAUSSIAN_SOFTNESS, -student, offsets)

    # Gaussian classes take over if they look normal, and would leave less unexplained than the
    # waves do. The second test is for classes that differ in ways that no covariance shows.
    share = 0.0
    if numbers.departure < _NEAR_NORMAL:
        share = 1 / (1 + (numbers.unexplained / waves.unexplained) ** 12 / np.e)
    spare = _SPARE_ROWS / rows * shares
    return Calibration(0.36 * waves.ripples, spare, log_shares, offsets, weights, share)
