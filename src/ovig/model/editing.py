"""Renaming and dropping columns, and merging classes, as if the rows had come that way."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from numbers import Real
from typing import Any

import numpy as np

from ovig.arrays import sum_by
from ovig.errors import DataError, DataWarning, SettingError
from ovig.model.decisions import Decision, class_number
from ovig.model.model import Model
from ovig.model.state import State
from ovig.recipes.recipe import Recipe
from ovig.recipes.registry import recipe_class
from ovig.recipes.settings import plain
from ovig.sums.base import Layout, Memory, Sum
from ovig.sums.fields import CLASS, NUMBER, STRING, Dense
from ovig.sums.grid import Grid
from ovig.sums.histograms import Histograms
from ovig.sums.marginals import NO_AXIS, Marginals
from ovig.sums.text import prose_counts
from ovig.tables.cell_text import name_key
from ovig.tables.columns import Columns
from ovig.tables.labels import Label, indices_in, match_labels
from ovig.tables.schema import Schema
from ovig.wording import listed, shown

_AGAIN = "learn the rows again"


def edit(
    model: Model,
    *,
    rename: Mapping[str, str],
    merge_classes: Mapping[Any, Any],
    drop: Sequence[str],
    kind: str | None = None,
    inexact: bool = False,
) -> Model:
    """A new model. Columns and classes are named as they were before any of the changes."""
    state, decision = model.state, model.decision
    if model.name == "obht":
        raise DataError(f"obht's trees are river's, and cannot be edited: {_AGAIN}")
    drop = [_column(name, state.schema) for name in drop]
    state = state.guessing(None)
    if kind not in (None, model.name):
        state = _as_gaussian(state, str(kind), drop, inexact)
    if drop:
        state = _dropped(state, drop, inexact)
    if rename:
        state = _renamed(state, rename, inexact)
    if merge_classes:
        labels = _new_labels(state.schema.labels, merge_classes)
        state, decision = _relabelled(state, labels, inexact), _without_classes(decision)
    if model.state.guesses:
        message = "the model-labelled rows are dropped, since the old model guessed their classes"
        warnings.warn(message, DataWarning, stacklevel=3)
    old, new = model.schema, state.schema
    ledger = model.ledger._replace(room=state.recipe.listed_rows, revised=True)
    if old.columns != new.columns or merge_classes:
        ledger = ledger.unlisted()  # A row's key comes from its label and its columns' names.
    return Model(state._replace(ledger=ledger.trimmed()), decision, model.position)


def _column(name: str, schema: Schema) -> str:
    """The model's own spelling of a column."""
    alike = [known for known in schema.order if name_key(known) == name_key(str(name))]
    if name not in alike and len(alike) != 1:
        raise SettingError(
            f"the model has no column {shown(name)}, only {listed(schema.order, 12)}"
        )
    return name if name in alike else alike[0]


def _unless(inexact: bool, why: str, instead: str) -> None:
    """For a change that gives a sound model, but not the one that learning afresh would."""
    if not inexact:
        raise DataError(f"{why}: {_AGAIN}, or pass --inexact (inexact=True) {instead}")


def _with_settings(recipe: Recipe, kind: str | None = None, **changed: Any) -> Recipe:
    made = recipe_class(kind or recipe.name)
    settings = {n: it for n, it in (recipe.parameters | changed).items() if n in made.complete({})}
    new: Recipe = made(settings, None if kind else recipe.version)
    new.drawn_as = recipe.drawn_as
    return new.with_encoder(recipe.embedding.encoder) if new.embedding and recipe.embedding else new


def _rebuilt(state: State, recipe: Recipe, schema: Schema) -> State:
    """The same arrays under another recipe or other names."""
    memory = State.empty(recipe, schema).memory
    memory.restore(state.memory.arrays())
    return state._replace(recipe=recipe, schema=schema, memory=memory, predictor=None, lagging=None)


def _check_form(state: State, what: str, inexact: bool) -> None:
    """A smaller model may keep sums that a larger one did without."""
    both = state.memory, State.empty(state.recipe, state.schema).memory
    ours, fresh = ({path: type(part) for path, part in it.walk()} for it in both)
    if ours != fresh:
        why = f"cannot {what}: a model of that size keeps sums that this one never did"
        if fresh.keys() - ours.keys():
            raise DataError(f"{why}: {_AGAIN}")
        _unless(inexact, why, "to keep this one's")


def _exactly(change: Any, what: str, inexact: bool) -> State:
    """Run `change`, which may leave a sum coarser than the same rows would make it."""
    state: State = change()
    if state.unlike_a_refit():
        why = f"cannot {what} exactly: a model of that size would keep finer histograms"
        _unless(inexact, why, "to keep these")
    _check_form(state, what, inexact)
    return state


def _blends(part: Memory) -> bool:
    """Whether a sum is of features that are drawn from the columns' names, and mix them."""
    axes = [it.axes if isinstance(it, Dense) else [it.columns] for it in part.fields.values()]
    apart = part.parts or not axes or any(NUMBER in each or STRING in each for each in axes)
    return not part.layout.named or (isinstance(part, Sum) and not apart)


def _blended(state: State, names: Sequence[str]) -> list[str]:
    """Those of the columns that have gone into such a sum. Prose is a gap to all of them."""
    if not any(_blends(part) for _, part in state.memory.walk()):
        return []
    sums = state.recipe.unfaded(state.memory)
    used = sums["categories"].used(STRING) if "categories" in sums.parts else None
    strings = sums.layout.columns.strings
    return [it for it in names if used is None or it not in strings or used[strings.index(it)]]


def _as_gaussian(state: State, kind: str, drop: Sequence[str], inexact: bool) -> State:
    recipe, sums = state.recipe, state.recipe.unfaded(state.memory)
    if kind != "gaussian" or "categories" not in sums.parts:
        raise SettingError(
            f"{recipe.name} cannot become {kind}: only gaussian can be taken out of another model, "
            "which is lossless or boosted"
        )
    strings = sums.layout.columns.strings
    prose = {strings[j] for j in np.unique(prose_counts(sums["text"], sums["categories"]).columns)}
    if prose := prose - {*drop}:
        why = f"gaussian takes sentences as categories, which {recipe.name} did not count"
        _unless(inexact, f"{why} in {listed(sorted(prose))}", "to have them as gaps")
    text = recipe.parameters["text"] if recipe.embedding else None
    gaussian = _with_settings(recipe, kind, text=text)
    if not any(_blends(part) for _, part in sums["numbers"].walk()):
        gaussian.drawn_as = {}
    return _rebuilt(state, gaussian, state.schema)


def _dropped(state: State, names: Sequence[str], inexact: bool) -> State:
    recipe, schema, what = state.recipe, state.schema.without(names), f"drop {listed(names)}"
    if not recipe.additive:
        raise DataError(
            f"cannot {what}: {recipe.name} has learned from mistakes that every column had a part "
            f"in: {_AGAIN} with --ignore"
        )
    if blended := _blended(state, names):
        sums = recipe.unfaded(state.memory)
        other = ", or add --model gaussian to keep only that part" * ("waves" in sums.parts)
        raise DataError(
            f"cannot drop {listed(blended)}: {recipe.name} has mixed the columns in its sums: "
            f"{_AGAIN} with --ignore{other}"
        )
    if not schema.order:
        raise SettingError(f"cannot {what}: no column would be left")
    ignored = tuple(sorted({*schema.conventions.ignored, *names}))
    schema = replace(schema, conventions=replace(schema.conventions, ignored=ignored))
    state = _exactly(lambda: state.draft().reindexed(schema), what, inexact)
    _check_conservative(state, what, inexact)
    text = [name for name in recipe.parameters.get("text") or () if name not in names]
    unread = {"encoder": None} if recipe.columns_of(schema.columns) == schema.columns else {}
    recipe = _with_settings(recipe, text=text or None, **unread)
    recipe.drawn_as = {new: old for new, old in recipe.drawn_as.items() if new not in names}
    return _rebuilt(state, recipe, schema)


def _check_conservative(state: State, what: str, inexact: bool) -> None:
    if state.recipe.parameters.get("update") == "conservative":
        why = f"cannot {what} exactly: {state.recipe.name} would have made other mistakes"
        _unless(inexact, why, "for the exact sums with a predictor that is up to date")


def _renamed(state: State, given: Mapping[str, str], inexact: bool) -> State:
    schema, recipe, target = state.schema, state.recipe, state.schema.conventions.target
    new = {a if a == target else _column(a, schema): str(b).strip() for a, b in given.items()}

    def called(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(new.get(name, name) for name in names)

    every = called([*schema.order, *filter(None, [target])])
    for name in new.values():
        if not name or not name.isprintable() or every.count(name) > 1:
            raise SettingError(f"no column can be called {shown(name)}: it is taken, or no name")
    old, conventions = schema.columns, schema.conventions
    conventions = replace(
        conventions,
        types={new.get(name, name): kind for name, kind in conventions.types.items()},
        ignored=tuple(name for name in conventions.ignored if name not in new.values()),
        target=target and new.get(target, target),
        layout=conventions.layout and called(conventions.layout),
    )
    moved = [name for name in schema.order if new.get(name, name) != name]
    if not moved:
        return state._replace(schema=replace(schema, conventions=conventions))
    columns = Columns(called(old.numbers), called(old.strings), old.sparse)
    schema = replace(schema, columns=columns, order=called(schema.order), conventions=conventions)
    renamed = _with_settings(recipe, text=called(recipe.parameters.get("text") or ()) or None)
    draws = {
        new.get(name, name): recipe.drawn_as.get(name, name) for name in (*recipe.drawn_as, *moved)
    }

    draft, fresh = state.draft(), State.empty(renamed, schema).memory
    pairs = zip(*(_histograms(memory) for memory in (draft.memory, fresh)), strict=True)
    if not (recipe.drawn_as or _blended(state, moved)) and all(starmap(_reordered, pairs)):
        return _rebuilt(draft, renamed, schema)
    renamed.drawn_as = {name: was for name, was in draws.items() if name != was}
    if renamed.drawn_as:
        why = f"cannot rename {listed(moved)} exactly: {recipe.name} draws its features by name"
        _unless(inexact, why, "to keep its answers, but merge no more with models of the new names")
    return _rebuilt(state, renamed, schema).with_solution(state.solution())


def _histograms(memory: Memory) -> list[Histograms]:
    return [part for _, part in memory.walk() if isinstance(part, Histograms)]


def _reordered(old: Histograms, fresh: Histograms) -> bool:
    """Put histograms in the order that their new names give, unless those choose other triples."""
    source, moved = np.append(np.argsort(old.order)[fresh.order], NO_AXIS), []
    for held, wanted in zip(old.marginals, fresh.marginals, strict=True):
        axes = source[wanted.axes]
        if ((places := held.find(np.sort(axes, axis=1))) < 0).any():
            return False
        grid = Grid.of([*map(held.grid.column, source[:-1])], held.grid.levels[source[:-1]])
        ends, shapes, counts = held.offsets, held.shapes, [held.counts[:, :0]]
        for h, turn in zip(places, axes.argsort(axis=1).argsort(axis=1), strict=True):
            cube = held.counts[:, ends[h] : ends[h + 1]].reshape(len(held.counts), *shapes[h])
            counts.append(cube.transpose(0, *(turn + 1)).reshape(len(cube), -1))
        moved.append(Marginals(grid, wanted.axes, np.hstack(counts)))
    old.marginals = moved
    return True


def _new_labels(labels: Sequence[Label], given: Mapping[Any, Any]) -> list[Label]:
    """What each class is to be called."""
    places = [class_number(label, labels, "merge_classes") for label in given]
    names = plain([*given.values()])
    for name in names:
        if not (
            name.strip() if isinstance(name, str) else isinstance(name, Real) and name % 1 == 0
        ):
            raise SettingError(f"merge_classes: a class is text or a whole number, not {name!r}")
    staying = [it for k, it in enumerate(labels) if k not in places]
    try:
        names = match_labels(labels if any(isinstance(it, str) for it in names) else staying, names)
    except DataError:  # Numbers may become text, and text numbers, if all of them do.
        names = match_labels(staying, names)
    new = dict(zip(places, names, strict=True))
    return [new.get(k, label) for k, label in enumerate(labels)]


def _relabelled(state: State, labels: Sequence[Label], inexact: bool) -> State:
    schema, what = replace(state.schema, labels=sorted({*labels})), "merge classes"
    targets, count = indices_in(schema.labels, labels), len(schema.labels)
    if count < len(labels):
        if not state.recipe.additive:
            why = f"{state.recipe.name} has learned from its mistakes between them"
            raise DataError(f"cannot {what}: {why}: {_AGAIN} with the new labels")
        _check_conservative(state, what, inexact)
    layout = Layout(count, state.memory.layout.columns)

    def only(classes: Sequence[int]) -> Any:
        """The memory with these classes in their new places."""
        source, memory = np.full(count, -1), state.memory.copy()
        source[targets[list(classes)]] = classes
        memory.reindex(layout, {CLASS: source})
        return memory

    def merged() -> State:
        firsts = np.unique(targets, return_index=True)[1].tolist()
        memory, unfaded = only(firsts), state.recipe.unfaded
        for k in sorted({*range(len(labels))} - {*firsts}):
            unfaded(memory).add(unfaded(more := only([k])))
            # What is kept for all classes together is in both.
            unfaded(memory).subtract(unfaded(only([])))
            if state.recipe.half_life is not None:
                memory.counts += more.counts
        counts, rounding = (sum_by(targets, it) for it in (state.counts, state.rounding))
        bare = state._replace(schema=schema, memory=memory, predictor=None, lagging=None)
        return bare._replace(counts=counts, rounding=rounding)

    return _exactly(merged, what, inexact) if count < len(labels) else merged()


def _without_classes(decision: Decision) -> Decision:
    """What was set class by class does not carry over to other classes."""
    priors = decision.priors if isinstance(decision.priors, str) else None
    bare = Decision(priors=priors, abstain=decision.abstain)
    if lost := [name for name, it in vars(decision).items() if it is not getattr(bare, name)]:
        message = f"the classes have changed, so the model no longer has its {', '.join(lost)}"
        warnings.warn(message, DataWarning, stacklevel=3)
    return bare
