"""What the words of a row say about its class.

In this module, *evidence* is a log score for each class. A token's evidence for class k is
log(0.7·p(k | token)/p(k) + 0.3). That is multinomial naive Bayes with each class's words mixed with
everyone's, so that no single word can veto a class. A row's evidence is the sum over its tokens,
divided by the root of their number because they repeat each other, and multiplied by a slope. The
slope is fitted by leaving out each occurrence of a token in turn.

The functions at the end take arrays with an entry for each (token, class) pair that has occurred:
`token` is the token's place, `count` the pair's weight, `total` the token's weight over all
classes, and `share` the class's share of all tokens.
"""

from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, find, runs, sum_by
from ovig.predictors.class_table import ClassTable
from ovig.predictors.stored import CLASS, STRING, Storable, lazily, stored, stored_list, stored_part
from ovig.predictors.withheld import Withheld
from ovig.sums.base import Layout
from ovig.sums.counts import Counts
from ovig.sums.text import TextCounts, without_prose
from ovig.sums.tokens import BUCKETS, cell_buckets, has_words, in_groups, is_prose, token_buckets
from ovig.tables.table import GAP, Coded, Table

_COMMON = 0.3
"""The share of a class's words that are taken to be anyone's."""

_BORROWED = 20.0
"""Each class also gets this many of anyone's tokens, so a small one is not blamed for new words."""

_ROW_SLOPE = 1.3
"""The ratio of the slope that calibrates rows to the one that calibrates single tokens."""

_SLOPE_PRIOR = 50.0
"""How firmly the slope stays at 1 while there are few tokens: a gamma prior's shape."""

_MAX_SLOPE = 2.5

_CATEGORIES, _FREE_TEXT = 0.2, 0.6
"""The shares of rows with a unique cell at which a column is all categories, and all free text."""

_MAX_SILENT_CELLS = 4096

_CELL_PRIOR = 4.0
"""How many rows the overall class shares are worth to a sentence that serves as a category."""

_FOCUS = 0.3
"""A token's evidence is weighted by this power of how informative the token is."""


class ColumnReading(NamedTuple):
    """What one column says about each row."""

    sums: Floats
    """(rows, classes): the evidence of the cell's tokens, times how far it is read as text."""
    lengths: Floats
    """How many known tokens the cell has, times how far it is read as text."""
    wholes: Floats
    """(rows, classes): the evidence of a whole cell of prose, times how far it is a category."""
    prose: Flags
    """Whether the cell is prose."""


class TokenWeights(Storable):
    """The evidence that each token of one column gives for each class."""

    _buckets: Ints = stored("token", dtype=np.int64)
    """The rising buckets of the tokens that have occurred."""
    _known: Floats = stored("token")
    """How far each token counts as known: 1, unless its rows together weigh less than that."""
    _floors: Floats = stored(CLASS)
    """The evidence of any known token for a class that has never used it."""
    _lifts: ClassTable = stored_part(ClassTable, row="token")
    """What a token adds to that for each class that has used it."""

    def __init__(self, counts: Counts, layout: Layout) -> None:
        self._buckets, token = runs(counts.buckets)
        totals, share = sum_by(token, counts.weights)[token], _class_shares(counts)
        lift = _lift(counts.weights, totals, share) * _focus(token, counts.weights, totals, share)
        slope = _ROW_SLOPE * _slope(token, counts.weights, totals, share)
        self._lifts = ClassTable(token, counts.classes, slope * lift, layout)
        borrowed = _BORROWED / (counts.by_class(layout.classes) + _BORROWED)
        self._floors = slope * np.log1p((1 / _COMMON - 1) * borrowed)
        self._known = np.minimum(sum_by(token, counts.weights), 1)

    def read(self, cells: list[str]) -> tuple[Floats, Floats]:
        """Return the sum of each cell's evidence, (cells, classes), and its known tokens' count."""
        from scipy.sparse import csr_array

        owners, buckets = token_buckets(cells)
        tokens = find(self._buckets, buckets)
        owners, tokens = owners[tokens >= 0], tokens[tokens >= 0]
        starts = np.searchsorted(owners, np.arange(len(cells) + 1))
        has = csr_array((np.ones(len(tokens)), tokens, starts), (len(cells), len(self._buckets)))
        known = has @ self._known
        return (has @ self._lifts.matrix).toarray() + np.outer(known, self._floors), known


class ColumnEvidence(Storable):
    """Scores the classes from the words and the whole cells of one string column.

    A cell that has been seen before is a category, so its words count only as far as the column is
    free text. A cell that has never been seen is always judged by its words.

    If the model `has_trees` that know every category, prose too, a column of nothing but categories
    is left to them.
    """

    forced: bool = stored(dtype=bool)
    """Whether the user named the column as text, so that even a short code counts as prose."""
    freedom: float = stored()
    """From 0 for a column of categories to 1 for free text."""
    is_read: bool = stored(dtype=bool)
    """Whether the column can add anything to what the other heads know."""
    _scores_cells: bool = stored(dtype=bool)
    """Whether prose that serves as a category is scored here, since no other head sees it."""
    _cells: Ints = stored("cell", dtype=np.int64)
    """The rising buckets of the whole cells that have occurred."""
    _as_text: Floats = stored(lambda lengths: lengths["cell"] + 1)
    """How far each of them is read by its words, and lastly how far a new cell is."""

    def __init__(
        self, counts: Counts, layout: Layout, forced: bool, has_trees: bool, withheld: Withheld
    ) -> None:
        cells = counts[counts.buckets >= BUCKETS]
        self.forced, self.freedom = forced, 1.0 if forced else _freedom(cells.by_bucket()[1])
        counts = withheld.common(counts)
        split = np.searchsorted(counts.buckets, BUCKETS)
        self.is_read = bool(split) and (self.freedom > 0 or not has_trees)
        if not self.is_read:
            counts = Counts()
        self.layout, self._token_counts, self._cell_counts = layout, counts[:split], counts[split:]
        self._cells, repeats = self._cell_counts.by_bucket()
        repeats = np.append(repeats, 0.0)
        self._scores_cells, self._as_text = not has_trees, np.maximum(self.freedom, 1 - repeats)
        self._prepare(layout)

    def _prepare(self, layout: Layout) -> None:
        self._silent: set[str] = set()
        """Cells that were found to add nothing. Remembering them only saves time."""

    def read(self, column: Coded) -> ColumnReading | None:
        """Return what the cells say, or None if they are known to add nothing."""
        if not self.is_read:
            return None
        if len(column.codes) > 1:
            column = column.compact()
        else:  # A live row, for which each call of NumPy counts.
            code = column.codes.item()
            if code == GAP or column.values[code] in self._silent:
                return None
            column = Coded(np.zeros(1, np.int64), [column.values[code]])
        values = column.values
        if self._silent.issuperset(values):
            return None
        places = find(self._cells, cell_buckets(values))
        as_text = self._as_text[places] * [self.forced or has_words(cell) for cell in values]
        prose = np.array([*(self.forced or is_prose(cell) for cell in values), False])
        as_category = (1 - as_text) * prose[:-1] * self._scores_cells
        if len(self._silent) < _MAX_SILENT_CELLS:
            self._silent.update(compress(values, as_text + as_category == 0))

        # The last row stays empty, for gaps.
        sums, wholes = np.zeros((2, len(values) + 1, self.layout.classes))
        lengths = np.zeros(len(values) + 1)
        wanted = np.flatnonzero(as_text)
        cells = list(compress(values, as_text))
        for group in in_groups(cells):
            codes = wanted[group]
            evidence, tokens = self._token_weights.read(cells[group])
            sums[codes], lengths[codes] = as_text[codes, None] * evidence, as_text[codes] * tokens
        if as_category.any():
            # A new cell's place is -1, but it is no category, so the row that it reads counts 0.
            wholes[:-1] = as_category[:, None] * self._cell_weights.matrix[places].toarray()
        return ColumnReading._make(array[column.codes] for array in (sums, lengths, wholes, prose))

    @lazily(stored_part(TokenWeights))
    def _token_weights(self) -> TokenWeights:
        return TokenWeights(self._token_counts, self.layout)

    @lazily(stored_part(ClassTable, row="cell"))
    def _cell_weights(self) -> ClassTable:
        """The evidence of each whole cell, as a category, for the classes that have had it."""
        counts = self._cell_counts
        lift = np.log1p(counts.weights / (_CELL_PRIOR * _class_shares(counts)))
        return ClassTable(runs(counts.buckets)[1], counts.classes, lift, self.layout)


class TextEvidence(Storable):
    """Combines what the words of all the string columns say with the other heads' scores."""

    _shares: Floats = stored(CLASS)
    """Each class's share of the rows."""
    _columns: list[ColumnEvidence] = stored_list(STRING, ColumnEvidence)
    _has_say: Flags = stored(STRING, dtype=bool)

    def __init__(
        self, counts: TextCounts, class_weights: Floats, withheld: Withheld, has_trees: bool = False
    ) -> None:
        self._shares, names = class_weights / class_weights.sum(), counts.layout.columns.strings
        self._has_say = ~withheld.flags(names)
        heard = counts.counts[self._has_say[counts.counts.columns]].by_name(names)
        self._columns = [
            ColumnEvidence(column, counts.layout, name in counts.forced, has_trees, withheld)
            for name, column in heard.items()
        ]
        self._prepare(counts.layout)

    def _prepare(self, layout: Layout) -> None:
        self._seen, self._names = self._shares > 0, layout.columns.strings
        self._log_shares = np.log(np.where(self._seen, self._shares, 1))
        # If a table is nothing but free text, the other heads know only which cells were short.
        freedom = min((c.freedom for c in compress(self._columns, self._has_say)), default=0.0)
        self._trust = 1.0 if layout.columns.numbers else 1 - freedom
        self.forced = {*compress(self._names, (column.forced for column in self._columns))}
        self.without_prose = partial(without_prose, forced=self.forced)
        """Returns a table as the heads that read no prose learned it."""

    def add_to(self, scores: Floats, table: Table, keep_order: bool = False) -> Floats:
        """Return the other heads' log probabilities, moved by what the table's words say.

        `scores` is (rows, classes), and is not changed. If the words are known to add nothing, the
        result is that same array. With `keep_order`, of two rows with the same words and two
        classes, the one that the other heads rank higher stays higher.
        """
        columns = zip(self._columns, table.strings, strict=True)
        readings = [found for evidence, column in columns if (found := evidence.read(column))]
        if not readings:
            return scores
        scores = scores + sum(reading.wholes for reading in readings)
        scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e4)
        others = self._trust * self._centred(scores - self._log_shares)
        strength = others**2 @ self._shares
        sums, lengths = np.zeros_like(scores), np.ones(len(scores))
        for reading in readings:
            # A name or a label mostly repeats what other columns say, as "Mrs" does the sex.
            weights = np.where(reading.prose | keep_order, 1, 1 / (1 + strength))
            sums += weights[:, None] * reading.sums
            lengths += weights * reading.lengths
        words = self._centred(sums / np.sqrt(lengths)[:, None])
        # Prose is not independent of the other columns either. So where the two agree, their sum
        # is shortened to the length that it would have if they stood at right angles.
        apart = strength + words**2 @ self._shares + 1e-9
        overlap = 2 * np.maximum(others * words @ self._shares, 0)
        joint = (others + words) * np.sqrt(apart / (apart + overlap))[:, None]
        return np.where(self._seen, joint + self._log_shares, -np.inf)

    def _centred(self, evidence: Floats) -> Floats:
        """Shift each row so that its mean, weighted by the classes' shares, is 0."""
        centred: Floats = evidence - (evidence @ self._shares)[:, None]
        return centred

    def read_columns(self) -> list[str]:
        """Return the names of the columns whose words or whole cells can move the scores."""
        return [*compress(self._names, (column.is_read for column in self._columns))]

    def free_columns(self) -> set[str]:
        """Return the names of the columns that are judged more by words than as categories."""
        return {*compress(self._names, (column.freedom > 0.5 for column in self._columns))}


def _class_shares(counts: Counts) -> Floats:
    """Return, for each entry of the counts, its class's share of all the weight."""
    shares: Floats = sum_by(counts.classes, counts.weights)[counts.classes] / counts.weights.sum()
    return np.maximum(shares, 1e-30)


def _focus(token: Ints, count: Floats, total: Floats, share: Floats) -> Floats:
    """Return weights around 1 that favour tokens whose classes differ most from the usual shares.

    Common words lean only slightly, but all the same way, and would otherwise add up.
    """
    chance = np.maximum(count / total, 1e-300)
    divergence = np.maximum(sum_by(token, chance * np.log(chance / share))[token], 0)
    tokens = chance * np.minimum(total, 1)
    typical = divergence @ tokens / (tokens.sum() or 1)
    focus: Floats = (divergence / (typical + 1e-6) + 0.02) ** _FOCUS
    return focus


def _freedom(repeats: Floats) -> float:
    """Return how far a column is free text, from 0 to 1.

    `repeats` is each distinct cell's weight.

    It is the Good-Turing chance that the next cell is new, stretched to reach both ends.
    """
    rows = repeats.sum()
    # With millions of rows, distinct cells share a bucket.
    alone = 1 + 4 * rows / BUCKETS
    new = repeats @ np.clip(alone + 1 - repeats, 0, 1) / rows if rows else 0.0
    return float(np.clip((new - _CATEGORIES) / (_FREE_TEXT - _CATEGORIES), 0, 1))


def _lift(count: Floats, total: Floats, share: Floats) -> Floats:
    """Return a token's evidence for a class, less its evidence for a class that never used it.

    p(k | token) is taken to be (count + share)/(total + 1).
    """
    return np.log1p((1 - _COMMON) * count / (share * (1 + _COMMON * total)))


def _slope(token: Ints, count: Floats, total: Floats, share: Floats) -> float:
    """Return the multiple of the evidence that best predicts the class of a left-out occurrence.

    It falls to zero on text that says nothing about the class. The objective is concave, so its
    peak moves smoothly with the counts.
    """
    shared = total > 1
    token = runs(token[shared])[1]
    count, rest, share = count[shared], total[shared] - 1, share[shared]
    rival = _lift(np.minimum(count, rest), rest, share)
    own = _lift(np.maximum(count - 1, 0), rest, share)

    def over_classes(as_rival: Floats, as_own: Floats) -> Floats:
        """Sum a term over each token's classes, with `as_own` for the class that is left out."""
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
        # Take Newton's step, or bisect if that would leave the interval that holds the peak.
        low, high = (slope, high) if rise > 0 else (low, slope)
        slope = min(slope + step if low < slope + step < high else (low + high) / 2, _MAX_SLOPE)
    return slope
