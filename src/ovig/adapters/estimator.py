"""What every scikit-learn estimator of ovig does."""

import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from ovig.arrays import Floats
from ovig.errors import DataError, DataWarning, SettingError
from ovig.learners.registry import learner_class
from ovig.model import algebra
from ovig.model.alignment import absent, listing
from ovig.model.checks import check_labels
from ovig.model.decisions import ABSTAIN, Decision, top_classes
from ovig.model.file import Location, save_model
from ovig.model.labels import like
from ovig.model.lock import writing
from ovig.model.model import Model
from ovig.model.settings import complete, differences, plain
from ovig.tables.columns import Columns, Numbered
from ovig.tables.frames import to_labels, to_table
from ovig.tables.table import Coded, Table

_DECISION = [field.name for field in fields(Decision)]


class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass sets `_model_name`, and inherits its parameters from its learner's settings."""

    _model_name: ClassVar[str]
    _model: Model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, then learn the rows."""
        model = self._new_model()
        model.learn(*self._labelled(model, X, y), sample_weight)
        if not model.rows:
            raise DataError("there is nothing to learn: X has no row, or every weight is zero")
        self._model = model
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. `classes` is never needed; it gives unseen classes a column early."""
        model = self._model_so_far()
        declared = () if classes is None else to_labels(list(classes)).compact().values
        model.learn(*self._labelled(model, X, y), sample_weight, declare=declared)
        self._model = model
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class."""
        probabilities = self.predict_proba(X)
        chosen = self._model.choose(probabilities)
        if self._model.decision.abstain is None:
            return self.classes_[chosen]
        return np.where(chosen == ABSTAIN, np.array(None), self.classes_.astype(object)[chosen])

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes), in the order of `classes_`."""
        model = self._fitted()
        return model.probabilities(self._unlabelled(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, without underflow."""
        model = self._fitted()
        return model.log_probabilities(self._unlabelled(X))

    def predict_top_k(self, X: Any, k: int = 3) -> NDArray[Any]:
        """(rows, k): each row's likeliest classes, best first."""
        chosen = top_classes(self.predict_log_proba(X), k)
        return self.classes_[chosen]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. An abstention is wrong, and the label 1 matches a file's "1"."""
        model = self._fitted()
        table, labels = self._labelled(model, X, y)
        check_labels(table, labels)
        labels = labels.compact()
        truth = np.array(like(model.labels, labels.values), object)[labels.codes]
        return float(np.average(self.predict(table).astype(object) == truth, weights=sample_weight))

    def save(self, path: Location) -> None:
        """Write a model file, which `ovig.load` and the command line open."""
        with writing(path):
            save_model(self._model_so_far(), path)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted."""
        return np.array(self._started().labels)

    @property
    def class_count_(self) -> Floats:
        """The weight of the rows learned in each class."""
        return self._started().counts.copy()

    @property
    def n_features_in_(self) -> int:
        return len(self._started().order)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        names = self._started().order
        if isinstance(names, Numbered):
            raise AttributeError("the columns that were learned had no names")
        return np.array(names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model") and bool(self._model.counts.any())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = learner_class(self._model_name).mixed
        return tags

    @classmethod
    def _around(cls, model: Model) -> Self:
        """The estimator of a model that exists already."""
        known = vars(model.decision) | model.settings
        estimator = cls(**{name: known[name] for name in cls._get_param_names() if name in known})
        estimator._model = model
        return estimator

    def _settings(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in self._get_param_names() if name not in _DECISION
        }

    def _new_model(self) -> Model:
        return self._deciding(Model(self._model_name, **self._settings()))

    def _deciding(self, model: Model) -> Model:
        """The model, with the parameters that may change after learning."""
        if model.encoder and (name := plain(self.encoder)) not in (None, model.encoder.name):
            model.use_encoder(name)
        if isinstance(self, Decision):
            model.decision = Decision(**{name: getattr(self, name) for name in _DECISION})
        return model

    def _model_so_far(self) -> Model:
        """The model to learn on: the one there is, or a new one that the caller may keep."""
        if not hasattr(self, "_model"):
            return self._new_model()
        model = self._deciding(self._model)
        if changed := differences(model.settings, complete(self._model_name, self._settings())):
            raise SettingError(f"the settings changed since learning began ({changed}): call fit")
        return model

    def _started(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"this {type(self).__name__} has learned no row yet: call fit")
        return self._model

    def _fitted(self) -> Model:
        if not self._started().counts.any():
            raise NotFittedError(f"this {type(self).__name__} holds no row: call partial_fit")
        return self._deciding(self._model)

    def _labelled(self, model: Model, X: Any, y: Any) -> tuple[Table, Coded]:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if not isinstance(y, Coded | list | tuple) and np.asarray(y).shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; using y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
            y = np.asarray(y).ravel()
        return self._table(model, X), to_labels(y)

    def _unlabelled(self, X: Any) -> Table:
        model = self._model
        table = self._table(model, X)
        if table.names != model.order and model.learner.mixed and not table.columns.sparse:
            lacking = absent(model.order, table.names, most=len(model.order))
            if len(lacking) == len(model.order):
                raise DataError(f"X has none of the columns that were learned: {listing(lacking)}")
            if lacking:
                message = f"X lacks {listing(lacking)}, taken as gaps"
                warnings.warn(message, DataWarning, stacklevel=3)
        return table

    def _table(self, model: Model, X: Any) -> Table:
        """Named columns are matched by name, and the columns of an array by position."""
        table = to_table(X)
        if isinstance(X, Table):
            return table
        if not table.names:
            raise DataError(
                f"X has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required."
            )
        by_position = isinstance(table.names, Numbered) or isinstance(model.order, Numbered)
        if not model.order or not by_position or table.names == model.order:
            return table
        if len(table.names) != len(model.order):
            raise DataError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(model.order)} features as input"
            )
        if not absent(table.names, model.order):
            return table
        order = model.order
        # A frame's labels 0, 1, ... are names too, once either side has them in another order.
        digits = [str(j) for j in range(len(order))] if hasattr(X, "columns") else []
        if set(table.names) == set(digits):
            order = tuple(order[int(label)] for label in table.names)
        elif set(order) == set(digits):
            order = tuple(digits)
        name = dict(zip(table.names, order, strict=True)).__getitem__
        numbers, strings = table.columns.numbers, table.columns.strings
        columns = Columns(
            tuple(map(name, numbers)), tuple(map(name, strings)), table.columns.sparse
        )
        return replace(table, columns=columns, order=order)


@dataclass(kw_only=True, eq=False, repr=False)
class AdditiveEstimator(Estimator):
    """An estimator whose model is a sum over its rows."""

    half_life: float | None = None
    """A row this many rows old counts half. The model then depends on the order of its rows."""

    def merge(self, *others: Self) -> Self:
        """A new model of the rows of this one and the others. None of them changes."""
        total = self._model_so_far()
        for other in others or (type(self)(**self.get_params()),):
            total = algebra.merge(total, ovig_estimator(other)._model_so_far())
        return self._around(total)

    def subtract(self, other: Self) -> Self:
        """A new model of this one's rows without the other's. Neither changes."""
        return self._around(
            algebra.subtract(self._model_so_far(), ovig_estimator(other)._model_so_far())
        )

    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take rows back out, in place. If that is refused, the model is as it was."""
        model = self._fitted()
        self._model = algebra.unlearn(model, *self._labelled(model, X, y), sample_weight)
        return self


def ovig_estimator(value: Any) -> Estimator:
    """The value itself, if it is one of ours."""
    if not isinstance(value, Estimator):
        raise SettingError(f"expected an ovig estimator, not a {type(value).__name__}")
    return value


@dataclass(kw_only=True, eq=False, repr=False)
class GenerativeEstimator(Decision, AdditiveEstimator):
    """An estimator that also knows how likely a row is. `priors`, `costs` and `abstain` act at
    prediction: change them with `set_params` at any time.
    """

    def score_samples(self, X: Any) -> Floats:
        """log p(x) for each row."""
        return self._fitted().log_density(self._unlabelled(X))

    def is_novel(self, X: Any, false_alarm_rate: float = 0.01) -> NDArray[np.bool_]:
        """Flag rows unlike every class. About `false_alarm_rate` of ordinary rows are flagged."""
        if not 0 < false_alarm_rate < 1:
            raise SettingError(f"false_alarm_rate must be between 0 and 1, not {false_alarm_rate}")
        return self._fitted().novelty(self._unlabelled(X)) < false_alarm_rate
