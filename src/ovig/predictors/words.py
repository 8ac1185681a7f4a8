"""What the words of a row say about its class.

A token's evidence for class k is log(0.7·p(k | token)/p(k) + 0.3): multinomial naive Bayes, with
each class's words mixed with everyone's, which no single word can turn into a veto. A row's
evidence is the sum over its tokens, divided by the root of their number because they repeat each
other, times a slope that is fitted by leaving each token's occurrences out in turn.
"""

from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, find, runs, sum_by
from ovig.sums.counts import Counts
from ovig.sums.text import TextCounts
from ovig.sums.tokens import BUCKETS, cell_buckets, has_words, in_groups, is_prose, token_buckets
from ovig.tables.table import GAP, Coded, Table

_COMMON = 0.3
"""The share of a class's words that are taken to be anyone's."""

_BORROWED = 20.0
"""And so many tokens more, so that a class of a few rows is not blamed for words it never met."""

_ROW_SLOPE = 1.3
"""From the slope that calibrates single tokens to the one that calibrates rows."""

_SLOPE_PRIOR = 50.0
"""How firmly the slope stays at 1 while there are few tokens: a gamma prior's shape."""

_MAX_SLOPE = 2.5

_CATEGORIES, _FREE_TEXT = 0.2, 0.6
"""A column is one or the other when this share of its rows hold a cell that is seen only once."""

_MOST_REMEMBERED = 4096

_CELL_PRIOR = 4.0
"""How many rows the overall class shares are worth to a sentence that serves as a category."""

_FOCUS = 0.3
"""The power of a token's informativeness by which its evidence is weighted."""


class Reading(NamedTuple):
    """What one column says about each row."""

    sums: Floats
    """(rows, classes) the evidence of the cell's tokens, times how far the cell is text."""
    lengths: Floats
    """(rows,) how many tokens it has, times the same."""
    wholes: Floats
    """(rows, classes) the evidence of a cell of prose as a category, times the rest."""
    prose: Flags
    """(rows,) whether the cell is prose."""


class TextEvidence:
    """What the words of all the string columns say."""

    def __init__(self, counts: TextCounts, class_weights: Floats) -> None:
        self._seen = class_weights > 0
        self._shares = class_weights / class_weights.sum()
        self._log_shares = np.log(np.where(self._seen, self._shares, 1))
        self._names = names = counts.layout.columns.strings
        self._columns = [
            ColumnEvidence(column, len(class_weights), name in counts.forced)
            for name, column in zip(names, counts.counts.by_column(len(names)), strict=True)
        ]
        # Of nothing but free text, the other heads know only which cells were short.
        freedom = min((column.freedom for column in self._columns), default=0.0)
        self._trust = 1.0 if counts.layout.columns.numbers else 1 - freedom

    def add_to(self, scores: Floats, table: Table) -> Floats:
        """The other heads' log probabilities, moved by what the words say."""
        both = zip(self._columns, table.strings, strict=True)
        readings = [found for evidence, column in both if (found := evidence.read(column))]
        if not readings:
            return scores
        scores = scores + sum(reading.wholes for reading in readings)
        scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e4)
        others = self._trust * self._centred(scores - self._log_shares)
        strength = others**2 @ self._shares
        sums, lengths = np.zeros_like(scores), np.ones(len(scores))
        for reading in readings:
            # A name or a label mostly repeats what other columns say, as "Mrs" does the sex.
            weights = np.where(reading.prose, 1, 1 / (1 + strength))
            sums += weights[:, None] * reading.sums
            lengths += weights * reading.lengths
        words = self._centred(sums / np.sqrt(lengths)[:, None])
        # Nor is prose independent of them: where the two agree, they add as if at right angles.
        apart = strength + words**2 @ self._shares + 1e-9
        overlap = 2 * np.maximum(others * words @ self._shares, 0)
        joint = (others + words) * np.sqrt(apart / (apart + overlap))[:, None]
        return np.where(self._seen, joint + self._log_shares, -np.inf)

    def _centred(self, evidence: Floats) -> Floats:
        centred: Floats = evidence - (evidence @ self._shares)[:, None]
        return centred

    def free_columns(self) -> set[str]:
        """The columns that are judged more by their words than as categories."""
        both = zip(self._names, self._columns, strict=True)
        return {name for name, column in both if column.freedom > 0.5}


class ColumnEvidence:
    """One column. A cell that repeats is a category, so its words are left out unless the column
    is free text; a cell never seen before is always judged by its words."""

    def __init__(self, counts: Counts, classes: int, forced: bool) -> None:
        self._classes, self._forced = classes, forced
        split = np.searchsorted(counts.buckets, BUCKETS)
        self._tokens, self._wholes = counts[:split], counts[split:]
        self._cells, places = runs(self._wholes.buckets)
        self._repeats = np.append(sum_by(places, self._wholes.weights), 0.0)
        self.freedom = 1.0 if forced else _freedom(self._repeats)
        """From 0 for a column of categories to 1 for free text."""
        self._silent: set[str] = set()
        """Cells that were found to add nothing. Remembering them only saves time."""

    def read(self, column: Coded) -> Reading | None:
        """None where no cell has anything to add, as in a column of short categories."""
        if not len(self._tokens.buckets):
            return None
        if len(column.codes) > 1:
            column = column.compact()
        elif (code := column.codes.item()) == GAP or column.values[code] in self._silent:
            return None
        else:
            column = Coded(np.zeros(1, np.int64), [column.values[code]])
        values = column.values
        if self._silent.issuperset(values):
            return None
        places = find(self._cells, cell_buckets(values))
        as_text = np.maximum(self.freedom, 1 - self._repeats[places])
        as_text *= [self._forced or has_words(cell) for cell in values]
        # The other heads know short categories, but never see prose.
        prose = np.array([*(self._forced or is_prose(cell) for cell in values), False])
        as_category = (1 - as_text) * prose[:-1]
        if len(self._silent) < _MOST_REMEMBERED:
            self._silent.update(compress(values, as_text + as_category == 0))

        # The last row stays empty, for gaps.
        sums, wholes = np.zeros((2, len(values) + 1, self._classes))
        lengths = np.zeros(len(values) + 1)
        wanted = np.flatnonzero(as_text)
        cells = list(compress(values, as_text))
        for group in in_groups(cells):
            codes = wanted[group]
            evidence, tokens = self._token_weights.read(cells[group])
            sums[codes], lengths[codes] = as_text[codes, None] * evidence, as_text[codes] * tokens
        if as_category.any():
            wholes[:-1] = as_category[:, None] * self._cell_weights[places].toarray()
        return Reading._make(array[column.codes] for array in (sums, lengths, wholes, prose))

    @cached_property
    def _token_weights(self) -> "TokenWeights":
        return TokenWeights(self._tokens, self._classes)

    @cached_property
    def _cell_weights(self) -> Any:
        counts = self._wholes
        lift = np.log1p(counts.weights / (_CELL_PRIOR * _class_shares(counts)))
        return _by_bucket(lift, counts, self._classes)


class TokenWeights:
    """Each token's evidence for the classes that have used it, over those that have not."""

    def __init__(self, counts: Counts, classes: int) -> None:
        self._buckets, token = runs(counts.buckets)
        totals, share = sum_by(token, counts.weights)[token], _class_shares(counts)
        lift = _lift(counts.weights, totals, share) * _focus(token, counts.weights, totals, share)
        slope = _ROW_SLOPE * _slope(token, counts.weights, totals, share)
        self._lifts = _by_bucket(slope * lift, counts, classes)
        borrowed = _BORROWED / (sum_by(counts.classes, counts.weights, classes) + _BORROWED)
        self._floors = slope * np.log1p((1 / _COMMON - 1) * borrowed)
        self._known = np.append(np.minimum(sum_by(token, counts.weights), 1), 0)

    def read(self, cells: list[str]) -> tuple[Floats, Floats]:
        """Each cell's evidence, summed over its tokens, and how many of those are known."""
        from scipy.sparse import csr_array

        owners, buckets = token_buckets(cells)
        tokens = find(self._buckets, buckets) % self._lifts.shape[0]
        starts = np.searchsorted(owners, np.arange(len(cells) + 1))
        has = csr_array((np.ones(len(tokens)), tokens, starts), (len(cells), self._lifts.shape[0]))
        known = has @ self._known
        return (has @ self._lifts).toarray() + np.outer(known, self._floors), known


def _by_bucket(values: Floats, counts: Counts, classes: int) -> Any:
    """A sparse (distinct buckets + 1, classes) array, whose empty last row serves the unseen."""
    from scipy.sparse import csr_array

    buckets, places = runs(counts.buckets)
    starts = np.searchsorted(places, np.arange(len(buckets) + 2))
    return csr_array((values, counts.classes, starts), (len(buckets) + 1, classes))


def _class_shares(counts: Counts) -> Floats:
    """For each pair, its class's share of all the weight."""
    shares: Floats = sum_by(counts.classes, counts.weights)[counts.classes] / counts.weights.sum()
    return np.maximum(shares, 1e-30)


def _focus(token: Ints, count: Floats, total: Floats, share: Floats) -> Floats:
    """Weights around 1 that favour the tokens whose classes differ most from the usual shares.

    Common words lean only slightly, but all the same way, and would otherwise add up.
    """
    chance = np.maximum(count / total, 1e-300)
    divergence = np.maximum(sum_by(token, chance * np.log(chance / share))[token], 0)
    tokens = chance * np.minimum(total, 1)
    typical = divergence @ tokens / tokens.sum()
    focus: Floats = (divergence / (typical + 1e-6) + 0.02) ** _FOCUS
    return focus


def _freedom(repeats: Floats) -> float:
    """Good-Turing's chance that the next cell is new, stretched to reach 0 and 1."""
    rows = repeats.sum()
    # With millions of rows, distinct cells share a bucket.
    alone = 1 + 4 * rows / BUCKETS
    new = repeats @ np.clip(alone + 1 - repeats, 0, 1) / rows if rows else 0.0
    return float(np.clip((new - _CATEGORIES) / (_FREE_TEXT - _CATEGORIES), 0, 1))


def _lift(count: Floats, total: Floats, share: Floats) -> Floats:
    """A token's evidence for a class, less that for a class that never used it.

    p(k | token) is (count + share)/(total + 1), where `share` is the class's share of all tokens.
    """
    return np.log1p((1 - _COMMON) * count / (share * (1 + _COMMON * total)))


def _slope(token: Ints, count: Floats, total: Floats, share: Floats) -> float:
    """The multiple of the evidence that best predicts the class of a token's left-out occurrence.

    It falls to zero on text that says nothing about the class. The objective is concave, so its
    peak moves smoothly with the counts.
    """
    shared = total > 1
    token = runs(token[shared])[1]
    count, rest, share = count[shared], total[shared] - 1, share[shared]
    rival = _lift(np.minimum(count, rest), rest, share)
    own = _lift(np.maximum(count - 1, 0), rest, share)

    def over_classes(as_rival: Floats, as_own: Floats) -> Floats:
        return sum_by(token, as_rival)[token] - as_rival + as_own

    slope, low, high = 1.0, 0.0, np.inf
    for _ in range(60):
        rival_odds, own_odds = share * np.exp(slope * rival), share * np.exp(slope * own)
        norm = np.maximum(1 + over_classes(rival_odds - share, own_odds - share), 1)
        mean = over_classes(rival_odds * rival, own_odds * own) / norm
        square = over_classes(rival_odds * rival**2, own_odds * own**2) / norm
        rise = count @ (own - mean) + _SLOPE_PRIOR * (1 / slope - 1)
        step = float(rise / (count @ np.maximum(square - mean**2, 0) + _SLOPE_PRIOR / slope**2))
        if abs(step) < 1e-6 * slope or (slope == _MAX_SLOPE and rise > 0):
            return min(slope + step, _MAX_SLOPE)
        # Newton's step, or a halving where that would leave what is known to hold the peak.
        low, high = (slope, high) if rise > 0 else (low, slope)
        slope = min(slope + step if low < slope + step < high else (low + high) / 2, _MAX_SLOPE)
    return slope
