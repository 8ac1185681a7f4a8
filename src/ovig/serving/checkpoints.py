"""Writing the model file now and then, and keeping the store in step with it."""

import math
import threading
import time
from collections.abc import Callable

from ovig.errors import ModelFileError
from ovig.model.model import Model
from ovig.serving.log import warn_of
from ovig.serving.measures import Scoreboard
from ovig.serving.policy import Policy
from ovig.serving.store import Binding, Store
from ovig.storage.drafts import Drafts, Location
from ovig.storage.model_file import draft_model, file_checksum, saving

SWEEP_SECONDS = 1.0


class Checkpoints:
    """Saves a model after so many rows, or so many seconds after the first row that is unsaved.

    `policy` gives both limits. If there is a `store`, each save also writes the scoreboard `board`
    to it, and drops the logged changes that the model file then holds.
    """

    def __init__(
        self, model: Model, path: Location, policy: Policy, store: Store | None, board: Scoreboard
    ) -> None:
        self._model, self._path, self._policy = model, path, policy
        self._store, self._board = store, board
        self.lock = threading.RLock()
        """Held while the file is written. Whoever needs the model's lock too takes this first."""
        self.rows_left, self._deadline, self._swept = policy.checkpoint_rows, math.inf, 0.0
        self.first_position = self._saved_position = model.position
        self._checksum = file_checksum(path) if store else ""
        self.failing = False
        """Whether the last checkpoint that was due has failed."""
        self.erasure_unsaved = False
        """Whether the model file still holds rows that have been erased."""
        self.erasure_on_disk = False
        """Whether erased rows can still be read from the model file or the store's files."""

    @property
    def seconds_left(self) -> float:
        """The time until the next checkpoint is due, which is infinite while nothing is unsaved."""
        return self._deadline - time.monotonic()

    @property
    def has_unsaved(self) -> bool:
        return self._deadline < math.inf

    def note_unsaved(self, rows: int = 0) -> None:
        """Note that the model has changed by this many rows, and start the clock for a save."""
        self.rows_left -= rows
        self._deadline = min(self._deadline, time.monotonic() + self._policy.checkpoint_seconds)

    def save(self, *, solve: bool = False, before_commit: Callable[[], None] | None = None) -> None:
        """Write the model file, and drop from the log the changes that it then holds.

        Learning may go on meanwhile. With `solve`, a model that is slow to solve is saved with its
        predictor. `before_commit` is called when the new file is complete but not yet in place. It
        may change the scoreboard, so whoever passes it must hold the model's lock.
        """
        store = self._store
        with self.lock:
            with self._model.lock:
                model, board = self._model.snapshot(), self._board.to_json()
            try:
                with saving(self._path), Drafts() as drafts:
                    draft = draft_model(model, self._path, drafts, solve=solve)
                    if store:  # A crash may leave either file, so the store must accept both.
                        both = self._checksum, file_checksum(draft)
                        with store.transaction(sync=True):
                            store.bind(store.binding()._replace(checksums=both))
                    if before_commit:
                        before_commit()
                        board = self._board.to_json()
                    drafts.commit()
            except ModelFileError as error:
                if self._policy.durable:
                    raise
                lost = f"the rows after {self._saved_position.rows:,} are not saved"
                raise ModelFileError(f"{error.cause}; {lost}", *error.remedies) from error
            self._saved_position = model.position
            if store:
                self._checksum = both[1]
                binding = Binding([self._checksum], model.position.changes, model.ledger.erased)
                store.checkpointed(binding, board)
            self.erasure_unsaved = False

    def try_to_save(self) -> None:
        """Save, or warn and try again later: a disk that is full must not stop the answers."""
        self.rows_left, self._deadline = self._policy.checkpoint_rows, math.inf
        try:
            self.save()
            self.failing = False
        except ModelFileError as error:
            self.note_unsaved()
            self.failing = True
            warn_of(error, "will try again")

    def sweep(self) -> None:
        """Delete the store's expired rows, and wipe what has been deleted from its files.

        A failure of the disk is not raised, since a later call tries again.
        """
        self._swept = time.monotonic()
        try:
            if self._store:
                # An erasure between these two steps would be reported as gone from the disk.
                with self.lock:
                    self._store.sweep()
                    self.erasure_on_disk &= self._store.has_traces or self.erasure_unsaved
        except ModelFileError:
            self.note_unsaved()

    def step(self) -> None:
        """Save and sweep, where either is due."""
        if self.rows_left <= 0 or self.seconds_left <= 0:
            self.try_to_save()
        if time.monotonic() > self._swept + SWEEP_SECONDS:
            self.sweep()

    def finish(self, *, solve: bool) -> None:
        """Make the last checkpoint, or raise `ModelFileError`.

        With `solve`, a model that is slow to solve is saved with its predictor.
        """
        has_changed = self._model.position != self.first_position
        if self.has_unsaved or (solve and has_changed and self._model.recipe.slow_to_solve):
            self.save(solve=solve)
        self.sweep()
