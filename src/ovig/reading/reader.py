"""The rows of a file, of many files or of a query, as batches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ovig.errors import DataError, SettingError
from ovig.reading.batch import Batch, join
from ovig.reading.file_reader import FileReader
from ovig.reading.options import Options
from ovig.reading.paths import DataFile, find_files
from ovig.reading.streams import PathOrStream, stored_size
from ovig.tables import alignment
from ovig.tables.columns import Columns
from ovig.tables.schema import Schema


class Reader:
    """The rows of one file after another, a batch at a time. Made by `ovig.read`.

    Each file is read by the columns and conventions of those before it. Files on disk and queries
    can be iterated again; a pipe cannot.
    """

    def __init__(self, sources: Sequence[PathOrStream], options: Options, like: Any) -> None:
        model = getattr(like, "_model", like)  # An estimator stands for the model inside it.
        self._given = Schema() if like is None else getattr(model, "schema", model)
        if not isinstance(self._given, Schema):
            raise SettingError(f"like must be a model or a reader, not {type(like).__name__}")
        if not sources:
            raise SettingError("there is no file to read")
        self.options = options
        if options.sql is None:
            self.files = find_files(sources, any_suffix=options.format is not None)
        else:
            self.files = [DataFile(source) for source in sources]
        # A partition key never becomes a column that the model could not have, or has done without.
        if self._given.order:
            self.files = [replace(it, offered=frozenset()) for it in self.files]
        elif getattr(getattr(model, "recipe", None), "numbers_only", False):
            self.files = [replace(it, offered=it.offered - it.strings) for it in self.files]
        self._first = self._file = FileReader(self.files[0], options, self._given)
        self._begin()
        sizes = [self._first.size, *(stored_size(it.source) for it in self.files[1:])]
        self.size = None if None in sizes else sum(filter(None, sizes))
        """The bytes of the files as they are stored, or None with a pipe or a query."""
        self.name = self._first.name
        if len(self.files) > 1 and options.sql is None:
            self.name = str(sources[0]) + f" and {len(sources) - 1:,} more" * (len(sources) > 1)

    def _begin(self) -> None:
        self._file, self._seen = self._first, Schema()
        self._before = Counter[str]()

    def _total(self, count: str) -> int:
        return self._before[count] + self._file.counts[count]

    @property
    def rows(self) -> int:
        """How many rows have been given."""
        return self._total("rows")

    @property
    def unlabelled(self) -> int:
        """How many rows have been left out for want of a label."""
        return self._total("unlabelled")

    @property
    def skipped(self) -> int:
        """How many rows have been skipped for a fault."""
        return self._total("skipped")

    @property
    def bytes_read(self) -> int:
        return self._total("bytes")

    @property
    def target(self) -> str | None:
        """The name of the target column, if there is one."""
        return self._first.target

    @property
    def kept(self) -> list[str]:
        """The names of the columns asked for with `keep`."""
        return self._first.kept

    @property
    def kept_types(self) -> list[Any]:
        """The Arrow type of each of those, or None where the source states none."""
        return self._first.kept_types

    @property
    def row_groups(self) -> int:
        """How many parts of the file `row_groups` can choose from: 0 unless it is Parquet."""
        return self._first.row_groups

    @property
    def schema(self) -> Schema:
        """The columns and conventions of the batches so far, by which to read another file."""
        return joined_schemas(self._seen, self._file.schema)

    @property
    def columns(self) -> Columns:
        """The features whose kind is known, in the batches so far."""
        return self.schema.columns

    @property
    def order(self) -> Sequence[str]:
        """Every feature's name, in the order first seen."""
        return self.schema.order

    @property
    def source(self) -> dict[str, Any]:
        """What a model keeps of the conventions, as JSON."""
        return self.schema.conventions.to_json()

    @property
    def file(self) -> FileReader:
        """The file that is being read."""
        return self._file

    def summary(self) -> str:
        """What has been understood of the file that is being read, in a line."""
        return self._file.summary()

    def whole(self) -> Batch:
        """Every row in one batch, for a table that fits in memory."""
        batches = list(self)
        if not batches:
            raise DataError(f"{self.name} has no {'labelled ' * self.options.labelled}rows")
        return join(batches)

    def __iter__(self) -> Iterator[Batch]:
        for file in self.opened():
            yield from file

    def opened(self, learner: Any = None) -> Iterator[FileReader]:
        """Each file in turn. With `learner`, each is read by the schema that that has by then."""
        self._begin()
        yield self._first
        for file in self.files[1:]:
            totals = self._before + self._file.counts
            seen = self.schema if self._file.rows else self._seen
            if learner is not None:
                schema = learner.schema
            elif self._given.order and not self.options.labelled:
                schema = self._given
            else:
                schema = joined_schemas(self._given, seen)
            self._file = FileReader(file, self.options, schema)
            self._before, self._seen, self._file.reported = totals, seen, self._first.reported
            yield self._file


def joined_schemas(one: Schema, other: Schema) -> Schema:
    """Return the columns and conventions of both, by which to read the rows of either."""
    if not (one.order and other.order):
        return one if one.order else other
    columns = alignment.union(one.columns, other.columns)
    conventions = one.conventions.joined(other.conventions)
    return Schema(columns, alignment.joined(one.order, other.order), one.labels, conventions)
