"""What a model knows about each column, read in the same way whichever sums it keeps."""

from ovig.model.state import State
from ovig.sums.description import Description


class Summary:
    """The `Description` of a model's sums, with any half-life applied and defaults filled in.

    Columns are named as the sums name them, so a text column that an encoder reads appears as many
    number columns.
    """

    def __init__(self, state: State) -> None:
        described: Description = state.recipe.unfaded(state.memory, exact=True).describe()
        self.columns = state.recipe.columns_of(state.schema.columns)
        self.encoded = {*state.schema.columns.strings} - {*self.columns.strings}
        """The names of the text columns that an encoder reads."""
        self.numbers = described.get("numbers")
        """The moments of the number columns, or None if the model keeps none by column."""
        self.means = self.numbers.overall.mean if self.numbers else described.get("means")
        """The means of the number columns, if they are known. An export may know only these."""
        self.counts = described.get("class_weights", state.counts)
        """The weight of each class."""
        weight = float(self.counts.sum())
        self.rows = max(described["rows"], 1) if "rows" in described else weight
        """The number of rows, or their total weight if the model does not count them."""
        self.unit = weight / self.rows if weight else 1.0
        """The weight of an average row. Dividing by it turns a weight into a number of rows, which
        is what tells how far a figure can be trusted."""
        self.categories = described.get("categories", {})
        """The counts of each string column's hashed cells, including cells of free text."""
        self.category_names = described.get("category_names", {})
        """For each string column, those of its categories that the model knows by name."""
        self.counts_words = "texts" in described
        """Whether the model counts the words of its string columns."""
        self.texts = described.get("texts", {})
        """The counts of the hashed tokens in each column of free text."""
