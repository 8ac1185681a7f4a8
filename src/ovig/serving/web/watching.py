"""Which columns of the latest rows differ from those that the model had learned before them."""

import time
from collections import deque

from ovig.errors import SettingError
from ovig.evaluation.columns.drift_detection import DriftWatch
from ovig.model.model import Model
from ovig.serving.records import Json
from ovig.tables.table import Table

# Under more load than this between two steps, the watch sees a sample.
_MOST_TABLES, _MOST_ROWS = 128, 1000
_REST_SECONDS = 1.0
_MOST_COLUMNS = 50


class Watcher:
    """Compares each `window` of rows with the model, in the background."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._tables: deque[Table] = deque(maxlen=_MOST_TABLES)
        self._watch: DriftWatch | None = None
        self._reference_rows = self._resting_until = 0.0
        self._had_full_window = False
        self.report: Json | None = None
        """The verdict on the last full window. Until there is one, it is on the rows so far."""

    def see(self, table: Table) -> None:
        """Queue rows for the next `step`. This is quick, and any thread may call it."""
        self._tables.append(table if len(table) <= _MOST_ROWS else table[slice(-_MOST_ROWS, None)])

    def step(self, model: Model) -> None:
        """Compare the queued rows with `model`, and renew `report`, at most once a second."""
        if time.monotonic() < self._resting_until:
            return
        self._resting_until = time.monotonic() + _REST_SECONDS
        tables = [self._tables.popleft() for _ in range(len(self._tables))]
        tables = [table for table in tables if table.columns == model.schema.columns]
        if not tables:
            return
        # A young model is soon out of date, and so is a comparison with it.
        if self._watch is None or model.rows > 4 * self._reference_rows:
            try:
                self._watch, self._reference_rows = DriftWatch(model), model.rows
            except SettingError:  # This kind of model cannot tell drift.
                return
        self._watch.add(Table.joined(tables))
        is_full = self._watch.rows >= self._window
        if is_full or not self._had_full_window:
            found = self._watch.result()
            columns = [
                {name: getattr(column, name) for name in ("name", "drifted", "effect", "changes")}
                for column in found.columns[:_MOST_COLUMNS]
            ]
            self.report = {"rows": found.rows, "drifted": len(found.drifted), "columns": columns}
        if is_full:
            self._watch, self._had_full_window = None, True
