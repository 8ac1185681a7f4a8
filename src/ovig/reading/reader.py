"""Read a file, many files or a query as one table, a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from ovig.errors import DataError, SettingError
from ovig.reading.batch import Batch, join
from ovig.reading.file_reader import FileReader, open_unless_empty
from ovig.reading.options import Options
from ovig.reading.paths import DataFile, find_files
from ovig.reading.streams import PathOrStream, stored_size
from ovig.tables import alignment
from ovig.tables.schema import Schema


class _Learner(Protocol):
    """Anything with a schema that grows as it learns, such as a model."""

    @property
    def schema(self) -> Schema: ...


class Reader:
    """A table in files or a database that is read one batch at a time, as `ovig.read` returns it.

    Iterate over a reader to get each `Batch`, or call `whole` to get all the rows at once. Several
    files are read one after another, each with the column types and conventions of those before it.
    You can iterate again over files on disk and over queries, but not over a pipe.

    Members that are not named here are internal.

    Attributes
    ----------
    name : str
        The name of the file or files, as it appears in messages.
    rows : int
        The number of rows that have been read so far in the current pass.
    kept : list of str
        The names of the columns that were passed to `ovig.read` as `keep`.

    Examples
    --------
    >>> import io, ovig
    >>> reader, model = ovig.read(io.BytesIO(b"kg,pet\\n4.5,cat\\n30.2,dog\\n")), ovig.OVIG()
    >>> for X, y in reader:
    ...     model = model.partial_fit(X, y)
    >>> reader.rows
    2
    """

    def __init__(self, sources: Sequence[PathOrStream], options: Options, like: object) -> None:
        """Find the files that `sources` stand for, and open the first.

        `like` is a model, an estimator, a reader or a schema by which to read the columns, or None.
        Raises `SettingError` if it is anything else, or if there is no source. Empty files are
        passed over, but `EmptyFileError` is raised if there are no others.
        """
        model = getattr(like, "__ovig_model__", like)  # An estimator stands for its model.
        given = Schema() if like is None else getattr(model, "schema", model)
        if not isinstance(given, Schema):
            raise SettingError(f"like must be a model or a reader, not {type(like).__name__}")
        if not sources:
            raise SettingError("there is no file to read")
        self.options, self._given = options, given
        if options.sql is None:
            self.files = find_files(sources, any_suffix=options.format is not None)
            """The files that the sources stand for, in the order in which they are read."""
        else:
            self.files = [DataFile(source) for source in sources]
        # A partition key never becomes a column that the model could not have, or has done without.
        if self._given.order:
            self.files = [replace(file, offered=frozenset()) for file in self.files]
        elif getattr(getattr(model, "recipe", None), "numbers_only", False):
            self.files = [replace(file, offered=file.offered - file.strings) for file in self.files]
        first = None
        while len(self.files) > 1 and not (
            first := open_unless_empty(self.files[0], options, given)
        ):
            del self.files[0]
        self._first = first or FileReader(self.files[0], options, given)
        self.file = self._first
        """The file that is being read."""
        self._earlier_schema, self._earlier_rows, self._earlier_bytes = Schema(), 0, 0
        self._earlier_irregular = Counter[str]()
        self.kept = self._first.kept
        """The names of the columns asked for with `keep`."""
        self.kept_types = self._first.kept_types
        """The Arrow type of each kept column, or None where the source states none."""
        sizes = [self._first.size, *(stored_size(file.source) for file in self.files[1:])]
        self.size = None if None in sizes else sum(filter(None, sizes))
        """The bytes of the files as they are stored, or None with a pipe or a query."""
        self.name = self._first.name
        """The name of the file, or of the sources together, for messages."""
        if len(self.files) > 1 and options.sql is None:
            others = f" and {len(sources) - 1:,} more" if len(sources) > 1 else ""
            self.name = f"{sources[0]}{others}"

    @property
    def rows(self) -> int:
        """The number of rows that have been yielded in this pass."""
        return self._earlier_rows + self.file.rows

    @property
    def irregular_rows(self) -> dict[str, int]:
        """The numbers of rows that this pass has left out or mended, by their kind.

        The "unlabelled" had no label, the "skipped" could not be read, and "no_data" are the likes
        of totals. The "short" are not left out, but got missing values for their last cells.
        """
        counts = self.file.left_out.counts()
        return {kind: count + self._earlier_irregular[kind] for kind, count in counts.items()}

    @property
    def bytes_read(self) -> int:
        """How much of `size` has been read in this pass."""
        return self._earlier_bytes + self.file.bytes_read

    @property
    def schema(self) -> Schema:
        """The columns and conventions of the batches so far, by which to read another file."""
        return joined_schemas(self._earlier_schema, self.file.schema)

    def whole(self) -> Batch:
        """Read all the rows into memory at once.

        Returns
        -------
        Batch
            One batch that holds every row.

        Raises
        ------
        DataError
            If there are no rows.
        """
        batches = list(self)
        if not batches:
            rows = "labelled rows" if self.options.labelled else "rows"
            raise DataError(f"{self.name} has no {rows}")
        return join(batches)

    def __iter__(self) -> Iterator[Batch]:
        """Start from the first row, and yield each batch in turn."""
        for file in self.opened():
            yield from file

    def opened(self, learner: _Learner | None = None) -> Iterator[FileReader]:
        """Start a new pass, and yield a reader of each file in turn.

        With `learner`, each file after the first is read by the schema that the learner has by
        then.
        """
        self.file = self._first
        self._earlier_schema, self._earlier_rows, self._earlier_bytes = Schema(), 0, 0
        self._earlier_irregular = Counter()
        yield self.file
        for file in self.files[1:]:
            seen = self.schema if self.file.rows else self._earlier_schema
            if learner is not None:
                schema = learner.schema
            elif self._given.order and not self.options.labelled:
                schema = self._given
            else:
                schema = joined_schemas(self._given, seen)
            if (following := open_unless_empty(file, self.options, schema)) is None:
                continue
            following.reported = self._first.reported
            self._earlier_rows, self._earlier_bytes = self.rows, self.bytes_read
            self._earlier_irregular = Counter(self.irregular_rows)
            self.file, self._earlier_schema = following, seen
            yield following


def joined_schemas(one: Schema, other: Schema) -> Schema:
    """Return the columns and conventions of both, by which to read the rows of either."""
    if not (one.order and other.order):
        return one if one.order else other
    columns = alignment.union(one.columns, other.columns)
    conventions = one.conventions.joined(other.conventions)
    return Schema(columns, alignment.joined(one.order, other.order), one.labels, conventions)
