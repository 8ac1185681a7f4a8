"""`Recipe`, which defines a kind of model: its settings, its sums and how to solve them."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ovig.arrays import Arrays, Floats, Ints
from ovig.encoder.embedding import Embedding, text_column
from ovig.encoder.encoder import Encoder
from ovig.errors import SettingError
from ovig.kernels.first_run import QUEUE
from ovig.kernels.threads import slices
from ovig.limits import WEIGHT_RANGE
from ovig.plans.binning import Binning
from ovig.predictors.identifiers import find_identifiers
from ovig.predictors.predictor import Predictor
from ovig.predictors.withheld import NOTHING, Withheld
from ovig.recipes.settings import check_half_life, identifier_verdicts, number, plain, text_columns
from ovig.sums.base import Layout, Memory
from ovig.sums.fading import Fading
from ovig.sums.outline import ExportRecord, Outline
from ovig.sums.weights import weight_of_a_row
from ovig.tables.cell_text import name_key
from ovig.tables.columns import Columns
from ovig.tables.labels import Label, match_labels
from ovig.tables.row_keys import row_keys
from ovig.tables.schema import Schema
from ovig.tables.table import Rows, Table
from ovig.wording import listed

# Sparse rows are made dense this many numbers at a time, for models that need it.
_DENSE_CELLS = 2**21


@dataclass(kw_only=True, eq=False, repr=False)
class NoSettings:
    """The settings of a model that has none."""


class Recipe:
    """A kind of model. A subclass sets `name` and writes `sums` and `solve`.

    An instance holds one model's settings, and nothing that comes from its rows.
    """

    name: ClassVar[str]
    """The model's key in `registry.MODELS`."""
    version = 1
    """Raised whenever a change gives the sums another meaning. An instance that was loaded from a
    file has that file's version."""

    Settings: ClassVar[Any] = NoSettings
    """A dataclass of the settings, which are JSON values with defaults. `sums` checks them."""
    solver_settings: ClassVar[tuple[str, ...]] = ()
    """The names of the settings that affect the predictor but not the sums. They may change after
    learning, and models that differ only in them can be merged."""

    settings_by_column: ClassVar[tuple[str, ...]] = ()
    """The names of the settings that map columns' names to values, and so follow an edit."""

    additive: ClassVar[bool] = True
    """Whether the model is a sum over its rows, so that it can be merged, unlearned and faded."""
    numbers_only: ClassVar[bool] = False
    """Whether the model refuses gaps and string columns."""
    takes_sparse: ClassVar[bool] = False
    """Whether the sums take a CSR array. If not, sparse rows are made dense a block at a time."""
    slow_to_solve: ClassVar[bool] = False
    """Whether a save solves the model first, so that its file can hold the `solution`."""
    most_weight: ClassVar[float | None] = None
    """The total weight past which the sums may refuse rows, if there is one."""
    listed_rows: ClassVar[int] = 8192
    """Up to this many distinct rows, the model knows which rows it holds. Each takes about 5 bytes
    of its file, so a model whose file is otherwise small lists few."""
    lag: ClassVar[float] = 0.03
    """Row-by-row use solves again once the rows have grown by this share. With 0, a solve must
    cost about as little as a row does, and `test_then_train` must be written."""
    contains: ClassVar[tuple[str, ...]] = ()
    """The names of the simpler models whose sums are among this one's, and can be taken out."""
    can_export: ClassVar[bool] = False
    """Whether the predictor can stand without the sums, so that `load_predictor` is written."""
    why_sealed: ClassVar[str] = ""
    """Why no row can be learned or taken out once the model has been made, if that is so."""

    binning: Binning | None = None
    """The bins of the model's plan, if it has one. The plan then fixes its classes and columns."""
    restraint: Withheld | None = None
    """What a solve must withhold besides the identifiers, while an export is being made."""
    export: ExportRecord | None = None
    """The record of an export, which has a predictor but no sums to solve another from."""

    def __init__(self, settings: Mapping[str, Any], version: int | None = None) -> None:
        """Take the model's `settings`, and raise `SettingError` for one that it does not have.

        `version` is that of a loaded file, or None for the current one.
        """
        self.parameters = self.with_defaults(settings)
        """Every setting as a JSON value, including the half-life."""
        own = dict(self.parameters)
        self.half_life = check_half_life(own.pop("half_life", None))
        self.settings: Any = self.Settings(**own)
        self.version = version or type(self).version
        self.embedding = Embedding.of(own.get("encoder"), own.get("text"))
        self.drawn_as: dict[str, str] = {}
        """The old name of each column that was renamed after learning. Random features are drawn
        from a hash of a column's name, so they must go on using that one."""
        QUEUE.expect(self.name)

    @classmethod
    def with_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return every setting: the `given` ones as JSON values, and the defaults of the rest.

        Raises `SettingError` if the model has no setting of a given name.
        """
        settings = plain(asdict(cls.Settings())) | ({"half_life": None} if cls.additive else {})
        for name in given:
            if name not in settings:
                has = f"it has {', '.join(settings)}" if settings else "it has none"
                raise SettingError(f"the model {cls.name} has no setting {name!r}; {has}")
        settings |= plain(given)
        if "text" in settings:  # However the same columns are listed, the settings are the same.
            settings["text"] = text_columns(settings["text"]) or None
        if "identifiers" in settings:
            settings["identifiers"] = identifier_verdicts(settings["identifiers"]) or None
        if settings.get("unit_weight") is not None:
            number("unit_weight", settings["unit_weight"], *WEIGHT_RANGE)
        return dict(settings)

    @property
    def sum_settings(self) -> dict[str, Any]:
        """The settings that shape the sums. They are fixed once learning has begun."""
        return {n: value for n, value in self.parameters.items() if n not in self.solver_settings}

    @property
    def can_unlearn(self) -> bool:
        """Whether the sums are the same for any order of the rows, so that rows can leave them."""
        return self.additive and self.half_life is None

    @property
    def follows_mistakes(self) -> bool:
        """Whether the predictor depends on which rows it got wrong while it was learning them."""
        return not self.additive

    def check_unsealed(self, verb: str) -> None:
        """Raise `SettingError` if the model's rows cannot change. `verb` says how they would."""
        self.check_has_sums(verb)
        if self.why_sealed:
            raise SettingError(f"a {self.name} model cannot {verb}, since {self.why_sealed}")

    def check_has_sums(self, verb: str) -> None:
        """Raise `SettingError` for an export. `verb` says what would need the sums."""
        if self.export:
            cause = f"an export cannot {verb}, since it is a predictor without the model's sums"
            raise SettingError(cause, "use the model that it was made from")

    def match_labels(self, labels: Sequence[Label], incoming: Iterable[Label]) -> list[Label]:
        """Return each of `incoming` as the one of `labels` that it stands for, or as a new label.

        A plan may list further spellings of its classes.
        """
        return match_labels(
            labels, self.binning.plan.respelled(incoming) if self.binning else incoming
        )

    def sums(self) -> Memory:
        """Check the settings, and return what the model keeps, with no class and no column yet."""
        raise NotImplementedError

    def solve(self, sums: Any) -> Predictor:
        """Return the predictor of these sums, in which at least one class has a row."""
        raise NotImplementedError

    def check_layout(self, layout: Layout, is_complete: bool) -> None:
        """Raise `SettingError` if the settings do not suit these classes and columns.

        Unless the layout `is_complete`, a column that a setting names may be yet to come.
        """
        if is_complete and (named := self.parameters.get("identifiers")):
            known = {name_key(text_column(name)) for name in layout.columns.names}
            if unknown := [name for name in named if name_key(name) not in known]:
                raise SettingError(f"identifiers names {listed(unknown)}, which the model lacks")

    def unit_weight(self, sums: Any) -> float:
        """Return the weight that counts as one row in a solve of these sums.

        It is 1 for a model without the setting `unit_weight`, which takes its weights as counts.
        """
        if given := self.parameters.get("unit_weight", 1):
            return float(given)
        weight, rows = float(sums.counts.sum()), float(sums.rows)
        return 1.0 if weight == rows else float(weight_of_a_row(weight, rows, sums.plain_rows))

    def withheld(self, sums: Memory) -> Withheld:
        """Return what a solve of these sums must leave out.

        A model that has the setting `identifiers` finds them by itself too.
        """
        withheld = self.restraint or NOTHING
        if "identifiers" not in self.parameters:
            return withheld
        found = find_identifiers(sums).difference(self.parameters.get("text") or ())
        if named := self.parameters["identifiers"]:
            verdicts = {name_key(name): verdict for name, verdict in named.items()}
            names = sums.layout.columns.names
            found = {n for n in names if verdicts.get(name_key(text_column(n)), n in found)}
        return withheld._replace(identifiers=withheld.identifiers | found) if found else withheld

    def restrained(self, restraint: Withheld) -> Self:
        """Return the recipe that solves the predictor of an export, under this restraint."""
        new = copy.copy(self)
        new.restraint = restraint
        return new

    def exported(self, record: ExportRecord) -> Self:
        """Return the recipe of an export. It still lists its half-life, but nothing fades."""
        new = copy.copy(self)
        new.export, new.restraint, new.half_life = record, None, None
        return new

    def with_classes_swapped(self) -> "Recipe":
        """Return the recipe whose settings mean the same once two classes have changed places."""
        return self

    def from_later_version(self, sums: Any) -> Memory | None:
        """Return the `sums` of a later version of this model as this version would keep them.

        That lets the two merge. By default, return None, since there is no such conversion.
        """
        return None

    def load_predictor(self, arrays: Arrays, layout: Layout) -> Predictor:
        """Rebuild a predictor from its `arrays`, without any sums. `layout` is that of the sums.

        Raises `ValueError` if the arrays cannot be right.
        """
        raise ValueError("this model has no predictor apart from its memory")

    def made_up_rows(self, sums: Any) -> Table | None:
        """Return rows like those that were learned, with the sums' columns, or by default None."""
        return None

    def rows_for_a_twin(self, sums: Any) -> Rows | None:
        """Return labelled made-up rows for a second model to learn, or None if none is needed.

        The waves hash a category's text, which the sums do not have, so to them every made-up
        category is new. The change that an export makes is then estimated on a twin of the model.
        It learns all but the last `made_up_rows.ROWS` rows, and is compared on those.
        """
        return None

    def solution(self, predictor: Any) -> Arrays:
        """Return the arrays that spare a file's reader a slow solve. Most models need none."""
        return {}

    def from_solution(self, sums: Any, arrays: Arrays) -> Predictor:
        """Return the predictor that gave this `solution`. Wrong arrays raise `ValueError`."""
        raise ValueError("this model saves no solution")

    def test_then_train(self, sums: Any, rows: Rows) -> Floats:
        """Score each row and then learn it into `sums`. Return the scores, (rows, classes).

        Before any row has been learned, every class scores -inf.
        """
        raise NotImplementedError

    def test_then_train_memory(self, memory: Memory, rows: Rows) -> Floats:
        """Score each row and then learn it into `memory`. Return the scores, (rows, classes).

        `memory` is from `new_memory`. With a half-life, it fades as the rows are learned.
        """
        if isinstance(memory, Fading):
            return np.concatenate(memory.in_steps(rows, self.test_then_train))
        return self.test_then_train(memory, rows)

    def rows_between_solves(self, sums: Any, predictor: Any) -> int:
        """Return for how many more rows the predictor of these sums may stay in use."""
        return max(1, math.ceil(self.lag * float(sums.rows)))

    def new_memory(self) -> Memory:
        """Return empty `sums`, wrapped so that they fade if the model has a half-life."""
        if self.export:
            return Outline(self.export)
        sums: Any = self.sums()
        return sums if self.half_life is None else Fading(sums, self.half_life)

    def unfaded(self, memory: Any, *, exact: bool = False) -> Any:
        """Return the sums inside a memory from `new_memory`.

        With a half-life, the weights may be up to 9% high until they are rescaled. `exact` asks
        for that, which is done on a copy.
        """
        if self.half_life is None:
            return memory
        if exact and memory.unscaled_rows:
            memory = memory.copy()
            memory.rescale()
        return memory["sums"]

    def with_settings(self, kind: "type[Recipe] | None" = None, /, **changes: Any) -> "Recipe":
        """Return a recipe with some settings changed, and the same encoder and random features.

        If another `kind` of model is named, it gets those of the settings that it has.
        """
        made, every = kind or type(self), self.parameters | changes
        settings = {name: every[name] for name in made.with_defaults({}) if name in every}
        new = made(settings, None if kind else self.version)
        new.drawn_as = self.drawn_as
        return new.with_encoder(self.embedding.encoder) if new.embedding and self.embedding else new

    def with_encoder(self, encoder: Encoder) -> Self:
        """Return the same recipe, with its encoder known under another name or hash."""
        new = copy.copy(self)
        new.parameters = self.parameters | {"encoder": encoder.name}
        new.embedding = Embedding(encoder, self.settings.text or ())
        return new

    def columns_of(self, columns: Columns) -> Columns:
        """Return the sums' columns for a table's. A text that is embedded becomes many numbers."""
        columns = self.embedding.columns(columns) if self.embedding else columns
        if not self.drawn_as:
            return columns
        old_names = []
        for name in columns.names:
            if (source := text_column(name)) in self.drawn_as:
                old_names.append((name, self.drawn_as[source] + name.removeprefix(source)))
        return replace(columns, drawn_as=tuple(old_names))

    def layout(self, schema: Schema) -> Layout:
        """Return the classes and columns that the sums have under this schema."""
        return Layout(len(schema.labels), self.columns_of(schema.columns))

    @property
    def changes_cells(self) -> bool:
        """Whether rows are embedded or put into a plan's bins before the sums see them."""
        return bool(self.embedding or self.binning)

    def takes(self, table: Table) -> bool:
        """Return whether the sums take this table as it is: not densified, embedded or binned."""
        return not self.changes_cells and (self.takes_sparse or type(table.numbers) is np.ndarray)

    def _converted(self, table: Table) -> Iterable[tuple[slice, Table]]:
        """Yield runs of the table's rows, embedded, binned or made dense, each with its place."""
        if self.embedding:
            return self.embedding.blocks(table)
        parts = slices(len(table), max(1, _DENSE_CELLS // max(1, table.numbers.shape[1])))
        blocks = ((rows, table[rows]) for rows in parts)
        if binning := self.binning:
            return ((rows, binning.binned(block)) for rows, block in blocks)
        return ((rows, Table(b.columns, b.dense(), b.strings)) for rows, b in blocks)

    def blocks(self, rows: Rows, labels: Sequence[Label]) -> Iterable[Rows]:
        """Return the rows as the sums take them, in blocks of bounded size if that needs a copy.

        `labels` are the model's classes.
        """
        if self.takes(rows.table):
            return (rows,) if len(rows.classes) else ()
        # An embedding's last bits vary and a bin holds many values, so keys come from the cells.
        if self.changes_cells:
            rows = rows._replace(keys=self.row_keys(rows, labels))
        return (rows.part(run)._replace(table=table) for run, table in self._converted(rows.table))

    def row_keys(self, rows: Rows, labels: Sequence[Label]) -> Ints:
        """Return the hash by which a model recognises each row. `labels` are its classes."""
        if rows.keys is not None:
            return rows.keys
        zeros = self.numbers_only or rows.table.columns.sparse
        return row_keys(rows, labels, absent_is_zero=zeros)

    def tables(self, table: Table) -> Iterable[Table]:
        """Return a non-empty table as the blocks that a predictor takes.

        They are embedded, binned or made dense, if the model needs that.
        """
        return (table,) if self.takes(table) else (block for _, block in self._converted(table))

    def ask(self, question: Callable[[Table], Floats], table: Table) -> Floats:
        """Return `question(table)`, where `question` is a predictor's method such as `scores`.

        A table that must first be converted is asked in blocks, whose answers are joined.
        """
        if self.takes(table):
            return question(table)
        return np.concatenate([*map(question, self.tables(table))])


@dataclass(slots=True)
class MemoryPredictor(Predictor):
    """The predictor of a memory that answers by its own `scores` method, with nothing to solve."""

    memory: Any

    def scores(self, table: Table) -> Floats:
        scores: Floats = self.memory.scores(table)
        return scores


class LearnerRecipe(Recipe):
    """A recipe for a model that learns from its own mistakes, and so moves with every row.

    Its `sums` method returns a `Memory` that has `scores` and `test_then_train` methods.
    """

    additive: ClassVar[bool] = False
    lag: ClassVar[float] = 0

    def solve(self, sums: Any) -> Predictor:
        return MemoryPredictor(sums)

    def test_then_train(self, sums: Any, rows: Rows) -> Floats:
        scores: Floats = sums.test_then_train(rows)
        return scores
