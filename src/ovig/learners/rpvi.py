"""RPVI (section 5.4): an OVIG on each of L random projections, joined by the sum rule (eq. 23).

Q = 2·log2(D) grows when a sparse stream shows new columns, and may differ between shards. So each
member also sums the widest projection that any D could need. Its OVIG's statistics are the leading
corner of those sums, and can be cut out again for another Q: merging and unlearning stay exact.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ovig import limits
from ovig.arrays import Floats, Ints, State, nest, unnest
from ovig.kernels.scores import normalise
from ovig.kernels.threads import map_threads, slices
from ovig.learners.base import Additive
from ovig.learners.ovig import OVIGLearner, OVIGSettings
from ovig.learners.projections import Projectable
from ovig.learners.settings import whole
from ovig.statistics.moments import Moments
from ovig.tables.columns import Columns, numbered
from ovig.tables.table import Table

_BLOCK_ROWS = 16384
# Fewer rows than this are not worth starting threads for.
_THREADED_ROWS = 128


def dimensions_for(width: int) -> int:
    """The paper's Q."""
    return max(1, round(2 * math.log2(max(width, 1))))


@dataclass(kw_only=True, eq=False, repr=False)
class RPVISettings:
    members: int = 50
    dimensions: int | None = None
    seed: int = 0
    update: str = "conservative"


class _Member:
    """One projection, its sums and its OVIG."""

    def __init__(self, seed: int, number: int, widest: int, update: str) -> None:
        self._draws = (seed, number)
        self.ovig = OVIGLearner(OVIGSettings(update=update))
        self.sums = Moments(0, widest, floor=self.ovig.statistics.prior.floor)

    def recut(self, dimensions: int) -> None:
        """Give the OVIG the first `dimensions` of the sums, and a predictor that is up to date."""
        no_strings = np.zeros(0, np.int64)
        self.ovig.arrange_columns(
            Columns(numbered(dimensions)), np.full(dimensions, -1), no_strings
        )
        corner, sums = self.ovig.statistics.moments, self.sums
        corner.count, corner.present = sums.count.copy(), sums.present[:, :dimensions].copy()
        corner.mean = sums.mean[:, :dimensions] / math.sqrt(dimensions)
        corner.scatter = sums.scatter[:, :dimensions, :dimensions] / dimensions

    def _table(self, projected: Floats) -> Table:
        dimensions = len(self.ovig.columns.numbers)
        return Table(self.ovig.columns, projected[:, :dimensions] / math.sqrt(dimensions))

    def scores(self, rows: Projectable) -> Floats:
        projected = rows.project(*self._draws, len(self.ovig.columns.numbers))
        return self.ovig.scores(self._table(projected))

    def test_then_train(self, rows: Projectable, classes: Ints, weights: Floats) -> Floats:
        projected = rows.project(*self._draws, self.sums.width)
        self.sums.learn(projected, classes, weights)
        return self.ovig.test_then_train(self._table(projected), classes, weights)


class RPVILearner(Additive):
    """Each member renews its predictor after its own mistakes."""

    Settings = RPVISettings
    sparse = True

    def __init__(self, settings: RPVISettings) -> None:
        super().__init__(settings)
        fixed = settings.dimensions
        self._fixed = None if fixed is None else whole("dimensions", fixed, 1, 10_000)
        seed, widest = whole("seed", settings.seed, 0), self._dimensions(limits.MAX_COLUMNS)
        numbers = range(whole("members", settings.members, 1, 10_000))
        self.members = [_Member(seed, number, widest, settings.update) for number in numbers]
        self.dimensions = 0

    def _dimensions(self, width: int) -> int:
        return self._fixed or dimensions_for(width)

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        first, width = self.members[0], len(columns.numbers)
        each = first.ovig.bytes_needed(classes, Columns(numbered(self._dimensions(width))))
        return len(self.members) * (each + 8 * classes * first.sums.width**2) + 8 * width

    def arrange_classes(self, source: Ints) -> None:
        for member in self.members:
            member.ovig.arrange_classes(source)
            member.sums.arrange_classes(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self.columns = columns
        if self._dimensions(len(numbers)) != self.dimensions:
            self.dimensions = self._dimensions(len(numbers))
            self.refresh()

    def refresh(self) -> None:
        """Bring every member's predictor up to the statistics."""
        for member in self.members if self.dimensions else ():
            member.recut(self.dimensions)

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        for rows in slices(len(table), _BLOCK_ROWS):
            self.test_then_train(table[rows], classes[rows], weights[rows])

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        ask = partial(_Member.test_then_train, classes=classes, weights=weights)
        return self._sum_rule(ask, table)

    def scores(self, table: Table) -> Floats:
        blocks = slices(len(table), _BLOCK_ROWS)
        return np.concatenate([self._sum_rule(_Member.scores, table[rows]) for rows in blocks])

    def _sum_rule(self, ask: Callable[[_Member, Projectable], Floats], table: Table) -> Floats:
        rows = Projectable(table.numbers, self.columns.number_keys)

        def posterior(member: _Member) -> Floats:
            scores = ask(member, rows)
            possible = scores > -np.inf
            normalise(scores)
            # However unlikely, a class that has had a row stays ahead of those that have not.
            return np.where(possible, np.exp(np.maximum(scores, -700)), 0.0)

        each = map_threads if len(table) >= _THREADED_ROWS else map
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(sum(each(posterior, self.members))))

    def add(self, other: Self) -> None:
        for member, more in zip(self.members, other.members, strict=True):
            member.sums.add(more.sums)
        self.refresh()

    def subtract(self, other: Self) -> None:
        for member, less in zip(self.members, other.members, strict=True):
            member.sums.subtract(less.sums)
        self.refresh()

    def keeps_columns(self) -> bool:
        return False

    def scale(self, factor: float) -> None:
        for member in self.members:
            member.sums.scale(factor)
            member.ovig.scale(factor)

    def state(self) -> State:
        """Each array has the members along its first axis."""
        states = [nest("sums", m.sums.state()) | nest("ovig", m.ovig.state()) for m in self.members]
        return {name: np.stack([state[name] for state in states]) for name in states[0]}

    def restore(self, state: State) -> None:
        for number, member in enumerate(self.members):
            own = {name: arrays[number].copy() for name, arrays in state.items()}
            member.sums.restore(unnest("sums", own))
            member.ovig.restore(unnest("ovig", own))
