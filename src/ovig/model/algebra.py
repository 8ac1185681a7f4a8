"""Adding and subtracting the states of two models."""

import warnings
from dataclasses import replace

import numpy as np

from ovig.arrays import Floats
from ovig.encoder.embedding import text_column
from ovig.errors import DataError, DataWarning, PrecisionError, SettingError
from ovig.ledger.ledger import Ledger
from ovig.ledger.row_list import RowList
from ovig.model import admission
from ovig.model.state import State
from ovig.model.traces import without_traces
from ovig.recipes.recipe import Recipe
from ovig.recipes.settings import differences
from ovig.sums.cancellation import lasting_error
from ovig.sums.counts import remaining
from ovig.tables import alignment
from ovig.tables.conventions import check_alike
from ovig.tables.labels import match_labels
from ovig.wording import counted, whole_if_possible

_ROUNDING = 4 * float(np.finfo(np.float64).eps)
# The error allowed in a weight, as a share of it. It keeps probabilities within 1e-6.
_ALLOWED = 1e-7
# Sums of whole weights are exact, but above this a fraction could hide in one.
_LARGEST_EXACT = 2.0**44
# A count within this many rounding errors of zero is taken as zero. The margin is wide because
# the error of earlier subtractions is remembered only roughly.
_MARGIN = 256
_REBUILD = "rebuild the model by merging the parts that stay, as with ovig merge"


def check_additive(recipe: Recipe) -> None:
    """Refuse a model that is not a sum over its rows, and so cannot merge or unlearn."""
    recipe.check_unsealed("unlearn rows, or be merged with a model of rows")
    if recipe.half_life is not None:
        raise SettingError(
            f"with a half_life, a row's weight depends on how many rows came after it, so this "
            f"{recipe.name} model cannot be split, merged or unlearned; learn it without one"
        )
    if not recipe.additive:
        raise SettingError(
            f"this {recipe.name} model depends on the order of its rows, so it is not a sum that "
            "can be split, merged or unlearned; use one such as lossless, boosted or gaussian"
        )


def merged(one: State, other: State) -> State:
    """Return the state of the rows of both."""
    total, addend = _lined_up(one, other)
    total.as_sum.add(addend.as_sum)
    order = alignment.joined(one.schema.order, other.schema.order)
    ours, theirs = one.schema.conventions, other.schema.conventions
    conventions = replace(ours.joined(theirs), cleaning=min(ours.cleaning, theirs.cleaning))
    guesses = total.guesses or addend.guesses
    if total.guesses and addend.guesses:
        guesses = total.guesses.plus(addend.guesses)
    return total._replace(
        stored_guesses=guesses,
        ledger=one.ledger and one.ledger.merged(_ledger_as_in(total, other)),
        schema=replace(total.schema, order=order, conventions=conventions),
        counts=total.counts + addend.counts,
        rounding=np.hypot(total.rounding, addend.rounding),
    )


def _ledger_as_in(one: State, other: State) -> Ledger:
    """Return `other`'s ledger, without its rows' keys if they would mean nothing to `one`.

    A sparse model and a dense one give the same row different keys.
    """
    alike = one.recipe.numbers_only or one.schema.columns.sparse == other.schema.columns.sparse
    return other.known_rows if alike else other.known_rows.unlisted()


def subtracted(one: State, other: State) -> State:
    """Return the state of the rows of `one` that are not in `other`.

    It raises `DataError` if `one` lacks some of those rows, or if the result would differ from a
    model that had learned only the remaining rows.
    """
    # Models of different kinds are refused as such, before their rows are compared.
    other.recipe.check_has_sums("be merged or subtracted")
    _shared_recipe(one.recipe, other.recipe)
    theirs = _ledger_as_in(one, other).trimmed()
    removal = one.known_rows.without(theirs.all_sources, theirs.erased)
    if len(removal.absent):
        raise DataError(
            "some of its rows were never learned by this model, or have already left it; if they "
            f"were erased from only one of the two, {_REBUILD}"
        )
    try:
        rest = without_sums(one, other, removal.ledger)
    except PrecisionError as error:
        raise PrecisionError.of(error.column, _REBUILD) from None
    if why := rest.why_unlike_a_refit():
        raise DataError(f"{why}; {_REBUILD}")
    if unchecked := min(removal.unchecked, float(other.counts.sum())):
        warnings.warn(unchecked_message(unchecked), DataWarning, stacklevel=3)
    return rest


def unchecked_message(rows: float) -> str:
    """Return the warning that rows of this total weight were subtracted without a check."""
    return (
        f"{counted(whole_if_possible(rows), 'row')} could not be checked, since the model does not "
        "list all that it holds: one that was never learned, or has already gone, now leaves it "
        "wrong"
    )


def without_sums(one: State, other: State, ledger: Ledger) -> State:
    """Return `one` with `other`'s sums subtracted, and with this ledger.

    Classes and columns that are left without rows go too. The caller has checked the ledgers.
    """
    rest, taken = _lined_up(one.with_guesses(None), other.with_guesses(None))
    counts, error = _counts_left(rest, taken)
    unknown = alignment.absent_names(rest.schema.columns.names, one.schema.columns.names)
    if unknown and not rest.schema.columns.sparse:
        raise DataError(f"these rows were never learned: the model has no column {unknown[0]!r}")
    largest = float(error[taken.counts > 0].max(initial=0))
    try:
        rest.as_sum.subtract(taken.as_sum, _MARGIN * largest)
        for _, part in rest.as_sum.walk():
            part.check_column_weights(counts, _MARGIN * largest)
    except PrecisionError as fault:
        raise PrecisionError.of(fault.column and text_column(fault.column)) from None
    except DataError as fault:
        weights = np.append(taken.counts, counts[taken.counts > 0])
        if largest <= 1e5 * _ROUNDING * weights[weights > 0].min():
            raise
        cause = f"{fault.cause}; or else far larger weights have cost the precision"
        raise DataError(cause, *fault.remedies) from None
    if one.guesses:
        message = "the model-labelled rows are dropped too, since the rows taken out shaped them"
        warnings.warn(message, DataWarning, stacklevel=2)
    if not counts.any():
        return State.empty(rest.recipe)._replace(
            ledger=ledger._replace(sources=(), loose=RowList())
        )
    lasting = lasting_error(rest.counts, counts, _ROUNDING) * (error > 0)
    rounding = np.maximum(np.maximum(rest.rounding, taken.rounding), lasting)
    schema = without_traces(rest, gone=(counts == 0) & (taken.counts > 0), ledger=ledger)
    rest = rest._replace(counts=counts, rounding=rounding, ledger=ledger)
    if rest.recipe.layout(schema) == rest.recipe.layout(rest.schema):
        return rest._replace(schema=schema)  # Reindexing would take another copy of the sums.
    return rest.reindexed(schema)


def _counts_left(rest: State, taken: State) -> tuple[Floats, Floats]:
    """Return each class's weight in `rest` less that in `taken`, and its possible rounding error.

    Raise `DataError` if `taken` has more of a class, and `PrecisionError` if the error is too
    large.
    """
    held, less = rest.counts, taken.counts
    inexact = (less > 0) & ((held % 1 + less % 1 > 0) | (held > _LARGEST_EXACT))
    error = np.hypot(np.hypot(rest.rounding, taken.rounding), _ROUNDING * held * inexact)
    if (too_many := less > held * (1 + 1e-9) + _MARGIN * error).any():
        k = int(too_many.argmax())
        raise DataError(
            f"these rows were never all learned: {less[k]:g} of them have the class "
            f"{rest.schema.labels[k]!r}, of which the model has {held[k]:g}"
        )
    left = remaining(held, less, _MARGIN * error)
    # A class that seems to have gone may still hold rows too light to show.
    doubt = np.maximum(error, np.abs(held - less - left))
    if ((less > 0) & (doubt > _ALLOWED * np.where(left > 0, left, left.sum() or np.inf))).any():
        raise PrecisionError.of()
    return left, error


def _lined_up(one: State, other: State) -> tuple[State, State]:
    """Return both states with the same recipe, classes and columns.

    The first has its own copy of the sums, which the caller may change.
    """
    one, other = _in_one_version(one, other)
    recipe, ours, theirs = _shared_recipe(one.recipe, other.recipe), one.schema, other.schema
    check_alike(ours.conventions, ours.columns, theirs.conventions, theirs.columns)
    if recipe.numbers_only and theirs.columns.numbers:
        admission.check_same_columns(ours.columns, theirs.columns, recipe.name, learning=True)
    columns = alignment.union(ours.columns, theirs.columns)
    theirs = replace(theirs, labels=match_labels(ours.labels, theirs.labels))
    schema = replace(ours, columns=columns, labels=sorted({*ours.labels, *theirs.labels}))
    one, other = one._replace(recipe=recipe), other._replace(recipe=recipe, schema=theirs)
    # What a new column held in the other's rows, gaps or zeros, is for its own table to say.
    sparse = theirs.columns.sparse if other.counts.any() else columns.sparse
    if theirs.labels != schema.labels or theirs.columns != columns:
        other = other.reindexed(replace(schema, columns=replace(columns, sparse=sparse)))
    return one.reindexed(schema), other


def _in_one_version(one: State, other: State) -> tuple[State, State]:
    """Return two states of one additive model in the earlier of their versions."""
    ours, theirs = one.recipe, other.recipe
    theirs.check_has_sums("be merged or subtracted")
    if ours.name != theirs.name:
        raise DataError(f"the models differ: one is {ours.name} and the other {theirs.name}")
    check_additive(ours)
    first, second = one.in_version(theirs.version), other.in_version(ours.version)
    if first is None or second is None:
        raise DataError(
            f"the models keep different sums: one is version {ours.version} of {ours.name} and "
            f"the other version {theirs.version}; learn both with one release of ovig"
        )
    return first, second


def _shared_recipe(one: Recipe, other: Recipe) -> Recipe:
    """Return the first of two recipes of one model and version, if their sums can be merged."""
    if one.drawn_as != other.drawn_as:
        name = min({*one.drawn_as.items()} ^ {*other.drawn_as.items()})[0]
        raise DataError(
            f"the models keep different sums: one learned the column {name!r} under another name; "
            "learn the rows into that one, or merge before renaming"
        )
    if one.embedding and other.embedding:
        encoder = one.embedding.encoder.shared_with(other.embedding.encoder)
        one, other = one.with_encoder(encoder), other.with_encoder(encoder)
    if difference := differences(one.sum_settings, other.sum_settings):
        raise DataError(f"the models' settings differ: {difference}")
    return one
