"""Which columns of new rows differ from those that a model learned, judged from its sums."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Floats, find, pick
from ovig.encoder.embedding import text_column
from ovig.errors import DataError, SettingError
from ovig.evaluation.columns.effects import (
    LARGEST,
    LEAST_EXPECTED,
    Effect,
    Sample,
    of_counts,
    of_means,
    of_shares,
    of_spreads,
)
from ovig.evaluation.columns.summary import Summary, totals
from ovig.model.admission import conform
from ovig.model.model import Model
from ovig.recipes.gaussian import Gaussian
from ovig.sums import categories, tokens
from ovig.sums.base import Layout
from ovig.sums.counts import Counts
from ovig.sums.description import ColumnMoments
from ovig.sums.moments import DiagonalMoments
from ovig.sums.numbers import dense_blocks
from ovig.tables.alignment import absent_names, one_column
from ovig.tables.table import GAP, Coded, Rows, Table
from ovig.wording import listed, shown

FALSE_ALARMS = 0.01
"""Shared out among all the tests of a table."""
NEGLIGIBLE = 0.1
"""A smaller effect is no drift, however many rows make it certain."""

# By Markov's inequality, no more than this share of the rows learned were out of range.
_FAR_SHARE = 0.001
# While fewer of the new rows are, their mean is taken with those clipped.
_FEW_WILD = 0.05
_MOST_NAMES, _MOST_LISTED = 4096, 10
_TAKES_GAPS = Gaussian({})


@dataclass(frozen=True)
class ColumnDrift:
    """How one column has moved."""

    name: str
    kind: str
    """"number", "date", "category" or "text"."""
    drifted: bool
    effect: float
    """The size of the largest change that chance cannot explain, or else of the clearest."""
    p_value: float
    """Of that change, allowing for all the tests of the table."""
    changes: dict[str, str]
    """Those that count, in words and largest first, under "absent", "gaps", "mean", "spread",
    "range", "categories", "new categories", "words" or "meaning"."""
    learned: dict[str, Any]
    new: dict[str, Any]
    """Figures of each side: "gaps", and "mean" and "deviation" or "new_categories"."""


@dataclass(frozen=True)
class Drift:
    """How some rows differ from those that were learned."""

    rows: int
    columns: list[ColumnDrift]
    """Those that drifted come first, each part by the size of its effect."""

    @property
    def drifted(self) -> list[str]:
        """The names of the columns that drifted."""
        return [column.name for column in self.columns if column.drifted]

    def __repr__(self) -> str:
        return f"Drift(rows={self.rows}, drifted={self.drifted})"

    def to_dict(self) -> dict[str, Any]:
        """Every field as a JSON value."""
        return {"drifted": self.drifted} | asdict(self)


class _Test(NamedTuple):
    change: str
    effect: Effect
    told: str
    tries: int = 1
    """It is the clearest of so many."""


@dataclass
class _Findings:
    tests: list[_Test] = field(default_factory=list)
    learned: dict[str, Any] = field(default_factory=dict)
    new: dict[str, Any] = field(default_factory=dict)


class _Strings:
    """One string column's new cells, and its words if it is text, counted by their hashes."""

    def __init__(self, is_text: bool, forced: bool) -> None:
        self._is_text, self._forced = is_text, forced
        self.cells, self.tokens = Counts(), Counts()
        self.names: dict[int, str] = {}
        """The first few categories by bucket, or for text, the first few words."""

    def add(self, column: Coded) -> None:
        column = column.compact()
        values, rows = column.values, np.bincount(column.codes[column.codes != GAP]).astype(float)
        if not values:
            return
        buckets = categories.buckets_of(values)
        self.cells += Counts.of(0, buckets, np.zeros_like(buckets), rows)
        if not self._is_text:
            for j in np.argsort(-rows)[: max(_MOST_NAMES - len(self.names), _MOST_LISTED)].tolist():
                self.names[int(buckets[j])] = values[j][:100]
            return
        # As the model's own sums do, leave out the cells that look like codes.
        worded = [self._forced or tokens.has_words(cell) for cell in values]
        values, rows = list(compress(values, worded)), rows[worded]
        for group in tokens.in_groups(values):
            owners, buckets = tokens.token_buckets(values[group])
            self.tokens += Counts.of(0, buckets, np.zeros_like(buckets), rows[group][owners])
        if len(self.names) < _MOST_NAMES:
            words = sorted({word for cell in values[:_MOST_NAMES] for word in tokens.words(cell)})
            self.names |= zip(tokens.word_buckets(words).tolist(), words, strict=True)


class DriftWatch:
    """Takes new rows a table at a time, in flat memory. They need no labels."""

    def __init__(self, model: Model) -> None:
        self._state = state = model.state
        if not state.counts.any():
            raise DataError("the model has learned no row yet")
        self._old = old = Summary(state)
        if old.numbers is None:
            raise SettingError(
                f"this {model.name} model keeps no sums of single columns to compare with: that "
                "takes lossless, boosted, gaussian, adaptive, ovig, vig or onbg, and at most 2,048 "
                "number columns"
            )
        shape = old.numbers.overall
        self.rows, self._shape, self._absent = 0, shape, list(state.schema.order)
        width = len(old.columns.numbers)
        # The second takes the rows clipped to a range, since one wild value would hide any shift.
        self._moments = [
            DiagonalMoments(Layout.unnamed(1, width), gaps=True, tails=True) for _ in range(2)
        ]
        kurtosis = np.where(np.isfinite(shape.kurtosis), shape.kurtosis, np.inf)
        reach = np.minimum(_FAR_SHARE**-0.5, np.abs(kurtosis / _FAR_SHARE) ** 0.25)
        reach = reach * np.sqrt(shape.variance) + 1e-9 * np.abs(shape.mean)
        self._range, self._far = (shape.mean - reach, shape.mean + reach), np.zeros(width)
        forced = state.recipe.parameters.get("text") or ()
        self._strings = {n: _Strings(n in old.texts, n in forced) for n in old.columns.strings}
        self._filled = dict.fromkeys(
            absent_names(state.schema.order, state.schema.columns.names), 0
        )
        """The new values in each column that was all gaps, and so has no sums."""

    def add(self, table: Table) -> None:
        """Count the rows."""
        recipe, schema = self._state.recipe, self._state.schema
        table = schema.with_known_names(table)
        self._absent = [] if table.columns.sparse else absent_names(self._absent, table.names)
        for name in self._filled.keys() & table.columns.kinds.keys():
            one = schema.read(one_column(table, name), learning=True)
            gaps = np.isnan(one.dense()).sum() + sum((it.codes == GAP).sum() for it in one.strings)
            self._filled[name] += len(one) * len(one.columns.names) - int(gaps)
        # A gap is something to report, even if this model cannot take one.
        table = conform(_TAKES_GAPS, schema, table)
        self.rows += len(table)
        for rows in recipe.blocks(Rows(table, np.zeros(len(table), np.int64), np.ones(len(table)))):
            for part, numbers in dense_blocks(rows.table.numbers, self._old.columns):
                clipped = numbers.clip(*self._range)
                self._far += (np.abs(numbers - clipped) > 0).sum(axis=0)
                for moments, each in zip(self._moments, (numbers, clipped), strict=True):
                    moments.add_rows(each, rows.classes[part], rows.weights[part])
            for strings, column in zip(self._strings.values(), rows.table.strings, strict=True):
                strings.add(column)

    def result(self) -> Drift:
        """The verdict on the rows so far."""
        if not self.rows:
            raise DataError("there is no row to compare with the model")
        found = {name: _Findings() for name in self._state.schema.order}
        shapes = [self._shape, *(moments.column_moments() for moments in self._moments)]
        for j, name in enumerate(self._old.columns.numbers):
            self._judge_number(j, shapes, found[text_column(name)], text_column(name))
        for name, strings in self._strings.items():
            self._judge_strings(name, strings, found[name])
        for name, values in self._filled.items():
            self._judge_gaps(0, values, found[name])
        for name in self._absent:
            found[name].tests = [_Test("absent", Effect(LARGEST, 0), "absent")]
        count = sum(len(findings.tests) for findings in found.values())
        columns = [self._verdict(name, findings, count) for name, findings in found.items()]
        return Drift(self.rows, sorted(columns, key=lambda it: (not it.drifted, -it.effect)))

    def _kind(self, name: str) -> str:
        if name in self._old.texts or name in self._old.encoded:
            return "text"
        stated = self._state.schema.conventions.types.get(name)
        is_date = stated is not None and stated.kind == "date"
        return "category" if name in self._strings else "date" if is_date else "number"

    def _verdict(self, name: str, found: _Findings, count: int) -> ColumnDrift:
        def chance(test: _Test) -> float:
            return min(test.effect.chance * test.tries * count, 1.0)

        tests = sorted(found.tests, key=lambda test: -test.effect.size)
        real = [it for it in tests if chance(it) < FALSE_ALARMS and it.effect.size >= NEGLIGIBLE]
        first = real[0] if real else min(tests, key=lambda it: it.effect.chance * it.tries)
        changes = {test.change: test.told for test in real}
        verdict = bool(real), first.effect.size, chance(first), changes
        return ColumnDrift(name, self._kind(name), *verdict, found.learned, found.new)

    def _judge_gaps(self, before: float, now: float, found: _Findings) -> None:
        """From how many rows of each side have a value."""
        old, new = round(1 - before / self._old.rows, 12) + 0.0, 1 - now / self.rows
        found.learned["gaps"], found.new["gaps"] = old, new
        effect = of_shares(old, self._old.rows, new, self.rows)
        found.tests.append(_Test("gaps", effect, f"gaps {old:.1%} to {new:.1%}"))

    def _judge_number(
        self, j: int, shapes: list[ColumnMoments], found: _Findings, name: str
    ) -> None:
        old, new, clipped = (
            Sample(*map(float, (it.present[j] / unit, it.mean[j], it.variance[j], it.kurtosis[j])))
            for it, unit in zip(shapes, (self._old.unit, 1, 1), strict=True)
        )
        if not found.tests:
            self._judge_gaps(old.rows, new.rows, found)
        if not (old.rows and new.rows):
            return
        if name in self._old.encoded:
            found.tests.append(_Test("meaning", of_means(old, new), "the texts' meaning has moved"))
            return
        for figures, side in ((found.learned, old), (found.new, new)):
            figures |= {"mean": side.mean, "deviation": math.sqrt(side.variance)}
        before, now = found.learned["deviation"], found.new["deviation"]
        far = float(self._far[j] / new.rows)
        usual = clipped if far < _FEW_WILD else new
        means = _apart(old.mean, usual.mean)
        if self._kind(name) == "date":
            means = " to ".join(str(np.datetime64(math.floor(it.mean), "D")) for it in (old, usual))
        beyond = of_shares(min(_FAR_SHARE, far), old.rows, far, new.rows)
        found.tests += [
            _Test("mean", of_means(old, usual), f"mean {means}"),
            _Test("spread", of_spreads(old, new), f"deviation {_apart(before, now)}"),
            _Test("range", beyond, f"{far:.1%} far out of range"),
        ]

    def _judge_strings(self, name: str, strings: _Strings, found: _Findings) -> None:
        known, old = totals(self._old.categories[name])
        old, (buckets, new) = old / self._old.unit, totals(strings.cells)
        before, now = float(old.sum()), float(new.sum())
        self._judge_gaps(before, now, found)
        if not (before and now):
            return
        if name in self._old.texts:
            found.tests += self._judge_words(name, strings, before, now)
            return

        def called(bucket: int) -> str:
            return shown(strings.names[bucket]) if bucket in strings.names else "one category"

        unseen = find(known, buckets) < 0
        commonest = buckets[unseen][np.argsort(-new[unseen], kind="stable")].tolist()
        names = [strings.names[it] for it in commonest if it in strings.names][:_MOST_LISTED]
        # Good and Turing: new categories are as common as those seen once, but thrice as unsure.
        once = float(old[old < 1.5].sum())
        if self._state.recipe.half_life is None:
            # A heavy row passes for several, but so many categories need this many that came once.
            once = max(once, min(2 * len(old) - before, before))
        usual, share = once / before, float(new[unseen].sum()) / now
        found.learned["new_share"], found.new["new_share"] = usual, share
        found.new["new_categories"] = names
        effect = of_shares(min(usual, share), before / 3, share, now)
        told = f"{share:.1%} in new categories: {listed(names[:3])}"
        found.tests.append(_Test("new categories", effect, told))

        again = pick(new, find(buckets, known), 0)
        # Rare new categories belong with the rare old ones, which few learned rows make common.
        rare = new[unseen][new[unseen] * before < LEAST_EXPECTED * (before + now)]
        effect = of_counts(np.append(old, 0 * rare), np.append(again, rare))
        most = int(np.abs(again / now - old / before).argmax())
        told = f"{called(int(known[most]))} {old[most] / before:.1%} to {again[most] / now:.1%}"
        found.tests.append(_Test("categories", effect, told))

    def _judge_words(
        self, name: str, strings: _Strings, before: float, now: float
    ) -> Iterator[_Test]:
        """The word whose share of the texts has most clearly changed."""
        words = np.array(list(strings.names), np.int64)

        def shares(counts: Counts, rows: float) -> Floats:
            buckets, weights = totals(counts)
            return pick(weights / rows, find(buckets, words), 0)

        old, new = (
            shares(self._old.texts[name], before * self._old.unit),
            shares(strings.tokens, now),
        )
        both = (old * before + new * now) / (before + now)
        common = np.flatnonzero(both * min(before, now) >= 5)
        if len(common):
            j = common[np.abs(np.sqrt(old) - np.sqrt(new))[common].argmax()]
            told = f"{shown(strings.names[int(words[j])])} in {old[j]:.1%} to {new[j]:.1%} of texts"
            yield _Test("words", of_shares(old[j], before, new[j], now), told, len(common))


def _apart(old: float, new: float) -> str:
    """Two numbers, with enough digits to show how they differ."""
    size, step = max(abs(old), abs(new)), abs(new - old)
    digits = min(3 + int(math.log10(size / step)), 16) if 0 < step < size else 3
    if 10**digits <= size < 1e15:
        return f"{old:,.0f} to {new:,.0f}"
    return f"{old:,.{digits}g} to {new:,.{digits}g}"
