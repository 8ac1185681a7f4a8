"""Checks of whether moments can still be trusted after a subtraction.

Subtracting leaves a rounding error of the size of what was there before. A spread of zero and a
spread that was lost in that error look alike, so each value is also hashed to a fingerprint in [0,
1). The fingerprints of a class have no spread only if its values are all the same, at any scale.

The error must be remembered, or many small subtractions could lose every digit unnoticed. But its
exact size would give away the sums as they were before, and so the rows that were taken out.
`lasting_error` therefore keeps only its order of magnitude, and nearly always nothing at all.

Arrays here are (K, D), for K classes and D columns. A column is *flat* in a class if all its values
there are the same.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ovig.arrays import Flags, Floats
from ovig.errors import PrecisionError
from ovig.kernels.moment_loops import fingerprints_of
from ovig.sums.base import Layout
from ovig.sums.counts import never_learned

_ROUNDING = 2 * float(np.finfo(np.float64).eps)
# The error allowed in a variance, as a share of it. It keeps probabilities within 1e-6.
_ALLOWED = 1e-8
# Sums that disagree by more than this share cannot come from the same rows.
_DISAGREEMENT = 1e-6
# The sizes that `lasting_error` can remember, its rungs, are this ratio apart. They are offset, so
# that sums of whole numbers do not land on one, where their last bit would decide.
_RUNG_RATIO, _RUNG_OFFSET = 64.0, np.pi / 3
# The mean's digits are checked too if a class's weight falls by more than this factor.
_FAR_HEAVIER = 1e4


class MomentArrays(Protocol):
    """The members of `Moments` that this module uses. That class describes them."""

    layout: Layout
    diagonal: bool
    floor: float
    fingerprinted: bool
    judged_columns: int | None
    present: Floats
    mean: Floats
    scatter: Floats
    fingerprints: Floats
    rounding: Floats

    def squares(self) -> Floats: ...
    def clear(self, flat: Flags) -> None: ...


class MomentsBefore(NamedTuple):
    """The sums before a subtraction, and in `touched`, which of them are about to lose values."""

    present: Floats
    mean: Floats
    squares: Floats
    touched: Flags

    @classmethod
    def of(cls, moments: MomentArrays, touched: Flags) -> "MomentsBefore":
        """Take these from `moments`. Only the squares are copied: the others will be replaced."""
        return cls(moments.present, moments.mean, moments.squares().copy(), touched)

    def slack(self) -> Floats:
        """Return how far below zero rounding might push each sum of squares.

        It is larger where the mean is far from zero.
        """
        offset = 100 * _ROUNDING * self.present * np.abs(self.mean)
        spread = np.sqrt(self.squares / np.where(self.present > 0, self.present, 1))
        slack: Floats = _DISAGREEMENT * self.squares + offset * (
            spread + _DISAGREEMENT * np.abs(self.mean)
        )
        return slack


def lasting_error(before: Floats, after: Floats, share: float = _ROUNDING) -> Floats:
    """Return the rounding error to remember for sums that fell from `before` to `after`.

    The true error is `share` of `before`. The result is zero unless a sum fell past one of a fixed
    series of sizes. It then depends on that size alone, and is right to within a factor of 8.
    """
    with np.errstate(divide="ignore"):
        steps = np.floor(np.log(np.maximum(before, 0) / _RUNG_OFFSET) / np.log(_RUNG_RATIO))
    rung = _RUNG_OFFSET * _RUNG_RATIO**steps
    return np.where(after < rung, share * np.sqrt(_RUNG_RATIO) * rung, 0.0)


def check_last_rows(before: MomentsBefore, mean: Floats, squares: Floats, emptied: Flags) -> None:
    """Raise `DataError` unless rows that use up a class's values also use up its mean and squares.

    `mean` and `squares` are those of the rows that leave, and `emptied` says where no value is
    left.
    """
    typical = before.squares.sum(axis=0) / np.maximum(before.present.sum(axis=0), 1e-300)
    left = np.abs(before.squares - squares) + before.present * (before.mean - mean) ** 2
    if (emptied & (left > before.slack() + _DISAGREEMENT * typical + 1e-300)).any():
        raise never_learned("values behind in a class with no rows")


def finish_subtraction(moments: MomentArrays, before: MomentsBefore) -> None:
    """Check `moments` after a subtraction, make its flat columns exactly flat, and note its error.

    Raises `DataError` if no real rows could have these sums, and `PrecisionError` if too few
    correct digits are left.
    """
    touched = before.touched & (moments.present > 0)
    remembered = moments.rounding
    moments.rounding = np.hypot(remembered, _ROUNDING * before.squares * touched)
    slack = before.slack() + 100 * moments.rounding
    _check_possible(moments, slack, touched)

    flat = touched & (moments.squares() <= slack) & _all_alike(moments, before)
    mean_error = 8 * (np.sqrt(_ROUNDING * moments.rounding) + _ROUNDING * np.abs(before.mean))
    moments.clear(flat)
    exact = _recover_constants(moments, flat)

    squares = np.maximum(moments.squares(), 0)
    floor = moments.floor or squares.sum(axis=0) / np.maximum(moments.present.sum(axis=0), 1e-300)
    rough = touched & (moments.rounding > _ALLOWED * (squares + floor))
    rough |= flat & ~exact & (mean_error > _ALLOWED * (np.sqrt(floor) + np.abs(moments.mean)))
    # A far heavier row also costs the mean its digits, however ordinary its values are.
    outweighed = before.present / np.where(touched, moments.present, np.inf)
    deviation = np.sqrt((squares + floor) / np.maximum(moments.present, 1))
    lost = _ROUNDING * outweighed * np.abs(before.mean) > 10 * _ALLOWED * deviation
    rough |= lost & (outweighed > _FAR_HEAVIER) & ~exact
    check_precision(moments.layout, rough[:, : moments.judged_columns])
    moments.clear(moments.squares() < 0)
    # Where a column was cleared, its rounding is gone too.
    lasting = np.maximum(remembered, lasting_error(before.squares, moments.squares()))
    moments.rounding = np.where(moments.rounding > 0, lasting, 0.0)


def check_precision(layout: Layout, rough: Flags) -> None:
    """Raise `PrecisionError` for the first column that has lost too many digits in any class.

    `rough`, (K, D), flags where that has happened. `layout` gives the columns' names.
    """
    if rough.any():
        name = layout.columns.numbers[int(rough.any(axis=0).argmax())]
        raise PrecisionError.of(name if layout.named else None)


def _check_possible(moments: MomentArrays, slack: Floats, touched: Flags) -> None:
    """Raise `DataError` for a negative variance, in a column or in any other direction.

    `slack` is how far below zero rounding may push each sum of squares. Other directions are
    checked only in the classes that have lost values, which `touched` flags.
    """
    if (moments.squares() < -slack).any():
        raise never_learned("a negative variance")
    if moments.diagonal:
        return
    for k in np.flatnonzero(touched.any(axis=1)):
        check_spread(moments.scatter[k], slack[k])


def check_spread(scatter: Floats, slack: Floats) -> None:
    """Raise `DataError` if a (D, D) scatter is negative in some direction, beyond `slack`, (D,)."""
    try:
        np.linalg.cholesky(scatter + np.diag(2 * slack + 1e-300))
    except np.linalg.LinAlgError:
        raise never_learned("a negative variance") from None


def _all_alike(moments: MomentArrays, before: MomentsBefore) -> Flags:
    """Return where the fingerprints show that a class's values are all the same."""
    if not moments.fingerprinted:  # Only a single row is then sure to have no spread.
        return moments.present <= 1
    total, squares = moments.fingerprints[:, 0], moments.fingerprints[:, 1]
    spread = squares - total**2 / np.where(moments.present > 0, moments.present, 1)
    alike: Flags = np.abs(spread) <= 1e-11 * before.present
    return alike


def exact_constants(moments: MomentArrays) -> Floats:
    """Return the value of each class's constant columns where it is known exactly, or else NaN."""
    flat = (moments.squares() == 0) & (moments.present > 0)
    mean, mark = moments.mean[flat], moments.fingerprints[:, 0][flat] / moments.present[flat]
    constants = np.full(flat.shape, np.nan)
    constants[flat] = np.where(_has_fingerprint(mean, mark), mean, np.nan)
    return constants


def _has_fingerprint(values: Floats, marks: Floats) -> Flags:
    """Return where the fingerprints of `values` equal `marks`, to within rounding."""
    return np.abs(fingerprints_of(values) - marks) < 2.0**-26


def _recover_constants(moments: MomentArrays, flat: Flags) -> Flags:
    """Restore the exact means of flat columns in place, and return where that succeeded.

    It succeeds where the mean, rounded to some number of decimals, has the values' fingerprint.
    """
    exact = np.zeros_like(flat)
    if not (flat.any() and moments.fingerprinted):
        return exact
    mean, mark = moments.mean[flat], moments.fingerprints[:, 0][flat] / moments.present[flat]
    found = np.zeros(len(mean), bool)
    for digits in range(16):
        guess = np.round(mean, digits) + 0.0
        right = ~found & _has_fingerprint(guess, mark)
        mean[right] = guess[right]
        found |= right
    moments.mean[flat] = mean
    exact[flat] = found
    return exact
