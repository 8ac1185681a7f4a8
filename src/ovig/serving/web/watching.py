"""Which columns of the latest rows differ from those that the model had learned before them."""

import threading
import time
from collections import deque
from itertools import groupby

import numpy as np

from ovig.errors import SettingError
from ovig.evaluation.columns.drift_detection import DriftWatch
from ovig.model.model import Model
from ovig.serving.records import Json
from ovig.tables.table import Table

# The rows are held in memory and summed up at every step, so a longer window is cut to this.
_MOST_ROWS = 5000
# After a step, the watcher rests this many times as long as the step took, and at least a second.
_REST, _LEAST_REST_SECONDS = 10, 1.0
_MOST_COLUMNS = 50


class Watcher:
    """Holds the latest `window` rows in memory, and compares them with an earlier model.

    `saved` is what `to_json` gave before a restart, if anything.
    """

    def __init__(self, window: int, saved: Json | None = None) -> None:
        self._window, self._lock = min(window, _MOST_ROWS), threading.Lock()
        self._tables: deque[tuple[float, Table]] = deque()
        """The latest rows, each table with the time at which it came."""
        self._references: list[tuple[int, Model]] = []
        """Up to two earlier models, each with the number of rows that had been seen by its time."""
        self._seen = self._held = self._judged = 0
        self._resting_until, self._can_tell = 0.0, True
        self.report = saved
        """The latest verdict, and which rows it covers."""

    def see(self, table: Table, model: Model) -> None:
        """Add rows that `model` has answered. This is quick, and any thread may call it."""
        if not self._can_tell:
            return
        if len(table) > self._window:  # Unlike a slice, an array of indices gives a copy.
            table = table[np.arange(len(table) - self._window, len(table))]
        with self._lock:
            references, tables = self._references, self._tables
            if not references or self._seen - references[-1][0] >= self._window:
                references[:] = *references[-1:], (self._seen, model)
            tables.append((time.time(), table))
            self._seen, self._held = self._seen + len(table), self._held + len(table)
            while self._held - len(tables[0][1]) >= self._window:
                self._held -= len(tables.popleft()[1])

    def step(self, model: Model) -> None:
        """Renew `report` if rows have come and the rest is over. `model` is the one in use."""
        began = time.monotonic()
        if self._judged == self._seen or began < self._resting_until:
            return
        with self._lock:
            # A young model is soon out of date, and so is a comparison with it.
            if model.rows > 4 * self._references[-1][1].rows:
                self._references = [(self._seen, model)]
            (_, older), (since, newer) = self._references[0], self._references[-1]
            # A model that has learned the window's rows would hide some of their drift.
            reference = newer if since <= self._seen - self._window else older
            times, tables = map(list, zip(*self._tables, strict=True))
            tables[0] = tables[0][max(self._held - self._window, 0) :]
            self._judged = self._seen
        try:
            report = _verdict(reference, tables) | {"since": times[0], "until": times[-1]}
        except SettingError:  # This kind of model cannot tell drift, so it needs no rows.
            self._can_tell = False
            with self._lock:
                self._tables, self._held, self._judged = deque(), 0, self._seen
            return
        # The first few rows after a restart are too few to lift a warning.
        earlier = self.report or report
        is_enough = report["rows"] >= min(earlier["rows"], self._window)
        if is_enough or _drifted(report) >= _drifted(earlier):
            self.report = report
        now = time.monotonic()
        self._resting_until = now + max(_REST * min(now - began, 3), _LEAST_REST_SECONDS)

    def to_json(self) -> Json | None:
        """Return the verdict as it may be kept on the disk.

        The phrase for a change can quote a row's cell, so only the kind of each change is kept.
        """
        if (report := self.report) is None:
            return None
        columns = [
            column | {"changes": {kind: kind for kind in column["changes"]}}
            for column in report["columns"]
        ]
        return report | {"columns": columns, "before_restart": True}


def _verdict(model: Model, tables: list[Table]) -> Json:
    """Return which columns of the tables differ from the rows that the model has learned."""
    watch = DriftWatch(model)
    for _, alike in groupby(tables, lambda table: table.columns):
        watch.add(Table.joined([*alike]))
    found = watch.result()
    columns = [
        {name: getattr(column, name) for name in ("name", "drifted", "effect", "changes")}
        for column in found.columns[:_MOST_COLUMNS]
    ]
    counts = {"rows": found.rows, "learned_rows": model.rows, "drifted": len(found.drifted)}
    return counts | {"columns": columns, "before_restart": False}


def _drifted(report: Json) -> set[str]:
    """Return the names of the columns that have drifted, according to a verdict."""
    return {column["name"] for column in report["columns"] if column["drifted"]}
