"""The core of the pipe and the server: it keeps answers, and learns and grades labelled rows.

A change is made to the model and logged in the store as one step, which either can undo by failing.
The model file names the last change that it holds, so after a crash the rest are made again.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

from ovig.errors import DataError
from ovig.model.model import Model
from ovig.model.row_by_row import Place, RowByRow, this_row
from ovig.serving.changes import Change
from ovig.serving.checkpoints import Checkpoints
from ovig.serving.measures import Grade, Scoreboard, grade
from ovig.serving.pairing import Pairing, is_reference, pair, record_keys
from ovig.serving.policy import Policy
from ovig.serving.records import Answer, Features, Json, Notation, Record
from ovig.serving.store import Store
from ovig.storage.drafts import Location
from ovig.tables.labels import label_key
from ovig.wording import listed, shown

OnCommit: TypeAlias = Callable[[Json], None]
"""Is given a change's counts inside the store's transaction, so that it can store the reply too."""


class Service:
    """A live model with its store, scoreboard and checkpoints. `recovery.open_service` makes one.

    Any thread may use it. Unless it is read-only, the caller holds the lock on the model's file.
    """

    def __init__(self, model: Model, path: Location, policy: Policy, store: Store | None) -> None:
        self.model, self.path, self.policy, self.store = model, path, policy, store
        self.board = Scoreboard(policy.window)
        self.checkpoints = Checkpoints(model, path, policy, store, self.board)
        self.erased_at = 0
        """The number of the last change that took rows out of the model."""
        self._allowed = {label_key(str(name)) for name in (*policy.classes, *model.labels)}
        self._noted: Notation | None = None
        """The last notation whose conventions the model has taken note of."""

    def transaction(self) -> AbstractContextManager[None]:
        """Return a transaction of the store, or a context that does nothing if there is none."""
        return self.store.transaction() if self.store else nullcontext()

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Lock the model, and undo whatever the block did to it if the block raises."""
        with self.model.lock:
            go_back, previous = self.model.savepoint(), self.board.previous
            try:
                yield
            except BaseException:
                go_back()
                self.board.previous, self._noted = previous, None
                raise

    def keep_answers(
        self, records: Sequence[Record], answers: Sequence[Answer], by: Model | None = None
    ) -> None:
        """Keep the answers to unlabelled rows, so that they can be graded when the labels come.

        `by` is the model that gave the answers, if that is a copy which may lag behind.
        """
        with self.transaction() if any(record.id for record in records) else nullcontext():
            answers = answers if by is None else self.safe_to_keep(answers, by)
            for record, answer in zip(records, answers, strict=True):
                if record.id is not None and self.store:
                    if record.x and not is_reference(record, self.model.schema, self.store):
                        self.store.keep_waiting(record.id, record.x, answer)
                elif record.fingerprint is not None:
                    self.board.recent_answers.keep(record.fingerprint, answer)

    def safe_to_keep(self, answers: Sequence[Answer], by: Model) -> Sequence[Answer]:
        """Return answers that may be stored, given the copy of the model `by` which they were made.

        If that copy is older than the latest erasure, they are reduced by `Answer.after_erasure`.
        Otherwise they are returned as they are.
        """
        if by.position.changes >= self.erased_at:
            return answers
        return [answer.after_erasure(self.model.labels) for answer in answers]

    def learn(
        self,
        rows: RowByRow,
        notation: Notation,
        records: Sequence[Record],
        fresh: Sequence[Answer],
        place: Place = this_row,
        on_commit: OnCommit = lambda _: None,
        *,
        trial: bool = False,
    ) -> Pairing:
        """Learn labelled records, each ID only once, and return what became of each.

        `rows` converts the records, whose cells are written in `notation`. Each is graded by the
        answer that it was served earlier, or else by its entry in `fresh`, which is empty or has an
        answer made just now for each record. `place` names a record by its index, for errors.
        `on_commit` is given the counts inside the store's transaction, if there is one. The rows of
        a `trial` are learned like any others, but leave the scoreboard as it was.

        If a record is bad or the change cannot be logged, the error is raised and nothing changes.
        """
        model, board = self.model, self.board
        with model.lock:
            for at, record in enumerate(records):
                self._check_label(record.label, place(at))
            target = notation.conventions.target
            pairing = pair(records, model.schema, self.store, board.recent_answers, target, place)
            indices, chosen = [*pairing.to_learn], [*pairing.to_learn.values()]
            xs, labels = [record.x for record in chosen], [str(record.label) for record in chosen]
            with self.all_or_nothing():
                self.teach(rows, notation, xs, labels, lambda t: place(indices[t]))
                grades = self._grade(rows, Pairing() if trial else pairing, fresh)
                served, tested = grades["served"], grades["tested"]
                change = Change(False, notation, time.time(), xs, labels, served, tested, trial)
                self._commit(rows, change, pairing, on_commit)
            for name, measures in board.measures.items():
                measures.add(grades[name])
            for record in () if trial else chosen:
                board.recent_answers.take(record.fingerprint)
        return pairing

    def teach(
        self,
        rows: RowByRow,
        notation: Notation,
        xs: Sequence[Features],
        labels: Sequence[str],
        place: Place = this_row,
    ) -> None:
        """Give rows to the model, without pairing, grading or logging them.

        `rows` converts the features `xs`, whose cells are written in `notation`, and learns them.
        `place` puts a row's index into words for errors.
        """
        if xs:
            rows.learn_many(xs, labels, place, as_table=notation != self._noted)
            self._noted = notation

    def _commit(self, rows: RowByRow, change: Change, pairing: Pairing, then: OnCommit) -> None:
        """Log a change, mark its IDs as labelled, and call `then`, all in one transaction."""
        store, durable = self.store, self.policy.durable
        with_ids = [record for record in pairing.to_learn.values() if record.id is not None]
        if store is None or not (with_ids or durable):
            return
        # Predictions with an ID wait for the transaction, so the slow work comes before it.
        keys = record_keys(rows, with_ids, this_row).tolist() if with_ids else []
        ids = [(str(row.id), str(row.label), key) for row, key in zip(with_ids, keys, strict=True)]
        entry = change.to_json()
        with store.transaction(sync=durable):
            if change.xs:
                store.log.append(self.number_change(), entry)
                # A pipe counts its own lines towards a checkpoint, whether they are learned or not.
                self.checkpoints.note_unsaved(len(change.xs) if durable else 0)
            store.mark_labelled(ids)
            then(pairing.counts())

    def number_change(self) -> int:
        """Advance the model's position by one change, and return that change's number."""
        position = self.model.position
        self.model.position = position._replace(changes=position.changes + 1)
        return position.changes + 1

    def _check_label(self, label: str | None, place: str) -> None:
        """Refuse a label that is missing, not allowed, or text where the classes are numbers."""
        if label is None:
            raise DataError(f"{place}: the label is missing")
        if self.policy.classes and label_key(label) not in self._allowed:
            allowed = listed(self.policy.classes)
            raise DataError(f"{place}: {shown(label)} is not among the allowed classes, {allowed}")
        classes, is_closed = self.model.labels, self.model.schema.conventions.is_closed
        if is_closed or (classes and not isinstance(classes[0], str)):
            try:
                (known,) = self.model.match_labels([label])
            except DataError as error:
                raise error.at(place) from None
            if is_closed and known not in classes:
                cause = f"{shown(label)} is none of the plan's classes, {listed(classes)}"
                raise DataError(cause).at(place)

    def _grade(
        self, rows: RowByRow, pairing: Pairing, fresh: Sequence[Answer]
    ) -> dict[str, list[Grade]]:
        """Return the grades of rows just learned, by kind of measure, and note the latest label."""
        grades: dict[str, list[Grade]] = {name: [] for name in self.board.measures}
        for at, served in pairing.served.items():
            self.board.previous = label = rows.class_of(pairing.to_learn[at].label)
            if served:
                grades["served"].append(grade(served, label))
            elif fresh:
                # A pipe serves the fresh answer too. A server only tests the row with it.
                name = "tested" if self.policy.durable else "served"
                grades[name].append(grade(fresh[at], label))
        return grades
