"""Finding the columns in which new rows differ from the learned ones, using only the sums."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Floats, find, pick
from ovig.encoder.embedding import text_column
from ovig.errors import DataError, SettingError
from ovig.evaluation.columns import effects
from ovig.evaluation.columns.effects import Effect, NumberSample
from ovig.evaluation.columns.summary import Summary
from ovig.model.admission import conform
from ovig.model.model import Model
from ovig.sums import categories, tokens
from ovig.sums.base import Layout
from ovig.sums.counts import Counts
from ovig.sums.description import ColumnMoments
from ovig.sums.moments import DiagonalMoments
from ovig.sums.numbers import dense_blocks
from ovig.tables.alignment import absent_names, one_column
from ovig.tables.table import GAP, Coded, Rows, Table
from ovig.wording import listed, shown

# The chance of any false alarm in a table. Bonferroni's correction shares it among all the tests.
_SIGNIFICANCE = 0.01
# A smaller effect is not reported as drift, however many rows make it certain.
_LEAST_EFFECT = 0.1
# A column's usual range is set so that at most this share of the learned values lie outside it.
_LEARNED_OUTLIERS = 0.001
# While a smaller share of the new values lie outside it, their mean is taken after clipping.
_FEW_OUTLIERS = 0.05
# About this many categories or words of a column are remembered, so that messages can name them.
_MOST_NAMES = 4096
_MOST_NEW_CATEGORIES = 10


@dataclass(frozen=True)
class ColumnDrift:
    """How one column of the new rows differs from the rows that were learned.

    Attributes
    ----------
    name : str
        The column's name.
    kind : {"number", "date", "category", "text"}
        What the column holds.
    drifted : bool
        Whether any change has an effect of at least 0.1 and a p-value under 0.01.
    effect : float
        The size of the largest such change, in standard deviations or their equivalent. If there
        is none, it is the size of the change with the smallest p-value.
    p_value : float
        The p-value of the same change, corrected for the number of tests in the whole table.
    changes : dict
        A phrase for each change that counts as drift, largest first. The possible keys are
        "absent", "gaps", "mean", "spread", "range", "categories", "new categories", "words" and
        "meaning".
    learned, new : dict
        Figures of the learned and of the new rows. "gaps" is the share of empty cells. Numbers and
        dates add "mean" and "deviation". Categories add "new_share", the expected or observed share
        of cells in unseen categories, and `new` names the commonest under "new_categories".
    """

    name: str
    kind: str
    drifted: bool
    effect: float
    p_value: float
    changes: dict[str, str]
    learned: dict[str, Any]
    new: dict[str, Any]


@dataclass(frozen=True)
class Drift:
    """How new rows differ from the rows that a model learned, as `ovig.drift` returns it.

    Attributes
    ----------
    rows : int
        The number of new rows that were compared.
    columns : list of ColumnDrift
        The result for each column. Those that drifted come first, and larger effects before
        smaller ones.
    drifted : list of str
        The names of the columns that drifted, in the same order.
    """

    rows: int
    columns: list[ColumnDrift]

    @property
    def drifted(self) -> list[str]:
        """The names of the columns that drifted."""
        return [column.name for column in self.columns if column.drifted]

    def __repr__(self) -> str:
        return f"Drift(rows={self.rows}, drifted={self.drifted})"

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute as a value that JSON can hold."""
        return {"drifted": self.drifted} | asdict(self)


class _Test(NamedTuple):
    """The result of testing one column for one kind of change."""

    change: str
    """Its key in `ColumnDrift.changes`."""
    effect: Effect
    phrase: str
    """The change in words."""


@dataclass
class _Findings:
    """The tests of one column, and the figures for its `ColumnDrift`."""

    tests: list[_Test] = field(default_factory=list)
    learned: dict[str, Any] = field(default_factory=dict)
    new: dict[str, Any] = field(default_factory=dict)

    def add(self, change: str, effect: Effect, phrase: str) -> None:
        """Record a test of the kind `change`, with its result and the change in words."""
        self.tests.append(_Test(change, effect, phrase))


class _NewStrings:
    """Counts of one string column's new cells, and of its tokens if it is text.

    They are hashed as the model's own are. `declared` says that the user called the column text.
    """

    def __init__(self, is_text: bool, declared: bool) -> None:
        self._is_text, self._declared = is_text, declared
        self.cells, self.tokens = Counts(), Counts()
        self.names: dict[int, str] = {}
        """The first few thousand categories by their buckets, or in a text column, the words."""

    def add(self, column: Coded) -> None:
        """Count more cells of the column."""
        column = column.compact()
        values, rows = column.values, np.bincount(column.codes[column.codes != GAP]).astype(float)
        if not values:
            return
        buckets = categories.buckets_of(values)
        self.cells += Counts.of(0, buckets, np.zeros_like(buckets), rows)
        if not self._is_text:
            room = max(_MOST_NAMES - len(self.names), _MOST_NEW_CATEGORIES)
            for j in np.argsort(-rows)[:room].tolist():
                self.names[int(buckets[j])] = values[j][:100]
            return
        # The model's own counts leave out the cells that look like codes.
        has_words = [self._declared or tokens.has_words(cell) for cell in values]
        values, rows = list(compress(values, has_words)), rows[has_words]
        for group in tokens.in_groups(values):
            owners, buckets = tokens.token_buckets(values[group])
            self.tokens += Counts.of(0, buckets, np.zeros_like(buckets), rows[group][owners])
        if len(self.names) < _MOST_NAMES:
            words = sorted({word for cell in values[:_MOST_NAMES] for word in tokens.words(cell)})
            self.names |= zip(tokens.word_buckets(words).tolist(), words, strict=True)


class DriftWatch:
    """Compares new rows, which need no labels, with the rows that a model has learned so far.

    It takes the rows a table at a time, in bounded memory. Creating one raises `SettingError` if
    the model keeps no moments of single columns.
    """

    def __init__(self, model: Model) -> None:
        self._state = state = model.state
        if not state.counts.any():
            raise DataError("the model has learned no row yet")
        state.recipe.check_has_sums("tell drift")
        self._learned = learned = Summary(state)
        if state.recipe.why_sealed:
            raise SettingError(
                f"the noise in a {model.name} model's counts would pass for drift",
                "compare new rows with a model of a site's own rows",
            )
        if learned.numbers is None:
            raise SettingError(
                f"this {model.name} model keeps no sums of single columns to compare with: that "
                "takes lossless, boosted, gaussian, adaptive, ovig, vig or onbg, and at most 2,048 "
                "number columns"
            )
        self.rows = 0
        """The number of new rows so far."""
        self._learned_moments = learned.numbers.overall
        self._usual_range = _usual_range(self._learned_moments)
        layout = Layout.unnamed(1, len(learned.columns.numbers))
        self._new_sums = DiagonalMoments(layout, gaps=True, tails=True)
        # One outlier would hide any shift of the mean, so clipped values are summed as well.
        self._clipped_sums = self._new_sums.empty_like()
        self._outliers = np.zeros(len(learned.columns.numbers))
        """The number of each column's new values that lie outside its usual range."""
        declared = state.recipe.parameters.get("text") or ()
        self._strings = {
            name: _NewStrings(name in learned.texts, name in declared)
            for name in learned.columns.strings
        }
        self._absent = list(state.schema.order)
        """The columns that no table so far has had."""
        empty = absent_names(state.schema.order, state.schema.columns.names)
        self._filled = dict.fromkeys(empty, 0)
        """The number of new values in each column that was learned as nothing but gaps."""

    def add(self, table: Table) -> None:
        """Add the rows of a table, as a reader or an adapter gives it, to the new rows."""
        recipe, schema = self._state.recipe, self._state.schema
        table = schema.with_known_names(table)
        self._absent = [] if table.columns.sparse else absent_names(self._absent, table.names)
        for name in self._filled.keys() & table.columns.kinds.keys():
            self._filled[name] += _count_values(schema.read(one_column(table, name), learning=True))
        # A gap is something to report, even if this model cannot take one.
        table = conform(recipe, schema, table, allow_gaps=True)
        self.rows += len(table)
        unlabelled = Rows(table, np.zeros(len(table), np.int64), np.ones(len(table)))
        for rows in recipe.blocks(unlabelled, schema.labels):
            for part, numbers in dense_blocks(rows.table.numbers, self._learned.columns):
                clipped = numbers.clip(*self._usual_range)
                self._outliers += (np.abs(numbers - clipped) > 0).sum(axis=0)
                self._new_sums.add_rows(numbers, rows.classes[part], rows.weights[part])
                self._clipped_sums.add_rows(clipped, rows.classes[part], rows.weights[part])
            for strings, column in zip(self._strings.values(), rows.table.strings, strict=True):
                strings.add(column)

    def result(self) -> Drift:
        """Test every column on the new rows so far. Raise `DataError` if there are none."""
        if not self.rows:
            raise DataError("there is no row to compare with the model")
        found = {name: _Findings() for name in self._state.schema.order}
        self._test_numbers(found)
        for name in self._strings:
            self._test_strings(name, found[name])
        for name, values in self._filled.items():
            self._test_gaps(0, values, found[name])
        for name in self._absent:
            found[name].tests = [_Test("absent", Effect(effects.LARGEST_EFFECT, 0), "absent")]
        test_count = sum(len(findings.tests) for findings in found.values())
        columns = [self._verdict(name, findings, test_count) for name, findings in found.items()]
        columns.sort(key=lambda column: (not column.drifted, -column.effect))
        return Drift(self.rows, columns)

    def _kind(self, name: str) -> str:
        """Return "text", "category", "date" or "number" for the column."""
        if name in self._learned.texts or name in self._learned.encoded:
            return "text"
        if name in self._strings:
            return "category"
        stated = self._state.schema.conventions.types.get(name)
        return "date" if stated is not None and stated.kind == "date" else "number"

    def _verdict(self, name: str, found: _Findings, test_count: int) -> ColumnDrift:
        """Return a column's result, with its p-value corrected for `test_count` tests in all."""
        drifts = [
            test
            for test in sorted(found.tests, key=lambda test: -test.effect.size)
            if test.effect.p_value * test_count < _SIGNIFICANCE
            and test.effect.size >= _LEAST_EFFECT
        ]
        clearest = min(found.tests, key=lambda test: (test.effect.p_value, -test.effect.size))
        size, p_value = (drifts[0] if drifts else clearest).effect
        changes = {test.change: test.phrase for test in drifts}
        verdict = bool(drifts), size, min(p_value * test_count, 1.0), changes
        return ColumnDrift(name, self._kind(name), *verdict, found.learned, found.new)

    def _test_gaps(self, old_filled: float, new_filled: float, found: _Findings) -> None:
        """Test the share of gaps, given how many learned and how many new rows have a value.

        The test, and both shares of gaps, are added to `found`.
        """
        # Rounding removes the error of dividing weights, and adding 0 turns -0.0 into 0.0.
        old = round(1 - old_filled / self._learned.rows, 12) + 0.0
        new = 1 - new_filled / self.rows
        found.learned["gaps"], found.new["gaps"] = old, new
        effect = effects.compare_shares(old, self._learned.rows, new, self.rows)
        found.add("gaps", effect, f"gaps {old:.1%} to {new:.1%}")

    def _test_numbers(self, found: dict[str, _Findings]) -> None:
        """Test every number column of the sums. An encoder turns one text column into many.

        The results are added to `found`, under the name of the table's column.
        """
        for column, old, new, clipped, outliers in zip(
            self._learned.columns.numbers,
            _samples(self._learned_moments, self._learned.unit),
            _samples(self._new_sums.column_moments()),
            _samples(self._clipped_sums.column_moments()),
            self._outliers.tolist(),
            strict=True,
        ):
            name = text_column(column)
            findings = found[name]
            if not findings.tests:
                self._test_gaps(old.rows, new.rows, findings)
            if not (old.rows and new.rows):
                continue
            if name in self._learned.encoded:
                effect = effects.compare_means(old, new)
                findings.add("meaning", effect, "the texts' meaning has moved")
                continue
            for figures, sample in ((findings.learned, old), (findings.new, new)):
                figures |= {"mean": sample.mean, "deviation": math.sqrt(sample.variance)}

            far = outliers / new.rows
            usual = clipped if far < _FEW_OUTLIERS else new
            show = _show_dates if self._kind(name) == "date" else _show_numbers
            phrase = f"mean {show(old.mean, usual.mean)}"
            findings.add("mean", effects.compare_means(old, usual), phrase)
            deviations = _show_numbers(findings.learned["deviation"], findings.new["deviation"])
            findings.add("spread", effects.compare_spreads(old, new), f"deviation {deviations}")
            effect = effects.compare_shares(min(_LEARNED_OUTLIERS, far), old.rows, far, new.rows)
            findings.add("range", effect, f"{far:.1%} far out of range")

    def _test_strings(self, name: str, found: _Findings) -> None:
        """Test a string column's gaps, and then its words if it is text, or else its categories.

        The results are added to `found`.
        """
        strings = self._strings[name]
        old_buckets, old_weights = self._learned.categories[name].by_bucket()
        old, (new_buckets, new) = old_weights / self._learned.unit, strings.cells.by_bucket()
        old_rows, new_rows = float(old.sum()), float(new.sum())
        self._test_gaps(old_rows, new_rows, found)
        if not (old_rows and new_rows):
            return
        if name in self._learned.texts:
            self._test_words(name, old_rows, new_rows, found)
            return

        is_unseen = find(old_buckets, new_buckets) < 0
        unseen = new[is_unseen]
        commonest = new_buckets[is_unseen][np.argsort(-unseen, kind="stable")].tolist()
        names = [strings.names[bucket] for bucket in commonest if bucket in strings.names]
        expected, share = self._expected_unseen_share(old), float(unseen.sum()) / new_rows
        found.learned["new_share"], found.new["new_share"] = expected, share
        found.new["new_categories"] = names[:_MOST_NEW_CATEGORIES]
        # The expected share is about as uncertain as one that was counted on a third of the rows.
        effect = effects.compare_shares(min(expected, share), old_rows / 3, share, new_rows)
        found.add("new categories", effect, f"{share:.1%} in new categories: {listed(names[:3])}")

        known = pick(new, find(new_buckets, old_buckets), 0)
        # Rare new categories are pooled with the rare old ones. Leaving them out would make that
        # pool seem to have shrunk, whenever few rows were learned.
        rare = unseen[unseen * old_rows < effects.LEAST_EXPECTED * (old_rows + new_rows)]
        effect = effects.compare_counts(np.append(old, np.zeros_like(rare)), np.append(known, rare))
        j = np.abs(known / new_rows - old / old_rows).argmax()
        category = strings.names.get(int(old_buckets[j]))
        subject = "one category" if category is None else shown(category)
        phrase = f"{subject} {old[j] / old_rows:.1%} to {known[j] / new_rows:.1%}"
        found.add("categories", effect, phrase)

    def _expected_unseen_share(self, counts: Floats) -> float:
        """Estimate the share of new cells in unseen categories, from the learned rows of each.

        By Good and Turing's rule, it is the share of the learned cells that came only once.
        """
        rows, singletons = float(counts.sum()), float(counts[counts < 1.5].sum())
        if self._state.recipe.half_life is None:
            # A row of high weight passes for several, which hides a singleton. But for n rows to
            # fill k categories, at least 2k - n of those must be singletons.
            singletons = max(singletons, min(2 * len(counts) - rows, rows))
        return singletons / rows

    def _test_words(self, name: str, old_rows: float, new_rows: float, found: _Findings) -> None:
        """Test the word whose share of the texts has changed most clearly, if any is common.

        `old_rows` and `new_rows` count the learned and the new rows that have a text in the column.
        The result is added to `found`.
        """
        strings = self._strings[name]
        words = np.array(list(strings.names), np.int64)

        def shares(counts: Counts, total: float) -> Floats:
            buckets, weights = counts.by_bucket()
            return pick(weights / total, find(buckets, words), 0)

        old = shares(self._learned.texts[name], old_rows * self._learned.unit)
        new = shares(strings.tokens, new_rows)
        pooled = (old * old_rows + new * new_rows) / (old_rows + new_rows)
        common = np.flatnonzero(pooled * min(old_rows, new_rows) >= effects.LEAST_EXPECTED)
        if len(common):
            j = common[np.abs(np.sqrt(old) - np.sqrt(new))[common].argmax()]
            size, p_value = effects.compare_shares(old[j], old_rows, new[j], new_rows)
            word = shown(strings.names[int(words[j])])
            # This word is the clearest of many, which Bonferroni's correction allows for.
            effect = Effect(size, p_value * len(common))
            found.add("words", effect, f"{word} in {old[j]:.1%} to {new[j]:.1%} of texts")


def _usual_range(moments: ColumnMoments) -> tuple[Floats, Floats]:
    """Return each column's lowest and highest value that is not an outlier.

    The bounds come from Markov's inequality, on the second or the fourth moment, whichever is
    tighter. They leave a little room for the rounding of a constant column's mean.
    """
    kurtosis = np.where(np.isfinite(moments.kurtosis), moments.kurtosis, np.inf)
    deviations = np.minimum(_LEARNED_OUTLIERS**-0.5, np.abs(kurtosis / _LEARNED_OUTLIERS) ** 0.25)
    reach = deviations * np.sqrt(moments.variance) + 1e-9 * np.abs(moments.mean)
    return moments.mean - reach, moments.mean + reach


def _samples(moments: ColumnMoments, row_weight: float = 1.0) -> Iterator[NumberSample]:
    """Return the moments of each column in turn, given the weight of an average row."""
    arrays = moments.present / row_weight, moments.mean, moments.variance, moments.kurtosis
    return map(NumberSample, *(array.tolist() for array in arrays))


def _count_values(table: Table) -> int:
    """Return the number of cells that are not gaps."""
    strings = sum(np.count_nonzero(column.codes != GAP) for column in table.strings)
    return int(np.count_nonzero(~np.isnan(table.dense())) + strings)


def _show_dates(old: float, new: float) -> str:
    """Return "old to new" for two dates, given as days since 1970."""
    return " to ".join(str(np.datetime64(math.floor(days), "D")) for days in (old, new))


def _show_numbers(old: float, new: float) -> str:
    """Return "old to new" for two numbers, with enough digits to show how they differ."""
    size, step = max(abs(old), abs(new)), abs(new - old)
    digits = min(3 + int(math.log10(size / step)), 16) if 0 < step < size else 3
    if 10**digits <= size < 1e15:
        return f"{old:,.0f} to {new:,.0f}"
    return f"{old:,.{digits}g} to {new:,.{digits}g}"
