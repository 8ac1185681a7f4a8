"""What a model is made of: a name, a version, its sums, and how to solve them."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ovig.arrays import Arrays, Floats, Ints
from ovig.encoder.embedding import Embedding
from ovig.encoder.encoder import Encoder
from ovig.errors import SettingError
from ovig.kernels.threads import slices
from ovig.predictors.predictor import INSEPARABLE, Predictor
from ovig.recipes.settings import check_half_life, plain, text_columns
from ovig.sums.base import Layout, Memory, Sums
from ovig.sums.fading import Fading
from ovig.tables.columns import Columns
from ovig.tables.labels import Label
from ovig.tables.row_keys import row_keys
from ovig.tables.table import Rows, Table

# Sparse rows are made dense this many numbers at a time, for models that need it.
_DENSE_CELLS = 2**21


@dataclass(kw_only=True, eq=False, repr=False)
class NoSettings:
    """For a model with nothing to set."""


class Recipe:
    """A subclass writes `sums` and `solve`. An instance holds checked settings, and no row."""

    name: ClassVar[str]
    """The model's key in `registry.MODELS`."""
    version = 1
    """Raised when a change gives the sums another meaning. An instance has its model file's."""

    Settings: ClassVar[Any] = NoSettings
    """A dataclass of JSON values with defaults. The estimator inherits it, so it checks nothing."""

    additive: ClassVar[bool] = True
    """Whether the model can be merged, unlearned and faded."""
    numbers_only: ClassVar[bool] = False
    """Whether it refuses gaps and string columns."""
    takes_sparse: ClassVar[bool] = False
    """Whether `Table.numbers` may be a CSR array. Otherwise it is made dense, block by block."""
    slow_to_solve: ClassVar[bool] = False
    """Whether the predictor is saved with the sums, through `saved` and `restored`."""
    most_weight: ClassVar[float | None] = None
    """Past this total the sums may refuse rows, which therefore cannot wait to be learned."""
    listed_rows: ClassVar[int] = 8192
    """Up to this many distinct rows, the model knows which rows it holds. Each takes about 5 bytes
    of its file, so a model whose file is otherwise small lists few."""
    lag: ClassVar[float] = 0.03
    """Row-by-row use solves again once the rows have grown by this share. With 0, a solve must
    cost about as little as a row does, and `test_then_train` must be written."""

    def __init__(self, settings: Mapping[str, Any], version: int | None = None) -> None:
        self.parameters = self.complete(settings)
        """Every setting as JSON, with the half-life."""
        own = dict(self.parameters)
        self.half_life = check_half_life(own.pop("half_life", None))
        self.settings: Any = self.Settings(**own)
        self.version = version or type(self).version
        self.embedding = Embedding.of(own.get("encoder"), own.get("text"))
        self.drawn_as: dict[str, str] = {}
        """For a column that was renamed after learning, the name that its draws come from."""

    @classmethod
    def complete(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The default settings, overridden by `given`."""
        settings = plain(asdict(cls.Settings())) | ({"half_life": None} if cls.additive else {})
        for name in given.keys() - settings.keys():
            has = f"it has {', '.join(settings)}" if settings else "it has none"
            raise SettingError(f"the model {cls.name} has no setting {name!r}; {has}")
        settings |= plain(given)
        if "text" in settings:  # However the same columns are listed, the settings are the same.
            settings["text"] = text_columns(settings["text"]) or None
        return dict(settings)

    def sums(self) -> Memory:
        """What the model keeps, with no class and no column yet. It checks the settings."""
        raise NotImplementedError

    def solve(self, sums: Any) -> Predictor:
        """The predictor of these sums. At least one class has a row."""
        raise NotImplementedError

    def load_predictor(self, arrays: Arrays, layout: Layout) -> Predictor:
        """Rebuild a predictor from its `arrays`, without any sums. `layout` is that of the sums.

        Raises `ValueError` if the arrays cannot be right. By default, raise `SettingError`.
        """
        raise SettingError(INSEPARABLE)

    def saved(self, predictor: Any) -> Arrays:
        """What a model file keeps of a predictor that is `slow_to_solve`."""
        raise NotImplementedError

    def restored(self, sums: Any, arrays: Arrays) -> Predictor:
        """That predictor again. Arrays that cannot be right raise `ValueError`."""
        raise NotImplementedError

    def test_then_train(self, sums: Any, rows: Rows) -> Floats:
        """Score each row, then learn it. Before any row, every class scores -inf."""
        raise NotImplementedError

    def rows_between_solves(self, sums: Sums, predictor: Any) -> int:
        """How long a predictor may lag."""
        return max(1, math.ceil(self.lag * float(sums.rows)))

    def start(self) -> Memory:
        """`sums`, with the half-life around them."""
        sums: Any = self.sums()
        return sums if self.half_life is None else Fading(sums, self.half_life)

    def unfaded(self, memory: Any, *, exact: bool = False) -> Any:
        """The sums in a memory from `start`. Unless `exact`, a half-life may leave them heavy."""
        if self.half_life is None:
            return memory
        if exact and memory.unscaled_rows:
            memory = memory.copy()
            memory.rescale()
        return memory["sums"]

    def with_encoder(self, encoder: Encoder) -> Self:
        """The same recipe, whose encoder is known under another name or hash."""
        twin = copy.copy(self)
        twin.parameters = self.parameters | {"encoder": encoder.name}
        twin.embedding = Embedding(encoder, self.settings.text or ())
        return twin

    def columns_of(self, columns: Columns) -> Columns:
        """The columns that the sums have for those of a table."""
        columns = self.embedding.columns(columns) if self.embedding else columns
        if not self.drawn_as:
            return columns
        parts = ((name, *name.partition("\0")) for name in columns.names)
        was = ((n, self.drawn_as[a] + b + c) for n, a, b, c in parts if a in self.drawn_as)
        return replace(columns, drawn_as=tuple(was))

    def takes(self, table: Table) -> bool:
        """Whether the sums take this table as it is."""
        return not self.embedding and (self.takes_sparse or type(table.numbers) is np.ndarray)

    def _tables(self, table: Table) -> Iterable[tuple[slice, Table]]:
        if self.embedding:
            return self.embedding.blocks(table)
        parts = slices(len(table), max(1, _DENSE_CELLS // max(1, table.numbers.shape[1])))
        blocks = ((rows, table[rows]) for rows in parts)
        return ((rows, Table(b.columns, b.dense(), b.strings)) for rows, b in blocks)

    def blocks(self, rows: Rows) -> Iterable[Rows]:
        """The rows as the sums take them, in blocks of bounded size wherever that needs a copy."""
        if self.takes(rows.table):
            return (rows,) if len(rows.classes) else ()
        return (rows.part(at)._replace(table=it) for at, it in self._tables(rows.table))

    def row_keys(self, rows: Rows, labels: Sequence[Label]) -> Ints:
        """Return the key by which a model knows each of these rows. `labels` are its classes."""
        if rows.keys is not None:
            return rows.keys
        zeros = self.numbers_only or rows.table.columns.sparse
        return row_keys(rows, labels, absent_is_zero=zeros)

    def tables(self, table: Table) -> Iterable[Table]:
        """`blocks` for a table with at least one row, and no classes."""
        return (table,) if self.takes(table) else (block for _, block in self._tables(table))

    def ask(self, question: Callable[[Table], Floats], table: Table) -> Floats:
        """A predictor's answers for a table with at least one row, in such blocks."""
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
    """For a model that learns from its own mistakes, so that what it keeps is no sum.

    Its `sums` are a `Memory` that has `scores` and `test_then_train`.
    """

    additive: ClassVar[bool] = False
    lag: ClassVar[float] = 0

    def solve(self, sums: Any) -> Predictor:
        return MemoryPredictor(sums)

    def test_then_train(self, sums: Any, rows: Rows) -> Floats:
        scores: Floats = sums.test_then_train(rows)
        return scores
