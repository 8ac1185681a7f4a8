"""What the command line and the adapters drive."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ovig.arrays import Arrays, Floats
from ovig.encoder.embedding import text_column
from ovig.errors import DataError, SettingError
from ovig.ledger.ledger import Ledger
from ovig.model import admission, algebra
from ovig.model.decisions import Decision, Prediction
from ovig.model.journal import Journal
from ovig.model.state import State
from ovig.model.unlearning import Erasure, ErasureRequest
from ovig.predictors.predictor import rows_until_due
from ovig.recipes.recipe import Recipe
from ovig.recipes.registry import recipe_class
from ovig.tables.conventions import Conventions
from ovig.tables.labels import Label
from ovig.tables.schema import Schema
from ovig.tables.table import Coded, Rows, Table
from ovig.wording import whole_if_possible

T = TypeVar("T")

# A model that moves with every row answers this many from its draft, to save making another.
_FEW_ROWS = 64


class Position(NamedTuple):
    """Where `ovig stream` stands in its input, and `ovig serve` in its log."""

    rows: int = 0
    """Those that it has taken in, learned or not."""
    checksum: int | None = None
    """Of the last of them."""
    changes: int = 0
    """The number of the last logged change that the model holds."""


class Model:
    """The only thing that changes: under its lock, a row joins its journal or a state replaces it.

    So a call happens whole or not at all. Any number of threads may use it: a prediction takes the
    lock only to solve, and then runs beside the others and beside learning.
    """

    def __init__(
        self, state: State, decision: Decision | None = None, position: Position | None = None
    ) -> None:
        self.journal = Journal(state)
        self.decision, self.position = decision or Decision(), position or Position()
        self.lock = threading.RLock()

    @classmethod
    def new(cls, name: str, /, **settings: Any) -> "Model":
        """An empty model of the kind that `--model name` means."""
        return cls(State.empty(recipe_class(name)(settings)))

    def blank(self) -> "Model":
        """A model of the same kind and settings that has seen nothing."""
        cleaning = Conventions(cleaning=self.schema.conventions.cleaning)
        return Model(State.empty(self.recipe, Schema(conventions=cleaning)))

    def _with(self, state: State) -> "Model":
        return Model(state, self.decision, self.position)

    def __deepcopy__(self, _: Any) -> "Model":
        return self._with(self.state._replace(lagging=None))

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.state
        bare = state._replace(predictor=None, lagging=None)
        return _unpickled, (bare, state.solution(), self.decision, self.position)

    @property
    def state(self) -> State:
        """Of all the rows so far."""
        journal = self.journal
        return self._advance(Journal.settled) if journal.unsettled else journal.state

    @property
    def recipe(self) -> Recipe:
        return self.journal.state.recipe

    @property
    def schema(self) -> Schema:
        return self.journal.state.schema

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def labels(self) -> list[Label]:
        return self.schema.labels

    @property
    def order(self) -> Sequence[str]:
        return self.schema.order

    @property
    def counts(self) -> Floats:
        """The weight of each class's rows."""
        with self.lock:
            return self.journal.counts()

    @property
    def rows(self) -> int | float:
        """The rows learned, each counted by its weight."""
        return whole_if_possible(float(self.counts.sum()))

    @property
    def has_rows(self) -> bool:
        return bool(self.journal.state.counts.any())

    @property
    def ledger(self) -> Ledger:
        """Which rows the model holds, and where they came from."""
        return self.state.known_rows

    def use_ledger(self, ledger: Ledger | None) -> None:
        """Take up another ledger, or none while the caller keeps the record of the rows itself."""
        self._advance(lambda journal: journal.settled()._replace(ledger=ledger))

    def _advance(self, step: Callable[[Journal], State]) -> State:
        with self.lock:
            self.journal = journal = Journal(step(self.journal))
        return journal.state

    def change(self, step: Callable[[State], State]) -> None:
        """Take up what `step` makes of a draft of the state, if all goes well."""
        self._advance(lambda journal: step(journal.settled(journal.draft())))

    def snapshot(self) -> "Model":
        """The model as it is now, whatever it learns later. It shares the sums."""
        with self.lock:
            return self._with(self.state)

    def solved(self) -> "Model":
        """A snapshot with its predictor. The solve holds no lock, so learning goes on meanwhile."""
        twin = self.snapshot()
        if twin.has_rows:
            state, solved = twin.state, twin._solved()
            with self.lock:
                if self.journal.state is state and not self.journal.waiting:
                    self.journal = Journal(solved)
        return twin

    def bookmark(self) -> Callable[[], None]:
        """A function that undoes all that is done from now on. Keep other writers out till then."""
        journal, entries, position = self.journal, len(self.journal.waiting), self.position

        def go_back() -> None:
            self.journal, self.position = journal.up_to(entries), position

        return go_back

    def at_once(self, work: Callable[["Model"], T]) -> T:
        """Run `work` on a copy, and take that up only if it all goes well."""
        with self.lock:
            result = work(twin := self.snapshot())
            self.journal = twin.journal
        return result

    def learn(
        self, table: Table, labels: Coded, weights: Any = None, *, declare: Iterable[Label] = ()
    ) -> Rows:
        """Learn the rows in order, and return them as checked. `declare` names further classes."""
        with self.lock:
            schema, rows = admission.admit(
                self.recipe, self.schema, table, labels, weights, declare
            )
            if schema is self.schema:
                if len(rows.classes):
                    self.add(rows)
            elif wider := self.journal.widened(schema, rows):
                self.journal = wider
            else:
                blocks = self._blocks(rows, schema.labels)
                self.change(lambda state: state.reindexed(schema).learned(blocks))
        return rows

    def _blocks(self, rows: Rows, labels: list[Label]) -> Iterable[Rows]:
        """Return the recipe's blocks. Keys come from the text, since an embedding's bits vary."""
        if self.recipe.embedding:
            rows = rows._replace(keys=self.recipe.row_keys(rows, labels))
        return self.recipe.blocks(rows)

    def admit(self, table: Table, labels: Coded, declare: Iterable[Label] = ()) -> Rows:
        """Check rows and make room for their classes and columns, but do not learn them yet."""
        with self.lock:
            schema, rows = admission.admit(self.recipe, self.schema, table, labels, None, declare)
            if schema is not self.schema:
                self.change(lambda state: state.reindexed(schema))
        return rows

    def add(self, rows: Rows) -> None:
        """Learn rows that fit the schema as it is. The caller holds the lock."""
        if self.recipe.takes(rows.table):
            self.add_block(rows)
        elif len(rows.classes) <= _FEW_ROWS:
            self.add_block(Rows.joined([*self._blocks(rows, self.labels)]))
        else:
            self.change(lambda state: state.learned(self._blocks(rows, self.labels)))

    def add_block(self, rows: Rows) -> None:
        """`add` for rows that the recipe `takes`."""
        if not self.journal.took(rows):
            self.change(lambda state: state.learned([rows]))

    def test_then_train(self, rows: Rows) -> Floats:
        """Score each of the rows from `admit`, then learn it. Chunking changes no score."""
        with self.lock:
            step = self._by_row if self.journal.by_row else self._in_stretches
            scores = [step(block) for block in self._blocks(rows, self.labels)]
        return scores[0] if len(scores) == 1 else np.concatenate(scores)

    def _by_row(self, rows: Rows) -> Floats:
        journal, recipe = self.journal, self.recipe
        draft: Any = journal.draft()
        if recipe.half_life is None:
            scores = recipe.test_then_train(draft, rows)
        else:
            scores = np.concatenate(draft.in_steps(rows, recipe.test_then_train))
        if not journal.took(rows, draft):
            self.journal = Journal(journal.settled(draft).counted(rows))
        return scores

    def _in_stretches(self, rows: Rows) -> Floats:
        """Each stretch of rows is answered by one lagging predictor."""
        scores, start = np.full((len(rows.classes), len(self.labels)), -np.inf), 0
        while start < len(scores):
            lagging, size = self._solved(lagging=True).lagging if self.has_rows else None, 1
            if lagging is not None:
                most = lagging.due - self.journal.clock
                size = rows_until_due(rows.classes[start:], lagging.seen, most)
            block = rows.part(slice(start, start := start + size))
            if lagging is not None:
                scores[start - size : start] = lagging.scores(block.table)
            self.add_block(block)
        return scores

    def merge(self, other: "Model") -> "Model":
        """A new model of the rows of both."""
        return self._with(algebra.merged(self.state.draft(), other.state))

    def subtract(self, other: "Model") -> "Model":
        """A new model of the rows of this one that are not in `other`."""
        rest = algebra.subtracted(self.state.draft(), other.state)
        return Model(rest, self.decision, self.position._replace(checksum=None))

    def unlearn(self, table: Table, labels: Coded, weights: Any = None) -> Erasure:
        """Become the model that never saw these rows."""
        with self.lock:
            (request := ErasureRequest(self.state)).add(table, labels, weights)
            return self.erase(request)

    def erase(self, request: ErasureRequest) -> Erasure:
        """Become the model without the rows of a request that was made from its present state."""
        with self.lock:
            rest, outcome = request.apply()
            # A stream's last line, of which the position has a checksum, may be among the rows.
            self.journal, self.position = Journal(rest), self.position._replace(checksum=None)
        return outcome

    def refresh(self) -> None:
        """Bring a conservative predictor up to its sums."""

        def refreshed(state: State) -> State:
            if state.recipe.half_life is not None:
                state.memory.rescale()
            state.recipe.unfaded(state.memory).refresh()
            return state._replace(lagging=None)

        self.change(refreshed)

    def use_encoder(self, name: str) -> None:
        """Take the encoder from another folder or name. One with other weights is refused."""
        if self.recipe.embedding is None:
            raise SettingError(f"this {self.name} model was learned without an encoder")
        recipe = self.recipe.with_encoder(self.recipe.embedding.encoder.found_at(name))
        self._advance(lambda journal: journal.settled()._replace(recipe=recipe))

    def _solved(self, *, lagging: bool = False) -> State:
        """A state with the predictor of all the rows, or else with one that is not yet due."""

        def ready(journal: Journal) -> bool:
            state = journal.state
            if lagging:
                return state.lagging is not None and journal.clock < state.lagging.due
            return state.predictor is not None and not journal.unsettled

        if ready(journal := self.journal):
            return journal.state
        with self.lock:
            if not self.has_rows:
                raise DataError("the model has learned no row yet")
            if ready(self.journal):
                return self.journal.state
            state = self.state
            return self._advance(lambda _: state.caught_up() if lagging else state.solved())

    def predict(self, table: Table, *, lagging: bool = False) -> Prediction:
        """The probabilities of rows. With `lagging`, from a predictor that may be a bit behind."""
        if self.journal.by_row and self.journal.waiting and 0 < len(table) <= _FEW_ROWS:
            with self.lock:
                table = admission.conform(self.recipe, self.schema, table)
                return self.prediction(self.journal.scores(table, exact=not lagging))
        if lagging:
            with self.lock:
                state, weights = self._solved(lagging=True), self.journal.weights()
        else:
            state = self._solved()
            weights = Journal(state).weights()
        predictor: Any = state.lagging if lagging else state.predictor
        scores = _ask(state, predictor.scores, table, len(weights))
        return Prediction.of(scores, state.schema.labels, state.counts, self.decision, weights)

    def lagging_scores(self, table: Table) -> Floats:
        """For a few rows that fit the schema as it is. The caller holds the lock."""
        journal = self.journal
        recipe, lagging = journal.state.recipe, journal.state.lagging
        if journal.by_row and journal.waiting:
            return journal.scores(table)
        if lagging is None or journal.clock >= lagging.due:
            lagging = self._solved(lagging=True).lagging
        return recipe.ask(lagging.scores, table)  # type: ignore[union-attr]

    def prediction(self, scores: Floats) -> Prediction:
        """What `decision` makes of the model's scores. The caller holds the lock."""
        state = self.journal.state
        weights = state.counts if self.decision.priors is None else self.journal.weights()
        return Prediction.of(scores, state.schema.labels, state.counts, self.decision, weights)

    def predictor(self) -> Any:
        """The predictor of all the rows so far."""
        return self._solved().predictor

    def ask(self, question: str, table: Table) -> Floats:
        """Each row's "log_density" or "novelty", which only some predictors have."""
        state = self._solved()
        if not hasattr(state.predictor, question):
            what = question.replace("_", " ")
            raise SettingError(f"the model {self.name} has no {what}; lossless and gaussian do")
        return _ask(state, getattr(state.predictor, question), table)

    def separation(self) -> dict[str, float]:
        """How well each column alone tells the classes apart, where the predictor knows."""
        shares: dict[str, list[float]] = {}
        for name, share in getattr(self.predictor(), "separation", dict)().items():
            shares.setdefault(text_column(name), []).append(share)
        return {name: sum(each) / len(each) for name, each in shares.items()}


def _ask(state: State, question: Callable[[Table], Floats], table: Table, *shape: int) -> Floats:
    table = admission.conform(state.recipe, state.schema, table)
    return state.recipe.ask(question, table) if len(table) else np.zeros((0, *shape))


def _unpickled(state: State, solution: Arrays, *rest: Any) -> Model:
    # joblib maps large arrays read-only, which the kernels that can also learn refuse.
    return Model(state.draft().with_solution(solution), *rest)
