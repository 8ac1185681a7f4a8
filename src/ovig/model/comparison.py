"""Finding whether two models are the same, and where they differ if they are not."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from ovig.encoder.embedding import text_column
from ovig.errors import DataError, SettingError
from ovig.model.model import Model
from ovig.model.state import State
from ovig.recipes.settings import differences, plain
from ovig.sums.base import ArrayDifference, Memory
from ovig.tables.alignment import absent_names
from ovig.tables.labels import Label, match_labels
from ovig.tables.schema import Schema
from ovig.tables.types import NUMBER
from ovig.wording import listed, shown

TOLERANCE = 1e-6


@dataclass(frozen=True)
class Difference:
    """One way in which two models differ, as listed in a `Comparison`.

    Attributes
    ----------
    what : str
        The part that differs. It is "model", "settings", "decision", "classes", "columns", "rows",
        or the name of an array in the model file.
    detail : str
        A description of the difference, or of where it is largest.
    size : float or None
        The relative size of the difference. It is None for a difference that is not numeric, such
        as a column that only one model has.

    Examples
    --------
    >>> import ovig
    >>> one = ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
    >>> other = ovig.GaussianClassifier().fit([[0], [1], [8]], list("aab"))
    >>> ovig.diff(one, other).differences[0]
    Difference(what='rows', detail="class 'b' has 2 and 1", size=0.5)
    """

    what: str
    detail: str
    size: float | None = None


@dataclass(frozen=True)
class Comparison:
    """The result of comparing two models, as `ovig.diff` returns it.

    Attributes
    ----------
    same : bool
        True if the models have no difference beyond the tolerance.
    differences : list of Difference
        The differences that are beyond the tolerance.
    largest : float
        The largest relative difference that was found in the models' sums, even if it is within the
        tolerance.

    Examples
    --------
    >>> import ovig
    >>> one = ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
    >>> other = ovig.GaussianClassifier().fit([[9], [8], [1], [0]], list("bbaa"))
    >>> result = ovig.diff(one, other)
    >>> result.same, result.differences
    (True, [])
    """

    differences: list[Difference]
    largest: float

    @property
    def same(self) -> bool:
        """Whether the models have no difference beyond the tolerance."""
        return not self.differences

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as a dict that can be written as JSON."""
        return {"same": self.same} | asdict(self)


def compare(one: Model, other: Model, tolerance: float | None = None) -> Comparison:
    """Compare everything that decides two models' answers.

    Without a `tolerance`, sums may differ by 1e-6 of their scale, but counts not by a whole row.
    """
    if tolerance is not None and not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise SettingError(f"tolerance must be a number from 0, not {tolerance!r}")
    for model in one, other:
        model.recipe.check_has_sums("be compared")
    ours, theirs = one.state, _with_labels_of(one.state, other.state)
    decisions = differences(plain(asdict(one.decision)), plain(asdict(other.decision)))
    found = [Difference("decision", decisions)] if decisions else []
    versions = ours.recipe.version, theirs.recipe.version
    if ours.recipe.name == theirs.recipe.name and versions[0] != versions[1]:
        compared = _across_versions(ours, theirs, tolerance)
    else:
        compared = _in_states(ours, theirs, tolerance)
    return Comparison(found + compared.differences, compared.largest)


def _across_versions(one: State, other: State, tolerance: float | None) -> Comparison:
    """Compare two versions of one model, first on the sums that both keep."""
    versions = f"{one.recipe.name} in versions {one.recipe.version} and {other.recipe.version}"
    first, second = one.in_version(other.recipe.version), other.in_version(one.recipe.version)
    if first is None or second is None:
        return Comparison([Difference("model", f"{versions}, which keep different sums")], 0.0)
    shared = _in_states(first, second, tolerance)
    if shared.same and not _in_states(one, other, tolerance).same:
        detail = f"{versions}: the sums that both keep agree, but the later one uses more"
        return replace(shared, differences=[Difference("model", detail)])
    return shared


def _in_states(ours: State, theirs: State, tolerance: float | None) -> Comparison:
    """Compare all that two models have learned. `tolerance` is as for `compare`."""
    limit = TOLERANCE if tolerance is None else tolerance
    rows = float(max(ours.counts.sum(), theirs.counts.sum(), 1))
    count_limit = min(limit, max(0.5 / rows, 1e-11)) if tolerance is None else limit

    measured = [(difference, count_limit) for difference in _in_class_weights(ours, theirs)]
    if not (found := list(_in_structure(ours, theirs))):
        theirs = theirs.reindexed(replace(theirs.schema, columns=ours.schema.columns))
        for difference, is_count in _in_sums(ours, theirs):
            measured.append((difference, count_limit if is_count else limit))
        if ours.guesses and theirs.guesses:
            with_guesses = (state._replace(memory=state.sums()) for state in (ours, theirs))
            for difference, _ in _in_sums(*with_guesses):
                what = f"{difference.what}, with the model-labelled rows"
                measured.append((replace(difference, what=what), limit))
    guessed = [state.guesses.rows if state.guesses else 0 for state in (ours, theirs)]
    if guessed[0] != guessed[1]:
        found.append(Difference("rows", f"{guessed[0]:,} and {guessed[1]:,} are model-labelled"))
    found += [each for each, allowed in measured if each.size is None or each.size > allowed]
    return Comparison(found, max((each.size or 0.0 for each, _ in measured), default=0.0))


def _with_labels_of(one: State, other: State) -> State:
    """Return `other` with its labels typed as `one`'s are: a file's "1" is Python's class 1."""
    try:
        labels = match_labels(one.schema.labels, other.schema.labels)
    except DataError:
        return other
    if labels == other.schema.labels or len({*labels}) < len(labels):
        return other
    other = other._replace(schema=replace(other.schema, labels=labels))
    return other.reindexed(replace(other.schema, labels=sorted(labels)))


def _in_structure(one: State, other: State) -> Iterator[Difference]:
    """Yield the differences that make it pointless to compare the sums."""
    if one.recipe.name != other.recipe.name:
        yield Difference("model", f"{one.recipe.name} and {other.recipe.name}")
    elif settings := differences(_settings(one), _settings(other)):
        yield Difference("settings", settings)
    for side, a, b in (("first", one.schema, other.schema), ("second", other.schema, one.schema)):
        if only := sorted({*a.labels} - {*b.labels}):
            yield Difference("classes", f"only the {side} has {listed(only)}")
        if names := absent_names(a.columns.names, b.columns.names):
            yield Difference("columns", f"only the {side} has {listed(names)}")
    schemas = one.schema, other.schema
    typed = {name for s in schemas for name in (*s.columns.strings, *s.conventions.types)}
    for name in sorted(typed):
        kinds = [_kind(schema, name) for schema in schemas if name in schema.columns.kinds]
        # Units alone are no difference: a frame has as bare numbers what a file writes with a unit.
        if len({*kinds}) > 1 and {"strings", "dates"} & {*kinds}:
            yield Difference("columns", f"{shown(name)} holds {kinds[0]} and {kinds[1]}")


def _kind(schema: Schema, column: str) -> str:
    """Return what a column holds, in a word such as "strings" or "dates"."""
    if column in schema.columns.strings:
        return "strings"
    return schema.conventions.types.get(column, NUMBER).quantity


def _settings(state: State) -> dict[str, Any]:
    """Return the settings to compare. An encoder is known by its weights, wherever it is kept."""
    embedding = state.recipe.embedding
    weights = {"encoder": embedding.encoder.record()["sha256"]} if embedding else {}
    return state.recipe.parameters | weights | {"drawn_as": state.recipe.drawn_as}


def _in_class_weights(one: State, other: State) -> Iterator[Difference]:
    """Yield a difference for each class that both have, but with different weights."""
    theirs = dict(zip(other.schema.labels, other.counts.tolist(), strict=True))
    for label, a in zip(one.schema.labels, one.counts.tolist(), strict=True):
        if (b := theirs.get(label, a)) != a:
            detail = f"class {shown(label)} has {a:,.12g} and {b:,.12g}"
            yield Difference("rows", detail, abs(a - b) / max(a, b))


def _parts(state: State) -> dict[str, Memory]:
    """Return each of the state's sums, by the prefix that its arrays have in a model file."""
    guessed = state.guesses.memory.walk("guesses.") if state.guesses else ()
    return dict([*state.memory.walk(), *guessed])


def _in_sums(one: State, other: State) -> Iterator[tuple[Difference, bool]]:
    """Yield each array's largest difference, and whether the array is one of counts."""
    ours, theirs = _parts(one), _parts(other)
    unlike: tuple[str, ...] = ()
    for path in dict.fromkeys([*ours, *theirs]):
        if type(ours.get(path)) is not type(theirs.get(path)):
            if not path.startswith(unlike):  # The parts of an unlike sum are not named too.
                yield Difference(path[:-1], "only one keeps it, or keeps it in this form"), False
            unlike += (path,)
            continue
        # A sum that takes all rows as one class has no class to name.
        labels = one.schema.labels if ours[path].layout.classes == len(one.counts) else []
        for found in ours[path].differences(theirs[path]):
            what = (path + found.array).removesuffix(".")
            yield Difference(what, _worded(found, labels), found.size), found.is_count


def _worded(found: ArrayDifference, labels: list[Label]) -> str:
    """Say where an array differs most, by the model's own labels and column names."""
    places = [f"column {shown(text_column(name))}" for name in found.columns]
    if found.class_number is not None and labels:
        places.insert(0, f"class {shown(labels[found.class_number])}")
    if not places:
        return found.cause or "the values differ"
    return f"{found.cause or 'most'} in {', '.join(dict.fromkeys(places))}"
