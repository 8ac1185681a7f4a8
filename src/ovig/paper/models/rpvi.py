"""The model `rpvi`: the paper's ensemble of random projections.

As in section 5.4, it runs an OVIG on each of L random projections of Q dimensions, and joins
their posteriors by the sum rule (eq. 23).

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
from ovig.paper.models.ovig import OVIGSettings, OVIGSums, SumWithPredictor
from ovig.paper.models.projections import BandedRows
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
    """Return the paper's Q = 2·log2(D), rounded, for a table with `width` columns."""
    return max(1, round(2 * math.log2(max(width, 1))))


@dataclass(kw_only=True, eq=False, repr=False)
class RPVISettings:
    """The settings of `rpvi`, which the estimator `ovig.RPVI` documents."""

    members: int = 50
    dimensions: int | None = None
    seed: int = 0
    update: str = "conservative"


class _Member(Sum):
    """One projection, with two parts.

    "sums" holds the moments of its `widest` dimensions, without eq. 22's factor. "ovig" is the
    classifier on the first Q of those, and can be rebuilt from them.
    """

    def __init__(self, seed: int, number: int, widest: int, update: str) -> None:
        self._draws, self._settings = (seed, number), OVIGSettings(update=update)
        ovig = OVIGSums(self._settings)
        sums = ErasableMoments(Layout.unnamed(0, widest), floor=ovig["moments"].floor)
        sums.fingerprinted = False
        super().__init__(sums=sums, ovig=ovig)

    def rebuild_ovig(self, dimensions: int) -> None:
        """Replace the OVIG by an up-to-date one that has the first `dimensions` of the sums."""
        sums = self["sums"]
        ovig = OVIGSums(self._settings, Layout.unnamed(len(sums.count), dimensions))
        corner, self.parts["ovig"] = ovig["moments"], ovig
        corner.erasable = False  # Rows are taken out of `sums`, and the corner is cut again.
        corner.count, corner.present = sums.count.copy(), sums.present[:, :dimensions].copy()
        corner.mean = sums.mean[:, :dimensions] / math.sqrt(dimensions)
        corner.scatter = sums.scatter[:, :dimensions, :dimensions] / dimensions

    def reindex(self, layout: Layout, indices: Indices) -> None:
        """Take up other classes. A change in the table's columns does not affect a projection."""
        if CLASS in indices:
            for part in self.parts.values():
                part.reindex(replace(part.layout, classes=layout.classes), {CLASS: indices[CLASS]})

    def add(self, other: Self) -> None:
        """Add only to the sums. The ensemble then rebuilds the OVIG from them."""
        self["sums"].add(other["sums"])

    def subtract(self, other: Self, slack: float = 0) -> None:
        """Subtract only from the sums. The ensemble then rebuilds the OVIG from them."""
        self["sums"].subtract(other["sums"], slack)

    def _table(self, projected: Floats) -> Table:
        """Return the OVIG's input: the first Q projected dimensions, times eq. 22's 1/√Q."""
        columns, width = self["ovig"].layout.columns, self["ovig"]["moments"].width
        return Table(columns, projected[:, :width] / math.sqrt(width))

    def scores(self, banded: BandedRows) -> Floats:
        """Return this member's log scores, of shape (rows, classes)."""
        moments, factors = self["ovig"]["moments"], self["ovig"].published_factors()
        projected = banded.project(*self._draws, moments.width)
        return WishartPredictor(factors, moments).scores(self._table(projected))

    def test_then_train(self, banded: BandedRows, rows: Rows) -> Floats:
        """Return each row's `scores` from before it is learned. `banded` is made from `rows`."""
        projected = banded.project(*self._draws, self["sums"].width)
        self["sums"].add_rows(projected, rows.classes, rows.weights)
        scores: Floats = self["ovig"].test_then_train(rows._replace(table=self._table(projected)))
        return scores


class Ensemble(SumWithPredictor):
    """The members of `rpvi`, named by their numbers. Each one learns from its own mistakes."""

    def __init__(self, settings: RPVISettings) -> None:
        fixed = settings.dimensions
        self._fixed = None if fixed is None else whole("dimensions", fixed, 1, 10_000)
        seed, widest = whole("seed", settings.seed, 0), self._dimensions(limits.MAX_COLUMNS)
        numbers = range(whole("members", settings.members, 1, 10_000))
        super().__init__(**{str(n): _Member(seed, n, widest, settings.update) for n in numbers})
        self.dimensions = 0
        """The Q that the members use at present, or 0 while there is no column."""

    def _dimensions(self, width: int) -> int:
        """Return Q for a table with `width` columns, unless the settings fix it."""
        return self._fixed or dimensions_for(width)

    def mixed_columns(self) -> set[str]:
        return {*self.layout.columns.names}

    def bytes_needed(self, layout: Layout) -> int:
        width = len(layout.columns.numbers)
        per_member = 4 * self._dimensions(width) ** 2 + self["0"]["sums"].width ** 2
        return int(8 * (len(self.parts) * layout.classes * per_member + width))

    def reindex(self, layout: Layout, indices: Indices) -> None:
        super().reindex(layout, indices)
        width = len(layout.columns.numbers)
        if width and self._dimensions(width) != self.dimensions:
            self.dimensions = self._dimensions(width)
            self.refresh()

    def refresh(self) -> None:
        """Rebuild every member's OVIG from its sums, so that no predictor lags."""
        if self.dimensions:
            for member in self.parts.values():
                member.rebuild_ovig(self.dimensions)

    def learn(self, rows: Rows) -> None:
        for block in rows.blocks(_BLOCK_ROWS):
            self.test_then_train(block)

    def test_then_train(self, rows: Rows) -> Floats:
        """Return each row's `scores` from just before it is learned."""
        X = rows.table.numbers
        if len(rows.classes) > 1 and isinstance(X, np.ndarray):
            # A projection adds the columns up, so one far from zero can drown the least varied.
            sizes, spreads = np.abs(X).min(axis=0), np.ptp(X, axis=0)
            if sizes.max() > FARTHEST * spreads[spreads > FLAT * sizes].min(initial=np.inf):
                warn_of_offset(self.layout.columns.numbers[int(sizes.argmax())])
        return self._sum_rule(partial(_Member.test_then_train, rows=rows), rows.table)

    def scores(self, table: Table) -> Floats:
        """Return the logarithm of the members' summed posteriors, of shape (rows, classes)."""
        blocks = slices(len(table), _BLOCK_ROWS)
        return np.concatenate([self._sum_rule(_Member.scores, table[rows]) for rows in blocks])

    def _sum_rule(self, ask: Callable[[_Member, BandedRows], Floats], table: Table) -> Floats:
        """Return eq. 23 as a logarithm. `ask` gives one member's log scores for the rows."""
        banded = BandedRows(table.numbers, self.layout.columns.number_keys)

        def posterior(member: _Member) -> Floats:
            scores = ask(member, banded)
            possible = scores > -np.inf
            normalise(scores)
            # However unlikely, a class that has had a row stays ahead of those that have not.
            return np.where(possible, np.exp(np.maximum(scores, -700)), 0.0)

        map_members = map_threads if len(table) >= _THREADED_ROWS else map
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(sum(map_members(posterior, list(self.parts.values())))))

    def arrays(self) -> Arrays:
        """Return the arrays to save, with the members stacked along the first axis of each.

        Hundreds of separate arrays would be slow to open. Only the sums of far values, whose shapes
        differ, are saved under each member's number.
        """
        per_member = [member.arrays() for member in self.parts.values()]
        shared = [name for name in per_member[0] if not name.startswith(_APART)]
        saved = {name: np.stack([arrays[name] for arrays in per_member]) for name in shared}
        for number, arrays in enumerate(per_member):
            saved |= nest(f"far.{number}", unnest(_APART, arrays))
        return saved

    def restore(self, arrays: Arrays) -> None:
        stacked = [name for name in arrays if name.startswith(("sums.", "ovig."))]
        for number, member in enumerate(self.parts.values()):
            own = nest(_APART, unnest(f"far.{number}", arrays))
            member.restore({name: arrays[name][number] for name in stacked} | own)


class RPVIRecipe(LearnerRecipe):
    """The paper's model for wide rows. Sparse input stays sparse, and no matrix is stored."""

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
