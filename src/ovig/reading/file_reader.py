"""One file, or one query, as batches of rows."""

import json
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from ovig.arrays import Flags
from ovig.errors import DataError, DataWarning
from ovig.reading.batch import Batch
from ovig.reading.formats.detect import open_format
from ovig.reading.formats.table_file import BLANK, WHOLE, Block, Share
from ovig.reading.left_out import LeftOut, Place
from ovig.reading.options import Options
from ovig.reading.paths import DataFile
from ovig.reading.request import ColumnRequest
from ovig.reading.roles import Roles
from ovig.reading.target_column import LabelWatch
from ovig.tables.cell_text import clean, label, name_key, text_of
from ovig.tables.columns import Columns
from ovig.tables.conventions import Conventions
from ovig.tables.converter import Fault, Faults
from ovig.tables.raw import Cells, recode
from ovig.tables.schema import Schema
from ovig.tables.table import GAP, Coded, Table
from ovig.tables.types import STRING
from ovig.wording import counted, listed, shown


class FileReader:
    """The rows of one file, or of a `share` of it. `Reader` documents their common names."""

    def __init__(
        self, file: DataFile, options: Options, schema: Schema, share: Share = WHOLE
    ) -> None:
        self.options = options
        self._file = open_format(file.source, options, schema)
        self._stream = self._file.stream
        self.row_groups, self.most_shares = self._file.row_groups, max(1, self._file.most_shares)
        self._keys = self._keys_to_read(file)
        self._partition = sorted(
            it for it in file.keys.items() if it[0] in {*file.own, *self._keys}
        )
        self._file.declared |= dict.fromkeys(file.strings & self._keys.keys(), STRING)
        self._roles = Roles(self._file, list(self._keys))
        self._request = ColumnRequest(self._file, self._roles, share)
        self._converter = self._request.converter
        self._place = Place(self.name, self._file.place)
        self._stream.bytes_read = 0
        self.columns = Columns()
        self.order: Sequence[str] = tuple(self._roles.features.values())
        self.rows = 0
        self.reported: set[str] = set()
        """Absent columns that have had their warning. The files of one table share the set."""
        self.left_out = LeftOut(self._place, self.target or "")

    def _keys_to_read(self, file: DataFile) -> dict[str, str]:
        """The partition keys that become columns. The file's own column of that name wins."""
        if not file.keys:
            return {}
        options, schema, sparse = self.options, self._file.schema, self._file.all_sparse
        named = [options.target, schema.conventions.target, *options.keep]
        if not sparse:
            named += [*options.categorical, *options.ignore, *schema.conventions.ignored]
            named += [*schema.order, *file.offered]
        wanted = {name_key(it) for name in named for it in (str(name), *str(name).split(","))}
        inside = {*map(name_key, self._file.names)}
        keys = {key: value for key, value in file.keys.items() if name_key(key) not in inside}
        for key in keys:
            if key in file.own and name_key(key) not in wanted and options.labelled:
                # The same words for every file, so that they are shown once.
                why = "the model does without it" if schema.order else "it is not read"
                message = f"{shown(key)} is only in the names of folders, and {why}"
                warnings.warn(message, DataWarning, stacklevel=1)
        return {key: value for key, value in keys.items() if name_key(key) in wanted}

    @property
    def name(self) -> str:
        return self._stream.name

    @property
    def target(self) -> str | None:
        target = self._roles.target
        return None if target is None else self._roles.title(target)

    @property
    def kept(self) -> list[str]:
        return [self._roles.title(name) for name in self._roles.kept]

    @property
    def kept_types(self) -> list[Any]:
        return [self._file.arrow_types.get(name) for name in self._roles.kept]

    @property
    def size(self) -> int | None:
        return self._stream.size

    @property
    def counts(self) -> Counter[str]:
        """So far: the rows given, left out for want of a label and skipped, and the bytes read."""
        left_out, read = self.left_out, self._stream.bytes_read
        return Counter(
            rows=self.rows, unlabelled=left_out.unlabelled, skipped=left_out.skipped, bytes=read
        )

    def place(self) -> str:
        """A hash of the partition keys and the sheet, or "" if the file has neither."""
        where = [*self._partition, *filter(None, [self._file.sheet])]
        return xxhash.xxh3_64_hexdigest(json.dumps(where).encode()) if where else ""

    def digest(self) -> str:
        """A hash of the unpacked bytes, partition and sheet. It uses up an unread pipe."""
        digest = self._file.digest()
        if not self._partition:
            return digest
        return xxhash.xxh3_64_hexdigest(json.dumps([digest, self._partition]).encode())

    @property
    def schema(self) -> Schema:
        file, roles = self._file, self._roles
        own = Conventions(
            ignored=tuple(map(roles.title, roles.ignored)),
            target=self.target,
            header=file.named,
            layout=() if file.sparse else tuple(map(roles.title, file.names)),
            delimiter=file.delimiter,
            encoding=self.options.encoding,
            guessed_encoding=file.guessed_encoding,
        )
        return Schema(self.columns, self.order, [], self._converter.conventions().joined(own))

    def summary(self) -> str:
        file, roles, types = self._file, self._roles, self._converter.types
        form = [file.title]
        form += [] if file.named or file.title == "npy" else ["no header"]
        form += [] if file.encoding in (None, "utf-8") else [str(file.encoding)]
        form += ["decimal commas"] if self._converter.conventions().decimal == "," else []
        kinds: dict[str, list[str]] = {"date": [], "string": [], "empty": []}
        for title in roles.features.values():
            kind = types[title].kind if title in types else "empty"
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

    def __iter__(self) -> Iterator[Batch]:
        yield from self.batches()
        self.left_out.warn()

    def batches(self) -> Iterator[Batch]:
        """As iterating, but what is `left_out` is for the caller to report."""
        self.rows, self.left_out = 0, LeftOut(self._place, self.target or "")
        self._watch = LabelWatch(f"{self.name}, column {shown(self.target or '')}")
        if not self._file.open_ended:
            self._warn_of_absent_columns()
        for block in self._file.blocks(self._request):
            if block.mine:
                self._note_passed_over(block)
            if len(block.origins) and (batch := self._batch(block)) and len(batch.table):
                self.rows += len(batch.table)
                yield batch
        self._stream.bytes_read = self.size or self._stream.bytes_read
        if self._file.open_ended:
            self._warn_of_absent_columns()

    def _batch(self, block: Block) -> Batch | None:
        """None for the rows of another share, which only settle the columns' types."""
        roles, mine = self._roles, block.mine
        for key, value in self._keys.items():
            cells = Coded(np.full(len(block.origins), 0 if value else GAP), [value])
            block.columns.setdefault(key, cells)
        roles.admit(block.columns)
        labels = None
        if self.options.labelled:
            raw = block.columns[str(roles.target)]
            declared = self._file.declared.get(str(roles.target)) == STRING
            labels = recode(raw, _declared_label if declared else label)
            usable = labels.codes != GAP
            usable[list(block.faults)] = True
            if not usable.all():  # Before their cells are judged: a footnote is no stray text.
                self.left_out.unlabelled += mine * int(np.count_nonzero(~usable))
                block, labels = block.take(usable), labels[np.flatnonzero(usable)]
            self._watch.see(raw, labels)
        faults: Faults = {
            row: Fault(fault if fault[0] == "," else f": {fault}")
            for row, fault in block.faults.items()
        }
        table = self._table(block, faults)
        if not mine:
            return None
        kept = {roles.title(name): recode(block.columns[name], text_of) for name in roles.kept}
        unreadable = self._skip(faults, block)
        if labels is None:
            return Batch(table, None, self.target, kept, unreadable)
        if faults:
            rows = np.flatnonzero(~unreadable)
            table, labels = table[rows], labels[rows]
            kept = {name: column[rows] for name, column in kept.items()}
        return Batch(table, labels.compact(), self.target, kept)

    def _table(self, block: Block, faults: Faults) -> Table:
        titles = self._roles.features
        features: dict[str, Cells] = {}
        for name in filter(block.columns.__contains__, titles):
            declared = self._request.declared(name)
            cells = self._converter.column(titles[name], block.columns[name], declared, faults)
            features |= {} if cells is None else {titles[name]: cells}
        plain = Table.of(len(block.origins), features, ())
        numbers, names = plain.numbers, plain.columns.numbers
        if self._file.all_sparse:
            numbers, names = block.sparse, block.sparse_names
            self.order = names
        elif block.sparse is not None:
            from scipy import sparse

            numbers = sparse.hstack([block.sparse, sparse.csr_array(numbers)], format="csr")
            names = (*(titles[name] for name in block.sparse_names), *names)
        elif len(titles) != len(self.order):
            self.order = tuple(titles.values())
        columns = Columns(names, plain.columns.strings, block.sparse is not None)
        if columns != self.columns:  # The same object keeps its hashed names from block to block.
            self.columns = columns
        where = self.order, block.origins, self._place, self.schema.conventions
        return Table(self.columns, numbers, plain.strings, *where)

    def _skip(self, faults: Faults, block: Block) -> Flags:
        """Which rows have a fault, if they may be skipped."""
        for row, fault in sorted(faults.items()):
            told = self._place(int(block.origins[row])) + fault.cause
            if not fault.skippable:
                raise DataError(told)
            if self.options.on_error == "stop":
                remedies = ", or ".join([*fault.remedies, "--on-error skip to go on without it"])
                raise DataError(f"{told}; pass {remedies}")
            self.left_out.skip(int(block.origins[row]), told)
        unreadable = np.zeros(len(block.origins), bool)
        unreadable[list(faults)] = True
        return unreadable

    def _note_passed_over(self, block: Block) -> None:
        last = block.origins[-1] if len(block.origins) else 0
        for origin, what in block.passed_over.items():
            # A blank row matters only where it would shift the predictions below it.
            if what != BLANK or (not self.options.labelled and origin < last):
                self.left_out.pass_over(what, origin)

    def _warn_of_absent_columns(self) -> None:
        if absent := self._roles.absent():
            if not self._roles.features:
                raise DataError(f"{self.name} has none of the model's columns: {listed(absent)}")
            if not self.reported.issuperset(absent):
                self.reported.update(absent)
                told = f"{self.name} lacks the model's {listed(absent)}, which will count as gaps"
                warnings.warn(told, DataWarning, stacklevel=3)


def _declared_label(cell: str | float) -> str | None:
    return clean(text_of(cell)) or None
