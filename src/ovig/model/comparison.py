"""Whether two models are the same, and where they are not."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ovig.arrays import Floats
from ovig.encoder.embedding import text_column
from ovig.errors import DataError, SettingError
from ovig.model.model import Model
from ovig.model.state import State
from ovig.paper.models.ovig import Conservative
from ovig.recipes.settings import differences, plain
from ovig.sums.base import Memory
from ovig.sums.counts import Counts
from ovig.sums.fields import CLASS, NUMBER, STRING, Dense
from ovig.sums.histograms import Histograms
from ovig.sums.moments import Moments
from ovig.sums.pooled import PooledMoments
from ovig.tables.alignment import absent_names
from ovig.tables.labels import match_labels
from ovig.tables.types import NUMBER as PLAIN
from ovig.wording import listed, shown

TOLERANCE = 1e-6
# They serve unlearning or pace the solves, and no prediction depends on them.
_BOOKKEEPING = ("rounding", "fingerprints", "in_float32", "rows")
# A mean is rounded at this share of its size, over the default tolerance, whatever the spread.
_MEAN_ROUNDING = 1e-8


@dataclass(frozen=True)
class Difference:
    """One way in which two models differ."""

    what: str
    """"model", "settings", "decision", "classes", "columns", "rows", or an array of the file."""
    detail: str
    size: float | None = None
    """As a share of the figures' scale; None for what has no size."""


@dataclass(frozen=True)
class Comparison:
    """How two models differ."""

    differences: list[Difference]
    """Those beyond the tolerance."""
    largest: float
    """The size of the largest difference in their sums, even if that is within the tolerance."""

    @property
    def same(self) -> bool:
        return not self.differences

    def to_dict(self) -> dict[str, Any]:
        """Every field as a JSON value."""
        return {"same": self.same} | asdict(self)


def compare(one: Model, other: Model, tolerance: float | None = None) -> Comparison:
    """Compare all that decides their answers. By default a whole row is always a difference."""
    if tolerance is not None and not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise SettingError(f"tolerance must be a number from 0, not {tolerance!r}")
    ours, theirs = one.state, _with_labels_of(one.state, other.state)
    decisions = differences(plain(asdict(one.decision)), plain(asdict(other.decision)))
    found = [Difference("decision", decisions)] if decisions else []
    limit = TOLERANCE if tolerance is None else tolerance
    rows = float(max(ours.counts.sum(), theirs.counts.sum(), 1))
    for_counts = min(limit, max(0.5 / rows, 1e-11)) if tolerance is None else limit
    measured = [(it, for_counts) for it in _class_rows(ours, theirs)]
    if unlike := list(_in_structure(ours, theirs)):
        found += unlike
    else:
        theirs = theirs.draft().reindexed(replace(theirs.schema, columns=ours.schema.columns))
        measured += [(it, for_counts if exact else limit) for it, exact in _in_sums(ours, theirs)]
        if ours.guesses and theirs.guesses:
            guessed = (it._replace(memory=it.sums()) for it in (ours, theirs))
            measured += [
                (replace(it, what=f"{it.what}, with the model-labelled rows"), limit)
                for it, _ in _in_sums(*guessed)
            ]
    if (counts := [it.guesses.rows if it.guesses else 0 for it in (ours, theirs)])[0] != counts[1]:
        found.append(Difference("rows", "{:,} and {:,} are model-labelled".format(*counts)))
    found += [it for it, most in measured if it.size is None or it.size > most]
    return Comparison(found, max((it.size or 0.0 for it, _ in measured), default=0.0))


def _with_labels_of(one: State, other: State) -> State:
    """A file's class "1" is Python's class 1."""
    try:
        labels = match_labels(one.schema.labels, other.schema.labels)
    except DataError:
        return other
    if labels == other.schema.labels or len({*labels}) < len(labels):
        return other
    other = other._replace(schema=replace(other.schema, labels=labels))
    return other.draft().reindexed(replace(other.schema, labels=sorted(labels)))


def _in_structure(one: State, other: State) -> Iterator[Difference]:
    """What leaves the sums with nothing to be compared with."""
    recipes = [f"{it.recipe.name} (version {it.recipe.version})" for it in (one, other)]
    if recipes[0] != recipes[1]:
        yield Difference("model", " and ".join(recipes))
    elif settings := differences(_settings(one), _settings(other)):
        yield Difference("settings", settings)
    for side, a, b in (("first", one.schema, other.schema), ("second", other.schema, one.schema)):
        if only := sorted({*a.labels} - {*b.labels}):
            yield Difference("classes", f"only the {side} has {listed(only)}")
        if names := absent_names(a.columns.names, b.columns.names):
            yield Difference("columns", f"only the {side} has {listed(names)}")
    schemas = one.schema, other.schema
    for name in sorted({n for it in schemas for n in (*it.columns.strings, *it.conventions.types)}):
        kinds = [
            "strings"
            if name in it.columns.strings
            else it.conventions.types.get(name, PLAIN).quantity
            for it in schemas
            if name in it.columns.kinds
        ]
        # A frame has as bare numbers what a file writes with a unit.
        if len({*kinds}) > 1 and {"strings", "dates"} & {*kinds}:
            yield Difference("columns", f"{shown(name)} holds {kinds[0]} and {kinds[1]}")


def _settings(state: State) -> dict[str, Any]:
    """An encoder is known by its weights, wherever it is kept."""
    embedding = state.recipe.embedding
    weights = {"encoder": embedding.encoder.record()["sha256"]} if embedding else {}
    return state.recipe.parameters | weights | {"drawn_as": state.recipe.drawn_as}


def _class_rows(one: State, other: State) -> Iterator[Difference]:
    theirs = dict(zip(other.schema.labels, other.counts.tolist(), strict=True))
    for label, a in zip(one.schema.labels, one.counts.tolist(), strict=True):
        if (b := theirs.get(label, a)) != a:
            told = f"class {shown(label)} has {a:,.12g} and {b:,.12g}"
            yield Difference("rows", told, abs(a - b) / max(a, b))


def _in_sums(one: State, other: State) -> Iterator[tuple[Difference, bool]]:
    """Each array's largest difference, and whether the array is one of counts."""
    ours, theirs = (
        dict([*it.memory.walk(), *(it.guesses.memory.walk("guesses.") if it.guesses else ())])
        for it in (one, other)
    )
    unlike: tuple[str, ...] = ()
    for path in dict.fromkeys([*ours, *theirs]):
        a, b = ours.get(path), theirs.get(path)
        if a is None or b is None or type(a) is not type(b):
            if not path.startswith(unlike):
                yield Difference(path[:-1], "only one keeps it, or keeps it in this form"), False
            unlike += (path,)
            continue
        if isinstance(a, Histograms):
            yield from _in_histograms(path[:-1], a.for_solving(), b.for_solving(), one)
        for name, axes, sizes, exact in _arrays_apart(a, b):
            if sizes.any():
                yield _largest(path + name, axes, sizes, a, one), exact


def _in_histograms(
    path: str, one: Histograms, other: Histograms, state: State
) -> Iterator[tuple[Difference, bool]]:
    """As a solve sees them, since unlearning may leave spare detail that a refit has not."""
    names = [shown(text_column(one.layout.columns.names[j])) for j in one.order.tolist()]
    for ours, theirs in zip(one.marginals[1:], other.marginals[1:], strict=True):
        shared = ours.axes[theirs.find(ours.axes) >= 0]
        grid = ours.grid.joined(theirs.grid.columns())
        grid = grid.coarsened(grid.sizes, theirs.grid.levels)
        a, b = ours.on(grid, shared), theirs.on(grid, shared)
        if (apart := np.abs(a.counts - b.counts)).any():
            k, cell = np.unravel_index(apart.argmax(), apart.shape)
            axes = shared[np.searchsorted(a.offsets, cell, "right") - 1]
            told = f"most in class {shown(state.schema.labels[k])}"
            told += "".join(f", column {names[j]}" for j in axes if j >= 0)
            most = max(one.totals.max(), other.totals.max())
            yield Difference(path, told, float(apart.max() / most)), True
            return
        coarser = np.flatnonzero(ours.grid.levels != theirs.grid.levels)
        if len(shared) < max(len(ours.axes), len(theirs.axes)):
            yield Difference(path, "they count other triples of columns"), True
        elif len(shared) and len(coarser):
            yield Difference(path, f"one has coarser bins in column {names[coarser[0]]}"), True
            return


def _arrays_apart(one: Memory, other: Memory) -> Iterator[tuple[str, Any, Floats, bool]]:
    """The name, axes and scaled differences of each array, and whether it counts rows."""
    scales = _scales(one, other) if isinstance(one, Moments | PooledMoments) else {}
    for name, declared in one.fields.items():
        a, b = getattr(one, name), getattr(other, name)
        if name in _BOOKKEEPING or (a is None and b is None):
            continue
        if not isinstance(declared, Dense):
            yield name, (CLASS, declared.columns), _counts_apart(a, b, one.layout.classes), True
            continue
        if name == "pairs" and isinstance(one, Moments) and isinstance(other, Moments):
            a, b = one.full_pairs(), other.full_pairs()
        if declared.half == "lower":
            a, b = np.tril(a), np.tril(b)
        yield name, declared.axes, _apart(a, b, scales.get(name)), declared.kind == "count"
    if isinstance(one, Conservative):
        a, b = (it.arrays().get("predictor.mean", np.zeros(0)) for it in (one, other))
        yield "predictor", (), _apart(a, b), False


def _apart(a: Any, b: Any, scale: Any = None) -> Floats:
    if a.shape != b.shape:
        return np.ones(())
    if scale is None:
        scale = max(np.abs(a).max(initial=0), np.abs(b).max(initial=0))
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.abs(a - b) / scale, posinf=1.0))


@np.errstate(over="ignore", invalid="ignore")
def _scales(*both: Any) -> dict[str, Floats]:
    """Moments are measured by each column's deviation, so that its unit and offset do not count."""
    wholes = [it.total if isinstance(it, PooledMoments) else it for it in both]
    count = np.maximum(both[0].count, both[1].count)[:, None]
    rows = max(float(count.sum()), 1e-300)
    deviation = np.sqrt(sum(it.squares().sum(axis=0) for it in wholes) / (2 * rows))
    deviation += _MEAN_ROUNDING * np.abs([it.mean for it in both]).max(axis=(0, 1), initial=0)
    if isinstance(both[0], PooledMoments):
        return {"mean": deviation}
    rows_and_columns = np.ones((1, 1)) * deviation if both[0].diagonal else deviation[:, None]
    scales = {
        "mean": deviation,
        "scatter": count[:, None] * rows_and_columns * deviation,
        "pairs": count[:, None, None] * np.array([deviation**0, deviation])[:, :, None],
    }
    if both[0].powers is not None:
        fourths = sum(np.abs(it.powers[:, 1]).sum(axis=0) for it in both) / rows
        scales["powers"] = rows * (fourths + deviation**4) ** np.array([[0.75], [1]])
    return scales


def _counts_apart(one: Counts, other: Counts, classes: int) -> Floats:
    """(classes, columns): the largest difference of a count, as a share of the largest count."""
    apart, most = one + other * -1.0, max(it.weights.max(initial=0) for it in (one, other))
    sizes = np.zeros((classes, apart.columns.max(initial=0) + 1))
    np.maximum.at(sizes, (apart.classes, apart.columns), np.abs(apart.weights) / (most or 1))
    return sizes


def _largest(name: str, axes: Any, sizes: Floats, memory: Memory, state: State) -> Difference:
    """Where an array differs most, in the model's own names."""
    layout, places = memory.layout, []
    where = np.unravel_index(sizes.argmax(), sizes.shape)
    for axis, place in zip(axes, map(int, where), strict=False):
        if axis == CLASS and layout.classes == len(state.schema.labels):
            places.append(f"class {shown(state.schema.labels[place])}")
        elif axis in (NUMBER, STRING) and layout.named:
            names = layout.columns.numbers if axis == NUMBER else layout.columns.strings
            places.append(f"column {shown(text_column(names[place]))}")
    told = f"most in {', '.join(dict.fromkeys(places))}" if places else "the values differ"
    return Difference(name, told, float(sizes.max()))
