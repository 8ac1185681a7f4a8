"""What /learn, /labels and /unlearn do, apart from HTTP. A retry with its key counts once."""

import re
import warnings
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from ovig.errors import DataError, DataWarning, Option
from ovig.model.algebra import unchecked_message
from ovig.serving.decoder import Decoder
from ovig.serving.erasing import erase
from ovig.serving.pairing import Pairing, record_keys
from ovig.serving.records import Answer, Json, Notation, Record
from ovig.serving.service import OnCommit
from ovig.serving.store import Store, StoredReply
from ovig.serving.web.bodies import (
    RequestError,
    in_labels,
    in_rows,
    label_records,
    parse_body,
    row_records,
)
from ovig.serving.web.contract import POSTS
from ovig.serving.web.server import Server
from ovig.wording import shown

_MOST_TRIALS = 20
_NO_TRIAL = (
    "the server no longer knows this row as a trial. It can still be erased in full, which "
    "restarts the errors and the watch for drift"
)
_ON_DISK = (
    "the rows have left the model, but are still on disk: a file could not be written, or another "
    "process is reading the SQLite file. The server keeps trying, and /status has erasure_on_disk"
)


class Writer:
    """Changes a server's model. Any thread may use it, and changes are made one at a time."""

    def __init__(self, server: Server) -> None:
        self._server, self._service, self._model = server, server.service, server.service.model
        self._decoder: Decoder | None = None
        self._trials: deque[list[Any]] = deque(maxlen=_MOST_TRIALS)
        """The rows of the latest trials that were learned, which alone may be unlearned as
        trials, without resetting the measures."""

    def change(self, route: str, body: bytes, key: str | None) -> tuple[Json, bool]:
        """Apply a request, and return its reply and whether that is a stored one being repeated.

        `route` is "learn", "labels" or "unlearn", and `key` is the request's Idempotency-Key, if it
        has one. A retry with the same key changes nothing and gets the stored reply. A different
        request with that key raises `DataError`.
        """
        service, store, solver = self._service, self._service.store, self._server.solver
        if store is None or solver is None:
            raise RequestError(403, "this server is read-only")
        if route == "labels" and not service.policy.ids:
            raise RequestError(409, "no row waits for a label", Option("id", "COL"))
        kind = POSTS[route][0]
        parsed = parse_body(kind, body)
        items, trial = getattr(parsed, kind.items_key), getattr(parsed, "trial", False)
        checksum, shape = zlib.crc32(body, zlib.crc32(route.encode())), f"{route} {len(items)}"
        erasing, reply = route == "unlearn", Json()
        spellings = () if key is None else _spellings(key)

        def keep_reply(counts: Json) -> None:
            reply.update(counts, rows=self._model.rows)
            if spellings:
                stored = StoredReply(checksum, shape, reply)
                store.keep_reply(spellings[0], stored, is_erasure=erasing)

        with service.checkpoints.lock if erasing else nullcontext(), self._model.lock:
            with store.transaction():
                earlier = next(filter(None, map(store.find_reply, spellings)), None)
            if earlier is None:
                self._apply(route, items, keep_reply, trial=trial)
            elif (
                earlier.checksum not in (None, checksum)
                or earlier.shape not in (None, shape)
                or (erasing and earlier.checksum is None and self._holds(store, items, earlier))
            ):
                raise DataError("this Idempotency-Key was used for another request")
            else:
                reply = earlier.reply
            # IDs are not to be kept, so the stored reply has indices in their place.
            for fate in ("unknown", "conflicting"):
                if reply.get(fate):
                    records = self._decode(route, items)[0]
                    reply[fate] = [records[at].kept[0] for at in reply[fate]]
        if erasing:
            service.checkpoints.sweep()
            if reply.get("unchecked"):
                warnings.warn(unchecked_message(reply["unchecked"]), DataWarning, stacklevel=1)
            if service.checkpoints.erasure_on_disk:
                warnings.warn(_ON_DISK, DataWarning, stacklevel=1)
                reply["on_disk"] = True
        solver.changed(urgent=erasing)
        return reply, earlier is not None

    def _decode(self, route: str, items: Sequence[Any]) -> tuple[list[Record], Notation]:
        """Return the records of a route's items, and their notation. The model's lock is held."""
        schema = self._model.schema
        if self._decoder is None or self._decoder.schema is not schema:
            options = self._server.options_for(self._model)
            self._decoder = Decoder(schema, options, self._service.policy.ids, requests=True)
        if route == "labels":
            self._decoder.begin([], guess_target=False)
            return label_records(items), self._decoder.notation
        return row_records(self._decoder, items, guess_target=True), self._decoder.notation

    def _apply(self, route: str, items: Sequence[Any], on_commit: OnCommit, *, trial: bool) -> None:
        """Make the change that a route's items ask for."""
        service, server = self._service, self._server
        records, notation = self._decode(route, items)
        if route == "unlearn":
            # Undoing a trial leaves traces in the store. A row that was not taught as a trial may
            # be a real person's, so it may leave only by a full erasure.
            if trial and items not in self._trials:
                raise RequestError(409, _NO_TRIAL)
            has_unlearned = erase(service, notation, records, in_rows, on_commit, trial=trial)
            if trial:
                self._trials.remove([*items])
                return
            if has_unlearned:
                self._trials.clear()
            server.forget_traffic(keep_choices=not has_unlearned)
            return
        if trial:
            self._check_none_waits(records)
        rows = notation.row_by_row(self._model)
        if route == "labels":
            self._offer_names(service.learn(rows, notation, records, (), in_labels, on_commit))
            return
        _check_labelled(records, notation.conventions.target)
        answerer, table = server.answerer(), None
        with suppress(DataError):  # Learning the rows will refuse them, in better words.
            table = answerer.table(records)
        fresh: Sequence[Answer] = ()
        if table is not None:
            answers = answerer.answers(table, len(records), service.board.previous)
            fresh = service.safe_to_keep(answers, answerer.model)
        pairing = service.learn(rows, notation, records, fresh, in_rows, on_commit, trial=trial)
        self._offer_names(pairing)
        if trial and len(items) == len(pairing.to_learn) == 1:
            self._trials.append([*items])
        if table is None or not pairing.served:
            return
        if trial:
            server.choices.warn_of_new(answerer.model, table)
        elif not any(pairing.served.values()):  # A row that was predicted has been watched.
            server.watch(table, answerer.model)

    def _check_none_waits(self, records: Sequence[Record]) -> None:
        """Refuse a trial that would use up the ID of a real row which waits for its label."""
        store = self._service.store
        for at, record in enumerate(records):
            known = store.find(record.id) if store and record.id else None
            if known and known.label is None:
                cause = f"{in_rows(at)}: a real row is waiting for its label under this ID"
                raise RequestError(409, cause, "send that label to /labels, or leave out the ID")

    def _offer_names(self, pairing: Pairing) -> None:
        """Let the form's choices have the names of the categories that have just been learned."""
        xs = [record.x for record in pairing.to_learn.values()]
        self._server.choices.see(xs, self._model.position.changes)

    def _holds(self, store: Store, rows: Sequence[Json], earlier: StoredReply) -> bool:
        """Return whether rows are still here, and so were not those of an `earlier` erasure."""
        (records, notation), model = self._decode("unlearn", rows), self._model
        if any(store.find(record.id) for record in records if record.id):
            return True
        labelled = [record for record in records if record.x and record.label is not None]
        if earlier.reply.get("twins") or not (labelled and model.has_rows):
            return False
        keys = record_keys(notation.row_by_row(model), labelled, in_rows)
        return bool(model.ledger.weights_of(np.unique(keys)).any())


def _check_labelled(records: Sequence[Record], target: str | None) -> None:
    """Refuse a request to /learn in which a row has no label."""
    for at, record in enumerate(records):
        if target is None:
            cause = f"{in_rows(at)}: no target is known yet, and this row does not end with a label"
            raise DataError(cause, "put that last", Option("target"))
        if record.label is None:
            raise DataError(f"{in_rows(at)}, column {shown(target)}: the label is missing")


def _spellings(key: str) -> tuple[str, str]:
    """Return an Idempotency-Key without the quotes that its standard asks for, and with them.

    Keys are kept in the first form. Those that ovig 0.1 kept are as they were sent.
    """
    if quoted := re.fullmatch(r'"(.*)"', key):
        return re.sub(r"\\(.)", r"\1", quoted[1]), key
    return key, f'"{key}"'
