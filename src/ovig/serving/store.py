"""What must outlast a crash but has no place in the model file: SQLite, beside that file.

Only the holder of the model's lock opens it. IDs and keys are kept as hashes.
"""

import hashlib
import json
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Ints
from ovig.errors import ModelFileError
from ovig.serving.records import Answer
from ovig.tables.labels import Label

_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
-- A row waits while it has no label. After that, only its ID and label stay, to tell a repeat.
CREATE TABLE IF NOT EXISTS rows (
    id BLOB PRIMARY KEY, time REAL, label TEXT, cells TEXT, answer TEXT, classes INT, logs BLOB
);
CREATE INDEX IF NOT EXISTS rows_by_time ON rows (time);
CREATE TABLE IF NOT EXISTS classes (number INTEGER PRIMARY KEY, labels TEXT UNIQUE);
-- The changes that were acknowledged since the last checkpoint.
CREATE TABLE IF NOT EXISTS changes (number INTEGER PRIMARY KEY, change TEXT);
CREATE TABLE IF NOT EXISTS receipts (key BLOB PRIMARY KEY, time REAL, request INT, reply TEXT);
CREATE INDEX IF NOT EXISTS receipts_by_time ON receipts (time);
CREATE TABLE IF NOT EXISTS measures (number INTEGER PRIMARY KEY, measures TEXT);
"""
# The tables above are version 0, which ovig 0.1 wrote.
_TO_VERSION_1 = """
ALTER TABLE rows ADD COLUMN key INT
ALTER TABLE receipts ADD COLUMN shape TEXT
CREATE TABLE binding (number INTEGER PRIMARY KEY, binding TEXT)
PRAGMA user_version = 1
"""
# A request's checksum could confirm a guess at an erased row in it, so it then moves to memory.
_IN_MEMORY = "CREATE TEMP TABLE requests (key BLOB PRIMARY KEY, request INT)"
_BUSY_MILLISECONDS = 5000
_LEAST_RECEIPT_SECONDS = 86_400
# Deleted in one transaction, which predictions with an ID have to wait for.
_EXPIRED_AT_ONCE = 500


class StoreError(ModelFileError):
    """The store cannot be read or written, as on a full disk. Nothing was changed."""


class Known(NamedTuple):
    """What there is under an ID: the label that it has had, or else the row that waits."""

    label: str | None
    x: dict[str, Any]
    answer: Answer | None
    key: int | None = None
    """The row key of a row that has had its label, unless an older release learned it."""


class Receipt(NamedTuple):
    """What is kept of a request that had an Idempotency-Key."""

    request: int | None
    """A checksum of its route and body. After an erasure it lasts only until a restart."""
    shape: str | None
    """Its route and its number of rows, which are all there is to compare without the checksum."""
    reply: dict[str, Any]


class Binding(NamedTuple):
    """The model that the store belongs to."""

    checksums: list[str]
    """That of its file, and while that is being replaced, that of the next."""
    changes: int
    erased: int


def _hashed(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()


class Store:
    """Rows wait for `seconds`. Any thread may use it: all but `find` inside a `transaction`."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self._seconds = path, seconds
        self._lock = threading.RLock()
        self._classes: tuple[Sequence[Label] | None, int] = None, 0
        """The last list of labels that was written or read, and its number."""
        self._syncing: bool | None = None
        self.has_traces = True
        """Whether the write-ahead log may still hold something that was deleted."""
        with self._errors():
            path.touch(0o600)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SETUP + _IN_MEMORY)
            self.waiting: int = self._one("SELECT count(*) FROM rows WHERE label IS NULL")[0]
        self.expired = 0

    def upgrade(self) -> None:
        """Bring the tables up to this release's. Call it first, inside a `transaction`."""
        (version,) = self._one("PRAGMA user_version")
        if version > 1:
            raise ModelFileError(f"{self.path} was written by a newer ovig: upgrade ovig")
        if version == 0:
            for statement in _TO_VERSION_1.strip().splitlines():
                self._one(statement)
            if saved := self.measures():
                for name, (recent, stretches, size) in saved[1].items():
                    longer = [[end, [*tally, 0]] for end, tally in stretches]
                    saved[1][name] = recent, longer, size, 0
                self._one("REPLACE INTO measures VALUES (1, ?)", json.dumps(saved))

    def binding(self) -> Binding | None:
        """Return None if the store is new, or an older release's."""
        found = self._one("SELECT binding FROM binding")
        return Binding(*json.loads(found[0])) if found else None

    def bind(self, binding: Binding) -> None:
        self._one("REPLACE INTO binding VALUES (1, ?)", json.dumps(binding))

    @property
    def busy(self) -> bool:
        """Whether a transaction would have to wait just now."""
        if free := self._lock.acquire(blocking=False):
            self._lock.release()
        return not free

    def _one(self, query: str, *values: Any) -> Any:
        return self._db.execute(query, values).fetchone()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from error

    @contextmanager
    def transaction(self, *, sync: bool = False) -> Iterator[None]:
        """Whole or not at all. It outlasts the process, and with `sync` a loss of power too."""
        db = self._db
        with self._lock, self._errors():
            if db.in_transaction:
                yield
                return
            if sync != self._syncing:
                db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncing = sync
            waiting = self.waiting
            db.execute("BEGIN")
            try:
                yield
                db.execute("COMMIT")
            except BaseException:
                self.waiting, self._classes = waiting, (None, 0)
                db.rollback()
                raise

    def wait(self, row_id: str, x: dict[str, Any], answer: Answer) -> None:
        """Keep a row. If it is there already, or has had its label, the first answer stands."""
        key, cells, now = _hashed(row_id), json.dumps(x), time.time()
        if old := self._one("SELECT time, label, cells FROM rows WHERE id = ?", key):
            then, label, old_cells = old
            if then >= now - self._seconds and (label is not None or json.loads(old_cells) == x):
                return
            self.forget(row_id)
        if answer.labels is not self._classes[0]:
            labels = json.dumps(answer.labels)
            self._one("INSERT OR IGNORE INTO classes (labels) VALUES (?)", labels)
            (number,) = self._one("SELECT number FROM classes WHERE labels = ?", labels)
            self._classes = answer.labels, number
        served = json.dumps(answer[:2]), self._classes[1], answer.logs
        self._one(
            "INSERT INTO rows VALUES (?, ?, NULL, ?, ?, ?, ?, NULL)", key, now, cells, *served
        )
        self.waiting += 1

    def find(self, row_id: str) -> Known | None:
        query = (
            "SELECT label, cells, answer, classes, logs, key FROM rows WHERE id = ? AND time >= ?"
        )
        with self._lock, self._errors():
            if not (found := self._one(query, _hashed(row_id), time.time() - self._seconds)):
                return None
            label, cells, answer, classes, logs, key = found
            if label is not None:
                return Known(label, {}, None, key)
            if classes != self._classes[1]:
                (labels,) = self._one("SELECT labels FROM classes WHERE number = ?", classes)
                self._classes = json.loads(labels), classes
            labels = self._classes[0] or ()
        prediction, previous = json.loads(answer)
        return Known(None, json.loads(cells), Answer(prediction, previous, labels, logs))

    def forget(self, row_id: str) -> bool:
        """Erase all that there is under an ID. Says whether a row was waiting."""
        found = self._one("SELECT label IS NULL FROM rows WHERE id = ?", key := _hashed(row_id))
        if found:
            self._one("DELETE FROM rows WHERE id = ?", key)
            self.waiting, self.has_traces = self.waiting - found[0], True
        return bool(found and found[0])

    def labelled(self, labels: Sequence[tuple[str, str, int]]) -> None:
        """Put a label and a row key in place of the row that has each of these IDs."""
        now, run = time.time(), self._db.executemany
        rows = [(_hashed(row_id), now, label, key) for row_id, label, key in labels]
        erased = run("DELETE FROM rows WHERE id = ? AND label IS NULL", (r[:1] for r in rows))
        self.waiting -= erased.rowcount
        self.has_traces |= bool(rows)
        run("REPLACE INTO rows (id, time, label, key) VALUES (?, ?, ?, ?)", rows)

    def labelled_with(self, keys: Ints) -> Counter[int]:
        """Return how many IDs have had a label for a row with each of these keys."""
        query = "SELECT key FROM rows WHERE key IN (SELECT value FROM json_each(?))"
        with self._lock, self._errors():
            return Counter(key for (key,) in self._db.execute(query, [json.dumps(keys.tolist())]))

    def keys(self) -> Ints:
        """Return the distinct, rising row keys of all the IDs that have had a label."""
        found = self._db.execute("SELECT key FROM rows WHERE key IS NOT NULL")
        return np.unique(np.fromiter((key for (key,) in found), np.int64))

    def labels(self) -> set[Label]:
        """Return every label that a row has had, or that is a class in a stored answer."""
        given = self._db.execute("SELECT DISTINCT label FROM rows WHERE label IS NOT NULL")
        offered = self._db.execute("SELECT labels FROM classes")
        return {it for (it,) in given} | {it for (each,) in offered for it in json.loads(each)}

    def scrub(self, keys: Ints, labels: Sequence[Label], bare: Callable[[Answer], Answer]) -> None:
        """Delete all that tells of erased rows, which had these keys or the last of these labels.

        Each waiting row's answer is replaced by what `bare` leaves of it.
        """
        for column, values in (("key", keys.tolist()), ("label", [*map(str, labels)])):
            gone = f"DELETE FROM rows WHERE {column} IN (SELECT value FROM json_each(?))"
            self._one(gone, json.dumps(values))
        self._db.create_function(
            "bare", 1, lambda it: json.dumps(bare(Answer(*json.loads(it)))[:2])
        )
        self._one("DELETE FROM classes")
        self._one("INSERT INTO classes VALUES (1, '[]')")
        self._one(
            "UPDATE rows SET answer = bare(answer), classes = 1, logs = x'' WHERE label IS NULL"
        )
        self._classes = None, 0
        self._move_checksums_to_memory()

    def _move_checksums_to_memory(self) -> None:
        """Move the checksums of all requests so far from the disk to memory."""
        self._one("REPLACE INTO requests SELECT key, request FROM receipts WHERE request NOT NULL")
        self._one("UPDATE receipts SET request = NULL WHERE request NOT NULL")
        self._one("DELETE FROM requests WHERE key NOT IN (SELECT key FROM receipts)")
        self.has_traces = True

    def log(self, number: int, change: str) -> None:
        """Keep a change, as JSON, until a checkpoint holds it."""
        self._one("INSERT INTO changes VALUES (?, ?)", number, change)

    def changes(self) -> Iterator[tuple[int, Any]]:
        for number, change in self._db.execute("SELECT * FROM changes ORDER BY number"):
            yield number, json.loads(change)

    def receipt(self, key: str) -> Receipt | None:
        """Return what was kept of the request that had this key."""
        query = """SELECT coalesce(receipts.request, requests.request), shape, reply
            FROM receipts LEFT JOIN requests USING (key) WHERE key = ?"""
        found = self._one(query, _hashed(key))
        return Receipt(found[0], found[1], json.loads(found[2])) if found else None

    def keep_receipt(self, key: str, receipt: Receipt, *, is_erasure: bool) -> None:
        """Keep a request's reply. The checksum of an erasure never reaches the disk."""
        request, shape, reply = receipt
        if is_erasure:
            self._one("REPLACE INTO requests VALUES (?, ?)", _hashed(key), request)
        values = (
            _hashed(key),
            time.time(),
            None if is_erasure else request,
            json.dumps(reply),
            shape,
        )
        self._one("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", *values)

    def measures(self) -> Any:
        found = self._one("SELECT measures FROM measures")
        return found and json.loads(found[0])

    def checkpointed(self, binding: Binding, measures: Any) -> None:
        """The model file now holds the changes up to the binding's, and so do these measures."""
        text = json.dumps(measures)
        with self.transaction():
            self._one("DELETE FROM changes WHERE number <= ?", binding.changes)
            self.bind(binding)
            self._one("REPLACE INTO measures VALUES (1, ?)", text)
            self.has_traces = True

    def sweep(self) -> None:
        """Delete what has expired, and leave no trace on the disk of anything deleted."""
        self._expire("rows", "label IS NULL", self._seconds)
        self._expire("receipts", "0", max(self._seconds, _LEAST_RECEIPT_SECONDS))
        with self._lock, self._errors():
            if self.has_traces:
                # While another process reads the file, the log cannot be emptied. Waiting for that
                # would hold up every prediction, so the next sweep tries again instead.
                self._one("PRAGMA busy_timeout = 0")
                try:
                    self.has_traces = bool(self._one("PRAGMA wal_checkpoint(TRUNCATE)")[0])
                finally:
                    self._one(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    def _expire(self, table: str, is_waiting: str, seconds: float) -> None:
        query = f"SELECT rowid, {is_waiting} FROM {table} WHERE time < ? LIMIT {_EXPIRED_AT_ONCE}"
        while True:
            with self.transaction():
                if not (old := self._db.execute(query, [time.time() - seconds]).fetchall()):
                    return
                self._db.executemany(f"DELETE FROM {table} WHERE rowid = ?", (r[:1] for r in old))
                rows = sum(waits for _, waits in old)
                self.waiting, self.has_traces = self.waiting - rows, True
            self.expired += rows
            time.sleep(0)

    def close(self) -> None:
        with self._lock, self._errors():
            self._db.close()
