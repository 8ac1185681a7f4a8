"""The model `rpvi`: the paper's ensemble of random projections.

Section 5.4: an OVIG on each of L random projections, joined by the sum rule (eq. 23).

Q = 2·log2(D) grows when a sparse stream shows new columns, and may differ between shards. So each
member also sums the widest projection that any D could need. Its OVIG's statistics are the leading
corner of those sums, and can be cut out again for another Q: merging and unlearning stay exact.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ovig import limits
from ovig.arrays import Arrays, Floats, nest, unnest
from ovig.kernels.scores import normalise
from ovig.kernels.threads import map_threads, slices
from ovig.paper.models.ovig import Conservative, OVIGSettings
from ovig.paper.models.projections import Projectable
from ovig.paper.models.wishart import WishartPredictor
from ovig.recipes.recipe import LearnerRecipe
from ovig.recipes.settings import whole
from ovig.sums.base import Layout, Sum
from ovig.sums.erasable import ErasableMoments
from ovig.sums.fields import CLASS, Indices
from ovig.sums.moments import FARTHEST, FLAT, warn_of_offset
from ovig.tables.table import Rows, Table

_APART = "sums.apart"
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


class _Member(Sum):
    """One projection: its widest moments, and the OVIG that is cut from them."""

    def __init__(self, seed: int, number: int, widest: int, update: str) -> None:
        self._draws, self._settings = (seed, number), OVIGSettings(update=update)
        ovig = Conservative(self._settings)
        sums = ErasableMoments(Layout.unnamed(0, widest), floor=ovig["moments"].floor)
        sums.fingerprinted = False
        super().__init__(sums=sums, ovig=ovig)

    def recut(self, dimensions: int) -> None:
        """Give the OVIG the first `dimensions` of the sums, and a predictor that is up to date."""
        sums = self["sums"]
        ovig = Conservative(self._settings, Layout.unnamed(len(sums.count), dimensions))
        corner, self.parts["ovig"] = ovig["moments"], ovig
        corner.erasable = False  # Rows are taken out of `sums`, and the corner is cut again.
        corner.count, corner.present = sums.count.copy(), sums.present[:, :dimensions].copy()
        corner.mean = sums.mean[:, :dimensions] / math.sqrt(dimensions)
        corner.scatter = sums.scatter[:, :dimensions, :dimensions] / dimensions

    def reindex(self, layout: Layout, indices: Indices) -> None:
        """The table's columns are none of a projection's business."""
        for part in self.parts.values() if CLASS in indices else ():
            part.reindex(replace(part.layout, classes=layout.classes), {CLASS: indices[CLASS]})

    def _paired(self, other: Self) -> list[tuple[Sum, Sum]]:
        return [(self["sums"], other["sums"])]

    def _table(self, projected: Floats) -> Table:
        columns = self["ovig"].layout.columns
        return Table(
            columns, projected[:, : len(columns.numbers)] / math.sqrt(len(columns.numbers))
        )

    def scores(self, projectable: Projectable) -> Floats:
        moments, factors = self["ovig"]["moments"], self["ovig"].published_factors()
        projected = projectable.project(*self._draws, moments.width)
        return WishartPredictor(factors, moments).scores(self._table(projected))

    def test_then_train(self, projectable: Projectable, rows: Rows) -> Floats:
        projected = projectable.project(*self._draws, self["sums"].width)
        self["sums"].add_rows(projected, rows.classes, rows.weights)
        scores: Floats = self["ovig"].test_then_train(rows._replace(table=self._table(projected)))
        return scores


class Ensemble(Sum):
    """Each member renews its predictor after its own mistakes."""

    def __init__(self, settings: RPVISettings) -> None:
        fixed = settings.dimensions
        self._fixed = None if fixed is None else whole("dimensions", fixed, 1, 10_000)
        seed, widest = whole("seed", settings.seed, 0), self._dimensions(limits.MAX_COLUMNS)
        numbers = range(whole("members", settings.members, 1, 10_000))
        super().__init__(**{str(n): _Member(seed, n, widest, settings.update) for n in numbers})
        self.dimensions = 0

    def _dimensions(self, width: int) -> int:
        return self._fixed or dimensions_for(width)

    def mixed_columns(self) -> set[str]:
        return {*self.layout.columns.names}

    def bytes_needed(self, layout: Layout) -> int:
        width = len(layout.columns.numbers)
        each = 4 * self._dimensions(width) ** 2 + self["0"]["sums"].width ** 2
        return int(8 * (len(self.parts) * layout.classes * each + width))

    def reindex(self, layout: Layout, indices: Indices) -> None:
        super().reindex(layout, indices)
        width = len(layout.columns.numbers)
        if width and self._dimensions(width) != self.dimensions:
            self.dimensions = self._dimensions(width)
            self.refresh()

    def refresh(self) -> None:
        """Bring every member's predictor up to the sums."""
        for member in self.parts.values() if self.dimensions else ():
            member.recut(self.dimensions)

    def learn(self, rows: Rows) -> None:
        for block in rows.blocks(_BLOCK_ROWS):
            self.test_then_train(block)

    def test_then_train(self, rows: Rows) -> Floats:
        if len(rows.classes) > 1 and isinstance(X := rows.table.numbers, np.ndarray):
            # A projection adds the columns up, so the largest can drown the least varied.
            sizes, spreads = np.abs(X).min(axis=0), np.ptp(X, axis=0)
            if sizes.max() > FARTHEST * spreads[spreads > FLAT * sizes].min(initial=np.inf):
                warn_of_offset(self.layout.columns.numbers[int(sizes.argmax())])
        return self._sum_rule(partial(_Member.test_then_train, rows=rows), rows.table)

    def scores(self, table: Table) -> Floats:
        blocks = slices(len(table), _BLOCK_ROWS)
        return np.concatenate([self._sum_rule(_Member.scores, table[rows]) for rows in blocks])

    def _sum_rule(self, ask: Callable[[_Member, Projectable], Floats], table: Table) -> Floats:
        projectable = Projectable(table.numbers, self.layout.columns.number_keys)

        def posterior(member: _Member) -> Floats:
            scores = ask(member, projectable)
            possible = scores > -np.inf
            normalise(scores)
            # However unlikely, a class that has had a row stays ahead of those that have not.
            return np.where(possible, np.exp(np.maximum(scores, -700)), 0.0)

        each = map_threads if len(table) >= _THREADED_ROWS else map
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(sum(each(posterior, list(self.parts.values())))))

    def add(self, other: Self) -> None:
        super().add(other)
        self.refresh()

    def subtract(self, other: Self, slack: float = 0) -> None:
        super().subtract(other, slack)
        self.refresh()

    def arrays(self) -> Arrays:
        """Each has the members along its first axis: hundreds of arrays would open slowly.

        Only the sums of far values, whose shapes differ, are saved under each member's number.
        """
        each = [member.arrays() for member in self.parts.values()]
        shared = [name for name in each[0] if not name.startswith(_APART)]
        saved = {name: np.stack([arrays[name] for arrays in each]) for name in shared}
        for number, arrays in enumerate(each):
            saved |= nest(f"far.{number}", unnest(_APART, arrays))
        return saved

    def restore(self, arrays: Arrays) -> None:
        stacks = {name: it for name, it in arrays.items() if name.startswith(("sums.", "ovig."))}
        for number, member in enumerate(self.parts.values()):
            own = nest(_APART, unnest(f"far.{number}", arrays))
            member.restore({name: stack[number] for name, stack in stacks.items()} | own)


class RPVIRecipe(LearnerRecipe):
    """For wide rows: sparse input stays sparse, and no projection matrix is kept."""

    name = "rpvi"
    Settings = RPVISettings
    additive = True
    numbers_only = True
    takes_sparse = True

    @property
    def follows_mistakes(self) -> bool:
        return bool(self.settings.update == "conservative")

    def sums(self) -> Ensemble:
        return Ensemble(self.settings)
