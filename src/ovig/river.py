"""Any ovig model as a river classifier. It needs the `river` extra."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ovig.adapters.estimator import Estimator
from ovig.adapters.paper import OVIG
from ovig.errors import SettingError
from ovig.extras import require
from ovig.model.decisions import ABSTAIN
from ovig.model.labels import Label
from ovig.model.rows import Row, RowByRow, column_name
from ovig.tables.frames import to_labels, to_table
from ovig.tables.table import Table

if TYPE_CHECKING:
    from river import base
else:
    base = require("river.base", "river")

__all__ = ["Classifier"]


class Classifier(base.MiniBatchClassifier):  # type: ignore[misc]
    """An ovig estimator that learns and predicts from dicts.

    Features may come and go, in any key order. Answers come from a predictor that may lag the
    rows a little, as in `ovig.prequential`; `to_estimator()` answers from all of them.

    Parameters
    ----------
    estimator
        Any ovig estimator. It is copied and never changed. One that has learned is carried on from.
    sparse
        Whether a number that a row leaves out is 0, as after one-hot encoding, rather than a gap.
        For the models that take only numbers, it always is.
    """

    def __init__(self, estimator: Estimator, sparse: bool = False) -> None:
        if not isinstance(estimator, Estimator):
            raise SettingError(f"expected an ovig estimator, such as OVIG(), not {estimator!r}")
        self.estimator = estimator
        self.sparse = sparse
        model = copy.deepcopy(estimator)._model_so_far()
        self._zeros = sparse or model.columns.sparse or not model.learner.mixed
        self._rows = RowByRow(model, self._zeros, sort=True)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a row with the weight `w`. A row that is refused changes nothing."""
        self._rows.learn(x, y, w)

    def predict_one(self, x: Row, **kwargs: Any) -> Label | None:
        """The row's class; None before any row is learned, or where the model abstains."""
        return self._rows.predict(x)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        """Each class's probability; empty before any row is learned."""
        probabilities = self._rows.probabilities(x)
        if probabilities is None:
            return {}
        return dict(zip(self._rows.model.labels, probabilities[0].tolist(), strict=True))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a pandas data frame, in order."""
        self._rows.learn_table(self._table(X), to_labels(y), w)

    def predict_proba_many(self, X: Any) -> Any:
        """A data frame with the index of `X` and a column for each class."""
        import pandas as pd

        if not self._rows.ready:
            return pd.DataFrame(index=X.index)
        model = self._rows.model
        probabilities = model.probabilities(self._table(X), recent=True)
        return pd.DataFrame(probabilities, X.index, model.labels)

    def predict_many(self, X: Any) -> Any:
        """A series of what `predict_one` gives."""
        import pandas as pd

        model, chosen = self._rows.model, np.full(len(X), ABSTAIN)
        if self._rows.ready:
            chosen = model.choose(model.probabilities(self._table(X), recent=True))
        answers = np.array([*model.labels, None], object)[chosen]
        series = pd.Series(answers, X.index, object)
        return series if (chosen == ABSTAIN).any() else series.infer_objects()

    def to_estimator(self) -> Any:
        """A copy of the model as a scikit-learn estimator: to save, merge or unlearn."""
        return type(self.estimator)._around(copy.deepcopy(self._rows.model))

    def _table(self, X: Any) -> Table:
        if not hasattr(X, "rename") or not hasattr(X, "sort_index"):
            raise SettingError(f"mini-batches are pandas data frames, not {type(X).__name__}")
        table = to_table(X.rename(columns=column_name).sort_index(axis="columns"))
        return replace(table, columns=replace(table.columns, sparse=self._zeros))

    @property
    def _multiclass(self) -> bool:
        return True

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"estimator": OVIG()}
