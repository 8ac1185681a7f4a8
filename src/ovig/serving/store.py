"""What must outlast a crash but has no place in the model file: SQLite, beside that file.

Only the holder of the model's lock opens it. IDs and keys are kept as hashes.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ovig.errors import ModelFileError
from ovig.model.file import Location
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


def store_path(model_path: Location) -> Path:
    return Path(f"{os.path.realpath(model_path)}.sqlite")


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
        self._deleted = True
        """Whether the write-ahead log may still hold something that was deleted."""
        with self._errors():
            path.touch(0o600)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SETUP)
            self.waiting: int = self._one("SELECT count(*) FROM rows WHERE label IS NULL")[0]
        self.expired = 0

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
        self._one("INSERT INTO rows VALUES (?, ?, NULL, ?, ?, ?, ?)", key, now, cells, *served)
        self.waiting += 1

    def find(self, row_id: str) -> Known | None:
        query = "SELECT label, cells, answer, classes, logs FROM rows WHERE id = ? AND time >= ?"
        with self._lock, self._errors():
            if not (found := self._one(query, _hashed(row_id), time.time() - self._seconds)):
                return None
            label, cells, answer, classes, logs = found
            if label is not None:
                return Known(label, {}, None)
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
            self.waiting, self._deleted = self.waiting - found[0], True
        return bool(found and found[0])

    def labelled(self, labels: Sequence[tuple[str, str]]) -> None:
        """Put labels in place of the rows that have these IDs."""
        now, run = time.time(), self._db.executemany
        rows = [(_hashed(row_id), now, label) for row_id, label in labels]
        erased = run("DELETE FROM rows WHERE id = ? AND label IS NULL", (r[:1] for r in rows))
        self.waiting, self._deleted = self.waiting - erased.rowcount, self._deleted or bool(rows)
        run("REPLACE INTO rows (id, time, label) VALUES (?, ?, ?)", rows)

    def log(self, number: int, change: str) -> None:
        """Keep a change, as JSON, until a checkpoint holds it."""
        self._one("INSERT INTO changes VALUES (?, ?)", number, change)

    def changes(self) -> Iterator[tuple[int, Any]]:
        for number, change in self._db.execute("SELECT * FROM changes ORDER BY number"):
            yield number, json.loads(change)

    def receipt(self, key: str) -> tuple[int, Any] | None:
        """The checksum of the request that had this key, and its reply."""
        found = self._one("SELECT request, reply FROM receipts WHERE key = ?", _hashed(key))
        return (found[0], json.loads(found[1])) if found else None

    def keep_receipt(self, key: str, request: int, reply: Any) -> None:
        values = _hashed(key), time.time(), request, json.dumps(reply)
        self._one("INSERT INTO receipts VALUES (?, ?, ?, ?)", *values)

    def measures(self) -> Any:
        found = self._one("SELECT measures FROM measures")
        return found and json.loads(found[0])

    def checkpointed(self, changes: int, measures: Any) -> None:
        """The model file now holds the changes up to this number, and so do these measures."""
        text = json.dumps(measures)
        with self.transaction():
            self._one("DELETE FROM changes WHERE number <= ?", changes)
            self._one("REPLACE INTO measures VALUES (1, ?)", text)
            self._deleted = True

    def sweep(self) -> None:
        """Delete what has expired, and leave no trace on the disk of anything deleted."""
        self._expire("rows", "label IS NULL", self._seconds)
        self._expire("receipts", "0", max(self._seconds, _LEAST_RECEIPT_SECONDS))
        with self._lock, self._errors():
            if self._deleted:
                self._deleted = bool(self._one("PRAGMA wal_checkpoint(TRUNCATE)")[0])

    def _expire(self, table: str, is_waiting: str, seconds: float) -> None:
        query = f"SELECT rowid, {is_waiting} FROM {table} WHERE time < ? LIMIT {_EXPIRED_AT_ONCE}"
        while True:
            with self.transaction():
                if not (old := self._db.execute(query, [time.time() - seconds]).fetchall()):
                    return
                self._db.executemany(f"DELETE FROM {table} WHERE rowid = ?", (r[:1] for r in old))
                rows = sum(waits for _, waits in old)
                self.waiting, self._deleted = self.waiting - rows, True
            self.expired += rows
            time.sleep(0)

    def close(self) -> None:
        with self._lock, self._errors():
            self._db.close()
