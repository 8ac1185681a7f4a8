"""Gross differences between two profiles, which more often mean a mistake than a changed world.

They are values far out of range, another unit, and categories that were never seen. Predictions,
merges and drift all report them. The limits were set by hand, so that the real tables of the
benchmarks give none when they are split at random.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataWarning
from ovig.profiles.profile import Categories, NumberProfile, Profile
from ovig.profiles.spellings import near_match
from ovig.wording import listed, shown

LEAST_SHARE = 0.05
"""Far values or new categories are reported once their share is this much over the expected one."""
LEAST_FACTOR = 2.0
"""A mean must change by at least this factor to be taken for another unit."""
LEAST_Z = 4.0
"""The logarithm of that mean must also change by this many standard errors."""
LEAST_BEHIND, _ENOUGH_BEHIND = 3.0, 15.0
"""A mean that a few large values make up says nothing of a unit. So its effective number of rows
must be over a tenth of its values, or over the nearer of these bounds if that is outside them."""
COLLAPSE = 20.0
"""New values around zero are in another unit if their spread is this many times too small."""
SURE = 1e-3
"""The greatest chance that sound rows give a mismatch in one column."""

# No unit is judged from fewer values than this.
_LEAST_ROWS = 10
# Another unit multiplies a column's mean and its deviation by about the same factor. The factors
# may differ by `_LOOSELY` times, or by the cube root of the mean's factor if that is more.
# The rows of a sorted file can mimic a factor under `_LARGE_FACTOR`. Such a factor therefore counts
# only if the two means are `_APART` deviations apart and the two factors differ by under `_CLOSELY`
# times, or if the means are twice as far apart, as degrees Celsius and Fahrenheit are.
_LARGE_FACTOR, _APART, _LOOSELY, _CLOSELY = 5.0, 3.0, 2.0, 1.2
# Near zero, a unit shows only in the spread, which between two models must change by this factor.
_SPREAD_FACTOR = 8.0
# A site may well have the share `_BY_SITE` of its cells in categories that no other site has. Two
# models are reported if each has the share `_UNSHARED` more than is expected.
_BY_SITE, _UNSHARED = 0.1, 0.75
# A column that is reported anyway may also name a respelled category, if the chance that the match
# is only a collision of hashes is under this.
_LIKELY = 0.05
_MOST_TRIED, _MOST_WARNINGS = 10, 5


class Mismatch(NamedTuple):
    """One column's gross difference."""

    column: str
    phrase: str
    """The difference in words."""


def new_row_mismatches(old: Profile, new: Profile) -> list[Mismatch]:
    """Return the mismatches of rows that a `RowTally` summed up against the `old` profile."""
    found, numbers = [], old.numbers
    # The fewer values were learned, the more of the new ones may be far by chance.
    expected = numbers.outlier_shares + 0.2 / (numbers.whole.present + 2)
    shares, rows = new.numbers.outlier_shares, new.numbers.whole.present
    factors = unit_factors(numbers, new.numbers._replace(usual=new.numbers.whole))
    for j, name in enumerate(numbers.names):
        phrases = []
        if _is_too_many(shares[j], rows[j], expected[j]):
            phrases.append(f"{shares[j]:.0%} of the values lie far outside the model's range")
            if numbers.usual.variance[j]:
                means = in_figures(numbers.usual.mean[j], new.numbers.whole.mean[j])
                phrases[0] += f", with a mean of about {means[1]} against {means[0]}"
                phrases[0] += " without the learned outliers" if numbers.outlier_shares[j] else ""
        if factors[j]:
            phrases.append(unit_phrase(factors[j], "the values", "those learned"))
        if phrases:
            found.append(Mismatch(name, ", and ".join(phrases)))
    for name, known in old.categories.items():
        if phrase := _unseen_phrase(known, new.categories[name]):
            found.append(Mismatch(name, phrase))
    return found


def model_mismatches(one: Profile, other: Profile, names: tuple[str, str]) -> list[Mismatch]:
    """Return the mismatches of two profiles with the same number columns, which go by `names`."""
    factors = unit_factors(one.numbers, other.numbers, all_classes=True)
    found = [
        Mismatch(name, unit_phrase(factor, f"the values of {names[1]}", f"those of {names[0]}"))
        for name, factor in zip(one.numbers.names, factors.tolist(), strict=True)
        if factor
    ]
    for name, ours in one.categories.items():
        theirs = other.categories.get(name)
        # A column with one value in a model is how the rows were split, as by site or by month.
        if theirs is None or min(len(ours.buckets), len(theirs.buckets)) < 2:
            continue
        # The few values of a column that is seldom filled may all come from a few people.
        if ours.rows.sum() < LEAST_SHARE * one.rows:
            continue
        sides = (ours, theirs), (theirs, ours)
        shares = [unseen_share(*pair) for pair in sides]
        if all(
            _is_too_many(share, new.rows.sum(), max(_expected_share(old), _BY_SITE), _UNSHARED)
            for share, (old, new) in zip(shares, sides, strict=True)
        ):
            amount = "no category" if min(shares) > 0.999 else "hardly any category"
            phrase = f"{names[1]} and {names[0]} share {amount}"
            if pair := _respelled(ours, theirs, _LIKELY):
                phrase += f": one has {shown(pair[0])} and the other {shown(pair[1])}"
            found.append(Mismatch(name, phrase))
        elif pair := _respelled(ours, theirs, SURE):
            phrase = f"{names[1]} has {shown(pair[1])} where {names[0]} had {shown(pair[0])}"
            found.append(Mismatch(name, phrase))
    return found


def as_warnings(found: list[Mismatch], remedy: str) -> Iterator[DataWarning]:
    """Yield a warning for each of the first few mismatches, and one that names the rest."""
    shown_alone = found if len(found) <= _MOST_WARNINGS + 1 else found[:_MOST_WARNINGS]
    for column, phrase in shown_alone:
        yield DataWarning(f"in column {shown(column)}, {phrase}", remedy)
    if rest := [mismatch.column for mismatch in found[len(shown_alone) :]]:
        yield DataWarning(f"there are such differences in {listed(rest, 30)} too")


@np.errstate(all="ignore")
def unit_factors(old: NumberProfile, new: NumberProfile, all_classes: bool = False) -> Floats:
    """Return the factor by which each column's unit seems to have changed, or 0 where it has not.

    A unit multiplies the mean and the deviation alike, which other changes seldom do. Rows of only
    one class may too, so the new mean must be unlike that of every class, unless the new rows are
    of `all_classes`. Where a mean is near zero, the spread alone must tell. New rows that
    spread far more are left to the test for far values.
    """
    a, b = old.usual, new.usual
    factor, stretch = b.mean / a.mean, np.sqrt(b.variance / a.variance)
    nearest = a.mean if all_classes else b.mean.clip(*old.class_means)
    size, shift = np.abs(np.log(b.mean / nearest)), np.abs(b.mean - nearest)
    apart, misfit = shift / np.sqrt((a.variance + b.variance) / 2), np.abs(np.log(factor / stretch))
    is_apart = apart > np.where(misfit < np.log(_CLOSELY), _APART, 2 * _APART)
    moved = size > np.log(np.where(is_apart, LEAST_FACTOR, _LARGE_FACTOR))
    moved &= misfit < np.maximum(np.log(_LOOSELY), size / 3)
    # The logarithm of a mean is as uncertain as the rows that make it up are few.
    behind = a.behind_sum(), b.behind_sum()
    moved &= size > LEAST_Z * np.sqrt(1 / behind[0] + 1 / behind[1])
    for rows, side in zip(behind, (a, b), strict=True):
        moved &= rows > np.clip(side.present / 10, LEAST_BEHIND, _ENOUGH_BEHIND)

    is_centred = (4 * b.mean**2 < b.variance) | (4 * a.mean**2 < a.variance) & all_classes
    ratio = _SPREAD_FACTOR if all_classes else COLLAPSE
    spread = is_centred & ((stretch < 1 / ratio) & (stretch > 0) | (stretch > ratio) & all_classes)
    kurtosis = np.maximum(a.kurtosis, b.kurtosis) if all_classes else a.kurtosis
    spread &= np.minimum(a.present, b.present) > rows_for_a_spread(kurtosis)
    factor, moved = np.where(moved, factor, stretch), moved | spread
    return np.where(moved & (np.minimum(a.present, b.present) >= _LEAST_ROWS), factor, 0.0)


def rows_for_a_spread(kurtosis: Floats) -> Floats:
    """Return how many values it takes to judge a spread. Fewer could miss or meet an outlier."""
    return np.maximum(5 * kurtosis, 3 * _LEAST_ROWS)


def unit_phrase(factor: float, values: str, others: str) -> str:
    """Say that some `values` are `factor` times the `others`."""
    times = f"{float(f'{max(factor, 1 / factor):.2g}'):,g}"
    size = f"{times} times" if factor > 1 else f"1/{times} of"
    return f"{values} are about {size} {others}, as if in another unit"


def in_figures(old: float, new: float) -> tuple[str, str]:
    """Return two numbers as text, with enough digits to show how they differ."""
    size, step = max(abs(old), abs(new)), abs(new - old)
    digits = min(3 + int(math.log10(size / step)), 16) if 0 < step < size else 3
    first, second = (
        f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"
        for value in (old, new)
    )
    return first, second


def unseen_share(known: Categories, new: Categories) -> float:
    """Return the share of the new cells that are in none of the known categories."""
    return float(new.rows[known.lacks(new.buckets)].sum() / (new.rows.sum() or 1))


def unseen_names(known: Categories, new: Categories) -> list[str]:
    """Return the names of the new categories that are not known, the commonest first."""
    is_unseen = known.lacks(new.buckets)
    commonest = new.buckets[is_unseen][np.argsort(-new.rows[is_unseen], kind="stable")]
    return [new.names[bucket] for bucket in commonest.tolist() if bucket in new.names]


def respelling_phrase(known: Categories, new: Categories, doubt: float = _LIKELY) -> str:
    """Name a new category that is another spelling of a known one, or return "" if none is."""
    pair = _respelled(known, new, doubt)
    return f"{shown(pair[1])} was learned as {shown(pair[0])}" if pair else ""


def _respelled(known: Categories, new: Categories, doubt: float) -> tuple[str, str] | None:
    """Return a known category and a new one that is another spelling of it, if there are such."""
    names = unseen_names(known, new)[:_MOST_TRIED] if len(known.buckets) else []
    matches = ((near_match(name, known, doubt / len(names)), name) for name in names)
    return next(((match, name) for match, name in matches if match), None)


def _unseen_phrase(known: Categories, new: Categories) -> str:
    """Describe the new categories if there are too many, or any is a known one spelled anew."""
    share = unseen_share(known, new)
    is_many = _is_too_many(share, new.rows.sum(), _expected_share(known))
    respelling = respelling_phrase(known, new, _LIKELY if is_many else SURE) if share else ""
    if not (is_many or respelling):
        return ""
    amount = f"{share:.0%}" if share >= 0.01 else "some"
    # The rows are only a sample, so the number of new categories is not known.
    example = respelling or f"such as {listed(unseen_names(known, new)[:3])}"
    return f"{amount} of the values are categories that the model does not know ({example})"


def _expected_share(known: Categories) -> float:
    """Return the share of new categories to expect, allowing for the error of its estimate."""
    rows = float(known.rows.sum()) + 2
    return known.new_share + 2 * math.sqrt(known.new_share / rows) + 1 / rows


def _is_too_many(share: float, rows: float, expected: float, least: float = LEAST_SHARE) -> bool:
    """Return whether a `share` of so many rows is `least` over the `expected`, beyond chance."""
    if not rows or share < expected + least:
        return False
    from scipy.special import betainc

    # This is the binomial tail, in a form that takes fractions of rows.
    return bool(betainc(share * rows, max(rows - share * rows, 0) + 1, expected) < SURE)
