"""Finding identifiers, the columns that name the rows rather than describe them, from the sums.

A model that learns such a column by heart gives a person's outcome to whoever knows their number,
and trusts it over everything that would hold for a new person. So a solve gives it no say.

The rules read nothing but the sums and the columns' names, so they keep a model lossless. Their
constants were set by hand.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovig.arrays import Flags, Floats, runs, sum_by
from ovig.predictors.identifier_names import Naming, naming
from ovig.sums.base import Memory
from ovig.sums.categories import BUCKETS
from ovig.sums.counts import Counts
from ovig.sums.description import ColumnMoments, Description
from ovig.tables.columns import Columns, Numbered

LEAST_VALUES = 50
"""An identifier has at least this many values, so that a short list of categories is never one."""

# If its name says that it is an identifier, this many are enough.
_LEAST_NAMED_VALUES = 30
# In an identifier, most rows have a value that under `_FEW_ROWS` rows have, and the share
# `_NEARLY_ALL` have one that under `_SEVERAL_ROWS` have. The limits are irrational, so that no sum
# of weights lands on one, where rounding would make the verdict depend on the order of the rows.
_FEW_ROWS, _SEVERAL_ROWS, _NEARLY_ALL = 4 * np.sqrt(2), 3 * np.pi, 0.25 * np.pi
# A value that has this share of a column's rows is a placeholder, such as "unknown" or "guest".
_PLACEHOLDER = 0.2 / np.pi
# Short texts are more than names if their shared words tell the class by `_TELLING` deviations.
# A word, its start and its pairs say much the same, so `_REPEATS` tokens count as one.
_TELLING, _REPEATS = 3.5, 3
# One word gives at most this many tokens: itself, its start, its shape, and two pairs.
_TOKENS_OF_A_WORD = 5
# A single word shows that a column is text if its chi-square is this far above chance.
_TELLING_WORD = 40
# Prose, such as an address, can be an identifier only if its cells average at most `_SHORT_PROSE`
# tokens. Unless it is named as one, an average class must also have `_PROSE_ROWS` rows.
_SHORT_PROSE, _PROSE_ROWS = 40, 30 * np.pi
# Record numbers are spread evenly, with a kurtosis under `_FLAT_KURTOSIS` and a skew under
# `_FLAT_SKEW`. Or else they span over `_SPARSE_SPAN` whole numbers for each row, as no count does.
_FLAT_KURTOSIS, _FLAT_SKEW, _SPARSE_SPAN = 2.4, 0.6, 10


def find_identifiers(sums: Memory) -> set[str]:
    """Return the names of the columns of these sums that are identifiers.

    A string column is judged by its counts. Counts cannot tell a record number from an amount, so
    a number column must be named as an identifier too.
    """
    columns = sums.layout.columns
    named = _named_numbers(columns)
    if not (named or columns.strings):
        return set()
    described = sums.describe()
    weight = float(np.sum(described.get("class_weights", 0)))
    row_weight = weight / described["rows"] if weight and described.get("rows") else 1.0
    found = {*_string_identifiers(described, row_weight)}
    if named and (numbers := described.get("numbers")):
        moments = numbers.overall
        # Evenly spread values would span so many whole numbers.
        rows, spans = moments.present / row_weight, np.sqrt(12 * moments.variance)
        has_many = np.minimum(rows, spans) > _LEAST_NAMED_VALUES - 0.5
        is_flat = (moments.kurtosis < _FLAT_KURTOSIS) & (np.abs(moments.skewness) < _FLAT_SKEW)
        is_no_count = is_flat | (spans > _SPARSE_SPAN * rows)
        has_few_rows = rows < _SEVERAL_ROWS * spans
        enough = {Naming.PERSON: has_many, Naming.ID: has_many & has_few_rows}
        enough[Naming.NUMBER] = enough[Naming.ID] & is_no_count
        is_whole = are_whole(moments, row_weight)
        found.update(
            columns.numbers[j] for j, kind in named.items() if enough[kind][j] & is_whole[j]
        )
    return found


def _named_numbers(columns: Columns) -> dict[int, Naming]:
    """Return the naming of each number column that is named as an identifier, by its place."""
    if columns.sparse or isinstance(columns.numbers, Numbered):
        return {}
    return {j: kind for j, kind in enumerate(map(naming, columns.numbers)) if kind > Naming.THING}


def are_whole(moments: ColumnMoments, row_weight: float) -> Flags:
    """Return which columns seem to hold whole numbers. Other values seldom have a whole sum."""
    rows = moments.present / row_weight
    sums = moments.mean * rows
    whole: Flags = np.abs(sums - sums.round()) <= 1e-4 + 1e-13 * np.abs(sums)
    return whole


def _string_identifiers(described: Description, row_weight: float) -> Iterator[str]:
    """Yield the string columns that have few rows for each value, and are not text."""
    for name, cells in described.get("categories", {}).items():
        if len(cells) < _LEAST_NAMED_VALUES:
            continue
        kind, cells = naming(name), _in_rows(cells, row_weight)
        if not _has_few_rows_for_each_value(cells.by_bucket()[1], kind):
            continue
        tokens, least_rows = described.get("texts", {}).get(name), _SEVERAL_ROWS
        if name in described.get("prose", ()):
            if (
                tokens is None
                or tokens.weights.sum() / row_weight > _SHORT_PROSE * cells.weights.sum()
            ):
                continue
            least_rows = _SEVERAL_ROWS if kind else _PROSE_ROWS
        elif kind > Naming.THING:
            tokens = None
        learned = described["categories"][name]
        if tokens is None or not _may_be_text(tokens, learned, row_weight, least_rows):
            yield name


def _in_rows(cells: Counts, row_weight: float) -> Counts:
    """Return a column's counts with about the number of rows in place of each weight.

    Classes are often weighted to balance them, so each class is measured by its own usual entry.
    `row_weight` is the weight of an average row.
    """
    if abs(row_weight - 1) < 1e-9 and np.allclose(cells.weights, cells.weights.round(), 0, 1e-9):
        return cells
    usual = np.ones(int(cells.classes.max()) + 1)
    for k in np.unique(cells.classes).tolist():
        usual[k] = np.median(cells.weights[cells.classes == k])
    rows = cells.weights / usual[cells.classes]
    return replace(cells, weights=rows * (cells.weights.sum() / row_weight / rows.sum()))


def _has_few_rows_for_each_value(rows: Floats, kind: Naming) -> bool:
    """Return whether a column is an identifier, given the number of rows in each of its buckets.

    One that is named as a person's is, however many rows each person has.
    """
    own = rows[rows < _PLACEHOLDER * rows.sum()]
    total = float(own.sum())
    if len(own) < (_LEAST_NAMED_VALUES if kind else LEAST_VALUES) or total < rows.sum() / np.e:
        return False
    if kind is Naming.PERSON:
        return True
    if len(own) > BUCKETS / 4:
        # Many values now share a bucket. What the buckets vary beyond chance shows how many rows
        # the value of an average row has.
        usual = own[own < 10 * (total / len(own) + _SEVERAL_ROWS)]
        mean_rows = usual @ usual / usual.sum() - usual.sum() / max(BUCKETS, len(own))
        return bool(usual.sum() > total / 2 and mean_rows < _SEVERAL_ROWS)
    few, several = (own[own < most].sum() / total for most in (_FEW_ROWS, _SEVERAL_ROWS))
    return bool(several > 0.5 if kind else few > 0.5 and several > _NEARLY_ALL)


def _may_be_text(tokens: Counts, cells: Counts, row_weight: float, least_rows: float) -> bool:
    """Return whether short texts, such as titles, share words that tell something of the class.

    People's names do not, nor does a number after a fixed word. With under `least_rows` in an
    average class there is no telling, and the answer is True.
    """
    totals = sum_by(cells.classes, cells.weights) / row_weight
    freedom = np.count_nonzero(totals) - 1
    if _has_one_varying_word(tokens, cells):
        return False
    if not freedom or totals.sum() < least_rows * (freedom + 1):
        return True

    def chi_squares(counts: Counts) -> tuple[Floats, Floats]:
        """Return each bucket's rows, and Pearson's statistic for how they fall among classes."""
        bucket, rows = runs(counts.buckets)[1], counts.weights / row_weight
        having = sum_by(bucket, rows)
        squares = sum_by(bucket, rows**2 * totals.sum() / totals[counts.classes])
        return having, squares / having - having

    # The rows of one person agree, which raises the statistic of every word by this factor.
    rows, statistics = chi_squares(cells)
    inflation = max(float(rows @ statistics / rows.sum()) / freedom, 1)
    rows, statistics = chi_squares(tokens)
    shared = statistics[rows > np.sqrt(2) * inflation] / inflation
    if shared.max(initial=0) > _TELLING_WORD + 2 * freedom:
        return True
    excess = shared.sum() - freedom * len(shared)
    return bool(excess > _TELLING * np.sqrt(2 * freedom * _REPEATS * len(shared)))


def _has_one_varying_word(tokens: Counts, cells: Counts) -> bool:
    """Return whether the cells are like "Patient 123": some fixed words, and one that varies.

    That word's length and first digits may well tell the class, if the rows were numbered in time.
    """
    shares = tokens.by_bucket()[1] / cells.weights.sum()
    is_fixed = shares > _NEARLY_ALL
    return bool(is_fixed.sum() >= 2 and shares[~is_fixed].sum() < _TOKENS_OF_A_WORD + 0.5)
