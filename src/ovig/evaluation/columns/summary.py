"""What a model knows about each column, read in the same way whichever sums it keeps."""

from ovig.arrays import Floats, Ints, runs, sum_by
from ovig.model.state import State
from ovig.sums import tokens
from ovig.sums.counts import Counts
from ovig.sums.description import NumberColumns, TextColumn

# In free text, this share of the cells come only once, and the average cell has this many tokens,
# which is more than a single word gives.
_LEAST_UNIQUE_SHARE, _LEAST_TOKENS = 0.2, 4


class Summary:
    """The `Description` of a model's sums, with any half-life applied and free text identified.

    Columns are named as the sums name them, so a text column that an encoder reads appears as many
    number columns.
    """

    def __init__(self, state: State) -> None:
        described = state.recipe.unfaded(state.memory, exact=True).describe()
        self.columns = state.recipe.columns_of(state.schema.columns)
        self.encoded = {*state.schema.columns.strings} - {*self.columns.strings}
        """The names of the text columns that an encoder reads."""
        self.numbers: NumberColumns | None = described.numbers
        """The moments of the number columns, or None if the model keeps none by column."""
        weights = described.class_weights
        self.counts: Floats = state.counts if weights is None else weights
        """The weight of each class."""
        weight = float(self.counts.sum())
        self.rows: float = weight if described.rows is None else max(described.rows, 1)
        """The number of rows, or their total weight if the model does not count them."""
        self.unit = weight / self.rows if weight else 1.0
        """The weight of an average row. Dividing by it turns a weight into a number of rows, which
        is what tells how far a figure can be trusted."""
        self.categories: dict[str, Counts] = described.categories or {}
        """The counts of each string column's hashed cells, including cells of free text."""
        self.counts_words = described.texts is not None
        """Whether the model counts the words of its string columns."""
        self.texts: dict[str, Counts] = {
            name: text.tokens
            for name, text in (described.texts or {}).items()
            if text.declared or self._is_free_text(text)
        }
        """The counts of the hashed tokens in each column of free text."""

    def _is_free_text(self, text: TextColumn) -> bool:
        rows = bucket_totals(text.cells)[1] / self.unit
        # With millions of rows, several cells that came only once share a bucket.
        unique = rows[rows < 1.5 + 4 * rows.sum() / tokens.BUCKETS].sum()
        is_long = text.tokens.weights.sum() >= _LEAST_TOKENS * text.cells.weights.sum()
        return bool(is_long and unique > _LEAST_UNIQUE_SHARE * rows.sum())


def bucket_totals(counts: Counts) -> tuple[Ints, Floats]:
    """Return the sorted buckets of one column's counts, and the weight of each over all classes."""
    buckets, places = runs(counts.buckets)
    return buckets, sum_by(places, counts.weights)
