"""The core of the pipe and the server: it pairs labels with answers, learns, measures and saves.

A change is made to the model and logged in the store as one step, which either can undo by failing.
The model file names the last change that it holds, so after a crash the rest are made again.
"""

import logging
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError, DataWarning, ModelFileError, OvigError
from ovig.model.model import Model
from ovig.model.row_by_row import Place, Row, RowByRow, this_row
from ovig.serving.changes import Change, Outcome
from ovig.serving.checkpoints import Checkpoints
from ovig.serving.erasing import check_ids, is_class, learned_among, record_keys
from ovig.serving.measures import Grade, Measures
from ovig.serving.records import Answer, Answered, Notation, Record, fills
from ovig.serving.store import Binding, Known, Store, StoreError
from ovig.storage.drafts import Location
from ovig.storage.model_file import file_checksum, save_model, store_path
from ovig.tables.cell_text import name_key
from ovig.tables.labels import Label, label_key, match_labels
from ovig.tables.raw import coded
from ovig.wording import counted, listed, shown

SWEEP_SECONDS = 1.0

Reply = Callable[[dict[str, Any]], None]
"""Is given a change's counts inside the store's transaction, so that it can keep a receipt."""


@dataclass(frozen=True)
class Policy:
    """What the user has asked of a pipe or a server."""

    window: int
    checkpoint_rows: int
    checkpoint_seconds: float
    pending_seconds: float
    classes: Sequence[str] = ()
    """If there are any, no other label may become a class."""
    ids: bool = False
    """Whether rows with an ID wait for their labels."""
    durable: bool = False
    """Whether all changes are logged and flushed. A pipe logs only the rows with an ID: the others
    would count twice when its input is replayed."""
    read_only: bool = False


class Service:
    """Unless it is read-only, the caller holds the file's lock. Any thread may use it."""

    def __init__(self, model: Model, path: Location, policy: Policy) -> None:
        self.model, self.path, self.policy = model, path, policy
        self.measures = {name: Measures(policy.window) for name in ("served", "tested")}
        """Of the answers that were given, and of rows that were only tested as they came."""
        self.checkpoints = Checkpoints(self.save, policy.checkpoint_rows, policy.checkpoint_seconds)
        self.previous: Label | None = None
        self.store: Store | None = None
        self._allowed = {label_key(str(name)) for name in (*policy.classes, *model.labels)}
        self.answered = Answered()
        self.saving, self._swept = threading.RLock(), 0.0
        """Held while the file is written. Whoever needs the model's lock too takes this first."""
        self.erased_at = 0
        """The number of the last change that took rows out of the model."""
        self._erasure_unsaved = self._erasure_in_log = False
        self._checksum = ""
        """That of the model's file as it is now."""
        self._first = self._saved = model.position
        self._notation: Notation | None = None
        """The last whose conventions the model has taken note of."""
        if not policy.read_only and (policy.ids or policy.durable):
            self._open_store()

    def _open_store(self) -> None:
        path = store_path(self.path)
        if not Path(self.path).exists():
            if path.exists():
                raise ModelFileError(
                    f"{self.path} is gone, but {path.name} still has its waiting rows and IDs: "
                    "put the model back, or delete that file too"
                )
            save_model(self.model, self.path)
        self.store = store = Store(path, self.policy.pending_seconds)
        # A warning may quote a cell, and has been given to whoever sent that.
        with store.transaction(), warnings.catch_warnings(action="ignore", category=DataWarning):
            store.upgrade()
            binding, changes = store.binding(), [*store.changes()]
            self._checksum = file_checksum(self.path)
            is_ours = binding is not None and self._checksum in binding.checksums
            if changes and not is_ours and (binding or changes[0][0] > self._first.changes + 1):
                raise self._another_model()
            self.previous, measures = store.measures() or (None, {})
            for name, fields in measures.items():
                self.measures[name].restore(fields)
            rows = sum(self._redo(number, Change(*change)) for number, change in changes)
            self._catch_up(binding or Binding([], 0, 0), is_ours=is_ours)
        if rows:
            told = f"{counted(rows, 'row')} since the last checkpoint"
            logging.getLogger("ovig").info("recovered %s from %s", told, path.name)
        self.checkpoints.save_if_due(now=self.checkpoints.unsaved or not is_ours)
        self.sweep()

    def _another_model(self) -> ModelFileError:
        name = store_path(self.path).name
        return ModelFileError(
            f"{name} has changes to another model than {self.path}: put that model back, or "
            f"delete {name} and {name}-wal, which loses those changes and the waiting rows"
        )

    def _catch_up(self, binding: Binding, *, is_ours: bool) -> None:
        """Follow any erasure that was made while no server ran, and bind the store to the file.

        `is_ours` says that the model file is one which a server with this store has saved.
        """
        assert self.store is not None
        model, ledger = self.model, self.model.ledger
        named = self.store.labels().union(*(it.labels() for it in self.measures.values()))
        lost_class = not all(is_class(model, it) for it in named if it is not None)
        if lost_class or ledger.erased != binding.erased or self._first.changes < binding.changes:
            # If another program changed the file, any ID whose row it does not list may be that of
            # an erased row. An erasure in the server's own log has already removed its IDs.
            self._scrub(np.zeros(0, np.int64) if is_ours else self.store.keys())
            self._forget_answers()
            self.checkpoints.count(0)
        self.store.bind(binding._replace(checksums=[self._checksum]))
        if not model.position.changes:
            # Numbering a change makes the file differ from one learned afresh from the same rows.
            model.position = self._first = model.position._replace(changes=1)

    def _redo(self, number: int, change: Change) -> int:
        """Gives the rows that the model lacked. A crash can leave the measures further behind."""
        model, notation = self.model, Notation.from_json(change.notation)
        if lacking := number > model.position.changes:
            rows = notation.rows(model)
            try:
                if change.unlearn:
                    table = rows.table(change.xs, this_row, learning=True)
                    model.unlearn(table, coded(change.labels))
                else:
                    self._learn(rows, notation, change.xs, change.labels)
            except OvigError as error:
                raise self._another_model() from error
            model.position = model.position._replace(changes=number)
        for name, measures in self.measures.items():
            measures.add(getattr(change, name), change.time)
        if change.unlearn:
            self._forget_answers()
        elif change.labels:
            self.previous = match_labels(model.labels, change.labels[-1:])[0]
        self.checkpoints.count(len(change.xs))
        return len(change.xs) * lacking

    def transaction(self) -> AbstractContextManager[None]:
        """The store's, if there is a store."""
        return self.store.transaction() if self.store else nullcontext()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """All that the block does to the model stands, or none of it."""
        with self.model.lock:
            go_back, previous = self.model.bookmark(), self.previous
            try:
                yield
            except BaseException:
                go_back()
                self.previous, self._notation = previous, None
                raise

    def served(
        self, records: Sequence[Record], answers: Sequence[Answer], by: Model | None = None
    ) -> None:
        """Keep the answers to rows that have no label yet, as given `by` a model that may lag."""
        with self.transaction() if any(it.id for it in records) else nullcontext():
            answers = answers if by is None else self.fit_to_keep(answers, by)
            for record, answer in zip(records, answers, strict=True):
                if record.id is not None and self.store:
                    if self.pared(record).x:
                        self.store.wait(record.id, record.x, answer)
                elif record.fingerprint is not None:
                    self.answered.keep(record.fingerprint, answer)

    def fit_to_keep(self, answers: Sequence[Answer], by: Model) -> Sequence[Answer]:
        """Return the answers, without probabilities if their model still held erased rows."""
        if by.position.changes >= self.erased_at:
            return answers
        return [it.bare(self.model.labels) for it in answers]

    def pared(self, record: Record) -> Record:
        """Without its cells, if it only points to an earlier row, which it must not replace.

        So does a line of gaps, or a label with notes of its own, such as who gave it and when.
        """
        if self.store is None or record.id is None:
            return record
        if fills(record.x, self.model.schema.name_keys):
            return record
        known = self.store.find(record.id)
        if known and (known.label or known.x) and not fills(record.x, {*map(name_key, known.x)}):
            return record._replace(x={})
        return record

    def _check_label(self, label: str | None, place: str) -> str:
        if label is None:
            raise DataError(f"{place}: the label is missing")
        if self.policy.classes and label_key(label) not in self._allowed:
            allowed = listed(self.policy.classes)
            raise DataError(f"{place}: {shown(label)} is not among the allowed classes, {allowed}")
        if (labels := self.model.labels) and not isinstance(labels[0], str):
            try:
                match_labels(labels, [label])
            except DataError as error:
                raise DataError(f"{place}: {error}") from None
        return label

    def learn(
        self,
        rows: RowByRow,
        notation: Notation,
        records: Sequence[Record],
        fresh: Sequence[Answer],
        place: Place = this_row,
        reply: Reply = lambda _: None,
    ) -> Outcome:
        """Learn each row once: all of them, or none if one is bad.

        A row that was not served before is graded by its `fresh` answer, if there are any.
        """
        with self.model.lock:
            outcome, chosen = self._paired(records, notation.conventions.target, place)
            xs, labels = [r.x for r in chosen], [str(r.label) for r in chosen]
            grades: dict[str, list[Grade]] = {"served": [], "tested": []}
            with self._changing():
                self._learn(rows, notation, xs, labels, lambda t: place([*outcome.answers][t]))
                for (at, served), label in zip(outcome.answers.items(), labels, strict=True):
                    self.previous = rows.class_of(label)
                    # A pipe serves the fresh answer too. A server only tests the row with it.
                    name = "tested" if self.policy.durable and not served else "served"
                    if answer := served or (fresh and fresh[at]):
                        grades[name].append(grade(answer, self.previous))
                named = [r for r in chosen if r.id is not None]
                if self.store and (named or self.policy.durable):
                    keys = record_keys(rows, named, place).tolist() if named else []
                    ids = [(str(r.id), str(r.label), k) for r, k in zip(named, keys, strict=True)]
                    with self._logged(Change(False, notation, time.time(), xs, labels, **grades)):
                        self.store.labelled(ids)
                        reply(outcome.counts())
            for name, each in grades.items():
                self.measures[name].add(each)
            for record in chosen:
                self.answered.take(record.fingerprint)
        return outcome

    def _paired(
        self, records: Sequence[Record], target: str | None, place: Place
    ) -> tuple[Outcome, list[Record]]:
        """The records that are to be learned, with the rows that waited for them."""
        outcome, chosen, seen = Outcome(), [], dict[str, Known]()
        equals = Counter[int | None]()
        for at, record in enumerate(records):
            label, known = self._check_label(record.label, place(at)), None
            if self.store and record.id is not None:
                known = seen.get(record.id) or self.store.find(record.id)
                if known is None and not record.x:
                    outcome.unknown.append(at)
                    continue
                if known and known.label is not None:
                    if label_key(known.label) == label_key(label):
                        outcome.repeated += 1
                    else:
                        outcome.conflicting.append(at)
                    continue
                seen[record.id] = Known(label, {}, None)
            if not (x := (self.pared(record).x or known.x) if known else record.x):
                raise DataError(f"{place(at)}: the row has no feature")
            chosen.append(record._replace(x={name: x[name] for name in x if name != target}))
            earlier = self.answered.peek(record.fingerprint, equals[record.fingerprint])
            equals[record.fingerprint] += 1
            outcome.answers[at] = known.answer if known else earlier
        return outcome, chosen

    def unlearn(
        self,
        notation: Notation,
        records: Sequence[Record],
        place: Place,
        reply: Reply,
    ) -> None:
        """Take labelled rows out of the model and its file, and erase what the store has of them.

        The caller holds `saving`. The new file is drafted before anything is logged, so a disk
        that has no room for it changes nothing.
        """
        assert self.store is not None
        store, model, rows = self.store, self.model, notation.rows(self.model)
        places = learned_among(store, records, place)
        chosen, counts = [records[at] for at in places], {"unlearned": len(places)}

        def forget() -> None:
            reply(counts | {"erased": sum(store.forget(r.id) for r in records if r.id is not None)})

        if not chosen:
            with store.transaction(sync=True):
                forget()
            self._erasure_in_log = True
            return

        def its_place(t: int) -> str:
            return place(places[t])

        xs, labels = [r.x for r in chosen], [str(r.label) for r in chosen]
        table = rows.read(xs, its_place, learning=True)
        keys = record_keys(rows, chosen, its_place)
        check_ids(store, model, chosen, keys, its_place)
        entry, logged = Change(True, notation, time.time(), xs, labels).to_json(), False

        def log() -> None:
            nonlocal logged
            with store.transaction(sync=True):
                store.log(model.position.changes, entry)
                forget()
                self._scrub(np.unique(keys))
                self.erased_at = model.position.changes
            logged = self._erasure_unsaved = self._erasure_in_log = True
            self._forget_answers()

        with self._changing():
            outcome = model.unlearn(table, coded(labels))
            found = {"unchecked": outcome.unchecked, "twins": outcome.twins}
            counts |= {name: round(rows) for name, rows in found.items() if rows}
            model.position = model.position._replace(changes=model.position.changes + 1)
            try:
                self.save(before_commit=log)
            except ModelFileError as error:
                if not logged:
                    raise StoreError(str(error)) from error.__cause__
                self.checkpoints.count(0)  # The erasure stands, and a checkpoint will save it.

    def _scrub(self, keys: Ints) -> None:
        """Delete from the store what tells of erased rows. They are among those with these keys."""
        assert self.store is not None
        model = self.model
        labels = [it for it in self.store.labels() if not is_class(model, it)]
        gone = keys[model.ledger.weights_of(keys) == 0]
        self.store.scrub(gone, labels, lambda answer: answer.bare(model.labels))

    def _forget_answers(self) -> None:
        """Forget past answers, and the measures made from them, after an erasure.

        Each answer came from a model that held the erased rows, or was given to one of them.
        """
        self.previous, self.answered = None, Answered()
        for measures in self.measures.values():
            measures.forget()

    @property
    def erasure_on_disk(self) -> bool:
        """Whether rows that have been erased can still be read from the model's or store's file."""
        return self._erasure_unsaved or self._erasure_in_log

    def _learn(
        self,
        rows: RowByRow,
        notation: Notation,
        xs: Sequence[Row],
        labels: Sequence[str],
        place: Place = this_row,
    ) -> None:
        if xs:
            rows.learn_many(xs, labels, place, as_table=notation != self._notation)
            self._notation = notation

    @contextmanager
    def _logged(self, change: Change) -> Iterator[None]:
        """A transaction that logs the change. Rows that are to wait are held up by it."""
        assert self.store is not None
        entry, number = change.to_json(), self.model.position.changes + 1
        with self.store.transaction(sync=self.policy.durable):
            if change.xs:
                self.store.log(number, entry)
                self.model.position = self.model.position._replace(changes=number)
                self.checkpoints.count(len(change.xs) * self.policy.durable)
            yield

    def save(self, *, solve: bool = False, before_commit: Callable[[], None] | None = None) -> None:
        """Write the model file, and drop from the log what it then holds. Learning may go on.

        `before_commit` is called once the file is drafted, by a caller who holds the model's lock.
        """
        with self.saving:
            with self.model.lock:
                model, measures = self.model.snapshot(), self._measures()
            binding = Binding([], model.position.changes, model.ledger.erased)

            def expect(draft: Path) -> None:
                """Let the store know the new file too, since a crash may leave either."""
                nonlocal measures
                if self.store:
                    binding.checksums.append(file_checksum(draft))
                    with self.store.transaction(sync=True):
                        old = self.store.binding() or Binding([], 0, 0)
                        self.store.bind(
                            old._replace(checksums=[self._checksum, *binding.checksums])
                        )
                if before_commit:
                    before_commit()
                    measures = self._measures()

            try:
                save_model(model, self.path, solve=solve, before_commit=expect)
            except ModelFileError as error:
                if self.policy.durable:
                    raise
                unsaved = f"the rows after {self._saved.rows:,} are not saved"
                raise ModelFileError(f"{error}; {unsaved}") from error
            self._saved = model.position
            if self.store:
                self._checksum = binding.checksums[0]
                self.store.checkpointed(binding, measures)
            self._erasure_unsaved = False

    def _measures(self) -> Any:
        return self.previous, {name: it.to_json() for name, it in self.measures.items()}

    def keep_house(self) -> None:
        """Save and sweep, where that is due."""
        self.checkpoints.save_if_due()
        if time.monotonic() > self._swept + SWEEP_SECONDS:
            self.sweep()

    def sweep(self) -> None:
        """Expire and erase what is due. Where the disk allows neither, the next call will."""
        self._swept = time.monotonic()
        try:
            if self.store:
                # An erasure between these two steps would be reported as gone from the disk.
                with self.saving:
                    self.store.sweep()
                    self._erasure_in_log &= self.store.has_traces or self._erasure_unsaved
        except ModelFileError:
            self.checkpoints.count(0)

    def finish(self, *, solve: bool = False) -> None:
        """The last checkpoint. A model that is slow to solve is saved with its trees if `solve`."""
        slow = self.model.recipe.slow_to_solve and self.model.position != self._first
        if self.checkpoints.unsaved or (solve and slow):
            self.save(solve=solve)
        self.sweep()

    def close(self) -> None:
        if self.store:
            self.store.close()


def grade(answer: Answer, label: Label) -> Grade:
    return label, answer.prediction, answer.previous, answer.log_probability(label)
