"""What the routes that change no model do, apart from HTTP, and the work in the background."""

import hashlib
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from ovig.errors import SettingError
from ovig.model.model import Model
from ovig.profiles.row_check import warn_of
from ovig.reading.options import Options
from ovig.serving.decoder import named_target
from ovig.serving.live_columns import with_id
from ovig.serving.records import Json
from ovig.serving.service import Service
from ovig.serving.solver import Replica, Solver, repeating
from ovig.serving.store import StoreError
from ovig.serving.web import contract
from ovig.serving.web.answering import Answerer
from ovig.serving.web.bodies import RequestError
from ovig.serving.web.choices import Choices
from ovig.serving.web.watching import Watcher
from ovig.sharing.disclosure import model_facts
from ovig.tables.cell_text import name_key
from ovig.tables.table import Table
from ovig.wording import shown

_QUICK_BYTES = 4096
_MOST_COLUMNS_SHOWN = 200


class Server:
    """Predicts from a solved copy of a service's model, or from a `replica` if it is read-only.

    `options` say how to read the rows of requests, and `id_name` is the column of IDs, if any.
    """

    def __init__(
        self, service: Service, replica: Replica | None, options: Options, id_name: str | None
    ) -> None:
        model = service.model
        if options.target is not None and name_key(str(options.target)) in model.schema.name_keys:
            raise SettingError(f"the target {shown(options.target)} is one of the model's features")
        self.service, self._options, self._id_name = service, options, id_name
        self._copies = replica or Solver(model)
        self.solver = self._copies if isinstance(self._copies, Solver) else None
        with service.transaction():
            self._saved = service.store.figures() if service.store else {}
        self.watcher = Watcher(service.policy.window, self._saved.get("drift"))
        self.choices = Choices(self._saved.get("choices"))
        self._followed = model.ledger.erased, model.schema.columns
        file = hashlib.sha256(os.fsencode(os.path.realpath(service.path))).hexdigest()[:12]
        self.identity = f"{file}-{secrets.token_hex(6)}"
        """Tells this model's file from any other, and after the dash, this run from any other."""
        self._local = threading.local()
        self._describe = lru_cache(maxsize=1)(model_facts)
        self._predicted, self._stopping = self._saved.get("predicted", 0), False
        self.answerer()  # Options that contradict each other stop the start, not each request.

    @contextmanager
    def working(self) -> Iterator[None]:
        """Solve, save and watch for drift in the background, until the block ends."""
        with ExitStack() as stack:
            if self.solver:
                stack.enter_context(repeating(self.solver.step, self.solver.wake))
                stack.enter_context(repeating(self.service.checkpoints.step, finish=True))
            stack.callback(self._save_figures)
            stack.enter_context(repeating(self._look_at_traffic))
            yield

    def _look_at_traffic(self) -> None:
        """Look for drift and for the names of categories, and save the figures."""
        # These are taken first, so that the ones which a later erasure makes stay clean.
        watcher, choices, model = self.watcher, self.choices, self.answering
        followed = model.ledger.erased, model.schema.columns
        if not self.solver and followed != self._followed:  # A replica's file has been replaced.
            self._followed = followed
            self.forget_traffic()
        elif model.position.changes >= self.service.erased_at:
            choices.step(model)
            watcher.step(model)
        self._save_figures()

    def watch(self, table: Table, model: Model) -> None:
        """Watch for drift in rows that `model` answered, unless it may hold erased rows."""
        watcher = self.watcher
        is_latest = self.solver or model is self.answering
        if is_latest and model.position.changes >= self.service.erased_at:
            watcher.see(table, model)

    def forget_traffic(self, *, keep_choices: bool = False) -> None:
        """Drop the latest rows and all that was made from them, after an erasure.

        The names of categories rest on learned rows, so they may stay if none of those has gone.
        """
        self.watcher, self._saved = Watcher(self.service.policy.window), {}
        self.choices = Choices(self.choices.names if keep_choices else None)

    def _save_figures(self) -> None:
        """Store the figures that have changed. If the disk is full, a later call tries again."""
        store = self.service.store
        # An erasure holds this lock, so figures from before one cannot be stored after it.
        with self.service.checkpoints.lock, suppress(StoreError):
            figures = {
                "predicted": self._predicted,
                "drift": self.watcher.to_json(),
                "choices": self.choices.names or None,
            }
            changed = {name: it for name, it in figures.items() if it != self._saved.get(name)}
            if store and changed:
                with store.transaction():
                    store.keep_figures(changed)
                self._saved = figures

    def stop_waiting(self) -> None:
        """Let the requests that wait for a solve end without it."""
        self._stopping = True
        if self.solver:
            self.solver.release()

    @property
    def answering(self) -> Model:
        """The solved copy that predictions come from. It may lack the latest rows."""
        return self._copies.current

    @property
    def _latest(self) -> Model:
        """The model with every row so far."""
        return self.service.model if self.solver else self.answering

    def options_for(self, model: Model) -> Options:
        """Return the options by which to decode rows for this model."""
        return with_id(self._options, self._id_name, model.schema)

    def answerer(self) -> Answerer:
        """Return this thread's answerer, which is renewed when the model or the target changes."""
        answerer, model = getattr(self._local, "answerer", None), self.answering
        target = named_target(self._options, self._latest.schema)
        if answerer is None or answerer.model is not model or answerer.target != target:
            options = replace(self.options_for(model), target=target)
            self._local.answerer = answerer = Answerer(model, options, self.service.policy.ids)
        return answerer

    def is_quick(self, body: bytes) -> bool:
        """Return whether `predict` will take too little time to be worth another thread."""
        store = self.service.store
        slow = len(body) > _QUICK_BYTES or b'"reasons"' in body or self.answering.recipe.embedding
        return not (slow or (self.service.policy.ids and store and store.busy))

    def predict(self, *bodies: bytes) -> list[Json]:
        """Return the reply to each body of a request to /predict, and keep the answers for grading.

        If several bodies cannot be answered together, the list is empty, and the caller must pass
        each alone.
        """
        answerer, service = self.answerer(), self.service
        questions = [*map(answerer.question, bodies)]
        records = [record for question in questions for record in question.records]
        table = answerer.table(records, one_request=len(bodies) == 1)
        trial = any(question.body.trial for question in questions)
        if len(bodies) > 1 and (table is None or trial or any(q.body.reasons for q in questions)):
            return []
        if table is not None and trial:
            told = self.choices.warn_of_new(answerer.model, table)
            warn_of([it for it in answerer.model.mismatches(table) if it.column not in told])
        elif table is not None and not answerer.check(table, questions):
            return []
        answers = answerer.answers(table, len(records), service.board.previous)
        unsent = iter(answers)
        replies = [answerer.reply(q, [*islice(unsent, len(q.records))], table) for q in questions]
        if table is not None and table.strings:
            self.choices.see([record.x for record in records])
        if trial:
            return replies
        if not service.policy.read_only:
            service.keep_answers(records, answers, answerer.model)
        if table is not None:
            self.watch(table, answerer.model)
        self._predicted += len(records)
        return replies

    def describe(self) -> Json:
        """Wait until predictions come from all the rows so far, and return that model's facts."""
        model = self.solver.catch_up() if self.solver else self.answering
        if self._stopping:
            raise RequestError(503, "the server is stopping")
        return self._describe(model)

    def examples(self) -> Json:
        """Return the examples for /docs, which anybody may read.

        They follow the server's options only if the model has nothing but the examples' columns.
        """
        schema = self._latest.schema
        if not {*schema.order} <= {*contract.EXAMPLE_COLUMNS}:
            return contract.examples()
        target = named_target(self._options, schema)
        return contract.examples(target, self._id_name, self.service.policy.classes)

    def status(self) -> Json:
        """Return all that the page shows, without waiting for a solve."""
        service, model = self.service, self._latest
        with model.lock:
            schema, rows, counts = model.schema, model.rows, model.counts.tolist()
            measures = {name: kind.summary() for name, kind in service.board.measures.items()}
        kinds, types = schema.columns.kinds, schema.conventions.types
        answering = self.answering
        is_clean = answering.position.changes >= service.erased_at
        columns = [
            {"name": name, "kind": types[name].kind if name in types else kinds.get(name, "number")}
            | (self.choices.describe(answering, name) if is_clean else {})
            for name in schema.order[:_MOST_COLUMNS_SHOWN]
        ]
        return {
            "model": model.name,
            "read_only": service.policy.read_only,
            "can_unlearn": model.recipe.can_unlearn,
            "rows": rows,
            "rows_in_answers": answering.rows,
            "predicted": self._predicted,
            "waiting": service.store.waiting if service.store and service.policy.ids else None,
            "expired": service.store.expired if service.store else 0,
            "saving_fails": service.checkpoints.failing,
            "erasure_on_disk": service.checkpoints.erasure_on_disk,
            "target": named_target(self._options, schema),
            "id": self._id_name,
            "classes": schema.labels,
            "class_rows": counts,
            "allowed_classes": service.policy.classes,
            "columns": columns,
            "more_columns": len(schema.order) - len(columns),
            "measures": measures,
            "drift": self.watcher.report,
        }
