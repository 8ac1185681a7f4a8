"""Predictors that are solved in the background and swapped in, so that no answer waits for one."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ovig.errors import OvigError
from ovig.model.model import Model
from ovig.storage.drafts import Location
from ovig.tables.table import GAP, Coded, Table

_TICK_SECONDS = 0.25
# Unless a solve is due, the solver rests this many times as long as one takes, up to a limit.
_REST, _LONGEST_REST = 20, 120.0
# A writer waits this long for a solve that its rows made due, so as to find them in the answers.
_PATIENCE_SECONDS = 2.0


@contextmanager
def repeating(
    step: Callable[[], None], wake: threading.Event | None = None, *, finish: bool = False
) -> Iterator[None]:
    """Call `step` on another thread, at each tick or `wake`. The end waits for it if `finish`."""
    stop, alarm = threading.Event(), wake or threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            try:
                step()
            except Exception as error:  # Its message could hold a cell.
                logging.getLogger("ovig").warning("warning: %s in the background", type(error))
                stop.wait(10)
            alarm.wait(_TICK_SECONDS)
            alarm.clear()

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        alarm.set()
        if finish:
            thread.join()


def ready(model: Model) -> Model:
    """A frozen copy with its predictor, which has worked out all that a first row would ask for."""
    if not (frozen := model.solved_snapshot()).has_rows:
        return frozen
    columns = frozen.schema.columns
    numbers = np.zeros((2, len(columns.numbers)))
    numbers[1, :1] = 0 if frozen.recipe.numbers_only else np.nan
    table = Table(columns, numbers, (Coded(np.full(2, GAP), ()),) * len(columns.strings))
    for rows in (table[:1], table):
        frozen.recipe.ask(frozen.solved().predictor.scores, rows)
    return frozen


class Solver:
    """`current` is a frozen model that follows one which learns."""

    def __init__(self, model: Model) -> None:
        self._model, self.current = model, ready(model)
        self.wake, self._swapped = threading.Event(), threading.Condition()
        self._tried = self._wanted = self.current.position.changes
        """The last change that was solved for, and the last that someone waits for."""
        self._began: float | None = None
        self._rested = self._seconds = 0.0
        self._released = False

    def step(self) -> None:
        """Solve, if there is anything new and it is time."""
        changes = self._model.position.changes
        resting = self._wanted <= self._tried and time.monotonic() < self._rested
        if changes <= self._tried or resting:
            return
        self._began = began = time.monotonic()
        try:
            self.current = ready(self._model)
        finally:
            # One slow solve may be numba compiling, so it takes two in a row.
            before, self._seconds = self._seconds, time.monotonic() - began
            self._rested = time.monotonic() + min(_REST * min(before, self._seconds), _LONGEST_REST)
            with self._swapped:
                self._tried, self._began = max(changes, self.current.position.changes), None
                self._swapped.notify_all()
        if self._wanted > self._tried:
            self.wake.set()

    def _is_due(self) -> bool:
        """Return whether `current` is too far behind the model, or reads rows by other rules."""
        model, current = self._model, self.current
        reads_alike = model.schema.conventions == current.schema.conventions
        return model.is_solve_due() or not (current.has_rows and reads_alike)

    def changed(self, *, urgent: bool = False) -> None:
        """For a writer. A solve that is due starts now, and a quick one is waited for."""
        if urgent or self._is_due():
            began = self._began or time.monotonic()
            seconds = 0 if time.monotonic() - began > _PATIENCE_SECONDS else _PATIENCE_SECONDS
            self.catch_up(seconds if self.current.has_rows else None)

    def catch_up(self, seconds: float | None = None) -> Model:
        """`current`, once it has every change so far, or after so many seconds."""
        with self._swapped:
            self._wanted = wanted = max(self._wanted, self._model.position.changes)
            self.wake.set()
            self._swapped.wait_for(lambda: self._tried >= wanted or self._released, seconds)
        return self.current

    def release(self) -> None:
        """From now on nobody waits for a solve."""
        with self._swapped:
            self._released = True
            self._swapped.notify_all()


class Replica:
    """`current` is a frozen model that follows a file, which some other process may replace."""

    def __init__(self, path: Location, load: Callable[[], Model]) -> None:
        self._path, self._load = Path(path), load
        self._seen = self._stamp()
        self.current = ready(load())

    def _stamp(self) -> object:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size

    def step(self) -> None:
        """Take up a newer file. One that will not open leaves the last model in use."""
        if (stamp := self._stamp()) == self._seen:
            return
        self._seen, log = stamp, logging.getLogger("ovig")
        try:
            self.current = ready(self._load())
        except OvigError as error:
            log.warning("warning: %s; the last model stays in use", error)
