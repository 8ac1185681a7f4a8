"""What the routes do, apart from HTTP: each takes a request's bytes and gives JSON values."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import Any

from ovig.errors import DataError, SettingError
from ovig.model.model import Model
from ovig.reading.options import Options
from ovig.serving.service import Reply, Service
from ovig.serving.solver import Replica, Solver, repeating
from ovig.serving.web.answering import Answerer
from ovig.serving.web.bodies import (
    RequestError,
    RowReader,
    cell_named,
    in_labels,
    in_rows,
    label_records,
    parsed,
)
from ovig.serving.web.watching import Watcher
from ovig.tables.cells import name_key
from ovig.wording import shown

Json = dict[str, Any]

_QUICK_BYTES = 4096
_MOST_FIELDS = 200


class Server:
    """With a `replica` it only predicts. `describe` gives the facts of `ovig inspect`."""

    def __init__(
        self,
        service: Service,
        replica: Replica | None,
        options: Options,
        id_name: str | None,
        describe: Callable[[Model], Json],
    ) -> None:
        model = service.model
        for name in model.order if options.target is not None else ():
            if name_key(name) == name_key(str(options.target)):
                raise SettingError(f"--target {shown(name)} is one of the model's features")
        self.service, self._options, self._id, self._describe = service, options, id_name, describe
        self._models = replica or Solver(model)
        self.watcher = Watcher(service.policy.window)
        self._local = threading.local()
        self._use(self._reader_of(model))
        self._described: tuple[Model | None, Json] = None, {}
        self.predicted, self._stopping = 0, False

    @contextmanager
    def working(self) -> Iterator[None]:
        """Solve, save and watch for drift in the background."""
        with ExitStack() as stack:
            if isinstance(solver := self._models, Solver):
                stack.enter_context(repeating(solver.step, solver.wake))
                stack.enter_context(repeating(self.service.keep_house, finish=True))
            stack.enter_context(repeating(lambda: self.watcher.step(self.answering)))
            yield

    def stop_waiting(self) -> None:
        """Let the requests that wait for a solve end without it."""
        self._stopping = True
        if isinstance(self._models, Solver):
            self._models.release()

    @property
    def answering(self) -> Model:
        """The frozen model that predictions come from."""
        return self._models.current

    @property
    def latest(self) -> Model:
        return self.answering if self.service.policy.read_only else self.service.model

    @property
    def _target(self) -> Any:
        return self._options.target or self.latest.schema.conventions.target

    def _reader_of(self, model: Model) -> RowReader:
        return RowReader(model.schema, self._options, self._id, self._target)

    def _answerer(self) -> Answerer:
        answerer, model = getattr(self._local, "answerer", None), self.answering
        if (
            answerer is None
            or answerer.model is not model
            or answerer.reader.target != self._target
        ):
            self._local.answerer = answerer = Answerer(model, self._reader_of(model))
        return answerer

    def is_quick(self, body: bytes) -> bool:
        """Whether `predict` will take too little time to be worth another thread."""
        store = self.service.store
        slow = len(body) > _QUICK_BYTES or b'"reasons"' in body or self.answering.recipe.embedding
        return not (slow or (self._id is not None and store and store.busy))

    def predict(self, *bodies: bytes) -> list[Json]:
        """A reply to each, or none if several cannot be answered together."""
        answerer, service = self._answerer(), self.service
        questions = [*map(answerer.question, bodies)]
        records = [record for question in questions for record in question.records]
        table = answerer.table(records, one_request=len(bodies) == 1)
        if len(bodies) > 1 and (table is None or any(it.reasons for it in questions)):
            return []
        each = iter(answers := answerer.answers(table, len(records), service.previous))
        replies = [answerer.reply(it, [*islice(each, len(it.records))], table) for it in questions]
        if not service.policy.read_only:
            service.served(records, answers)
        if table is not None:
            self.watcher.see(table)
        self.predicted += len(records)
        return replies

    def change(self, route: str, body: bytes, key: str | None) -> tuple[Json, bool]:
        """The reply of /learn, /labels or /unlearn, and whether it was given before."""
        service, store, solver = self.service, self.service.store, self._models
        if store is None or not isinstance(solver, Solver):
            raise RequestError(403, "this server is read-only")
        if route == "labels" and self._id is None:
            raise RequestError(409, "no row waits for a label: start the server with --id COL")
        items = parsed(body, name := "labels" if route == "labels" else "rows")[name]
        request, reply = zlib.crc32(body, zlib.crc32(route.encode())), Json()

        def keep(counts: Json) -> None:
            reply.update(counts, rows=service.model.rows)
            if key is not None:
                store.keep_receipt(key, request, reply)

        with service.model.lock:
            with store.transaction():
                receipt = None if key is None else store.receipt(key)
            if receipt and receipt[0] != request:
                raise DataError("this Idempotency-Key was used for another request")
            if self._reader.schema is not service.model.schema:
                self._use(self._reader_of(service.model))
            if receipt:
                reply = receipt[1]
            else:
                {"learn": self._learn, "labels": self._label, "unlearn": self._unlearn}[route](
                    items, keep
                )
        if route == "unlearn":
            service.checkpoints.save_if_due(now=reply["unlearned"] > 0)
            service.sweep()
        else:  # A receipt has places where the reply has IDs, which are not to be kept.
            name = "id" if route == "labels" else str(self._id)
            for fate in ("unknown", "conflicting"):
                reply[fate] = [cell_named(items[at], name) for at in reply[fate]]
        solver.changed(urgent=route == "unlearn")
        return reply, bool(receipt)

    def _use(self, reader: RowReader) -> None:
        self._reader, self._rows = reader, reader.notation.rows(self.service.model)

    def _learn(self, rows: list[Json], keep: Reply) -> None:
        service, reader, answerer = self.service, self._reader.with_target(rows), self._answerer()
        records, table, fresh = reader.records(rows), None, []
        for at, record in enumerate(records):
            if record.label is None:
                place = f"{in_rows(at)}, column {shown(reader.target)}"
                raise DataError(f"{place}: the label is missing")
        with suppress(DataError):  # To learn the rows is to check them, with better words.
            table = answerer.table(records)
        if table is not None:
            fresh = answerer.answers(table, len(rows), service.previous)
        own = self._rows if reader is self._reader else reader.notation.rows(service.model)
        answers = service.learn(own, reader.notation, records, fresh, in_rows, keep).answers
        if table is not None and answers and not any(answers.values()):
            self.watcher.see(table)

    def _label(self, items: list[Json], keep: Reply) -> None:
        records = label_records(items)
        self.service.learn(self._rows, self._reader.notation, records, (), in_labels, keep)

    def _unlearn(self, rows: list[Json], keep: Reply) -> None:
        reader = self._reader
        with suppress(DataError):  # Rows that only wait have no label.
            reader = reader.with_target(rows)
        self.service.unlearn(reader.notation, reader.records(rows), in_rows, keep)

    def describe(self) -> Json:
        """Of all the rows so far, from which the next predictions then come too."""
        model = self._models.catch_up() if isinstance(self._models, Solver) else self.answering
        if self._stopping:
            raise RequestError(503, "the server is stopping")
        if (described := self._described)[0] is not model:
            self._described = described = model, self._describe(model)
        return described[1]

    def status(self) -> Json:
        """All that the page shows. It never waits for a solve."""
        service, model = self.service, self.latest
        with model.lock:
            schema, rows, counts = model.schema, model.rows, model.counts.tolist()
            measures = {name: it.summary() for name, it in service.measures.items()}
        kinds, types = schema.columns.kinds, schema.conventions.types
        columns = [
            {"name": name, "kind": types[name].kind if name in types else kinds.get(name, "number")}
            for name in schema.order[:_MOST_FIELDS]
        ]
        return {
            "model": model.name,
            "read_only": service.policy.read_only,
            "rows": rows,
            "rows_in_answers": self.answering.rows,
            "predicted": self.predicted,
            "waiting": service.store.waiting if service.store and self._id else None,
            "expired": service.store.expired if service.store else 0,
            "saving_fails": service.checkpoints.failing,
            "target": self._target,
            "classes": schema.labels,
            "class_rows": counts,
            "allowed_classes": service.policy.classes,
            "columns": columns,
            "more_columns": len(schema.order) - len(columns),
            "measures": measures,
            "drift": self.watcher.report,
        }
