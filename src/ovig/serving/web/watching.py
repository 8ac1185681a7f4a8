"""Which columns of the latest rows differ from those that the model had learned before them."""

import time
from collections import deque
from typing import Any

from ovig.errors import SettingError
from ovig.evaluation.columns.drift_detection import DriftWatch
from ovig.model.model import Model
from ovig.tables.table import Table

# Under more load than this between two steps, the watch sees a sample.
_MOST_TABLES, _MOST_ROWS = 128, 1000
_REST_SECONDS = 1.0
_MOST_COLUMNS = 50


class Watcher:
    """Rows are added to sums at the next `step`. Each `window` of them gets a verdict."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._tables: deque[Table] = deque(maxlen=_MOST_TABLES)
        self._watch: DriftWatch | None = None
        self._learned, self._rested, self._whole = 0.0, 0.0, False
        self.report: dict[str, Any] | None = None

    def see(self, table: Table) -> None:
        self._tables.append(table if len(table) <= _MOST_ROWS else table[slice(-_MOST_ROWS, None)])

    def step(self, model: Model) -> None:
        if time.monotonic() < self._rested:
            return
        self._rested = time.monotonic() + _REST_SECONDS
        tables = [self._tables.popleft() for _ in range(len(self._tables))]
        if not (tables := [table for table in tables if table.columns == model.schema.columns]):
            return
        # A young model is soon out of date, and so is a comparison with it.
        if self._watch is None or model.rows > 4 * self._learned:
            try:
                self._watch, self._learned = DriftWatch(model), model.rows
            except SettingError:
                return
        self._watch.add(Table.joined(tables))
        if (full := self._watch.rows >= self._window) or not self._whole:
            found = self._watch.result()
            columns = [
                {name: getattr(column, name) for name in ("name", "drifted", "effect", "changes")}
                for column in found.columns[:_MOST_COLUMNS]
            ]
            self.report = {"rows": found.rows, "drifted": len(found.drifted), "columns": columns}
        if full:
            self._watch, self._whole = None, True
