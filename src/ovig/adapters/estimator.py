"""The behaviour that ovig's scikit-learn estimators share. Each is a thin layer over a `Model`."""

import copy
import traceback
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from ovig.arrays import Floats, Ints
from ovig.errors import DataError, DataWarning, SettingError
from ovig.evaluation.columns.id_warning import warn_of_identifiers
from ovig.evaluation.explaining.explanation import Explainer, Explanation
from ovig.evaluation.explaining.importance import importances
from ovig.exporting.export_job import MIN_ROWS, write_export
from ovig.exporting.export_report import ExportReport
from ovig.jobs.learning import learn_files, passing_over_empty
from ovig.jobs.overwriting import check_output, check_replacing
from ovig.labelling import suggestions
from ovig.model.admission import check_labels
from ovig.model.decisions import ABSTAIN, Decision, Prediction, top_classes
from ovig.model.model import Model
from ovig.predictors.identifiers import LEAST_VALUES
from ovig.reading import Batch, Reader, read
from ovig.recipes.registry import SAVED_MODELS, recipe_class
from ovig.recipes.settings import plain, text_columns
from ovig.serving.recovery import clean_stores
from ovig.sharing.disclosure import provenance
from ovig.storage.drafts import Location
from ovig.storage.lock import writing
from ovig.storage.model_file import save_model
from ovig.tables.alignment import absent_names
from ovig.tables.columns import Numbered
from ovig.tables.frames import to_labels, to_table
from ovig.tables.labels import Label
from ovig.tables.table import Coded, Table
from ovig.wording import counted, listed

T = TypeVar("T")
_DECISION = [field.name for field in fields(Decision)]


class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base class of every ovig estimator, with the methods that they all have.

    Do not create one directly. Use it in type annotations and `isinstance` checks. `ovig.load` and
    `ovig.edit` return an instance of one of its subclasses.

    Every estimator is a scikit-learn classifier, so it also has `get_params` and `set_params`, and
    it works in pipelines and model selection.

    Examples
    --------
    >>> import ovig
    >>> isinstance(ovig.BoostedClassifier(), ovig.Estimator)
    True
    """

    _model_name: ClassVar[str]
    _model: Model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the training data, discarding anything that was learned before.

        Parameters
        ----------
        X : table
            The training data: an array, a sparse matrix, a pandas, polars or Arrow table, or a list
            of dicts. Columns without names are called x1, x2 and so on.
        y : array-like of shape (rows,)
            The class label of each row.
        sample_weight : array-like of shape (rows,), optional
            The weight of each row. A weight of 3 counts as three copies of the row, and a weight of
            0 leaves the row out. Estimators with the parameter `unit_weight` rescale weights that
            do not look like counts of rows.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        DataError
            If there is no row to learn, or the model cannot take one of the values.
        """
        model = self._new_model()
        model.learn(*self._labelled(model, X, y), sample_weight)
        if not model.rows:
            raise DataError("there is nothing to learn: X has no row, or every weight is zero")
        model.recipe.check_layout(model.recipe.layout(model.schema), is_complete=True)
        self._model = model
        warn_of_identifiers(model)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, in addition to those that were learned before.

        The rows may have classes, categories and columns that the model has not seen. Private
        models and exports cannot learn more rows, and raise `SettingError`.

        Parameters
        ----------
        X : table
            The new rows, in any form that `fit` accepts.
        y : array-like of shape (rows,)
            The class label of each row.
        classes : array-like, optional
            Classes that should have a column in `predict_proba` even before they have any rows.
            Unlike in scikit-learn, this is never required.
        sample_weight : array-like of shape (rows,), optional
            The weight of each row, as for `fit`.

        Returns
        -------
        self
            The updated estimator.
        """
        rows, total = self._learn_more(X, y, classes, sample_weight), self._model.clock
        # Looking for identifiers takes a pass over the sums, so it waits until the rows double.
        if total >= LEAST_VALUES and total.bit_length() > (total - rows).bit_length():
            warn_of_identifiers(self._model)
        return self

    def _learn_more(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> int:
        """Do the work of `partial_fit`, and return the number of rows that were learned."""
        declared = () if classes is None else to_labels(list(classes)).compact().values
        rows = self._change(
            lambda model: model.learn(*self._labelled(model, X, y), sample_weight, declare=declared)
        )
        return len(rows.classes)

    def learn_files(self, source: Any, *, once: bool = False, **reading: Any) -> Self:
        """Learn more rows from files or a database query, without loading them all into memory.

        This is the counterpart of `ovig learn --resume`. The model records which files it has
        learned. If any file is refused, the model is left unchanged.

        Parameters
        ----------
        source : str, path or list
            A file, a folder, a glob pattern, or anything else that `ovig.read` opens.
        once : bool, default False
            If True, skip a file whose rows the model has already learned, in any order, and refuse
            a file that it has learned only in part. Use this in jobs that may be retried.
        **reading : dict
            Keyword arguments for `ovig.read`, such as `target`.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> from pathlib import Path
        >>> from ovig import GaussianClassifier
        >>> _ = Path("monday.csv").write_text("kg,pet\\n4.5,cat\\n30.2,dog\\n")
        >>> model = GaussianClassifier().learn_files("monday.csv")
        >>> model.learn_files("monday.csv", once=True).class_count_
        array([1., 1.])
        """
        if text := text_columns(plain(getattr(self, "text", None))):
            given = reading.get("categorical", ())
            reading["categorical"] = [*([given] if isinstance(given, str | int) else given), *text]

        def learn(model: Model) -> None:
            with passing_over_empty(model), model.transaction() as draft:
                learn_files(draft, read(source, like=draft, **reading), once=once)

        self._change(learn)
        warn_of_identifiers(self._model)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class of each row.

        The prediction is the most probable class, unless `costs` or `threshold` is set.

        Parameters
        ----------
        X : table
            The rows to predict. Named columns are matched to the training columns by name, and the
            columns of an array by position.

        Returns
        -------
        ndarray of shape (rows,)
            The predicted labels. If `abstain` is set, an uncertain row gets None.

        Notes
        -----
        scikit-learn's scorers cannot handle None. When a scorer calls this method, as in
        `cross_val_score` with `scoring`, every row gets a class, and a warning says how many rows
        would have got None.
        """
        prediction = self._prediction(X)
        labels, chosen = np.array(prediction.labels), prediction.decided()[1]
        if prediction.decision.abstain is None:
            return labels[chosen]
        if _is_asked_by_a_scorer():
            if abstained := np.count_nonzero(chosen == ABSTAIN):
                cause = (
                    f"abstain leaves {abstained:,} of {counted(len(chosen), 'row')} unanswered, "
                    "which scikit-learn's scorers cannot take, so they score the model without it"
                )
                remedy = "use ovig.score, or leave out scoring, to count those rows as mistakes"
                warnings.warn(DataWarning(cause, remedy), stacklevel=2)
            decision = replace(prediction.decision, abstain=None)
            return labels[prediction._replace(decision=decision).decided()[1]]
        return np.where(chosen == ABSTAIN, np.array(None), labels.astype(object)[chosen])

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class for each row.

        Parameters
        ----------
        X : table
            The rows to predict.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, with the columns in the order of `classes_`.
        """
        logs = self.predict_log_proba(X)
        return np.exp(logs, out=logs)

    def predict_log_proba(self, X: Any) -> Floats:
        """Predict the natural logarithm of each class's probability for each row.

        The logarithms remain accurate where `predict_proba` would round a probability to 0.

        Parameters
        ----------
        X : table
            The rows to predict.

        Returns
        -------
        ndarray of shape (rows, classes)
            The log probabilities, with the columns in the order of `classes_`.
        """
        return self._prediction(X).logs

    def predict_top_k(self, X: Any, k: int = 3) -> NDArray[Any]:
        """Predict the `k` most probable classes of each row.

        Parameters
        ----------
        X : table
            The rows to predict.
        k : int, default 3
            The number of classes to return. If the model has fewer, all of them are returned.

        Returns
        -------
        ndarray of shape (rows, k)
            The labels, with the most probable one first.
        """
        prediction = self._prediction(X)
        return np.array(prediction.labels)[top_classes(prediction.logs, k)]

    def _prediction(self, X: Any) -> Prediction:
        model = self._fitted()
        return model.predict(self._unlabelled(X), watch=model.warn_of_mismatches)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on labelled rows. For more metrics, use `ovig.score`.

        Parameters
        ----------
        X : table
            The rows to predict.
        y : array-like of shape (rows,)
            The true labels. A number matches the same label as a string, so 1 matches "1".
        sample_weight : array-like of shape (rows,), optional
            The weight of each row in the average.

        Returns
        -------
        float
            The fraction of rows that were predicted correctly. An abstention counts as a mistake.
        """
        model = self._fitted()
        table, labels = self._labelled(model, X, y)
        check_labels(table, labels)
        labels = labels.compact()
        truth = np.array(model.match_labels(labels.values), object)[labels.codes]
        return float(np.average(self.predict(table).astype(object) == truth, weights=sample_weight))

    def explain(self, X: Any, of: Any = None) -> Explanation:
        """Explain each prediction, by dividing its log-odds among the columns as Shapley values.

        The value of a text column is divided further, among its words.

        Parameters
        ----------
        X : table
            The rows to explain.
        of : label, optional
            The class whose log-odds are explained. By default it is each row's predicted class.

        Returns
        -------
        Explanation
            The contribution of each column to each row's prediction.

        Raises
        ------
        DataError
            If the model has learned only one class.

        Examples
        --------
        >>> from ovig import GaussianClassifier
        >>> model = GaussianClassifier().fit([[0, 5], [1, 6], [8, 6], [9, 5]], list("aabb"))
        >>> why = model.explain([[9, 6]], of="b")
        >>> why.columns[int(why.values.argmax())]
        'x1'
        """
        model = self._fitted()
        return Explainer(model).explain(self._unlabelled(X), of, model.warn_of_mismatches)

    def suggest(self, X: Any, n: int = 50) -> Ints:
        """Choose the unlabelled rows that are most worth labelling next (active learning).

        The chosen rows are ones that the model is uncertain about, that are typical of `X`, and
        that differ from each other.

        Parameters
        ----------
        X : table or Reader
            The unlabelled rows to choose from. For a file that does not fit in memory, pass
            `ovig.read(path, labelled=False, like=model)`.
        n : int, default 50
            The number of rows to choose. Fewer are returned only if `X` has fewer distinct rows.

        Returns
        -------
        ndarray of int
            The positions of the chosen rows in `X`, counted from 0, with the most useful row first.

        Examples
        --------
        >>> from ovig import GaussianClassifier
        >>> model = GaussianClassifier().fit([[0], [1], [9], [10]], ["low", "low", "high", "high"])
        >>> model.suggest([[0.5], [5.2], [9.5]], n=1)
        array([1])
        """
        return np.asarray(suggestions.suggest(self._fitted(), self._pool(X), n).table.origins)

    def _pool(self, X: Any) -> Iterable[Batch]:
        """Return unlabelled rows as batches, whether they come as a table or from a reader."""
        if isinstance(X, Reader) and X.options.labelled:  # It would skip the rows with no label.
            raise SettingError("read a pool with read(path, labelled=False, like=model)")
        return X if isinstance(X, Reader) else [Batch(self._unlabelled(X), None)]

    def save(self, path: Location, *, solve: bool = True, force: bool = False) -> None:
        """Write the model to a file that `ovig.load` and the command line can open.

        Unless the model is private, training rows can be read back from the file, so give it only
        to people who may see those rows. To deploy a model, use `export`.

        Parameters
        ----------
        path : str or path
            The file to write. An earlier model at this path is replaced.
        solve : bool, default True
            Whether a boosted or private model fits its trees before it is saved, so that it can
            predict as soon as it is loaded. Pass False to save time on a model that will only be
            merged. Other models ignore this.
        force : bool, default False
            If True, replace any file. By default, saving refuses to replace a file that is not a
            model, a model whose erased rows this one would bring back, or a model for which a
            killed server has left unsaved changes.
        """
        if not force:
            check_output(path)
        with writing(path):
            model = self._model_so_far()
            if not force:
                check_replacing(path, model)
            save_model(model, path, solve=solve)
        if model.ledger.erased:
            clean_stores(path)

    def export(
        self, path: Location, X: Any = None, *, min_rows: int = MIN_ROWS, drop: Any = ()
    ) -> ExportReport:
        """Write a file that holds only the predictor, for use in production.

        The export leaves out the model's sums, so it can predict and explain but cannot learn,
        merge or unlearn. `ovig.load` opens it as an `ExportedClassifier`. It has a privacy
        guarantee only if the model is a `PrivateClassifier`.

        Parameters
        ----------
        path : str or path
            The file to write. A name that ends in .onnx gives an ONNX graph instead, which is
            possible for boosted and private models, and needs the `onnx` extra.
        X : table or Reader, optional
            Held-out rows, on which to measure how much the export's predictions differ from the
            model's. For ONNX, these rows also supply any category names that the model has not
            stored. For a file, pass `ovig.read(path, labelled=False, like=model)`.
        min_rows : int, default 10
            Leave out every class, column, category, word and tree leaf that rests on fewer training
            rows than this. A `DataWarning` tells you if anything notable is left out.
        drop : str or list of str, optional
            Columns that should have no effect on the export's predictions.

        Returns
        -------
        ExportReport
            What was left out, and how much that changes the predictions.

        Raises
        ------
        SettingError
            If the model is not a lossless, boosted, Gaussian or private one, or if `path` holds
            something other than an earlier export.

        Examples
        --------
        >>> import ovig
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> report = ovig.GaussianClassifier().fit(X, y).export("predictor.ovig")
        >>> ovig.load("predictor.ovig").predict(X[[0, 60, 120]]).tolist()
        [0, 1, 2]
        """
        model, drop = self._fitted(), [drop] if isinstance(drop, str) else drop or ()
        batches = None if X is None else self._pool(X)
        report = write_export(model, path, batches, min_rows=min_rows, drop=drop)
        if report.is_notable:
            warnings.warn(str(report), DataWarning, stacklevel=2)
        return report

    @property
    def provenance_(self) -> dict[str, Any]:
        """A dict that records how the model was made, for an audit.

        Its keys include "kind", "model", "settings", "decision", "versions" and "privacy". For an
        export, "made_from" has the hashes of the model from which it was made.
        """
        return copy.deepcopy(provenance(self._fitted()))

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, as a sorted array."""
        return np.array(self._started().labels)

    @property
    def class_count_(self) -> Floats:
        """The number of training rows in each of `classes_`, or their total weight if weighted.

        The counts of a private model include noise.
        """
        return self._started().counts.copy()

    @property
    def feature_importances_(self) -> Floats:
        """An array with a rough estimate of how much each column influences the predictions.

        The values add up to 1, or are all 0 if no column is informative. They are computed from the
        model alone, without any rows. `RPVI` and all the baselines but `ONBG` do not have this
        attribute.
        """
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} has learned no row yet: call fit")
        if (shares := importances(self._model)) is None:
            raise AttributeError(f"this {self._model.name} model keeps no sums of single columns")
        return shares

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training data."""
        return len(self._started().order)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """An array of the training columns' names. It exists only if the columns had names."""
        names = self._started().order
        if isinstance(names, Numbered):
            raise AttributeError("the columns that were learned had no names")
        return np.array(names, dtype=object)

    @property
    def __ovig_model__(self) -> Model:
        """The model inside, for `read(like=...)`, which cannot import the estimators."""
        return self._started()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model") and self._model.has_rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = not (
            self._model_name in SAVED_MODELS and recipe_class(self._model_name).numbers_only
        )
        return tags

    @classmethod
    def _around(cls, model: Model) -> Self:
        """Return an estimator for a model that exists already, with that model's parameters."""
        known = vars(model.decision) | model.recipe.parameters
        estimator = cls(**{name: known[name] for name in cls._get_param_names() if name in known})
        estimator._model = model
        return estimator

    def _settings(self) -> dict[str, Any]:
        """Return the parameters that belong to the recipe, as opposed to the decision."""
        return {
            name: getattr(self, name) for name in self._get_param_names() if name not in _DECISION
        }

    def _new_model(self) -> Model:
        return self._with_decision(Model.new(self._model_name, **self._settings()))

    def _with_decision(self, model: Model) -> Model:
        """Give the model the estimator's priors, costs, threshold and so on, and return it."""
        if hasattr(self, "priors"):
            model.decision = Decision(**{name: getattr(self, name) for name in _DECISION})
        return model

    def _model_so_far(self) -> Model:
        """Return the model to learn on: the one there is, or a new one that the caller may keep."""
        if not hasattr(self, "_model"):
            return self._new_model()
        self._model.configure(self._settings())
        return self._with_decision(self._model)

    def _change(self, change: Callable[[Model], T]) -> T:
        """Call `change` on the model, and return its result.

        If there is no model yet, a new one is made, and is kept only if the call succeeds.
        """
        model = self._model_so_far()
        is_new = model is not vars(self).get("_model")
        result = change(model)
        if is_new and self.__dict__.setdefault("_model", model) is not model:
            return change(self._model)  # Another thread's first rows came before these.
        return result

    def _started(self) -> Model:
        """Return the model, which may have lost all its rows, or raise `NotFittedError`."""
        if not hasattr(self, "_model"):
            raise NotFittedError(f"this {type(self).__name__} has learned no row yet: call fit")
        return self._model

    def _fitted(self) -> Model:
        """Return the model, ready to answer under the present parameters, if it has rows."""
        if not self._started().has_rows:
            raise NotFittedError(f"this {type(self).__name__} holds no row: call partial_fit")
        # The other settings shape the sums, so a change to them is refused only on learning.
        recipe = self._model.recipe
        settings = {name: getattr(self, name) for name in recipe.solver_settings}
        if recipe.embedding and self.encoder is not None:
            settings["encoder"] = self.encoder
        # Comparing the values themselves would show in the cost of answering one row.
        if any(value is not recipe.parameters[name] for name, value in settings.items()):
            self._model.configure(settings)
        return self._with_decision(self._model)

    def _labelled(self, model: Model, X: Any, y: Any) -> tuple[Table, Coded]:
        """Return X and y as a table and its labels, with scikit-learn's usual errors."""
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
        """Return X as a table to predict. Warn if it lacks columns, and raise if it lacks all."""
        model = self._model
        table = self._table(model, X)
        if (
            table.names != model.order
            and not model.recipe.numbers_only
            and not table.columns.sparse
        ):
            lacking = absent_names(model.order, table.names)
            if len(lacking) == len(model.order):
                raise DataError(f"X has none of the columns that were learned: {listed(lacking)}")
            if lacking:
                message = f"X lacks {listed(lacking)}, taken as gaps"
                warnings.warn(message, DataWarning, stacklevel=3)
        return table

    def _table(self, model: Model, X: Any) -> Table:
        """Return X as a table. Named columns are matched by name, and an array's by position."""
        table = to_table(X)
        if isinstance(X, Table):
            return table
        if not table.names:
            raise DataError(
                f"X has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required."
            )
        by_position = isinstance(table.names, Numbered) or isinstance(model.order, Numbered)
        if not model.order or table.names == model.order:
            return table
        if not by_position:
            return model.schema.with_known_names(table)
        if len(table.names) != len(model.order):
            raise DataError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(model.order)} features as input"
            )
        order = model.order
        if isinstance(order, Numbered) and not absent_names(table.names, order):
            return table
        # A frame's labels 0, 1, ... are names too, once either side has them in another order.
        digits = [str(j) for j in range(len(order))] if hasattr(X, "columns") else []
        if set(table.names) == set(digits):
            order = tuple(order[int(label)] for label in table.names)
        elif set(order) == set(digits):
            order = tuple(digits)
        return table.renamed(order)


def _is_asked_by_a_scorer() -> bool:
    """Return whether scikit-learn wants these answers for a metric, even through a pipeline.

    It has no way to tell an estimator so. Nor would an error do, since it turns any into NaN.
    """
    callers = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None)]
    return "sklearn.metrics._scorer" in callers and "sklearn.utils._response" in callers


def ovig_estimator(value: Any) -> Estimator:
    """Return the value if it is an ovig estimator, and otherwise raise `SettingError`."""
    if not isinstance(value, Estimator):
        raise SettingError(f"expected an ovig estimator, not a {type(value).__name__}")
    return value


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionParameters:
    """The parameters that turn probabilities into answers. `LosslessClassifier` documents them."""

    priors: Any = None
    costs: Any = None
    abstain: float | None = None
    threshold: float | None = None
    positive: Label | None = None


class DensityEstimator(Estimator):
    """An estimator that also models how likely a row is."""

    def score_samples(self, X: Any) -> Floats:
        """Return the log density of each row. A lower value means a more unusual row.

        Parameters
        ----------
        X : table
            The rows to score.

        Returns
        -------
        ndarray of shape (rows,)
            The natural logarithm of the probability density that the model gives each row.

        Raises
        ------
        SettingError
            If the model has no density, as is the case when it was learned with a plan.
        """
        return self._fitted().solved().log_density(self._unlabelled(X))

    def is_novel(self, X: Any, false_alarm_rate: float = 0.01) -> NDArray[np.bool_]:
        """Flag the rows that are unlike the training rows of every class (novelty detection).

        Parameters
        ----------
        X : table
            The rows to check.
        false_alarm_rate : float, default 0.01
            The approximate fraction of ordinary rows that will be flagged too, between 0 and 1.

        Returns
        -------
        ndarray of shape (rows,)
            True for each row that is flagged.

        Raises
        ------
        SettingError
            If the model has no density, as is the case when it was learned with a plan.
        """
        if not 0 < false_alarm_rate < 1:
            raise SettingError(f"false_alarm_rate must be between 0 and 1, not {false_alarm_rate}")
        return self._fitted().solved().novelty(self._unlabelled(X)) < false_alarm_rate
