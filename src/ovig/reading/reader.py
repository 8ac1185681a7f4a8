"""A file as batches of rows."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovig.arrays import Flags, Matrix
from ovig.errors import DataError, DataWarning
from ovig.reading.batch import Batch, join
from ovig.reading.cells import counted, label, listed, shown
from ovig.reading.conventions import Conventions
from ovig.reading.converter import Converter, Fault, Faults, recode
from ovig.reading.formats.base import BLANK, Block, Cells
from ovig.reading.formats.detect import open_format
from ovig.reading.labels import LabelWatch
from ovig.reading.options import Options, Precedent
from ovig.reading.roles import Roles
from ovig.reading.streams import PathOrStream, Stream
from ovig.tables.columns import Columns
from ovig.tables.table import GAP, Coded, Table


@dataclass(frozen=True)
class _Place:
    """Words a row's origin. A class rather than a closure, so that tables can be pickled."""

    file: str
    unit: str

    def __call__(self, origin: int) -> str:
        return f"{self.file}, {self.unit} {origin}"


class Reader:
    """The rows of one file, a batch at a time. Made by `ovig.read`.

    A file on disk can be iterated again; a pipe cannot.
    """

    def __init__(self, source: PathOrStream, options: Options, precedent: Precedent) -> None:
        self.options = options
        self._stream = Stream(source)
        self._file = open_format(self._stream, options, precedent)
        self._roles = Roles(self._file)
        self._conventions = Conventions(self._file, self._roles)
        self._converter = Converter(self._file, self._roles, self._conventions)
        self._place = _Place(self.name, self._file.place)
        self._stream.bytes_read = 0
        self.columns = Columns()
        """The features whose kind is known, in the batches so far."""
        self.order: Sequence[str] = tuple(self._roles.features.values())
        """Every feature's name, in the file's order."""
        self.rows = self.unlabelled = self.skipped = 0
        """How many rows have been given, left out for want of a label, and skipped for a fault."""

    @property
    def name(self) -> str:
        return self._stream.name

    @property
    def target(self) -> str | None:
        """The name of the target column, if the file has one."""
        target = self._roles.target
        return None if target is None else self._roles.title(target)

    @property
    def kept(self) -> list[str]:
        """The names of the columns asked for with `keep`."""
        return [self._roles.title(name) for name in self._roles.kept]

    @property
    def size(self) -> int | None:
        """The file's size in bytes as it is stored, or None for a pipe."""
        return self._stream.size

    @property
    def bytes_read(self) -> int:
        return self._stream.bytes_read

    @property
    def row_groups(self) -> int:
        """How many parts of the file `row_groups` can choose from: 0 unless it is Parquet."""
        return self._file.row_groups

    @property
    def source(self) -> dict[str, Any]:
        """What a model should keep, as JSON, so that later files are read as this one was."""
        file, roles = self._file, self._roles
        earlier = file.precedent.source
        ignored = [*earlier.get("ignored", ()), *map(roles.title, roles.ignored)]
        first = {
            "target": self.target,
            "header": file.named,
            "layout": [] if file.sparse else [roles.title(name) for name in file.names],
            "delimiter": file.delimiter,
            "encoding": self.options.encoding,
        }
        return {**first, **earlier, "ignored": sorted(set(ignored)), **self._conventions.memory()}

    def summary(self) -> str:
        """What has been understood so far, in a line."""
        file, roles, spellings = self._file, self._roles, self._conventions.spellings
        form = [file.title]
        form += [] if file.named or file.title == "npy" else ["no header"]
        form += [] if file.encoding in (None, "utf-8") else [str(file.encoding)]
        form += ["decimal commas"] if self._conventions.memory()["decimal"] == "," else []
        kinds: dict[str, list[str]] = {"date": [], "string": [], "empty": []}
        for name, title in roles.features.items():
            kind = spellings[name].kind if name in spellings else "empty"
            if kind in kinds and not (kind == "empty" and file.sparse):
                kinds[kind].append(title)
        numbers = len(self.columns.numbers) - len(kinds["date"])
        features = [counted(numbers, "number column")] if numbers else []
        features += [
            f"{counted(len(names), f'{kind} column')} ({listed(names, 4)})"
            for kind, names in kinds.items()
            if names
        ]
        parts = [", ".join(form + file.notes)]
        parts += [f"target {shown(self.target)}"] if self.target and self.options.labelled else []
        parts.append(", ".join(features) or "no features")
        parts += [f"ignored {listed([*map(roles.title, roles.ignored)])}"] if roles.ignored else []
        parts += [f"not in the model: {listed(roles.unknown)}"] if roles.unknown else []
        return f"{self.name}: " + "; ".join(parts)

    def whole(self) -> Batch:
        """Every row in one batch, for a file that fits in memory."""
        batches = list(self)
        if not batches:
            raise DataError(f"{self.name} has no {'labelled ' * self.options.labelled}rows")
        return join(batches)

    def __iter__(self) -> Iterator[Batch]:
        self.rows = self.unlabelled = self.skipped = 0
        self._first_fault = ""
        self._passed_over: dict[str, tuple[int, int]] = {}
        self._watch = LabelWatch(f"{self.name}, column {shown(self.target or '')}")
        if not self._file.open_ended:
            self._warn_of_absent_columns()
        for block in self._file.blocks(self._conventions):
            self._note_passed_over(block)
            if len(block.origins) and len((batch := self._batch(block)).table):
                self.rows += len(batch.table)
                yield batch
        self._stream.bytes_read = self.size or self.bytes_read
        if self._file.open_ended:
            self._warn_of_absent_columns()
        self._warn_of_rows_left_out()

    def _batch(self, block: Block) -> Batch:
        roles = self._roles
        roles.admit(block.columns)
        labels = None
        if self.options.labelled:
            raw = block.columns[str(roles.target)]
            labels = recode(raw, label)
            usable = labels.codes != GAP
            usable[list(block.faults)] = True
            if not usable.all():  # Before their cells are judged: a footnote is no stray text.
                self.unlabelled += int(np.count_nonzero(~usable))
                block, labels = block.take(usable), labels[np.flatnonzero(usable)]
            self._watch.see(raw, labels)
        faults: Faults = {row: Fault(f": {fault}") for row, fault in block.faults.items()}
        table = self._table(block, self._converter.convert(block.columns, faults))
        kept = {roles.title(name): recode(block.columns[name], str) for name in roles.kept}
        unreadable = self._skip(faults, table)
        if labels is None:
            return Batch(table, None, self.target, kept, unreadable)
        if faults:
            rows = np.flatnonzero(~unreadable)
            table, labels = table[rows], labels[rows]
            kept = {name: column[rows] for name, column in kept.items()}
        return Batch(table, labels.compact(), self.target, kept)

    def _table(self, block: Block, features: dict[str, Cells]) -> Table:
        titles = self._roles.features
        strings = {titles[n]: cells for n, cells in features.items() if isinstance(cells, Coded)}
        dense = {titles[n]: cells for n, cells in features.items() if not isinstance(cells, Coded)}
        names: Sequence[str] = tuple(dense)
        numbers: Matrix = np.empty((len(block.origins), len(dense)))
        for position, column in enumerate(dense.values()):
            numbers[:, position] = column
        if self._file.all_sparse:
            numbers, names = block.sparse, block.sparse_names
            self.order = names
        elif block.sparse is not None:
            from scipy import sparse

            numbers = sparse.hstack([block.sparse, sparse.csr_array(numbers)], format="csr")
            names = (*(titles[name] for name in block.sparse_names), *names)
        elif len(titles) != len(self.order):
            self.order = tuple(titles.values())
        columns = Columns(names, tuple(strings), block.sparse is not None)
        if columns != self.columns:  # The same object keeps its hashed names from block to block.
            self.columns = columns
        values = tuple(strings.values())
        source = self.source if self.options.labelled else None
        return Table(self.columns, numbers, values, self.order, block.origins, self._place, source)

    def _skip(self, faults: Faults, table: Table) -> Flags:
        """Which rows have a fault, if they may be skipped."""
        for row, fault in sorted(faults.items()):
            told = table.place(row) + fault.cause
            if not fault.skippable:
                raise DataError(told)
            if self.options.on_error == "stop":
                remedies = ", or ".join([*fault.remedies, "--on-error skip to go on without it"])
                raise DataError(f"{told}; pass {remedies}")
            self._first_fault = self._first_fault or told
        self.skipped += len(faults)
        unreadable = np.zeros(len(table), bool)
        unreadable[list(faults)] = True
        return unreadable

    def _note_passed_over(self, block: Block) -> None:
        last = block.origins[-1] if len(block.origins) else 0
        for origin, what in block.passed_over.items():
            # A blank row matters only where it would shift the predictions below it.
            if what != BLANK or (not self.options.labelled and origin < last):
                first, count = self._passed_over.get(what, (origin, 0))
                self._passed_over[what] = first, count + 1

    def _warn_of_absent_columns(self) -> None:
        if absent := self._roles.absent():
            if not self._roles.features:
                raise DataError(f"{self.name} has none of the model's columns: {listed(absent)}")
            _warn(f"{self.name} lacks the model's {listed(absent)}, which will count as gaps")

    def _warn_of_rows_left_out(self) -> None:
        for what, (first, count) in self._passed_over.items():
            more = f", and {count - 1:,} more like it" if count > 1 else ""
            _warn(f"{self._place(first)}: passed over {what}{more}")
        if self.unlabelled:
            rows, target = counted(self.unlabelled, "row"), shown(self.target or "")
            _warn(f"{self.name}: left out {rows} with no label in {target}")
        if self.skipped:
            _warn(f"skipped {counted(self.skipped, 'row')}; the first was {self._first_fault}")


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)
