"""Testing each column for any difference between two profiles that chance cannot explain."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Floats, find, pick
from ovig.encoder.embedding import text_column
from ovig.profiles import effects, mismatches
from ovig.profiles.effects import Effect, NumberSample
from ovig.profiles.profile import Categories, Profile
from ovig.sums.description import ColumnMoments
from ovig.wording import listed, shown

# The chance of any false alarm in a table. Bonferroni's correction shares it among all the tests.
_SIGNIFICANCE = 0.01
# A smaller effect is not reported as drift, however many rows make it certain.
_LEAST_EFFECT = 0.1
# This share of a column's values may be outliers, besides any that the old rows are known to have.
_UNSEEN_OUTLIERS = 0.001
# So many of the commonest new categories are listed among the figures, and named in a phrase.
_MOST_NEW_CATEGORIES, _NAMED_CATEGORIES = 10, 3
# Among more new categories than this, two may well share a hash and be counted as one.
_SURE_COUNT = 100
_NO_CATEGORIES = Categories(np.zeros(0, np.int64), np.zeros(0), {})


@dataclass(frozen=True)
class ColumnDrift:
    """How one column of the new rows differs from the training data, as part of a `Drift`.

    Each column is tested for several kinds of change. A change counts as drift if its effect size
    is at least 0.1 and its corrected p-value is under 0.01.

    Attributes
    ----------
    name : str
        The column's name.
    kind : {"number", "date", "category", "text"}
        What the column holds.
    drifted : bool
        True if any change in the column counts as drift.
    effect : float
        The effect size of the largest change that counts as drift, in standard deviations or their
        equivalent, where 0.2 is small and 0.8 is large. If no change counts, it is the effect size
        of the change with the smallest p-value.
    p_value : float
        The p-value of the same change, with Bonferroni's correction for all the tests of the table.
    changes : dict
        A description of each change that counts as drift, largest first. The possible keys are
        "absent", "gaps" (missing values), "mean", "spread", "range", "categories", "new
        categories", "words" and "meaning".
    learned : dict
        Statistics of the training data. "gaps" is the fraction of missing values. Numbers and dates
        also have "mean" and "deviation". Categories have "new_share", the fraction of values that
        are expected to be in unseen categories.
    new : dict
        The same statistics of the new rows, where "new_share" is the observed fraction. For
        categories, "new_count" is the number of unseen categories, and "new_categories" lists up to
        ten of the most common.

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([{"kg": n % 10} for n in range(200)], [0, 1] * 100)
    >>> column = ovig.drift(model, [{"kg": n % 10 + 3} for n in range(200)]).columns[0]
    >>> column.name, column.drifted, list(column.changes)
    ('kg', True, ['mean'])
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
    """How new rows differ from a model's training data, as `ovig.drift` returns it.

    Attributes
    ----------
    rows : int
        The number of new rows that were compared.
    columns : list of ColumnDrift
        The result for each column. The columns that drifted come first, and larger effects come
        before smaller ones.
    drifted : list of str
        The names of the columns that drifted, in the same order.

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([{"kg": n % 10} for n in range(200)], [0, 1] * 100)
    >>> ovig.drift(model, [{"kg": n % 10 + 3} for n in range(200)])
    Drift(rows=200, drifted=['kg'])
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
        """Return the attributes as a dict that can be written as JSON."""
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

    kind: str = "number"
    tests: list[_Test] = field(default_factory=list)
    learned: dict[str, Any] = field(default_factory=dict)
    new: dict[str, Any] = field(default_factory=dict)

    def add(self, change: str, effect: Effect, phrase: str) -> None:
        """Record a test of the kind `change`, with its result and the change in words."""
        self.tests.append(_Test(change, effect, phrase))

    def add_gaps(self, old: Profile, old_filled: float, new: Profile, new_filled: float) -> None:
        """Test the share of gaps, given how many of the old and of the new rows have a value."""
        # Rounding removes the error of dividing weights, and adding 0 turns -0.0 into 0.0.
        before, after = (
            round(1 - filled / side.rows, 12) + 0.0
            for side, filled in ((old, old_filled), (new, new_filled))
        )
        self.learned["gaps"], self.new["gaps"] = before, after
        effect = effects.compare_shares(before, old.rows, after, new.rows)
        self.add("gaps", effect, f"gaps {before:.1%} to {after:.1%}")

    def verdict(self, name: str, test_count: int) -> ColumnDrift:
        """Return the column's result, with its p-value corrected for `test_count` tests in all."""
        drifts = [
            test
            for test in sorted(self.tests, key=lambda test: -test.effect.size)
            if test.effect.p_value * test_count < _SIGNIFICANCE
            and test.effect.size >= _LEAST_EFFECT
        ]
        clearest = min(self.tests, key=lambda test: (test.effect.p_value, -test.effect.size))
        size, p_value = (drifts[0] if drifts else clearest).effect
        changes = {test.change: test.phrase for test in drifts}
        verdict = bool(drifts), size, min(p_value * test_count, 1.0), changes
        return ColumnDrift(name, self.kind, *verdict, self.learned, self.new)


def column_drifts(
    old: Profile,
    new: Profile,
    dates: Collection[str] = (),
    absent: Collection[str] = (),
    filled: Mapping[str, float] | None = None,
) -> list[ColumnDrift]:
    """Test each of the old profile's columns. The new one has the same number columns.

    `dates` are those that hold dates, and `absent` those that the new rows lack. `filled` has the
    number of new values in each further column, of which the old rows had only gaps.
    """
    found: dict[str, _Findings] = defaultdict(_Findings)
    _test_numbers(old, new, dates, found)
    for name, known in old.categories.items():
        findings, cells = found[name], new.categories.get(name, _NO_CATEGORIES)
        findings.kind = "text" if name in old.words else "category"
        rows = float(known.rows.sum()), float(cells.rows.sum())
        findings.add_gaps(old, rows[0], new, rows[1])
        if all(rows) and name in old.words:
            _test_words(old.words[name], new.words.get(name, _NO_CATEGORIES), *rows, findings)
        elif all(rows):
            _test_categories(known, cells, findings)
    for name, values in (filled or {}).items():
        found[name].add_gaps(old, 0, new, values)
    for name in absent:
        found[name].tests = [_Test("absent", Effect(effects.LARGEST_EFFECT, 0), "absent")]
    test_count = sum(len(findings.tests) for findings in found.values())
    return [findings.verdict(name, test_count) for name, findings in found.items()]


def _test_numbers(
    old: Profile, new: Profile, dates: Collection[str], found: dict[str, _Findings]
) -> None:
    """Test every number column of the sums. An encoder turns one text column into many.

    The results are added to `found`, under the name of the table's column.
    """
    ours, theirs = old.numbers, new.numbers
    expected, far = ours.outlier_shares, theirs.outlier_shares
    # A few outliers would hide any change in the other values, but many are the change itself.
    are_few = far < expected + mismatches.LEAST_SHARE
    compared = ColumnMoments(*np.where(are_few, theirs.usual, theirs.whole))
    factors = mismatches.unit_factors(ours, theirs._replace(usual=compared), all_classes=True)
    samples = map(_samples, (ours.whole, ours.usual, theirs.whole, compared))
    for j, (old_whole, before, new_whole, after) in enumerate(zip(*samples, strict=True)):
        name = text_column(ours.names[j])
        findings = found[name]
        findings.kind = "text" if name != ours.names[j] else "date" if name in dates else "number"
        if not findings.tests:
            findings.add_gaps(old, old_whole.rows, new, new_whole.rows)
        if not (before.rows and after.rows):
            continue
        if findings.kind == "text":
            effect = effects.compare_means(old_whole, new_whole)
            findings.add("meaning", effect, "the texts' meaning has moved")
            continue
        for figures, sample in ((findings.learned, old_whole), (findings.new, new_whole)):
            figures |= {"mean": sample.mean, "deviation": math.sqrt(sample.variance)}

        # The tests are of the usual values, but a mean that is named as such must be the true one.
        which = "without outliers" if are_few[j] else "without the learned outliers"
        show = _show_dates if name in dates else _show_numbers
        pairs = (old_whole, new_whole), (before, after)
        means = [show(a.mean, b.mean) for a, b in pairs]
        deviations = [_show_numbers(a.variance**0.5, b.variance**0.5) for a, b in pairs]
        unit = f" ({mismatches.unit_phrase(factors[j], 'they', 'the old')})" if factors[j] else ""
        phrase = f"mean {_with_usual(means, which)}{unit}"
        findings.add("mean", effects.compare_means(before, after), phrase)
        phrase = f"deviation {_with_usual(deviations, which)}"
        findings.add("spread", effects.compare_spreads(before, after), phrase)
        usual = min(expected[j] + _UNSEEN_OUTLIERS, far[j])
        effect = effects.compare_shares(usual, old_whole.rows, far[j], new_whole.rows)
        # A few far values pass the test of the mean, however much they move it.
        moved = f" (mean of all values {means[0]})" if are_few[j] else ""
        findings.add("range", effect, f"{far[j]:.1%} far out of range{moved}")


def _with_usual(changes: list[str], which: str) -> str:
    """Return a change in all the values, and that in the usual ones too if it reads otherwise."""
    whole, usual = changes
    return whole if whole == usual else f"{whole} ({which}, {usual})"


def _test_categories(known: Categories, cells: Categories, found: _Findings) -> None:
    """Test for new categories, and for changed shares of the old ones. Add both to `found`."""
    old, old_rows, new_rows = known.rows, float(known.rows.sum()), float(cells.rows.sum())
    names, share = mismatches.unseen_names(known, cells), mismatches.unseen_share(known, cells)
    found.learned["new_share"], found.new["new_share"] = known.new_share, share
    # Not every category's name is remembered, and another model's are mostly not known at all.
    unseen = cells.rows[known.lacks(cells.buckets)]
    found.new |= {"new_categories": names[:_MOST_NEW_CATEGORIES], "new_count": len(unseen)}
    # The expected share is about as uncertain as one that was counted on a third of the rows.
    effect = effects.compare_shares(min(known.new_share, share), old_rows / 3, share, new_rows)
    phrase = (
        f"{share:.1%} in {len(unseen):,} new {'category' if len(unseen) == 1 else 'categories'}"
    )
    if len(unseen) > _SURE_COUNT:
        phrase = phrase.replace(" in ", " in at least ")
    if named := names[:_NAMED_CATEGORIES]:
        more = len(unseen) - len(named)
        phrase += f": {listed(named)}" + (f" and {more:,} more" if more else "")
    respelling = mismatches.respelling_phrase(known, cells)
    found.add("new categories", effect, f"{phrase} ({respelling})" if respelling else phrase)

    new = pick(cells.rows, find(cells.buckets, known.buckets), 0)
    # Rare new categories are pooled with the rare old ones. Leaving them out would make that
    # pool seem to have shrunk, whenever few rows were learned.
    rare = unseen[unseen * old_rows < effects.LEAST_EXPECTED * (old_rows + new_rows)]
    effect = effects.compare_counts(np.append(old, np.zeros_like(rare)), np.append(new, rare))
    j = np.abs(new / new_rows - old / old_rows).argmax()
    category = {**known.names, **cells.names}.get(int(known.buckets[j]))
    subject = "one category" if category is None else shown(category)
    found.add("categories", effect, f"{subject} {old[j] / old_rows:.1%} to {new[j] / new_rows:.1%}")


def _test_words(
    known: Categories, tokens: Categories, old_rows: float, new_rows: float, found: _Findings
) -> None:
    """Test the word whose share of the texts has changed most clearly, if any is common.

    `old_rows` and `new_rows` count the old and the new rows that have a text in the column. The
    result is added to `found`. Another model's words are known only by their hashes.
    """
    words = np.array([*tokens.names], np.int64)
    if not tokens.names and len(tokens.buckets):
        words = np.union1d(known.buckets, tokens.buckets)

    def shares(counts: Categories, total: float) -> Floats:
        return pick(counts.rows / total, find(counts.buckets, words), 0)

    old, new = shares(known, old_rows), shares(tokens, new_rows)
    pooled = (old * old_rows + new * new_rows) / (old_rows + new_rows)
    common = np.flatnonzero(pooled * min(old_rows, new_rows) >= effects.LEAST_EXPECTED)
    if len(common):
        j = common[np.abs(np.sqrt(old) - np.sqrt(new))[common].argmax()]
        size, p_value = effects.compare_shares(old[j], old_rows, new[j], new_rows)
        word = shown(tokens.names[int(words[j])]) if tokens.names else "one word"
        # This word is the clearest of many, which Bonferroni's correction allows for.
        effect = Effect(size, p_value * len(common))
        found.add("words", effect, f"{word} in {old[j]:.1%} to {new[j]:.1%} of texts")


def _samples(moments: ColumnMoments) -> Iterator[NumberSample]:
    """Return the moments of each column in turn."""
    arrays = moments.present, moments.mean, moments.variance, moments.kurtosis
    return map(NumberSample, *(array.tolist() for array in arrays))


def _show_dates(old: float, new: float) -> str:
    """Return "old to new" for two dates, given as days since 1970."""
    return " to ".join(str(np.datetime64(math.floor(days), "D")) for days in (old, new))


def _show_numbers(old: float, new: float) -> str:
    return " to ".join(mismatches.in_figures(old, new))
