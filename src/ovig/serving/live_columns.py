"""The roles of a live row's columns, by the rules for files. CSV and JSON both use this."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ovig.errors import DataError
from ovig.model.row_by_row import getter
from ovig.reading.formats.table_file import Block, Format
from ovig.reading.options import Options
from ovig.reading.roles import Roles
from ovig.reading.streams import Stream
from ovig.serving.records import Cell, Features, Record, row_id
from ovig.tables.cell_text import label, name_key
from ovig.tables.converter import InputConventions
from ovig.tables.schema import Schema


def with_id(options: Options, id_name: str | None, schema: Schema) -> Options:
    """Return the options with the ID column `id_name` first in `keep`, unless that is None.

    Unless the model has it as a feature, it is also ignored, so it is never taken for the target.
    """
    if id_name is None:
        return options
    ignored = () if name_key(id_name) in schema.name_keys else (id_name,)
    return replace(options, keep=[id_name, *options.keep], ignore=[*options.ignore, *ignored])


def input_conventions(options: Options, delimiter: str | None) -> InputConventions:
    """Return how the cells of a live row are to be read. The `delimiter` is None for JSON."""
    stated = {name: getattr(options, name) for name in ("decimal", "dates", "missing")}
    is_json = delimiter is None
    return InputConventions("line", "", is_json, is_json, delimiter, **stated)


class _Header(Format):
    """Stands in for the file that `Roles` expects. `assign_roles` fills in its attributes."""

    def inspect(self) -> None:
        pass

    def blocks(self, request: object) -> Iterator[Block]:
        raise NotImplementedError("live rows come one by one")


def assign_roles(
    names: list[str],
    options: Options,
    schema: Schema,
    source: str = "standard input",
    *,
    named: bool = True,
    open_ended: bool = True,
    target: str | None = None,
) -> Roles:
    """Return the roles that these columns would have in a file, which errors call `source`.

    If they suit the model only as rows to predict, the roles have no target. `named` is False for
    names that were made up, and `open_ended` says that later rows may bring other columns. `target`
    is the column to try before the last one, if neither the options nor the model name a target.
    """

    def roles_of(*, labelled: bool) -> Roles:
        header = _Header(Stream("-"), None, replace(options, labelled=labelled), schema)
        header.stream.name, header.target = source, target if labelled else None
        header.names, header.named, header.open_ended = names, named, open_ended
        header.check_width(len(names))
        return Roles(header)

    try:
        roles = roles_of(labelled=options.labelled)
    except DataError:
        if not (options.labelled and schema.order):
            raise
        roles = roles_of(labelled=False)
    # A kept column is an identifier, unless the model has it as a feature.
    for name in roles.kept:
        if name in roles.features and roles.title(name) not in schema.order:
            del roles.features[name]
            roles.ignored.append(name)
    return roles


class CellPlaces:
    """Where the target, the kept columns and each feature stand among the cells of a row."""

    def __init__(
        self, names: Sequence[str], roles: Roles, kept: Sequence[int | None], ids: bool
    ) -> None:
        """Find the positions among `names`, which are the row's columns in order.

        `kept` has the position of each column that is copied into the answer, or None if the row
        lacks it. With `ids`, the first of those columns holds the row's ID.
        """
        self.kept, self._ids = kept, ids
        self.target = names.index(roles.target) if roles.target in names else None
        self.features = {roles.features[n]: at for at, n in enumerate(names) if n in roles.features}
        """The place of each feature, by the model's name for it."""
        self._feature_cells = getter([*self.features.values()])

    def x(self, cells: Sequence[Cell]) -> Features:
        """Return a row's features as they were written."""
        return dict(zip(self.features, self._feature_cells(cells)))  # noqa: B905

    def record(self, cells: Sequence[Cell], x: Features) -> Record:
        """Return a record of the features `x`, with the label, ID and kept cells of the row."""
        cell = None if self.target is None else cells[self.target]
        record = Record(x, None if cell is None else label(cell))
        if self.kept:
            record.kept = [None if at is None else cells[at] for at in self.kept]
            record.id = row_id(record.kept[0]) if self._ids else None
        return record
