"""Merging and subtracting models so that a step which is retried counts only once."""

import warnings
from collections.abc import Sequence

from ovig.errors import DataError, DataWarning
from ovig.ledger.repeats import Likeness, Match, Source, find_repeat
from ovig.model.model import Model
from ovig.wording import listed


def _matches(model: Model, part: Model) -> list[tuple[Source, Match | None]]:
    """Return each of the part's sources, with the one of the model's that it repeats."""
    ours, theirs = model.ledger, part.ledger
    return [
        (it, find_repeat(it, ours.all_sources, ours.erased + theirs.erased))
        for it in theirs.all_sources
    ]


def warn_of_skipping(names: Sequence[str]) -> None:
    """Warn of any sources that were skipped though they could not be shown to be the same."""
    if names:
        message = (
            f"skipped {listed(names, 3)}, which the model seems to have; since an erasure it "
            "cannot tell whether a few rows have been added there, so give those on their own"
        )
        warnings.warn(message, DataWarning, stacklevel=3)


def is_held(source: Source, held: Source, likeness: Likeness) -> bool:
    """Return whether all the rows of `source` are among those of `held`, given their likeness."""
    if likeness is Likeness.WITHIN:  # In a sample, a few new rows would not show.
        return not (source.rows.level or held.rows.level)
    return likeness in (Likeness.SAME, Likeness.LIKELY_SAME)


def is_merged(model: Model, other: Model, name: str) -> bool:
    """Return whether the model has the other's rows already. If it has only some, raise an error.

    `name` is what a warning calls the other model.
    """
    found = _matches(model, other)
    if not (known := [(source, match) for source, match in found if match]):
        if all(
            any(it.is_unlisted and not it.name for it in m.ledger.all_sources)
            for m in (model, other)
        ):
            raise DataError(
                "neither model lists its rows or their files, so there is no telling whether "
                "they overlap; ovig merge --once knows such models by their own files"
            )
        return False
    held = model.ledger.all_sources

    def is_in(source: Source, match: Match) -> bool:
        # Two models that both name a source of an older release have it from the same file.
        both_old = match.likeness is Likeness.NAMESAKE and source.is_unlisted
        is_alone = sum(it.name == source.name for it in held) == 1
        return (both_old and is_alone) or is_held(source, held[match.position], match.likeness)

    if len(known) < len(found) or not all(is_in(*it) for it in known):
        names = [source.name for source, _ in known if source.name]
        origin = f", from {listed(names, 3)}" * bool(names)
        raise DataError(
            f"the others already have some of its rows{origin}, but not the rest, "
            "or have had those erased, so it cannot be merged once"
        )
    is_sure = all(match.likeness in (Likeness.SAME, Likeness.WITHIN) for _, match in known)
    warn_of_skipping([name] * (not is_sure))
    return True


def subtracted(model: Model, part: Model, name: str, *, once: bool, own_file: str = "") -> Model:
    """Return the model without the part. With `once`, a part that has already gone is skipped.

    `name` is what a warning calls the part. Rows that the model names only after `own_file`, which
    is its own file, could have come from anywhere.
    """
    found = [match for _, match in _matches(model, part)]
    unnamed = any(it.name in ("", own_file) for it in model.ledger.all_sources)
    told = f"the model lists {'only some' if any(found) else 'none'} of the sources of {name}"
    if once and not all(found):
        if any(found) and not unnamed:
            raise DataError(f"{told}, so it cannot be subtracted once: subtract its own parts")
        if not any(found):
            if unnamed and not len(model.ledger.without(part.ledger.all_sources).absent):
                raise DataError(
                    f"{told}, but has rows of no listed source, so --once cannot tell whether to "
                    "subtract: leave it out, or merge the model afresh from its parts"
                )
            warnings.warn(f"{told}, so that is skipped", DataWarning, stacklevel=2)
            return model.snapshot()
    rest = model.subtract(part)
    if not (all(found) or unnamed):
        message = f"{told}: any that were subtracted before have now gone twice"
        warnings.warn(message, DataWarning, stacklevel=2)
    if part.ledger.erased and any(it and it.likeness is Likeness.WITHIN for it in found):
        message = f"rows that were erased from {name} alone are still in the model: unlearn them"
        warnings.warn(message, DataWarning, stacklevel=2)
    return rest
