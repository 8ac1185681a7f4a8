"""The SQLite file beside a model, for what must outlast a crash but has no place in the model file.

It holds the rows that wait for a label, the IDs that have had one, the log of changes, the replies
to requests with an Idempotency-Key, the measures, and the live page's other figures. IDs and keys
are kept as hashes. Only the holder of the model's lock opens it. Its tables are a released format.
"""

import hashlib
import json
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Ints
from ovig.errors import ModelFileError
from ovig.serving.records import Answer, Features, Json
from ovig.storage.change_log import CREATE_LOG, ChangeLog
from ovig.tables.labels import Label

# These tables are version 0, which ovig 0.1 wrote, and `figures`, which any version may lack.
_SETUP = f"""
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
-- A row waits while it has no label. After that, only its ID and label stay, to tell a repeat.
CREATE TABLE IF NOT EXISTS rows (
    id BLOB PRIMARY KEY, time REAL, label TEXT, cells TEXT, answer TEXT, classes INT, logs BLOB
);
CREATE INDEX IF NOT EXISTS rows_by_time ON rows (time);
CREATE TABLE IF NOT EXISTS classes (number INTEGER PRIMARY KEY, labels TEXT UNIQUE);
{CREATE_LOG}
CREATE TABLE IF NOT EXISTS receipts (key BLOB PRIMARY KEY, time REAL, request INT, reply TEXT);
CREATE INDEX IF NOT EXISTS receipts_by_time ON receipts (time);
CREATE TABLE IF NOT EXISTS measures (number INTEGER PRIMARY KEY, measures TEXT);
CREATE TABLE IF NOT EXISTS figures (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
-- A request's checksum could confirm a guess at an erased row, so an erasure moves it to memory.
CREATE TEMP TABLE requests (key BLOB PRIMARY KEY, request INT);
"""
_TO_VERSION_1 = (
    "ALTER TABLE rows ADD COLUMN key INT",
    "ALTER TABLE receipts ADD COLUMN shape TEXT",
    "CREATE TABLE binding (number INTEGER PRIMARY KEY, binding TEXT)",
    "PRAGMA user_version = 1",
)
_BUSY_MILLISECONDS = 5000
_LEAST_RECEIPT_SECONDS = 86_400
# This many are deleted in one transaction, which predictions with an ID have to wait for.
_EXPIRED_AT_ONCE = 500


class StoreError(ModelFileError):
    """The store cannot be read or written, as on a full disk. Nothing was changed."""


class StoredRow(NamedTuple):
    """What the store has under an ID: a waiting row and its answer, or else a label and a key."""

    label: str | None
    x: Features
    answer: Answer | None = None
    key: int | None = None
    """The key under which the model's ledger lists the row. ovig 0.1 did not store it."""


class StoredReply(NamedTuple):
    """What is kept of a request that had an Idempotency-Key."""

    checksum: int | None
    """A checksum of its route and body. After an erasure this lasts only until a restart."""
    shape: str | None
    """Its route and its number of rows, which are all there is to compare without the checksum."""
    reply: Json


class Binding(NamedTuple):
    """Which model file the store belongs to. The defaults are for a store that has not said."""

    checksums: Sequence[str] = ()
    """The file's checksum. While the file is being replaced, the new one's checksum follows."""
    changes: int = 0
    """The number of the last logged change that the file holds."""
    erased: int = 0
    """The number of rows that had been erased from the model by then."""


def _hashed(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()


class Store:
    """An open SQLite file, in which rows wait for at most `seconds`.

    Any thread may use it. `find`, `count_ids`, `checkpointed`, `sweep` and `close` lock it
    themselves. Everything else, including `log`, must be used inside a `transaction`.
    """

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self._seconds = path, seconds
        self._lock = threading.RLock()
        self._classes: tuple[Sequence[Label] | None, int] = None, 0
        """The last list of classes that was written or read, and its number in their table."""
        self._syncing: bool | None = None
        self.has_traces = True
        """Whether SQLite's write-ahead log may still hold something that was deleted."""
        with self._locked():
            path.touch(0o600)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SETUP)
            self.waiting: int = self._run("SELECT count(*) FROM rows WHERE label IS NULL")[0]
            self.expired: int = self.figures().get("expired", 0)
            """The number of rows that have expired while they waited, over all runs."""
        self.log = ChangeLog(self._db)

    def _run(self, query: str, *values: object) -> Any:
        """Run one statement, and return its first row or None."""
        return self._db.execute(query, values).fetchone()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other threads out, and turn SQLite's errors into `StoreError`."""
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from error

    @property
    def busy(self) -> bool:
        """Whether a transaction would have to wait for another thread just now."""
        is_free = self._lock.acquire(blocking=False)
        if is_free:
            self._lock.release()
        return not is_free

    @contextmanager
    def transaction(self, *, sync: bool = False) -> Iterator[None]:
        """Commit all of the block's changes or none. A nested block joins the outer one.

        A commit outlasts the process. With `sync` it also outlasts a loss of power.
        """
        db = self._db
        with self._locked():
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

    def upgrade(self) -> None:
        """Bring the tables up to this release's version. Call it before anything else."""
        (version,) = self._run("PRAGMA user_version")
        if version > 1:
            raise ModelFileError(f"{self.path} was written by a newer ovig", "upgrade ovig")
        if version == 0:
            for statement in _TO_VERSION_1:
                self._run(statement)
            previous, measures = self.scoreboard()
            for name, (recent, stretches, size) in measures.items():
                measures[name] = recent, [[end, [*tally, 0]] for end, tally in stretches], size, 0
            self._run("UPDATE measures SET measures = ?", json.dumps([previous, measures]))

    def close(self) -> None:
        with self._locked():
            self._db.close()

    # The last checkpoint

    def binding(self) -> Binding:
        """Return the binding, which has no checksums if the store is new or from ovig 0.1."""
        found = self._run("SELECT binding FROM binding")
        return Binding(*json.loads(found[0])) if found else Binding()

    def bind(self, binding: Binding) -> None:
        """Record which model file the store belongs to."""
        self._run("REPLACE INTO binding VALUES (1, ?)", json.dumps(binding))

    def scoreboard(self) -> list[Any]:
        """Return what `Scoreboard.to_json` gave at the last checkpoint, or an empty scoreboard."""
        found = self._run("SELECT measures FROM measures")
        return json.loads(found[0]) if found else [None, {}]

    def checkpointed(self, binding: Binding, scoreboard: list[Any]) -> None:
        """Record a checkpoint and its scoreboard, and drop the changes that it holds."""
        text = json.dumps(scoreboard)
        with self.transaction():
            self.log.drop_through(binding.changes)
            self.bind(binding)
            self._run("REPLACE INTO measures VALUES (1, ?)", text)
            self.has_traces = True

    # The live page's figures, which change even while the model does not

    def figures(self) -> Json:
        """Return all that `keep_figures` has stored."""
        found = self._db.execute("SELECT name, value FROM figures")
        return {name: json.loads(value) for name, value in found}

    def keep_figures(self, figures: Json) -> None:
        """Store some JSON values by name. An erasure keeps only "predicted" and "expired"."""
        for name, value in figures.items():
            self._run("REPLACE INTO figures VALUES (?, ?)", name, json.dumps(value))

    def forget_figures(self) -> None:
        """Delete the figures that were made from the cells of rows, and keep the plain counts."""
        self._run("DELETE FROM figures WHERE name NOT IN ('predicted', 'expired')")
        self.has_traces = True

    # Rows by ID

    def keep_waiting(self, row_id: str, x: Features, answer: Answer) -> None:
        """Keep a row and its answer until its label comes.

        Nothing changes if the ID has had its label, or already waits with the same cells.
        """
        key, now = _hashed(row_id), time.time()
        if old := self._run("SELECT time, label, cells FROM rows WHERE id = ?", key):
            then, label, cells = old
            if then >= now - self._seconds and (label is not None or json.loads(cells) == x):
                return
            self.forget(row_id)
        if answer.labels is not self._classes[0]:
            labels = json.dumps(answer.labels)
            self._run("INSERT OR IGNORE INTO classes (labels) VALUES (?)", labels)
            (number,) = self._run("SELECT number FROM classes WHERE labels = ?", labels)
            self._classes = answer.labels, number
        values = key, now, json.dumps(x), json.dumps(answer[:2]), self._classes[1], answer.logs
        self._run("INSERT INTO rows VALUES (?, ?, NULL, ?, ?, ?, ?, NULL)", *values)
        self.waiting += 1

    def find(self, row_id: str) -> StoredRow | None:
        """Return what is stored under an ID, or None if it is unknown or has expired."""
        query = """SELECT label, key, cells, answer, classes, logs
            FROM rows WHERE id = ? AND time >= ?"""
        with self._locked():
            found = self._run(query, _hashed(row_id), time.time() - self._seconds)
            if not found:
                return None
            label, key, cells, answer, number, logs = found
            if label is not None:
                return StoredRow(label, {}, None, key)
            if number != self._classes[1]:
                (text,) = self._run("SELECT labels FROM classes WHERE number = ?", number)
                self._classes = json.loads(text), number
            classes = self._classes[0] or ()
        prediction, previous = json.loads(answer)
        return StoredRow(None, json.loads(cells), Answer(prediction, previous, classes, logs))

    def forget(self, row_id: str) -> bool:
        """Delete whatever is stored under an ID, and return whether that was a waiting row."""
        found = self._run("SELECT label IS NULL FROM rows WHERE id = ?", _hashed(row_id))
        if found:
            self._run("DELETE FROM rows WHERE id = ?", _hashed(row_id))
            self.waiting, self.has_traces = self.waiting - found[0], True
        return bool(found and found[0])

    def mark_labelled(self, labelled: Sequence[tuple[str, str, int]]) -> None:
        """Store (ID, label, row key) triples, in place of any rows that wait under those IDs."""
        now, run_many = time.time(), self._db.executemany
        rows = [(_hashed(row_id), now, label, key) for row_id, label, key in labelled]
        ids = (row[:1] for row in rows)
        self.waiting -= run_many("DELETE FROM rows WHERE id = ? AND label IS NULL", ids).rowcount
        self.has_traces |= bool(rows)
        run_many("REPLACE INTO rows (id, time, label, key) VALUES (?, ?, ?, ?)", rows)

    def count_ids(self, keys: Ints) -> Counter[int]:
        """Return, for each of these row keys, how many stored IDs were learned with it."""
        query = "SELECT key FROM rows WHERE key IN (SELECT value FROM json_each(?))"
        with self._locked():
            return Counter(key for (key,) in self._db.execute(query, [json.dumps(keys.tolist())]))

    def keys(self) -> Ints:
        """Return the distinct row keys of all the IDs that have had a label, in rising order."""
        found = self._db.execute("SELECT key FROM rows WHERE key IS NOT NULL")
        return np.unique(np.fromiter((key for (key,) in found), np.int64))

    def labels(self) -> set[Label]:
        """Return every label that an ID has had, or that is a class in a stored answer."""
        given = self._db.execute("SELECT DISTINCT label FROM rows WHERE label IS NOT NULL")
        offered = self._db.execute("SELECT labels FROM classes")
        return {label for (label,) in given}.union(*(json.loads(text) for (text,) in offered))

    def scrub(self, keys: Ints, lost_labels: Sequence[Label], classes: Container[Label]) -> None:
        """Delete everything that tells of erased rows.

        The IDs with any of the row `keys` or `lost_labels` are deleted. A waiting row's answer
        keeps only its prediction, if that is among the model's remaining `classes`.
        """

        def stripped(answer: str) -> str:
            return json.dumps(Answer(*json.loads(answer)).after_erasure(classes)[:2])

        for column, values in (("key", keys.tolist()), ("label", [*map(str, lost_labels)])):
            query = f"DELETE FROM rows WHERE {column} IN (SELECT value FROM json_each(?))"
            self._run(query, json.dumps(values))
        self._db.create_function("stripped", 1, stripped)
        self._run("DELETE FROM classes")
        self._run("INSERT INTO classes VALUES (1, '[]')")
        self._run(
            "UPDATE rows SET answer = stripped(answer), classes = 1, logs = x'' WHERE label IS NULL"
        )
        self._classes = None, 0
        self.forget_checksums()

    def forget_checksums(self) -> None:
        """Move the checksums of all requests so far from the disk to memory."""
        self._run("REPLACE INTO requests SELECT key, request FROM receipts WHERE request NOT NULL")
        self._run("UPDATE receipts SET request = NULL WHERE request NOT NULL")
        self._run("DELETE FROM requests WHERE key NOT IN (SELECT key FROM receipts)")
        self.has_traces = True

    # Replies by Idempotency-Key

    def find_reply(self, key: str) -> StoredReply | None:
        """Return what was kept of the request that had this key."""
        query = """SELECT coalesce(receipts.request, requests.request), shape, reply
            FROM receipts LEFT JOIN requests USING (key) WHERE key = ?"""
        found = self._run(query, _hashed(key))
        return StoredReply(found[0], found[1], json.loads(found[2])) if found else None

    def keep_reply(self, key: str, stored: StoredReply, *, is_erasure: bool) -> None:
        """Store a request's reply under its Idempotency-Key, `key`.

        With `is_erasure`, the request's checksum is kept only in memory, since it could confirm a
        guess at an erased row.
        """
        checksum, shape, reply = stored
        if is_erasure:
            self._run("REPLACE INTO requests VALUES (?, ?)", _hashed(key), checksum)
            checksum = None
        values = _hashed(key), time.time(), checksum, json.dumps(reply), shape
        self._run("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", *values)

    # Expiry

    def sweep(self) -> None:
        """Delete what has expired, and try to leave no trace on the disk of anything deleted."""
        self._expire("rows", "label IS NULL", self._seconds)
        self._expire("receipts", "0", max(self._seconds, _LEAST_RECEIPT_SECONDS))
        with self._locked():
            if self.has_traces:
                # While another process reads the file, the log cannot be emptied. Waiting for that
                # would hold up every prediction, so the next sweep tries again instead.
                self._run("PRAGMA busy_timeout = 0")
                try:
                    self.has_traces = bool(self._run("PRAGMA wal_checkpoint(TRUNCATE)")[0])
                finally:
                    self._run(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    def _expire(self, table: str, is_waiting: str, seconds: float) -> None:
        """Delete a table's rows that are older than `seconds`, a few at a time.

        `is_waiting` is an SQL expression that is true of those which count as waiting rows.
        """
        query = f"SELECT rowid, {is_waiting} FROM {table} WHERE time < ? LIMIT {_EXPIRED_AT_ONCE}"
        while True:
            with self.transaction():
                old = self._db.execute(query, [time.time() - seconds]).fetchall()
                if not old:
                    return
                self._db.executemany(f"DELETE FROM {table} WHERE rowid = ?", (r[:1] for r in old))
                waiting = sum(waits for _, waits in old)
                self.waiting, self.has_traces = self.waiting - waiting, True
                self.keep_figures({"expired": self.expired + waiting})
            self.expired += waiting
            time.sleep(0)  # Let a thread that waits for the lock have it.
