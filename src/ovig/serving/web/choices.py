"""The categories that the page's form offers, and a warning for one that was never learned.

Most models know a category only by its hash. So the names are picked up from the rows that come to
the server, and a name is kept only while the model has enough rows with its hash.
"""

import warnings
from collections import deque
from collections.abc import Mapping, Sequence

from ovig.errors import DataWarning
from ovig.model.model import Model
from ovig.profiles.mismatches import SURE
from ovig.profiles.profile import Categories
from ovig.profiles.spellings import near_match
from ovig.serving.records import Features, Json
from ovig.sums.categories import buckets_of
from ovig.tables.cell_text import clean, text_of
from ovig.tables.table import Table
from ovig.wording import shown

# A rarer category, or one among more, is too likely to be somebody's name or number.
_LEAST_ROWS, _MOST_CHOICES = 5, 100
# Under more load than this between two steps, only a sample of the rows is searched for names.
_MOST_BATCHES, _MOST_ROWS = 32, 1000


class Choices:
    """The names of a model's common categories. `saved` is `names` from before a restart."""

    def __init__(self, saved: Json | None = None) -> None:
        self.names: dict[str, list[str]] = saved or {}
        """The names that rows have shown, by column."""
        self._unread: deque[tuple[int, Sequence[Features]]] = deque(maxlen=_MOST_BATCHES)
        self._checked: Mapping[str, Categories] | None = None

    def see(self, xs: Sequence[Features], change: int = 0) -> None:
        """Queue rows for `step`. If they have just been learned, `change` has that one's number."""
        self._unread.append((change, xs[:_MOST_ROWS]))

    def step(self, model: Model) -> None:
        """Search the queued rows for names, and drop any names that `model` no longer supports."""
        xs: list[Features] = []
        for _ in range(len(self._unread)):
            change, batch = self._unread.popleft()
            if change <= model.position.changes:
                xs += batch
            else:  # The model has yet to catch up with these rows.
                self._unread.append((change, batch))
        categories = _categories(model)
        if not xs and categories is self._checked:
            return
        names = {}
        for column, known in categories.items():
            if len(known.buckets) > _MOST_CHOICES:
                continue
            wanted = {*known.buckets[known.rows >= _LEAST_ROWS].tolist()} - known.names.keys()
            texts = self.names.get(column, [])
            if wanted and (len(texts) < len(wanted) or categories is not self._checked):
                cells = {cell for x in xs if (cell := x.get(column)) is not None}
                texts = sorted({*texts, *(clean(text_of(cell)) for cell in cells)})
            pairs = zip(texts, buckets_of(texts).tolist(), strict=True)
            if found := [text for text, bucket in pairs if bucket in wanted]:
                names[column] = found
        self.names, self._checked = names, categories

    def describe(self, model: Model, column: str) -> Json:
        """Return what the form needs to know of a column, beyond its name and kind."""
        if column not in model.schema.columns.strings:
            return {}
        known = _categories(model).get(column)
        if known is None or _is_free_text(known):
            return {"text": True}
        own = known.names.values() if len(known.buckets) <= _MOST_CHOICES else ()
        names = sorted({*own, *self.names.get(column, ())})
        return {"categories": len(known.buckets), "choices": names}

    def warn_of_new(self, model: Model, table: Table) -> set[str]:
        """Warn of each column in which the table has a category that was never learned.

        Return those columns. In traffic a few such cells are normal, but in a form one is a slip.
        """
        categories, columns = _categories(model), set()
        for column, cells in zip(table.columns.strings, table.strings, strict=True):
            known, values = categories.get(column), cells.compact().values
            if known is None or _is_free_text(known):
                continue
            for value, is_new in zip(values, known.lacks(buckets_of(values)), strict=True):
                if is_new:
                    words = f"{shown(value)} is a new category in column {shown(column)}"
                    if match := near_match(value, known, SURE):
                        words += f", where the model has learned {shown(match)}"
                        self.see([{column: match}])
                    warnings.warn(words, DataWarning, stacklevel=1)
                    columns.add(column)
                    break
        return columns


def _categories(model: Model) -> Mapping[str, Categories]:
    """Return a model's columns of categories, which leaves out identifiers and known free text."""
    return model.row_check(exact=False).known.categories if model.has_rows else {}


def _is_free_text(known: Categories) -> bool:
    """Return whether a column's cells seldom repeat. Not every model tells text from categories."""
    return len(known.buckets) > 20 and known.new_share > 0.5
