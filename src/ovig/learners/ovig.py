"""OVIG: the paper's Algorithm 2."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ovig.arrays import Floats, Ints, State, nest, pick, unnest
from ovig.errors import SettingError
from ovig.kernels import ovig as kernels
from ovig.kernels.sheets import HALF_LOG_DET, MEAN, NUMBERS, blank_sheets
from ovig.kernels.threads import side_by_side
from ovig.learners.base import Additive
from ovig.learners.wishart import (
    Posterior,
    PriorSettings,
    WishartStatistics,
    read_factor,
    score_rows,
    write_factor,
)
from ovig.statistics.triangles import pack, unpack
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# With update="always", more rows than this are learned through BLAS and factored afresh.
_FEW_ROWS = 64
_WORTH_A_THREAD = 2**17
_NO_SCORES = np.zeros((0, 0))


@dataclass(kw_only=True, eq=False, repr=False)
class OVIGSettings(PriorSettings):
    update: str = "conservative"


class OVIGLearner(Additive):
    """The statistics follow every row. A class's predictor follows them after a mistake on that
    class, or always. Eq. 2's class shares are always current.
    """

    Settings = OVIGSettings

    def __init__(self, settings: OVIGSettings) -> None:
        super().__init__(settings)
        if settings.update not in ("conservative", "always"):
            raise SettingError(
                f"update must be 'conservative' or 'always', not {settings.update!r}"
            )
        self._always = settings.update == "always"
        self.statistics = WishartStatistics(settings)
        # None means: work it out from the statistics when it is next needed.
        self._live: Floats | None = None
        self._published: Floats | None = None

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        return 4 * 8 * classes * len(columns.numbers) ** 2

    def refresh(self) -> None:
        """Bring every class's predictor up to its statistics."""
        self._live = self._published = None

    def _live_sheets(self) -> Floats:
        if self._live is None:
            self._live = self.statistics.prior.live_sheets(self.statistics.moments)
        return self._live

    def _published_sheets(self) -> Floats:
        if self._published is None:
            self._published = self.statistics.prior.fixed_point(self._live_sheets())
            unseen = self.statistics.moments.count == 0
            self._published[unseen, NUMBERS, HALF_LOG_DET] = -np.inf
        return self._published

    def posterior(self) -> Posterior:
        """Eqs 12-15 for the statistics, however stale the predictor is."""
        prior, moments = self.statistics.prior, self.statistics.moments
        return prior.posterior(prior.fixed_point(prior.live_sheets(moments)), moments.count)

    def arrange_classes(self, source: Ints) -> None:
        self.statistics.arrange_classes(source)
        self._live = None
        if self._published is not None:
            self._published = pick(self._published, source, 0)
            self._published[source < 0, NUMBERS, HALF_LOG_DET] = -np.inf

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self.statistics.arrange_columns(columns, numbers, strings)
        self.columns = columns
        self.refresh()

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        if self._always and (self._live is None or len(classes) > _FEW_ROWS):
            self.statistics.learn(table, classes, weights)
            self.refresh()
        else:
            self._run(table, classes, weights, _NO_SCORES)

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        scores = np.empty((len(classes), len(self.statistics.moments.count)))
        self._run(table, classes, weights, scores)
        return scores

    def _run(self, table: Table, classes: Ints, weights: Floats, scores: Floats) -> None:
        prior, sheets = self.statistics.prior, (self._live_sheets(), self._published_sheets())
        inputs = (table.numbers, classes, weights, *sheets, prior.beta0, prior.v0, self._always)
        if table.numbers.size < _WORTH_A_THREAD:
            kernels.test_then_train(*inputs, scores)
            self.statistics.learn(table, classes, weights)
        else:  # The row loop and the statistics share nothing.
            side_by_side(
                lambda: kernels.test_then_train(*inputs, scores),
                lambda: self.statistics.learn(table, classes, weights),
            )

    def scores(self, table: Table) -> Floats:
        return score_rows(table.numbers, self._published_sheets(), self.statistics.moments.count)

    def add(self, other: Self) -> None:
        self.statistics.add(other.statistics)
        self.refresh()

    def subtract(self, other: Self) -> None:
        self.statistics.subtract(other.statistics)
        self.refresh()

    def scale(self, factor: float) -> None:
        self.statistics.scale(factor)
        self._live = None
        if self._always:
            self.refresh()

    def state(self) -> State:
        """The statistics, and for the conservative rule each class's predictor as it stands."""
        state = nest("moments", self.statistics.state())
        if not self._always:
            width, sheets = self.statistics.prior.width, self._published_sheets()
            seen = sheets[self.statistics.moments.count > 0]
            roots = np.array([read_factor(sheet, width) for sheet in seen])
            state["predictor.mean"] = seen[:, MEAN, :width]
            state["predictor.root"] = pack(roots.reshape(len(seen), width, width))
        return state

    def restore(self, state: State) -> None:
        self.statistics.restore(unnest("moments", state))
        self.refresh()
        if not self._always:
            width, count = self.statistics.prior.width, self.statistics.moments.count
            seen = np.flatnonzero(count)
            self._published = blank_sheets(len(count), width)
            self._published[seen, MEAN, :width] = state["predictor.mean"]
            roots = unpack(state["predictor.root"], width, mirror=False)
            if (np.einsum("kii->ki", roots) <= 0).any():
                raise ValueError("a predictor's precision is not positive")
            for k, root in zip(seen, roots, strict=True):
                write_factor(self._published[k], root)
