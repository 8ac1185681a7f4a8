"""Combining the class scores of words with those of the heads for numbers and categories."""

from ovig.arrays import Floats
from ovig.errors import SettingError
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.predictor import Predictor
from ovig.predictors.stored import Storable, lazily, stored, stored_part
from ovig.predictors.words import TextEvidence
from ovig.tables.table import Table


class TextPredictor(Storable, Predictor):
    """Scores a row without its prose, and then lets the row's words move those scores.

    By itself it takes the first scores from the Gaussian head. The predictors of `lossless` are
    subclasses, which put more heads into `_head_scores`.
    """

    gaussian: GaussianPredictor = stored_part(GaussianPredictor)
    text: TextEvidence = stored_part(TextEvidence)

    def __init__(self, gaussian: GaussianPredictor, text: TextEvidence) -> None:
        self.gaussian, self.text = gaussian, text

    def _head_scores(self, table: Table) -> Floats:
        """Return the scores of rows in which every cell of prose has been made a gap."""
        return self.gaussian.scores(table)

    def scores(self, table: Table) -> Floats:
        if not table.strings:
            return self._head_scores(table)
        return self.text.add_to(self._head_scores(self.text.without_prose(table)), table)

    def log_density(self, table: Table) -> Floats:
        """Return the Gaussian head's log density of each row without its prose."""
        return self.gaussian.log_density(self._for_density(table))

    def novelty(self, table: Table) -> Floats:
        """Return the Gaussian head's p-value of each row without its prose."""
        return self.gaussian.novelty(self._for_density(table))

    def _for_density(self, table: Table) -> Table:
        """Return the table without its prose, or raise `SettingError` if nothing else varies."""
        if self._reads_only_text:
            raise SettingError(
                "this model reads only text, by its words, which give no density or novelty",
                "learn it with an encoder",
            )
        return self.text.without_prose(table)

    @lazily(stored(dtype=bool))
    def _reads_only_text(self) -> bool:
        """Whether some column is text, and no column that the Gaussian head reads has varied."""
        gaussian, free = self.gaussian, self.text.free_columns()
        if gaussian.categories is None or gaussian.numbers.width:
            return False
        sizes = dict(zip(gaussian.columns.strings, gaussian.categories.sizes, strict=True))
        is_text = [name in free or not size for name, size in sizes.items()]
        varied = [name not in free and size > 1 for name, size in sizes.items()]
        return any(is_text) and not any(varied)

    def blurred_columns(self) -> list[str]:
        return self.gaussian.blurred_columns()

    def separation(self) -> dict[str, float]:
        """Return how well each column alone tells the classes apart, from 0 to 1, by its name.

        Columns of free text are left out, since the Gaussian head cannot judge them.
        """
        shares, free = self.gaussian.separation(), self.text.free_columns()
        return {name: share for name, share in shares.items() if name not in free}
