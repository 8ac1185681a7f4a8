"""Finding identifiers, the columns that name the rows rather than describe them, from the sums.

A model that learns such a column by heart gives a person's outcome to whoever knows their number,
and trusts it over everything that would hold for a new person. So a solve gives it no say.

The rules read nothing but the sums and the columns' names, so they keep a model lossless. Their
constants were set by hand, and checked to name no real feature of the benchmarks' tables.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ovig.arrays import Flags, Floats, runs, sum_by
from ovig.sums.base import Memory
from ovig.sums.categories import BUCKETS
from ovig.sums.counts import Counts
from ovig.sums.description import ColumnMoments, Description
from ovig.tables.columns import Columns, Numbered

LEAST_VALUES = 50
"""An identifier has at least this many values, so that a short list of categories is never one."""

# If its name says that it is an identifier, this many are enough.
_LEAST_NAMED_VALUES = 30
# Most rows of an identifier have a value of fewer rows than the first number, and `_NEARLY_ALL`
# have one of fewer than the second. They are irrational, so that no sum of weights lands on them.
_FEW_ROWS, _SEVERAL_ROWS, _NEARLY_ALL = 4 * np.sqrt(2), 3 * np.pi, 0.25 * np.pi
# A value that has this share of a column's rows is a placeholder, such as "unknown" or "guest".
_PLACEHOLDER = 0.2 / np.pi
# Short texts are more than names if their shared words tell the class by this many deviations.
# A word, its start and its pairs say much the same, so they count as one for every three.
_TELLING, _REPEATS = 3.5, 3
# One word gives at most this many tokens: itself, its start, its shape, and two pairs.
_TOKENS_OF_A_WORD = 5

_PEOPLE = (
    "patient|subject|participant|respondent|person|customer|client|member|user|employee|student|"
    "applicant|borrower|passenger"
)
_RECORDS = "record|row|case|encounter|serial"
_THINGS = "account|order|invoice|ticket|transaction|loan|claim|policy|application|visit|session"
# It is matched against a name in lower case, with an underscore between its words.
_ID_NAME = re.compile(
    rf"(^|_)(id|uuid|guid|mrn|ssn)($|_(no|nr|num|number)$)|^id_"
    rf"|({_PEOPLE}|{_RECORDS}|{_THINGS})_?(id|no|nr|nbr|num|number|key|index|ref|code)$"
    rf"|({_PEOPLE}|full|first|last|sur)_?name$|(^|_)(e_?mail|phone)(_address|_number)?$"
    rf"|^({_PEOPLE}|{_RECORDS}|index|idx|key|no|nr|number)$"
)
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


@lru_cache(maxsize=4096)
def is_named_as_identifier(name: str) -> bool:
    """Return whether a column's name is like "patient_id", "MRN" or "Account Number"."""
    return bool(_ID_NAME.search(_WORD_BREAK.sub("_", name).strip("_").lower()))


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
    row_weight = weight_of_a_row(described)
    found = {*_string_identifiers(described, row_weight)}
    if named and (numbers := described.get("numbers")):
        rows, spans = numbers.overall.present / row_weight, np.sqrt(12 * numbers.overall.variance)
        # Evenly spread values would span so many whole numbers.
        has_many = (np.minimum(rows, spans) > _LEAST_NAMED_VALUES - 0.5) & (
            rows < _SEVERAL_ROWS * spans
        )
        chosen = has_many & are_whole(numbers.overall, row_weight)
        found.update(columns.numbers[j] for j in named if chosen[j])
    return found


def _named_numbers(columns: Columns) -> list[int]:
    """Return the places of the number columns that are named as identifiers."""
    if columns.sparse or isinstance(columns.numbers, Numbered):
        return []
    return [j for j, name in enumerate(columns.numbers) if is_named_as_identifier(name)]


def weight_of_a_row(described: Description) -> float:
    """Return the weight that is to count as one row.

    A small whole weight stands for copies of its row, and so must be judged as they would be. Other
    weights, such as exposures, are measured by their mean.
    """
    weight, rows = float(np.sum(described.get("class_weights", 0))), described.get("rows", 0)
    mean = weight / rows if weight and rows else 1.0
    are_copies = 1 <= mean < _FEW_ROWS and abs(weight - round(weight)) < 1e-6
    return 1.0 if are_copies else mean


def are_whole(moments: ColumnMoments, row_weight: float) -> Flags:
    """Return which columns seem to hold whole numbers. Other values seldom have a whole sum."""
    rows = moments.present / row_weight
    sums = moments.mean * rows
    whole: Flags = np.abs(sums - sums.round()) <= 1e-4 + 1e-13 * np.abs(sums)
    return whole


def _string_identifiers(described: Description, row_weight: float) -> Iterator[str]:
    """Yield the string columns that have few rows for each value, and are not text."""
    for name, cells in described.get("categories", {}).items():
        is_named = is_named_as_identifier(name)
        if len(cells) < _LEAST_NAMED_VALUES or name in described.get("prose", ()):
            continue
        if _has_few_rows_for_each_value(cells.by_bucket()[1] / row_weight, is_named):
            tokens = described.get("texts", {}).get(name)
            if is_named or tokens is None or not _may_be_text(tokens, cells, row_weight):
                yield name


def _has_few_rows_for_each_value(rows: Floats, is_named: bool) -> bool:
    """Return whether a column is an identifier, given the number of rows in each of its buckets."""
    own = rows[rows < _PLACEHOLDER * rows.sum()]
    total = float(own.sum())
    if len(own) < (_LEAST_NAMED_VALUES if is_named else LEAST_VALUES) or total < rows.sum() / np.e:
        return False
    if len(own) > BUCKETS / 4:
        # Many values now share a bucket. What the buckets vary beyond chance shows how many rows
        # the value of an average row has.
        usual = own[own < 10 * (total / len(own) + _SEVERAL_ROWS)]
        mean_rows = usual @ usual / usual.sum() - usual.sum() / max(BUCKETS, len(own))
        return bool(usual.sum() > total / 2 and mean_rows < _SEVERAL_ROWS)
    few, several = (own[own < most].sum() / total for most in (_FEW_ROWS, _SEVERAL_ROWS))
    return bool(several > 0.5 if is_named else few > 0.5 and several > _NEARLY_ALL)


def _may_be_text(tokens: Counts, cells: Counts, row_weight: float) -> bool:
    """Return whether short texts, such as titles, share words that tell something of the class.

    People's names do not, nor does a number after a fixed word. With too few rows in each class to
    find out, the answer is True.
    """
    totals = sum_by(cells.classes, cells.weights) / row_weight
    freedom = np.count_nonzero(totals) - 1
    if _has_one_varying_word(tokens, cells):
        return False
    if not freedom or totals.sum() < _SEVERAL_ROWS * (freedom + 1):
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
    excess = shared.sum() - freedom * len(shared)
    return bool(excess > _TELLING * np.sqrt(2 * freedom * _REPEATS * len(shared)))


def _has_one_varying_word(tokens: Counts, cells: Counts) -> bool:
    """Return whether the cells are like "Patient 123": some fixed words, and one that varies.

    That word's length and first digits may well tell the class, if the rows were numbered in time.
    """
    shares = tokens.by_bucket()[1] / cells.weights.sum()
    is_fixed = shares > _NEARLY_ALL
    return bool(is_fixed.sum() >= 2 and shares[~is_fixed].sum() < _TOKENS_OF_A_WORD + 0.5)
