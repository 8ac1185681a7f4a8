"""Any ovig model as a river classifier. It needs the `river` extra."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ovig.adapters.classifiers import OVIG
from ovig.adapters.estimator import Estimator
from ovig.adapters.functions import copied_model, estimator_of
from ovig.errors import SettingError
from ovig.extras import require
from ovig.model.decisions import ABSTAIN, Prediction
from ovig.model.row_by_row import Row, RowByRow
from ovig.tables.frames import column_name, to_labels, to_table
from ovig.tables.labels import Label
from ovig.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd
    from river import base
else:
    base = require("river.base", "river")

__all__ = ["Classifier"]


def _as_table(xs: Sequence[Row]) -> Table:
    """Return the rows as a table, with their keys sorted so that their order does not matter.

    Keys such as x2 and x10 are sorted by their numbers, as the columns of an array are.
    """

    def place(key: Any) -> tuple[str, int]:
        numbered = re.fullmatch(r"x([0-9]{1,18})", name := column_name(key))
        return ("x", int(numbered[1])) if numbered else (name, 0)

    return to_table([{key: x[key] for key in sorted(x, key=place)} for x in xs])


class Classifier(base.MiniBatchClassifier):  # type: ignore[misc]
    """A river classifier that wraps an ovig estimator, to learn and predict one row at a time.

    Each row is a dict. Its keys may be in any order, and may differ from row to row. To save time,
    predictions come from a predictor that may lag behind the latest rows, as in `ovig.prequential`.
    The estimator that `to_estimator` returns uses all of them. This class needs the `river` extra.

    Parameters
    ----------
    estimator : Estimator
        The estimator to wrap. It is copied, so the original never changes. If it is already fitted,
        learning continues from there.
    sparse : bool, default False
        If True, a numeric column that a row leaves out counts as 0, as after one-hot encoding. By
        default it counts as a missing value. Models that accept only numbers always count it as 0.

    Examples
    --------
    >>> from ovig import GaussianClassifier
    >>> from ovig.river import Classifier
    >>> model = Classifier(GaussianClassifier())
    >>> for size, label in [(1, "cat"), (2, "cat"), (30, "dog"), (32, "dog")]:
    ...     model.learn_one({"kg": size}, label)
    >>> model.predict_one({"kg": 31})
    'dog'
    """

    def __init__(self, estimator: Estimator, sparse: bool = False) -> None:
        if not isinstance(estimator, Estimator):
            raise SettingError(f"expected an ovig estimator, such as OVIG(), not {estimator!r}")
        self.estimator = estimator
        self.sparse = sparse
        self._rows = RowByRow(copied_model(estimator), _as_table, sparse=sparse)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn one row. If the row is refused, the model is left unchanged.

        Parameters
        ----------
        x : dict
            The row's values, by column name.
        y : label
            The row's class.
        w : float, default 1.0
            The row's weight.
        """
        self._rows.learn(x, y, w)

    def predict_one(self, x: Row, **kwargs: Any) -> Label | None:
        """Predict the class of one row.

        Parameters
        ----------
        x : dict
            The row's values, by column name.
        **kwargs : dict
            These are ignored, and are accepted for compatibility with river.

        Returns
        -------
        label or None
            The predicted class, or None if the model abstains or has not learned any row yet.
        """
        return self._rows.predict(x)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        """Predict the probability of each class for one row.

        Parameters
        ----------
        x : dict
            The row's values, by column name.
        **kwargs : dict
            These are ignored, and are accepted for compatibility with river.

        Returns
        -------
        dict
            The probabilities by label. It is empty if the model has not learned any row yet.
        """
        prediction = self._rows.prediction(x)
        if prediction is None:
            return {}
        return dict(zip(prediction.labels, np.exp(prediction.logs[0]).tolist(), strict=True))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn a mini-batch of rows, in order.

        Parameters
        ----------
        X : pandas.DataFrame
            The rows.
        y : array-like of shape (rows,)
            The class label of each row.
        w : array-like of shape (rows,), optional
            The weight of each row.
        """
        self._rows.learn_table(self._table(X), to_labels(y), w)

    def predict_proba_many(self, X: Any) -> "pd.DataFrame":
        """Predict the probability of each class for a mini-batch of rows.

        Parameters
        ----------
        X : pandas.DataFrame
            The rows to predict.

        Returns
        -------
        pandas.DataFrame
            The probabilities, with the index of `X` and a column for each class.
        """
        import pandas as pd

        if not self._rows.ready:
            return pd.DataFrame(index=X.index)
        prediction = self._prediction(X)
        return pd.DataFrame(np.exp(prediction.logs), X.index, prediction.labels)

    def predict_many(self, X: Any) -> "pd.Series":
        """Predict the class of each row of a mini-batch.

        Parameters
        ----------
        X : pandas.DataFrame
            The rows to predict.

        Returns
        -------
        pandas.Series
            What `predict_one` would return for each row, with the index of `X`.
        """
        import pandas as pd

        labels, chosen = [], np.full(len(X), ABSTAIN)
        if self._rows.ready:
            prediction = self._prediction(X)
            labels, chosen = prediction.labels, prediction.decided()[1]
        answers = np.array([*labels, None], object)[chosen]
        series = pd.Series(answers, X.index, object)
        return series if (chosen == ABSTAIN).any() else series.infer_objects()

    def to_estimator(self) -> Estimator:
        """Return a copy of the model as a scikit-learn estimator, to save, merge or unlearn.

        Returns
        -------
        Estimator
            An estimator of the wrapped class, which holds every row that has been learned so far.
        """
        return estimator_of(self._rows.model.snapshot(), type(self.estimator))

    def _prediction(self, X: Any) -> Prediction:
        model = self._rows.model
        return model.predict(self._table(X), lagging=True, watch=model.warn_of_mismatches)

    def _table(self, X: Any) -> Table:
        if not hasattr(X, "iloc"):
            raise SettingError(f"mini-batches are pandas data frames, not {type(X).__name__}")
        table = to_table(X.rename(columns=column_name))
        return replace(table, columns=replace(table.columns, sparse=self._rows.zeros))

    @property
    def _multiclass(self) -> bool:
        return True

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"estimator": OVIG()}
