"""What the routes do, apart from HTTP: each takes a request's bytes and gives JSON values."""

import re
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import islice
from typing import Any

import numpy as np

from ovig.errors import DataError, DataWarning, SettingError
from ovig.model.algebra import unchecked_message
from ovig.model.model import Model
from ovig.reading.options import Options
from ovig.serving.erasing import record_keys
from ovig.serving.service import Reply, Service
from ovig.serving.solver import Replica, Solver, repeating
from ovig.serving.store import Receipt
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
from ovig.tables.cell_text import name_key
from ovig.wording import shown

Json = dict[str, Any]

_QUICK_BYTES = 4096
_MOST_FIELDS = 200
_ON_DISK = (
    "the rows have left the model, but are still on disk: a file could not be written, or another "
    "process is reading the SQLite file. The server keeps trying, and /status has erasure_on_disk"
)


def _spellings(key: str) -> tuple[str, str]:
    """Return an Idempotency-Key without the quotes that its standard asks for, and with them.

    Keys are kept in the first form. Those that ovig 0.1 kept are as they were sent.
    """
    if quoted := re.fullmatch(r'"(.*)"', key):
        return re.sub(r"\\(.)", r"\1", quoted[1]), key
    return key, f'"{key}"'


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
        self._erased = model.ledger.erased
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
            stack.enter_context(repeating(self._watch))
            yield

    def _watch(self) -> None:
        """Look for drift, unless the model that answers still holds rows that have been erased."""
        model = self.answering
        if (erased := model.ledger.erased) != self._erased:  # As when a replica's file has changed.
            self.watcher, self._erased = Watcher(self.service.policy.window), erased
        watcher = self.watcher  # Taken first, so that one made by a later erasure stays clean.
        if model.position.changes >= self.service.erased_at:
            watcher.step(model)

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
            service.served(records, answers, answerer.model)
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
        shape, erasing = f"{route} {len(items)}", route == "unlearn"

        def keep(counts: Json) -> None:
            reply.update(counts, rows=service.model.rows)
            if key is not None:
                store.keep_receipt(
                    _spellings(key)[0], Receipt(request, shape, reply), is_erasure=erasing
                )

        with service.saving if erasing else nullcontext(), service.model.lock:
            with store.transaction():
                receipts = map(store.receipt, () if key is None else _spellings(key))
                receipt = next(filter(None, receipts), None)
            if self._reader.schema is not service.model.schema:
                self._use(self._reader_of(service.model))
            if receipt:
                other = receipt.request not in (None, request) or receipt.shape not in (None, shape)
                if other or (erasing and receipt.request is None and self._holds(items, receipt)):
                    raise DataError("this Idempotency-Key was used for another request")
                reply = receipt.reply
            else:
                {"learn": self._learn, "labels": self._label, "unlearn": self._unlearn}[route](
                    items, keep
                )
        if erasing:
            service.sweep()
            if unchecked := reply.get("unchecked"):
                warnings.warn(unchecked_message(unchecked), DataWarning, stacklevel=1)
            if service.erasure_on_disk:
                warnings.warn(_ON_DISK, DataWarning, stacklevel=1)
                reply["on_disk"] = True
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
            given = answerer.answers(table, len(rows), service.previous)
            fresh = [*service.fit_to_keep(given, answerer.model)]
        own = self._rows if reader is self._reader else reader.notation.rows(service.model)
        answers = service.learn(own, reader.notation, records, fresh, in_rows, keep).answers
        if table is not None and answers and not any(answers.values()):
            self.watcher.see(table)

    def _label(self, items: list[Json], keep: Reply) -> None:
        records = label_records(items)
        self.service.learn(self._rows, self._reader.notation, records, (), in_labels, keep)

    def _reader_for_unlearning(self, rows: list[Json]) -> RowReader:
        with suppress(DataError):  # Rows that only wait have no label.
            return self._reader.with_target(rows)
        return self._reader

    def _unlearn(self, rows: list[Json], keep: Reply) -> None:
        reader = self._reader_for_unlearning(rows)
        self.service.unlearn(reader.notation, reader.records(rows), in_rows, keep)
        self.watcher = Watcher(self.service.policy.window)  # Its sums may have the rows too.

    def _holds(self, rows: list[Json], receipt: Receipt) -> bool:
        """Whether rows are still here, so that the erasure with this receipt was not theirs."""
        reader, store, model = self._reader_for_unlearning(rows), self.service.store, self.latest
        records = reader.records(rows)
        if store and any(store.find(it.id) for it in records if it.id):
            return True
        labelled = [it for it in records if it.x and it.label is not None]
        if receipt.reply.get("twins") or not (labelled and model.has_rows):
            return False
        keys = record_keys(reader.notation.rows(model), labelled, in_rows)
        return bool(model.ledger.weights_of(np.unique(keys)).any())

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
            "erasure_on_disk": service.erasure_on_disk,
            "target": self._target,
            "classes": schema.labels,
            "class_rows": counts,
            "allowed_classes": service.policy.classes,
            "columns": columns,
            "more_columns": len(schema.order) - len(columns),
            "measures": measures,
            "drift": self.watcher.report,
        }
