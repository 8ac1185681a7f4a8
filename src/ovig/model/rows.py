"""A model driven a row at a time, by dicts: what river and `ovig stream` share.

`Model.admit` costs more than learning a row does. So a row that brings no new class or column is
checked here and goes straight to the learner. Any other goes through the model, which makes room
for it or words its refusal.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataError, DataWarning, SettingError
from ovig.kernels.scores import normalise
from ovig.limits import LARGEST_VALUE, WEIGHT_RANGE
from ovig.model.decisions import ABSTAIN
from ovig.model.labels import Label, like
from ovig.model.model import Model
from ovig.tables.columns import Columns
from ovig.tables.frames import to_labels, to_table
from ovig.tables.table import GAP, Coded, Table

Row: TypeAlias = Mapping[Any, Any]
Cells: TypeAlias = tuple[Sequence[Any], Sequence[str | None]]
"""A checked row's numbers and strings, in the order of the model's columns."""

_FIRST = np.zeros(1, np.int64)
_NO_STRING = Coded(np.full(1, GAP), ())
_ONCE = np.ones(1)


def column_name(key: Any) -> str:
    """Keys 0, 1, ... are an array's columns, which ovig calls x1, x2, ..."""
    return f"x{key + 1}" if isinstance(key, int | np.integer) and key >= 0 else str(key)


class RowByRow:
    """With `sparse`, a number that a row leaves out is 0 and no gap. With `sort`, new columns
    join in the order of their names, so that not even rounding depends on the order of the keys.
    """

    def __init__(self, model: Model, sparse: bool = False, sort: bool = False) -> None:
        self.model, self._sparse, self._sort = model, sparse, sort
        self._keys: dict[str, Any] = {}
        self._warned = False
        self._lay_out()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._sparse, self._sort)

    def _lay_out(self) -> None:
        """Work out what holds until the model's classes or columns change."""
        model = self.model
        self._columns, self._labels = model.columns, model.labels
        self.classes: dict[Any, int] = {
            label: k for k, label in enumerate(model.labels) if model.counts[k]
        }
        """The class number of each label that has a row."""
        self._class_arrays = list(np.arange(len(model.labels)).reshape(-1, 1))
        numbers, strings = (
            [self._keys.get(name, name) for name in names]
            for names in (self._columns.numbers, self._columns.strings)
        )
        self._number_places = {key: place for place, key in enumerate(numbers)}
        self._string_places = {key: place for place, key in enumerate(strings)}
        self._numbers_of, self._strings_of = getter(numbers), getter(strings)
        self._width = len(numbers) + len(strings)
        self._last: tuple[Cells | None, Any] = None, None
        decision = model.decision
        self._plain = all(value is None for value in vars(decision).values())
        self.ready = bool(self.classes) and (self._plain or self._can_decide())
        """Whether the model can answer."""

    def _can_decide(self) -> bool:
        """Priors and costs may name a class that the stream has yet to show."""
        try:
            self.model.decision.check(self.model.labels, self.model.counts)
        except SettingError as error:
            if not self._warned:
                warnings.warn(f"no prediction for now: {error}", DataWarning, stacklevel=2)
            self._warned = True
            return False
        self._warned = False
        return True

    def cells(self, x: Row) -> Cells | None:
        """The row as the learner may have it, or None if the model has to look at it first."""
        if len(x) == self._width and type(x) is dict:
            try:
                numbers = self._numbers_of(x)
                # One call refuses text, None, NaN and any value that is too large.
                if math.hypot(*numbers) <= LARGEST_VALUE:
                    strings = self._strings_of(x)
                    if not strings or all(type(text) is str and text for text in strings):
                        return numbers, strings
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        return self._cells_with_gaps(x)

    def _cells_with_gaps(self, x: Row) -> Cells | None:
        mixed, zeros = self.model.learner.mixed, self._sparse or self._columns.sparse
        numbers = [0.0 if zeros else math.nan] * len(self._number_places)
        strings: list[str | None] = [None] * len(self._string_places)
        for key, given in x.items():
            value = _plain(key, given)
            if value is None and not mixed:
                return None
            if value is None:
                if key in self._number_places:
                    numbers[self._number_places[key]] = math.nan
            elif isinstance(value, str):
                if key not in self._string_places:
                    return None
                strings[self._string_places[key]] = value
            elif key in self._number_places and abs(value) <= LARGEST_VALUE:
                numbers[self._number_places[key]] = value
            else:
                return None
        return (numbers, strings) if mixed or zeros or len(x) == self._width else None

    def _table(self, cells: Cells) -> Table:
        # A row is mostly learned right after it is predicted.
        last, table = self._last
        if cells != last:
            numbers, strings = cells
            coded = tuple([Coded(_FIRST, (text,)) if text else _NO_STRING for text in strings])
            table = Table(self._columns, np.fromiter(numbers, float, len(numbers))[None], coded)
            self._last = cells, table
        return table  # type: ignore[no-any-return]

    def _unchecked_table(self, x: Row) -> Table:
        """The row with its own columns, for the model to check."""
        values = {column_name(key): _plain(key, value) for key, value in x.items()}
        if len(values) < len(x):
            raise DataError(f"two of the keys {list(x)!r} name the same column")
        order = tuple(sorted(values) if self._sort else values)
        texts = tuple(name for name in order if isinstance(values[name], str))
        names = tuple(name for name in order if not isinstance(values[name], str))
        numbers = np.array([[values[name] for name in names]], float)
        columns = Columns(names, texts, self._sparse or self.model.columns.sparse)
        strings = tuple(Coded(_FIRST, (values[name],)) for name in texts)
        return Table(columns, numbers, strings, order, None, _this_row)

    def learn(self, x: Row, label: Any, weight: float = 1.0) -> None:
        """Learn one row, or raise `DataError` and change nothing."""
        try:
            k = self.classes.get(label)
            ordinary = weight == 1 or WEIGHT_RANGE[0] <= weight <= WEIGHT_RANGE[1]
        except (TypeError, ValueError):
            raise DataError(
                f"a row takes one label and one weight, not {label!r} and {weight!r}"
            ) from None
        model = self.model
        if k is not None and ordinary and (cells := self.cells(x)):
            weights = _ONCE if weight == 1 else np.full(1, weight, float)
            model.learner.learn(self._table(cells), self._class_arrays[k], weights)
            model.counts[k] += weight
            return
        boxed = np.empty(1, object)
        boxed[0] = label
        known = np.count_nonzero(model.counts)
        model.learn(self._unchecked_table(x), to_labels(boxed), weight)
        keys = {column_name(key): key for key in x if not isinstance(key, str)}
        if not keys.items() <= self._keys.items() or np.count_nonzero(model.counts) > known:
            self._keys |= keys
            self._lay_out()
        elif model.columns is not self._columns:
            self._lay_out()
        if isinstance(label, str) and weight >= WEIGHT_RANGE[0]:  # "1" may stand for the class 1.
            self.classes[label] = self.classes[like(model.labels, [label])[0]]

    def learn_table(self, table: Table, labels: Coded, weights: Any = None) -> None:
        """Learn many rows at once."""
        self.model.learn(table, labels, weights)
        self._lay_out()

    def probabilities(self, x: Row) -> Floats | None:
        """(1, classes), from a predictor that may lag the rows. None until there is one."""
        if not self.ready:
            return None
        if cells := self.cells(x):
            return self._from_scores(self.model.learner.recent_scores(self._table(cells)))
        return self.model.probabilities(self._unchecked_table(x), recent=True)

    def predict(self, x: Row) -> Label | None:
        """The row's class. None until there is a predictor, or where the model abstains."""
        if self._plain and self.ready and (cells := self.cells(x)):
            return self._labels[self.model.learner.recent_scores(self._table(cells)).argmax()]
        probabilities = self.probabilities(x)
        chosen = ABSTAIN if probabilities is None else self.model.choose(probabilities)[0]
        return None if chosen == ABSTAIN else self._labels[chosen]

    def answer_run(self, run: Sequence[Cells], classes: Sequence[int] | None) -> Floats:
        """The probabilities of rows that passed `cells`, as if they came one by one. With
        `classes`, each is learned after its answer. The model must be `ready`.
        """
        model = self.model
        if len(run) > 1 and classes and model.decision.priors is not None:
            # Priors replace the class shares, which move with every row.
            parts = (self.answer_run([one], [k]) for one, k in zip(run, classes, strict=True))
            return np.concatenate(list(parts))
        if len(run) == 1:
            table = self._table(run[0])
        else:
            numbers, strings = zip(*run, strict=True)
            coded = tuple(map(_coded, zip(*strings, strict=True)))
            table = Table(self._columns, np.array(numbers, float), coded)
        if classes and len(run) > 1:
            return self._from_scores(model.test_then_train(table, np.array(classes, np.int64)))
        probabilities = self._from_scores(model.learner.recent_scores(table))
        if classes:
            model.learner.learn(table, self._class_arrays[classes[0]], _ONCE)
            model.counts[classes[0]] += 1
        return probabilities

    def _from_scores(self, scores: Floats) -> Floats:
        model = self.model
        scores = model.decision.reweigh(scores, self._labels, model.current_counts)
        scores = np.array(scores, order="C")
        normalise(scores)
        return np.exp(scores, out=scores)


def getter(keys: list[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but one that gives a tuple however few the keys are."""
    if len(keys) > 1:
        return itemgetter(*keys)
    return (lambda x: (x[keys[0]],)) if keys else (lambda _: ())


def _plain(key: Any, value: Any) -> float | str | None:
    """A cell as a float, a string or None for a gap, by the rules for a cell of a data frame."""
    if isinstance(value, str):
        return str(value) or None
    if value is None:
        return None
    try:
        if not isinstance(value, float | int):
            boxed = np.empty((1, 1), object)
            boxed[0, 0] = value
            value = to_table(boxed).numbers[0, 0]
        number = float(value)
    except OverflowError:
        return math.inf
    except DataError:
        place = f"{_this_row(0)}, column {column_name(key)!r}"
        raise DataError(f"{place}: a {type(value).__name__} is no number, string or date") from None
    return None if math.isnan(number) else number


def _coded(texts: Iterable[str | None]) -> Coded:
    index: dict[str, int] = {}
    codes = [index.setdefault(text, len(index)) if text else GAP for text in texts]
    return Coded(np.array(codes, np.int64), list(index))


def _this_row(_: int) -> str:
    return "this row"
