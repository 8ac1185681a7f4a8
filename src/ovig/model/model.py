"""A learner with its labels and column names: what the command line and the adapters drive."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints, pick
from ovig.errors import DataError, SettingError
from ovig.kernels.scores import normalise
from ovig.kernels.threads import slices
from ovig.learners.fading import Fading
from ovig.model import alignment, checks
from ovig.model.decisions import Decision
from ovig.model.encoder import Encoder
from ovig.model.labels import Label, like, sources
from ovig.model.settings import complete, new_learner
from ovig.model.sources import joined_sources
from ovig.tables.columns import Columns
from ovig.tables.table import Coded, Table

# Sparse rows are made dense this many numbers at a time, for learners that need it.
_DENSE_CELLS = 2**21


class Model:
    """Every call checks all its rows first, so one that is refused changes nothing."""

    def __init__(self, name: str, /, **settings: Any) -> None:
        self.name = name
        self.settings = complete(name, settings)
        encoder = self.settings.get("encoder")
        self.encoder = None if encoder is None else Encoder(encoder)
        self.learner = new_learner(name, self.settings, self.encoder)
        self.labels: list[Label] = []
        """Sorted. A label's place is its class number."""
        self.counts = np.zeros(0)
        """The weight of each class's rows."""
        self.order: Sequence[str] = ()
        """Every column's name, in the order first seen."""
        self.source: dict[str, Any] = {}
        """How the training file was read, so that later files are read alike."""
        self.decision = Decision()
        self.position = 0
        """How many input rows `ovig stream` has taken in, learned or not."""

    @property
    def columns(self) -> Columns:
        return self.learner.columns

    @property
    def rows(self) -> int | float:
        """The rows learned, each counted by its weight."""
        total = float(self.counts.sum())
        return int(total) if total.is_integer() else total

    @property
    def current_counts(self) -> Floats:
        """The weight that each class has in the scores: `counts`, unless a half-life fades it."""
        return self.learner.counts if isinstance(self.learner, Fading) else self.counts

    def blank(self) -> "Model":
        """A model of the same kind and settings that has seen nothing."""
        empty = Model(self.name, **self.settings)
        if self.encoder:
            empty.use_encoder(self.encoder)
        return empty

    def use_encoder(self, encoder: Encoder | str) -> None:
        """Take the encoder from another folder or name. One with other weights is refused."""
        if self.encoder is None:
            raise SettingError(f"this {self.name} model was learned without an encoder")
        found = encoder if isinstance(encoder, Encoder) else self.encoder.found_at(encoder)
        self.encoder.become(found)
        self.settings = self.settings | {"encoder": found.name}
        if isinstance(self.learner, Fading):
            self.learner.changed()

    def learn(
        self, table: Table, labels: Coded, weights: Any = None, *, declare: Iterable[Label] = ()
    ) -> None:
        """Learn the rows in order. `declare` names classes that may have no row yet."""
        table, classes, weights = self.admit(table, labels, weights, declare)
        for block, rows in self._blocks(table):
            self.learner.learn(block, classes[rows], weights[rows])
        self.counts += np.bincount(classes, weights, len(self.counts))

    def test_then_train(self, table: Table, classes: Ints) -> Floats:
        """Score each row, then learn it. The rows and class numbers come from `admit`."""
        scores = [
            self.learner.test_then_train(block, classes[rows], np.ones(len(block)))
            for block, rows in self._blocks(table)
        ]
        self.counts += np.bincount(classes, minlength=len(self.counts))
        return _stacked(scores, len(self.labels))

    def admit(
        self, table: Table, labels: Coded, weights: Any = None, declare: Iterable[Label] = ()
    ) -> tuple[Table, Ints, Floats]:
        """Check rows, make room for their classes and columns, and put them as a learner likes."""
        checks.check_labels(table, labels)
        if weights is None:
            weights = np.ones(len(table))
        else:
            weights = checks.checked_weights(table, weights)
            if not weights.all():
                kept = np.flatnonzero(weights)
                table, labels, weights = table[kept], labels[kept], weights[kept]
        labels = labels.compact()
        incoming = like(self.labels, labels.values)
        known = self.labels or incoming
        every_label = sorted({*self.labels, *incoming, *like(known, declare)})
        columns = self._columns_with(table) if len(table) else self.columns
        aligned = self._checked(table, columns)
        if self.encoder or self.settings.get("text"):
            checks.check_text(table, columns, self.settings, first=not self.order)
        if self.encoder:
            self.encoder.open()
        self.arrange(every_label, columns)
        if len(table):
            self.order = alignment.joined(self.order, table.names)
            if table.source:
                self.source = joined_sources(self.source, table.source)
        return aligned, sources(self.labels, incoming)[labels.codes], weights

    def _columns_with(self, table: Table) -> Columns:
        given = table.columns
        if given == self.columns and table.order is None and self.order:
            return self.columns
        if self.learner.mixed:
            return alignment.union(self.columns, alignment.filled_columns(table))
        checks.check_only_numbers(table, self.name)
        given = Columns(table.names if table.order else given.numbers, (), given.sparse)
        checks.check_same_columns(self.columns, given, self.name, learning=True)
        if not (given.numbers or self.columns.numbers):
            raise DataError(f"{self.name} needs at least one column besides the target")
        return alignment.union(self.columns, given)

    def _checked(self, table: Table, columns: Columns) -> Table:
        aligned = alignment.align(table, columns)
        checks.check_numbers(aligned, self.name, gaps=self.learner.mixed)
        return aligned

    def arrange(self, labels: list[Label], columns: Columns) -> None:
        """Take up exactly these classes and columns, keeping what is known of each."""
        old = self.columns
        same_columns = columns is old or columns == old
        if same_columns and labels == self.labels:
            return
        checks.check_size(self.learner, self.name, len(labels), columns)
        if not same_columns:
            numbers = alignment.name_sources(old.numbers, columns.numbers)
            self.learner.arrange_columns(columns, numbers, sources(old.strings, columns.strings))
        if labels != self.labels:
            source = sources(self.labels, labels)
            self.learner.arrange_classes(source)
            self.labels, self.counts = labels, pick(self.counts, source, 0)

    def _blocks(self, table: Table) -> Iterable[tuple[Table, slice]]:
        if not len(table):
            return ()
        if self.learner.sparse or isinstance(table.numbers, np.ndarray):
            return ((table, slice(None)),)
        parts = slices(len(table), max(1, _DENSE_CELLS // max(1, table.numbers.shape[1])))
        blocks = ((table[rows], rows) for rows in parts)
        return ((Table(table.columns, b.dense(), b.strings), rows) for b, rows in blocks)

    def log_probabilities(self, table: Table, *, recent: bool = False) -> Floats:
        """(rows, classes). With `recent`, the predictor may lag the rows: see `Solved`."""
        scorer = self.learner.recent_scores if recent else self.learner.scores
        scores = _stacked(self._ask(scorer, table), len(self.labels))
        scores = self.decision.reweigh(scores, self.labels, self.current_counts)
        scores = np.ascontiguousarray(scores)
        normalise(scores)
        return scores

    def probabilities(self, table: Table, *, recent: bool = False) -> Floats:
        """(rows, classes), in the order of `labels`."""
        logs = self.log_probabilities(table, recent=recent)
        return np.exp(logs, out=logs)

    def choose(self, probabilities: Floats) -> Ints:
        """Each row's class number by `decision`, or `decisions.ABSTAIN`."""
        return self.decision.choose(probabilities, self.labels, self.counts)

    def log_density(self, table: Table) -> Floats:
        """log p(x) for each row."""
        return np.concatenate([[], *self._ask(self.ability("log_density"), table)])

    def novelty(self, table: Table) -> Floats:
        """For each row, the share of ordinary rows that would look at least as strange."""
        return np.concatenate([[], *self._ask(self.ability("novelty"), table)])

    def ability(self, name: str) -> Callable[..., Any]:
        """A method that only some learners have."""
        if not hasattr(self.learner, name):
            what = name.replace("_", " ")
            raise SettingError(f"the model {self.name} has no {what}; lossless and gaussian do")
        method: Callable[..., Any] = getattr(self.learner, name)
        return method

    def _ask(self, question: Callable[[Table], Floats], table: Table) -> list[Floats]:
        if not self.counts.any():
            raise DataError("the model has learned no row yet")
        if table.columns is not self.columns and table.columns != self.columns and len(table):
            alignment.union(self.columns, alignment.filled_columns(table))
            if not self.learner.mixed:
                given = Columns(table.names, (), table.columns.sparse)
                checks.check_same_columns(self.columns, given, self.name, learning=False)
        return [question(block) for block, _ in self._blocks(self._checked(table, self.columns))]


def _stacked(scores: list[Floats], classes: int) -> Floats:
    return scores[0] if len(scores) == 1 else np.concatenate([np.zeros((0, classes)), *scores])
