"""A model driven a row at a time, by dicts: what river, the pipe and the server share.

Making a table of a row costs more than learning it does. So the cells of a row that brings nothing
new go through the schema's converter one by one, and straight on to the sums. Any other row goes
the way of a table, which makes room for it or words its refusal.
"""

import math
import struct
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from ovig.errors import DataError, DataWarning, SettingError
from ovig.limits import LARGEST_VALUE, WEIGHT_RANGE
from ovig.model.admission import conform
from ovig.model.decisions import ABSTAIN, Prediction
from ovig.model.model import Model
from ovig.tables.converter import MOST_DAYS, PYTHON_INPUT, Converter, InputConventions
from ovig.tables.frames import cell_and_type, column_name, to_labels
from ovig.tables.labels import Label, match_labels
from ovig.tables.raw import coded
from ovig.tables.table import GAP, Coded, Rows, Table
from ovig.tables.types import CellError
from ovig.wording import listed

Row: TypeAlias = Mapping[Any, Any]
Values: TypeAlias = tuple[Sequence[Any], Sequence[str | None]]
"""A converted row's numbers and strings, in the order of the model's columns."""
Place: TypeAlias = Callable[[int], str]
"""Words a row's place in its batch, for an error."""

_FIRST = np.zeros(1, np.int64)
_NO_STRING = Coded(np.full(1, GAP), ())
_ONCE = np.ones(1)
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 4096, 100


def this_row(_: int) -> str:
    return "this row"


class RowByRow:
    """`to_table` makes a raw table of rows. With `sparse`, rows are as a bag of words is."""

    def __init__(
        self,
        model: Model,
        to_table: Callable[[Sequence[Row]], Table],
        door: InputConventions = PYTHON_INPUT,
        sparse: bool = False,
    ) -> None:
        self.model, self._to_table, self._door, self._sparse = model, to_table, door, sparse
        self._keys: dict[str, Any] = {}
        """The key that rows have for a column, where that is not its name."""
        self._warned = False
        self._add = model.learn_checked if model.recipe.embedding else model.learn_block
        self.lay_out()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._to_table, self._door, self._sparse)

    def lay_out(self) -> None:
        """Work out what holds until the model's schema changes, or a class has its first row."""
        model = self.model
        self._schema = schema = model.schema
        both = enumerate(zip(schema.labels, model.counts, strict=True))
        self.classes: dict[Any, int] = {label: k for k, (label, count) in both if count}
        """The class number of each label that has a row."""
        self._class_arrays = list(np.arange(len(schema.labels)).reshape(-1, 1))
        self._converter = Converter(schema.columns, schema.conventions, self._door)
        names = schema.columns.numbers, schema.columns.strings
        numbers, strings = ([self._keys.get(name, name) for name in each] for each in names)
        self._places = {key: place for place, key in enumerate([*numbers, *strings])}
        self._names, self._split = schema.columns.names, len(numbers)
        # Twice as quick as NumPy's own conversion.
        self._fill: Callable[..., None] = struct.Struct(f"{len(numbers)}d").pack_into
        self._numbers_of, self._strings_of = getter(numbers), getter(strings)
        self._categories: list[dict[str, str | None]] = [{} for _ in strings]
        """For each string column, what some of its cells were found to mean."""
        self._dates = {n for n, kind in schema.conventions.types.items() if kind.kind == "date"}
        self._quick = -1 if self._dates or self._converter.sentinels else len(self._places)
        implied = self._door.kind == "python" and model.recipe.numbers_only
        self.zeros = self._sparse or schema.columns.sparse or implied
        """Whether a number that a row leaves out is 0, rather than a gap."""
        self._last: tuple[Any, Any, Table | None] = None, None, None
        self._plain = all(value is None for value in vars(model.decision).values())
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

    def values(self, x: Row) -> Values | None:
        """The row as the sums may have it, or None if it has to go the way of a table."""
        if self.model.schema is not self._schema:
            self.lay_out()
        if len(x) == self._quick and type(x) is dict:
            try:
                numbers = self._numbers_of(x)
                # One call refuses text, None, NaN and any value that is too large.
                if math.hypot(*numbers) <= LARGEST_VALUE:
                    if not self._categories:
                        return numbers, ()
                    return numbers, [*map(dict.__getitem__, self._categories, self._strings_of(x))]
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        try:
            values = self._converted(x)
        except (CellError, DataError):
            values = None
        if self._converter.changed and self._converter.has_new_conventions():
            self.lay_out()  # Only a row that is learned may settle anything.
            return None
        return values

    def _converted(self, x: Row) -> Values | None:
        split, converter = self._split, self._converter
        zeros, gaps = self.zeros, not self.model.recipe.numbers_only
        values: list[Any] = [0.0 if zeros else math.nan] * split + [None] * len(self._categories)
        for key, cell in x.items():
            if (place := self._places.get(key)) is None:
                if gaps and cell_and_type(cell)[0] in converter.marks:
                    continue
                return None
            if place >= split:
                known = self._categories[place - split]
                if type(cell) is str and cell in known:
                    values[place] = known[cell]
                    continue
                values[place] = converter.cell(self._names[place], cell_and_type(cell)[0])
                short = type(cell) is str and len(cell) <= _LONGEST_REMEMBERED
                if short and len(known) < _MOST_REMEMBERED:
                    known[cell] = values[place]
                continue
            if type(cell) is not float or self._quick < 0:
                cell = converter.cell(self._names[place], cell_and_type(cell)[0])
            if cell is None or cell != cell:
                values[place] = math.nan
                if not gaps:
                    return None
            elif abs(cell) <= (MOST_DAYS if self._names[place] in self._dates else LARGEST_VALUE):
                values[place] = cell
            else:
                return None
        whole = gaps or zeros or len(x) == len(self._places)
        return (values[:split], values[split:]) if whole else None

    def _table(self, values: Values) -> Table:
        numbers, texts = values
        self._fill(row := np.empty((1, self._split)), 0, *numbers)
        strings = [Coded(_FIRST, (it,)) if it else _NO_STRING for it in texts] if texts else ()
        return Table(self._schema.columns, row, tuple(strings))

    def _ordinary(self, x: Row) -> Table | None:
        """The table of a row that has `values`. A row is mostly learned right after it is asked."""
        last, copy, table = self._last
        try:
            if x is last and x == copy and self.model.schema is self._schema:
                return table
        except ValueError:  # An array among its values does not say whether it is equal.
            pass
        if (values := self.values(x)) is None:
            return None
        self._last = x, {**x}, (table := self._table(values))
        return table

    def _joined(self, run: Sequence[Values]) -> Table:
        if len(run) == 1:
            return self._table(run[0])
        numbers, strings = zip(*run, strict=True)
        columns = tuple(map(coded, zip(*strings, strict=True)))
        return Table(self._schema.columns, np.array(numbers, float), columns)

    def all_ordinary(self, xs: Sequence[Row]) -> Table | None:
        """The table of rows that all have `values`."""
        run = [*takewhile(bool, map(self.values, xs))]
        return self._joined(run) if len(run) == len(xs) else None  # type: ignore[arg-type]

    def table(self, xs: Sequence[Row], place: Place, *, learning: bool) -> Table:
        """Some rows with the model's columns. If `learning`, with any new ones too."""
        model, table = self.model, self.all_ordinary(xs)
        if table is not None:
            return table
        table = self.read(xs, place, learning=learning)
        return table if learning else conform(model.recipe, model.schema, table)

    def read(self, xs: Sequence[Row], place: Place = this_row, *, learning: bool) -> Table:
        """Rows by way of a table. Their keys are noted, so that the next can go the quick way."""
        schema, given = self.model.schema, {key: 0 for x in xs for key in x}
        known = schema.columns.kinds
        if self.zeros and len(xs) > 1:
            zeros = {key: 0 for key in given if known.get(key) != "string"}
            xs = [{**zeros, **x} for x in xs]
        raw = self._to_table(xs)
        raw = replace(raw, columns=replace(raw.columns, sparse=self.zeros), describe=place)
        titles = schema.known_spellings(raw)
        keys = {titles.get(name := column_name(key), name): key for key in given}
        for name in {*map(column_name, given)}.difference(raw.names) & known.keys():
            raise DataError(f"{raw.place(0)}, column {name!r}: this is no number, string or date")
        if (
            not learning
            and keys
            and not self._sparse
            and known.keys().isdisjoint([*keys, *raw.names])
        ):
            message = f"the row has none of the model's columns, only {listed(raw.names)}"
            warnings.warn(message, DataWarning, stacklevel=4)
        if any(self._keys.get(name, name) != key for name, key in keys.items()):
            self._keys |= keys
            self.lay_out()
        return schema.read(raw, self._door, learning=learning)

    def learn(self, x: Row, label: Any, weight: float = 1.0) -> None:
        """Learn one row, or raise `DataError` and change nothing."""
        model = self.model
        with model.lock:
            table = self._ordinary(x)
            try:
                k = self.classes.get(label)
                ordinary = weight == 1 or WEIGHT_RANGE[0] <= weight <= WEIGHT_RANGE[1]
            except (TypeError, ValueError):
                raise DataError(
                    f"a row takes one label and one weight, not {label!r} and {weight!r}"
                ) from None
            if k is None or not ordinary or table is None:
                boxed = np.empty(1, object)
                boxed[0] = label
                self.learn_table(self.read([x], learning=True), to_labels(boxed), weight)
                if weight >= WEIGHT_RANGE[0]:
                    self.class_of(label)
                return
            weights = _ONCE if weight == 1 else np.full(1, weight, float)
            self._add(Rows(table, self._class_arrays[k], weights, True))

    def learn_many(
        self, xs: Sequence[Row], labels: Sequence[str], place: Place, *, as_table: bool
    ) -> None:
        """`learn` for several rows. `as_table` is for conventions that the rows do not show."""
        with self.model.lock:
            table = None if as_table else self.all_ordinary(xs)
            if table is None or not all(map(self.classes.__contains__, labels)):
                self.learn_table(self.read(xs, place, learning=True), coded(labels))
                return
            classes = np.array([*map(self.classes.__getitem__, labels)], np.int64)
            self.model.learn_checked(Rows(table, classes, np.ones(len(xs)), True))

    def learn_table(self, table: Table, labels: Coded, weights: Any = None) -> None:
        """Learn rows that may bring new classes and columns."""
        model = self.model
        with model.lock:
            seen = np.count_nonzero(model.counts)
            model.learn(table, labels, weights)
            if model.schema is not self._schema or np.count_nonzero(model.counts) > seen:
                self.lay_out()

    def class_of(self, label: Any) -> Label:
        """The class of a label that was learned. "1" may stand for the class 1."""
        if label not in self.classes:
            self.classes[label] = self.classes[match_labels(self._schema.labels, [label])[0]]
        return self._schema.labels[self.classes[label]]

    def prediction(self, x: Row) -> Prediction | None:
        """From a predictor that may lag the rows. None until there is one."""
        model = self.model
        with model.lock:
            table = self._ordinary(x)
            if not self.ready:
                return None
            if table is None:
                return model.predict(self.read([x], learning=False), lagging=True)
            return model.prediction(model.lagging_scores(table))

    def predict(self, x: Row) -> Label | None:
        """The row's class. None until there is a predictor, or where the model abstains."""
        model = self.model
        with model.lock:
            if self._plain and self.ready and (table := self._ordinary(x)) is not None:
                return self._schema.labels[model.lagging_scores(table).argmax()]
        prediction = self.prediction(x)
        chosen = ABSTAIN if prediction is None else prediction.decided()[1][0]
        return None if prediction is None or chosen == ABSTAIN else prediction.labels[chosen]

    def answer_run(self, run: Sequence[Values], classes: Sequence[int] | None) -> Prediction:
        """The answers to rows from `values`, as if they came one by one. With `classes`, each is
        learned after its answer. The model must be `ready`.
        """
        model = self.model
        if len(run) > 1 and classes and model.decision.priors is not None:
            # Priors replace the class shares, which move with every row.
            parts = [self.answer_run([one], [k]) for one, k in zip(run, classes, strict=True)]
            return parts[-1]._replace(logs=np.concatenate([part.logs for part in parts]))
        table = self._joined(run)
        if classes and len(run) > 1:
            rows = Rows(table, np.array(classes, np.int64), np.ones(len(run)), True)
            return model.prediction(model.test_then_train(rows))
        prediction = model.prediction(model.lagging_scores(table))
        if classes:
            model.learn_checked(Rows(table, self._class_arrays[classes[0]], _ONCE, True))
        return prediction


def getter(keys: list[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but one that gives a tuple however few the keys are."""
    if len(keys) > 1:
        return itemgetter(*keys)
    return (lambda x: (x[keys[0]],)) if keys else (lambda _: ())
