"""From a JSON object to a `Record`, for the pipe and for HTTP alike.

An object means what it would in a JSON Lines file: `flatten_record` turns what is nested into
columns, and `Roles` says which column is the target, which are features and which are ignored.
A whole pipe is read as one file. So is each request, which therefore sets no rule for the next.
"""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeAlias

from ovig.errors import DataError, DataWarning
from ovig.reading.decoding import Chunk
from ovig.reading.formats.json_lines import without_lone_surrogates
from ovig.reading.options import Options
from ovig.reading.roles import Roles
from ovig.serving.live_columns import CellPlaces, assign_roles, input_conventions
from ovig.serving.records import Features, Json, Notation, Record
from ovig.tables.cell_text import column_names, name_key
from ovig.tables.conventions import Conventions
from ovig.tables.raw import flatten_record
from ovig.tables.schema import Schema
from ovig.wording import shown

Keys: TypeAlias = tuple[str, ...]

_MOST_CACHED, _LONGEST_CACHED = 256, 2**16
_POSITION = re.compile(r"first|last|-?\d{1,3}|\d{1,3}-\d+", re.ASCII)
_ITEM = re.compile(r"(.+)\.(\d+)", re.ASCII)
_INFINITIES = {math.inf, -math.inf}
_NESTED = "{} holds an object or a vector, so it is read as a gap, and its parts as other columns"
_NESTED_TARGET = "the target {} holds an object or a vector, so the row has no label"


@dataclass
class _Reading:
    """How the rows of one pipe or one request are read."""

    options: Options
    """The user's options, with names in place of positions."""
    roles: Roles
    plans: dict[Keys, tuple[CellPlaces, str | None]] = field(default_factory=dict)
    """For each sequence of keys that a row has had, its places and any warning that it earns."""


class Decoder:
    """Decodes JSON objects into records for a model. Use it in one thread at a time.

    Call `flatten` on each object, `begin` once for those that are to be read as one file, and then
    `record` on each. With `ids`, the first column in `options.keep` holds the row's ID. `requests`
    is True for HTTP requests, which may lack all the model's columns. A pipe must begin with some
    of them, as a file must.
    """

    def __init__(
        self, schema: Schema, options: Options, ids: bool, *, requests: bool = False
    ) -> None:
        self._options, self._requests = options, requests
        self.kept_names = _split(options.keep)
        self._id_key = name_key(self.kept_names[0]) if ids else None
        self._reading: _Reading
        self._cached_reading = lru_cache(_MOST_CACHED)(self._new_reading)
        self.follow(schema)

    def follow(self, schema: Schema) -> None:
        """Switch to a newer schema of the model, without changing the roles that `begin` gave."""
        self.schema = schema
        self._titles = {name_key(name): name for name in schema.order}
        self._columns = {*schema.order}
        items = filter(None, map(_ITEM.fullmatch, schema.order))
        self.lengths = {item[1]: int(item[2]) for item in items}
        """The length of each vector whose items are among the model's columns."""

    def flatten(self, row: Json, lengths: dict[str, int], place: str) -> Features:
        """Return the object with a key for each nested field and each item of a vector.

        `lengths` maps each vector's name to its length. Pass a copy of `self.lengths`, since new
        vectors are added to it. A vector of another length, or an ID that is nested or infinite,
        raises a `DataError` that begins with `place`, such as "rows[3]".
        """
        flat = flatten_record(row, lengths)
        if isinstance(flat, str):
            raise DataError(f"{place}: {flat}")
        if self._id_key and not (flat is row and _INFINITIES.isdisjoint(flat.values())):
            for key, cell in row.items():
                is_odd = bool(cell) if isinstance(cell, dict | list) else cell in _INFINITIES
                if is_odd and name_key(key) == self._id_key:
                    raise DataError(f"{place}, column {shown(key)}: an ID is a string or a number")
        return flat

    def begin(self, rows: Sequence[Features], *, guess_target: bool) -> None:
        """Start on flattened rows, which are a request or the start of a pipe.

        The first row gives the keys their roles. If neither the options nor the model name a
        target, `guess_target` takes that row's last key for it, apart from any vector's items.
        There is no target if that key is the model's column or has a fraction.
        """
        keys = tuple(rows[0]) if rows else ()
        # A row with other keys adds to the roles, which then must not serve another request.
        is_uniform = all(tuple(row) == keys for row in rows[1:])
        may_cache = is_uniform and sum(map(len, keys)) <= _LONGEST_CACHED
        reading_of = self._cached_reading if may_cache else self._new_reading
        self._reading = reading_of(keys, guess_target)
        if guess_target and self._reading.options.target is None:
            at = self._plan(keys)[0].target
            cell = None if at is None else rows[0][keys[at]]
            if isinstance(cell, float) and not cell.is_integer():
                self._reading = reading_of(keys, False)

    def record(self, row: Features) -> Record:
        """Return the record of a flattened row, by the roles that `begin` gave."""
        cells, (places, warning) = tuple(row.values()), self._plan(tuple(row))
        if warning:
            warnings.warn(warning, DataWarning, stacklevel=1)
        return places.record(cells, places.x(cells))

    @property
    def roles(self) -> Roles:
        return self._reading.roles

    @property
    def notation(self) -> Notation:
        """The notation of the rows since `begin`, with what a model is to remember of them."""
        options, roles = self._reading.options, self._reading.roles
        # The options' own names count too, since a waiting row has already lost those keys.
        named = (str(name) for name in options.ignore if name_key(str(name)) not in self._titles)
        noted = Conventions(ignored=tuple(sorted({*map(roles.title, roles.ignored), *named})))
        if roles.target is not None:
            target = roles.title(roles.target)
            noted = replace(noted, target=target, header=True, layout=(), encoding=options.encoding)
        return Notation(input_conventions(options, None), noted, tuple(_split(options.categorical)))

    def _new_reading(self, keys: Keys, guess_target: bool) -> _Reading:
        """Return the options and column roles for input whose first row has these `keys`.

        `guess_target` is as for `begin`.
        """
        schema, target = self.schema, named_target(self._options, self.schema)
        names = self._names(keys, target)
        options = self._by_name(names, target, guess_target)
        if options.target is not None and options.target not in names:
            names.append(str(options.target))
        others = [name for name in names if name_key(name) != self._id_key]
        plain = [name for name in others if not _ITEM.fullmatch(name)]
        may_guess = guess_target and self._options.target is None and bool(plain)
        # A label that comes alone with its ID has none of the model's columns.
        if (self._requests or len(others) == 1 < len(names)) and self._columns.isdisjoint(names):
            names = [*schema.order[:1], *names]
        roles = assign_roles(
            names,
            replace(options, labelled=options.target is not None or may_guess),
            schema,
            "the request" if self._requests else "standard input",
            target=plain[-1] if may_guess and plain[-1] != others[-1] else None,
        )
        return _Reading(options, roles)

    def _by_name(self, names: list[str], target: str | None, guess_target: bool) -> Options:
        """Return the options with each position replaced by the one of `names` that it refers to.

        A row may lack some keys, so a position that falls on one of the model's own columns or on
        the `target` refers to nothing. Kept keys that have yet to come are ignored when they do.
        """
        options = self._options
        if guess_target and _is_position(options.target) and target not in names:
            found = assign_roles(names, Options(target=options.target), Schema()).target
            target = target if found in self._columns else found

        def resolved(references: Sequence[str | int]) -> list[str]:
            positions = Options(categorical=[*filter(_is_position, _split(references))])
            found = assign_roles(names, replace(positions, labelled=False), Schema()).categorical
            free = [name for name in found if name not in self._columns and name != target]
            return [*(name for name in _split(references) if not _is_position(name)), *free]

        present = {*map(name_key, names)}
        taken = {*present, *self._titles, name_key(target or "")}
        to_come = [name for name in self.kept_names if name_key(name) not in taken]
        return replace(
            options,
            target=target,
            ignore=resolved([*options.ignore, *to_come]),
            categorical=resolved(options.categorical),
            keep=[name for name in self.kept_names if name_key(name) in present],
        )

    def _names(self, keys: Keys, target: str | None) -> list[str]:
        """Return the column's name for each key, spelled as the model or the `target` spells it."""
        names = column_names(keys)
        # A line may have the form of an item of /labels.
        is_item = len(names) == 2 and {*map(name_key, names)} == {self._id_key, "label"}
        if is_item and target is not None and "label" not in self._columns:
            names = [target if name == "label" else name for name in names]
        taken, target_key = {*names}, None if target is None else name_key(target)
        for at, name in enumerate(names):
            if name not in self._columns:
                title = target if name_key(name) == target_key else self._titles.get(name_key(name))
                if title is not None and title not in taken:
                    names[at] = title
                    taken.add(title)
        return names

    def _plan(self, keys: Keys) -> tuple[CellPlaces, str | None]:
        """Return the positions of the cells in a row that has these keys, and a warning or None.

        The warning is for a feature or target that holds an object or a vector in this row.
        """
        roles, plans = self._reading.roles, self._reading.plans
        if plan := plans.get(keys):
            return plan
        names = self._names(keys, roles.target)
        roles.admit(names)
        if self._requests or self._id_key:
            # With no target, `Roles` leaves new columns out. But a waiting row will be learned with
            # them, and a reply names them.
            roles.features |= {name: name for name in roles.unknown}
            roles.unknown.clear()
        by_key = {name_key(name): at for at, name in enumerate(names)}
        kept = [by_key.get(name_key(name)) for name in self.kept_names]
        nested = {name.partition(".")[0] for name in names if name not in self._columns} - {*names}
        lost = [name for name in nested if name in self._columns or name == roles.target]
        warning = _NESTED.format(shown(min(lost))) if lost else None
        if roles.target in lost:
            # A row that waits for its label must not be learned with that label among its features.
            # No feature has an empty name, so `CellPlaces` skips the cells that get one here.
            warning, parts = _NESTED_TARGET.format(shown(roles.target)), f"{roles.target}."
            names = ["" if n.startswith(parts) and n not in self._columns else n for n in names]
        if len(plans) == _MOST_CACHED:
            plans.clear()
        plans[keys] = CellPlaces(names, roles, kept, self._id_key is not None), warning
        return plans[keys]


def named_target(options: Options, schema: Schema) -> str | None:
    """Return the target's name, if the options give one or the model remembers one."""
    if options.target is None or _is_position(options.target):
        return schema.conventions.target
    return str(options.target)


def encodable(text: str) -> str:
    """Return JSON text in which no escape stands for an unpaired Unicode surrogate.

    A string with such a surrogate could be neither hashed nor printed.
    """
    if "\\u" not in text:
        return text
    return without_lone_surrogates(Chunk(text.encode(), 0, 1)).data.decode()


def _split(references: Sequence[str | int]) -> list[str]:
    """Return the distinct names in references such as "zip,phone"."""
    return [*dict.fromkeys(name for given in references for name in str(given).split(","))]


def _is_position(reference: str | int | None) -> bool:
    return reference is not None and bool(_POSITION.fullmatch(str(reference)))
