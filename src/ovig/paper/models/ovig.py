"""The model `ovig`: the paper's online classifier."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ovig.arrays import Arrays, Floats, pack, pick, unpack
from ovig.errors import SettingError
from ovig.kernels.threads import map_threads
from ovig.paper.kernels import online_loop as kernels
from ovig.paper.kernels.factors import HALF_LOG_DET, MEAN, NUMBERS, aligned_copy, blank_factors
from ovig.paper.models.wishart import (
    PriorSettings,
    WishartMoments,
    WishartPredictor,
    read_factor,
    write_factor,
)
from ovig.recipes.recipe import LearnerRecipe
from ovig.sums.base import ArrayDifference, Layout, Sum
from ovig.sums.fields import CLASS, NUMBER, Indices, relative_differences
from ovig.tables.table import Rows

# With update="always", more rows than this are learned through BLAS and factored afresh.
_FEW_ROWS = 64
# A second thread is worth starting from this many cells. Each row counts as `_ROW_COST` more cells,
# because the moments have a fixed cost for a row, however narrow it is.
_WORTH_A_THREAD, _ROW_COST = 2**17, 8
_NO_SCORES = np.zeros((0, 0))


@dataclass(kw_only=True, eq=False, repr=False)
class OVIGSettings(PriorSettings):
    """The settings of `ovig`, which the estimator `ovig.OVIG` documents."""

    update: str = "conservative"


class SumWithPredictor(Sum):
    """Sums that keep a predictor, which catches up with them after any merge or subtraction."""

    def add(self, other: Self) -> None:
        super().add(other)
        self.refresh()

    def subtract(self, other: Self, slack: float = 0) -> None:
        super().subtract(other, slack)
        self.refresh()


class OVIGSums(SumWithPredictor):
    """The state of Algorithm 2: each class's moments, and the predictor that follows them.

    The moments are a sum, but the predictor is not. A class's predictor catches up with its moments
    after a mistake on that class (or after every row, with `update="always"`), and after any merge
    or subtraction. The class shares of eq. 2 are always current. See `ovig.paper.kernels.factors`
    for the live and published factors.
    """

    def __init__(self, settings: OVIGSettings, layout: Layout | None = None) -> None:
        if settings.update not in ("conservative", "always"):
            raise SettingError(
                f"update must be 'conservative' or 'always', not {settings.update!r}"
            )
        super().__init__(layout, moments=WishartMoments(settings, layout))
        self._always = settings.update == "always"
        # These factors are None when they are to be worked out from the moments on their next use.
        self._live: Floats | None = None
        self._published: Floats | None = None

    def copy(self) -> Self:
        duplicate = super().copy()
        duplicate._live = None if self._live is None else aligned_copy(self._live)
        duplicate._published = None if self._published is None else aligned_copy(self._published)
        return duplicate

    def bytes_needed(self, layout: Layout) -> int:
        return 4 * super().bytes_needed(layout)

    def refresh(self) -> None:
        """Make every class's predictor catch up with its moments before it is next used."""
        self._live = self._published = None

    def _live_factors(self) -> Floats:
        """Return the factors that include every row, computing them if they were dropped."""
        if self._live is None:
            self._live = self["moments"].prior.live_factors(self["moments"])
        return self._live

    def published_factors(self) -> Floats:
        """Return the factors that make predictions. Learning more rows changes them in place."""
        if self._published is None:
            moments = self["moments"]
            published = moments.prior.fixed_point(self._live_factors())
            published[moments.count == 0, NUMBERS, HALF_LOG_DET] = -np.inf
            self._published = published
        return self._published

    def reindex(self, layout: Layout, indices: Indices) -> None:
        super().reindex(layout, indices)
        if NUMBER in indices:
            self.refresh()
        if CLASS in indices:
            self._live = None
            if self._published is not None:
                self._published = pick(self._published, indices[CLASS], 0)
                self._published[indices[CLASS] < 0, NUMBERS, HALF_LOG_DET] = -np.inf

    def learn(self, rows: Rows) -> None:
        if self._always and (self._live is None or len(rows.classes) > _FEW_ROWS):
            super().learn(rows)
            self.refresh()
        else:
            self._run_algorithm_2(rows, _NO_SCORES)

    def test_then_train(self, rows: Rows) -> Floats:
        """Return each row's log scores, of shape (rows, classes), from before it is learned."""
        return self._run_algorithm_2(rows, np.empty((len(rows.classes), self.layout.classes)))

    def _run_algorithm_2(self, rows: Rows, scores: Floats) -> Floats:
        """Learn the rows in order, and fill in and return `scores`, unless that is empty."""
        moments, X = self.parts["moments"], rows.table.numbers
        prior, factors = moments.prior, (self._live_factors(), self.published_factors())
        arguments = X, rows.classes, rows.weights, *factors, prior.beta0, prior.v0, self._always
        if X.size + _ROW_COST * len(X) < _WORTH_A_THREAD:
            kernels.test_then_train(*arguments, scores)
            moments.learn(rows)
        else:  # The row loop and the moments share no array, so they can run at once.
            row_loop = partial(kernels.test_then_train, *arguments, scores)
            list(map_threads(operator.call, [row_loop, partial(moments.learn, rows)]))
        return scores

    def scale(self, factor: float) -> None:
        super().scale(factor)
        self._live = None
        if self._always:
            self.refresh()

    def arrays(self) -> Arrays:
        """Return the arrays to save: the moments and, if it may lag, each class's predictor."""
        arrays, width = super().arrays(), self["moments"].width
        if not self._always:
            seen = self.published_factors()[self["moments"].count > 0]
            roots = np.array([read_factor(factor, width) for factor in seen])
            arrays["predictor.mean"] = seen[:, MEAN, :width]
            arrays["predictor.root"] = pack(roots.reshape(len(seen), width, width))
        return arrays

    def differences(self, other: Self) -> Iterator[ArrayDifference]:
        ours, theirs = (side.arrays().get("predictor.mean", np.zeros(0)) for side in (self, other))
        if size := float(relative_differences(ours, theirs).max(initial=0)):
            yield ArrayDifference("predictor", size)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self.refresh()
        if not self._always:
            width, seen = self["moments"].width, np.flatnonzero(self["moments"].count)
            self._published = blank_factors(self.layout.classes, width)
            self._published[seen, MEAN, :width] = arrays["predictor.mean"]
            roots = unpack(arrays["predictor.root"], width, mirror=False)
            if (np.einsum("kii->ki", roots) <= 0).any():
                raise ValueError("a predictor's precision is not positive")
            for k, root in zip(seen, roots, strict=True):
                write_factor(self._published[k], root)


class OVIGRecipe(LearnerRecipe):
    """The paper's online classifier, which is its Algorithm 2."""

    name = "ovig"
    Settings = OVIGSettings
    additive = True
    numbers_only = True
    solver_settings = ("m0", "beta0", "v0", "W0")

    @property
    def follows_mistakes(self) -> bool:
        return bool(self.settings.update == "conservative")

    def sums(self) -> OVIGSums:
        return OVIGSums(self.settings)

    def solve(self, sums: OVIGSums) -> WishartPredictor:
        return WishartPredictor(sums.published_factors(), sums.parts["moments"])
