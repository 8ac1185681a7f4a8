"""`ovig.score`, `drift`, `edit` and `diff`: the commands of those names, for estimators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ovig.adapters.estimator import Estimator, ovig_estimator
from ovig.adapters.functions import estimator_class
from ovig.errors import SettingError
from ovig.evaluation.measuring.metrics import Evaluation
from ovig.evaluation.reports.judging import detect_drift, score_rows
from ovig.evaluation.reports.remarks import RowSource
from ovig.model import editing
from ovig.model.comparison import Comparison, compare
from ovig.profiles.drift_tests import Drift
from ovig.reading import Batch, Reader
from ovig.storage.drafts import Location
from ovig.tables.labels import Label
from ovig.tables.raw import coded
from ovig.tables.table import Coded


def score(
    estimator: Estimator,
    X: Any,
    y: Any = None,
    *,
    positive: Label | None = None,
    by: Any = None,
    report: Location | None = None,
) -> Evaluation:
    """Evaluate a fitted estimator on labelled rows, without learning them.

    Parameters
    ----------
    estimator : Estimator
        A fitted estimator. Its `priors`, `costs`, `threshold` and `abstain` all apply, just as they
        do in `predict`.
    X : table or Reader
        The rows to predict. For a file that does not fit in memory, pass
        `ovig.read(path, like=estimator)`, which also supplies the labels.
    y : array-like of shape (rows,), optional
        The true labels. They are required for a table, and must be left out for a reader.
    positive : label, optional
        The class for which the AUC, calibration, thresholds and rates are computed. The default is
        the estimator's own `positive`, or else the greater of two labels. With more than two
        classes and no positive class, the selection, false positive and false negative rates are
        None.
    by : array-like of shape (rows,) or str, optional
        The group of each row, or the name of the column that holds it. Each group is then also
        evaluated separately, and the groups' rates are compared, with 95% confidence intervals.
        Rows with a missing value form the group None. For a reader, give the name of a column that
        was passed to `ovig.read` as `keep`.
    report : str or path, optional
        Also write the results to this file, as an HTML page. This needs the `plot` extra.

    Returns
    -------
    Evaluation
        The error rate, log loss, AUC and other metrics. With `by`, see its `groups`, `disparities`,
        `demographic_parity_ratio` and `equalized_odds_ratio`.

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
    >>> result = ovig.score(model, [[1], [2], [3], [9]], list("aabb"), by=list("xyxy"))
    >>> result.error, result.auc, result.groups["y"].error
    (0.25, 1.0, 0.0)
    >>> result.groups["x"].false_negative_rate, result.disparities["selection_rate"]["difference"]
    (1.0, 0.5)
    """
    model = ovig_estimator(estimator)._fitted()
    if isinstance(X, Reader):
        if y is not None:
            raise SettingError("a reader brings its own labels: leave out y")
        if by is not None and not (isinstance(by, str) and by in X.kept):
            raise SettingError(f"by must name a column that the reader keeps: {X.kept}")
        batches = ((*batch.labelled, batch.kept[by] if by else None) for batch in X)
        return score_rows(model, batches, RowSource(reader=X, by=by), positive, report)
    table, labels = estimator._labelled(model, estimator._unlabelled(X), y)
    groups = None if by is None else _groups(X, by)
    name = by if isinstance(by, str) else getattr(by, "name", None)  # A pandas Series has one.
    return score_rows(model, [(table, labels, groups)], RowSource(by=name), positive, report)


def _groups(X: Any, by: Any) -> Coded:
    """Return the group of each row, where `by` holds the groups or names a column of `X`."""
    if isinstance(by, str):
        records = X if isinstance(X, list | tuple) else ()
        if any(isinstance(record, Mapping) and by in record for record in records):
            by = [record.get(by) for record in X]
        elif by in getattr(X, "column_names", getattr(X, "columns", ())):
            by = X[by]
        else:
            raise SettingError(f"by names {by!r}, which is no column of X")
    if (groups := np.asarray(by, object)).ndim != 1:
        raise SettingError("by must name one column, or hold one group for each row")
    return coded(groups.tolist())


def drift(estimator: Estimator, X: Any, *, report: Location | None = None) -> Drift:
    """Find the columns in which new rows differ from an estimator's training data.

    The training rows are not needed, since the model keeps statistics about them, and the new rows
    need no labels.

    Parameters
    ----------
    estimator : Estimator
        A fitted estimator.
    X : table, Reader or Estimator
        The new rows. For a file that does not fit in memory, pass
        `ovig.read(path, labelled=False, like=estimator)`. If you pass another fitted estimator, the
        training data of the two are compared.
    report : str or path, optional
        Also write the results to this file, as an HTML page. This needs the `plot` extra.

    Returns
    -------
    Drift
        The names of the columns that drifted, and the test result for every column.

    Raises
    ------
    SettingError
        If the model has no exact statistics of single columns. That applies to exports, private
        models, `RPVI`, all the baselines but `ONBG`, and models with over 2,048 numeric columns.

    Examples
    --------
    >>> import numpy as np, ovig
    >>> X = np.random.default_rng(0).normal(size=(600, 3))
    >>> model = ovig.GaussianClassifier().fit(X[:300], X[:300, 0] > 0)
    >>> ovig.drift(model, X[300:] + [0, 1, 0]).drifted
    ['x2']
    """
    model = ovig_estimator(estimator)._fitted()
    if isinstance(X, Estimator):
        return detect_drift(model, X._fitted(), RowSource(), report)
    if isinstance(X, Reader):
        return detect_drift(model, X, RowSource(reader=X), report)
    return detect_drift(model, [Batch(estimator._table(model, X), None)], RowSource(), report)


def edit(
    estimator: Estimator,
    *,
    rename: Mapping[str, str] | None = None,
    merge_classes: Mapping[Any, Any] | None = None,
    drop: str | Sequence[str] | None = (),
    model: str | None = None,
    inexact: bool = False,
) -> Estimator:
    """Rename or drop a fitted model's columns, or merge its classes, without the training data.

    The result is the model that you would get by making the same changes to the training data and
    fitting again. In every argument, refer to columns and classes by their names before the edit.

    Parameters
    ----------
    estimator : Estimator
        A fitted estimator. It is not changed.
    rename : dict, optional
        New names for columns, as `{old: new}`.
    merge_classes : dict, optional
        New labels for classes, as `{old: new}`. Classes that end up with the same label become one
        class. Their `priors` are added up, their `costs` must agree, and a `threshold` stays with
        its class.
    drop : str or list of str, optional
        The columns to remove. If later rows still have these columns, the model ignores them.
    model : {"gaussian"}, optional
        Reduce a lossless or boosted model to the `GaussianClassifier` that it contains, before
        making any other change.
    inexact : bool, default False
        If True, accept a result that is a usable model, but not exactly the one that fitting again
        would give.

    Returns
    -------
    Estimator
        A new, fitted estimator.

    Raises
    ------
    DataError
        If the edited model cannot be computed without the training data. The message says what to
        do instead.

    Notes
    -----
    After columns or classes have changed, the model can no longer check that a row which you
    unlearn is one that it learned before the edit.

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([[0, 1], [4, 2], [9, 3]], list("abc"))
    >>> edited = ovig.edit(model, merge_classes={"c": "b"}, drop="x2")
    >>> edited.classes_.tolist(), edited.n_features_in_
    (['a', 'b'], 1)
    """
    for name, pairs in (("rename", rename), ("merge_classes", merge_classes)):
        if not isinstance(pairs, Mapping | None):
            raise SettingError(f"{name} must be a dict, as in {{old: new}}")
    edited = editing.edit(
        ovig_estimator(estimator)._fitted(),
        rename=rename or {},
        merge_classes=merge_classes or {},
        drop=() if drop is None else [drop] if isinstance(drop, str | int) else drop,
        kind=model,
        inexact=inexact,
    )
    return (estimator if model is None else estimator_class(edited.name))._around(edited)


def diff(one: Estimator, other: Estimator, *, tolerance: float | None = None) -> Comparison:
    """Check whether two estimators hold the same model, and report where they differ.

    Use this to verify a merge or an erasure against a model that was trained from scratch. It
    compares the models' parameters, classes, columns and sums. The order in which they learned
    their rows and columns does not matter.

    Parameters
    ----------
    one : Estimator
        The first model.
    other : Estimator
        The second model.
    tolerance : float, optional
        The largest relative difference that is allowed in each sum. By default it is 1e-6, and
        counts must also differ by less than one row.

    Returns
    -------
    Comparison
        Its `same` attribute says whether the models agree, and its `differences` lists where they
        do not.

    Raises
    ------
    SettingError
        If either estimator is an export, which has no sums to compare.

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
    >>> refit = ovig.GaussianClassifier().fit([[8], [1], [0]], list("baa"))
    >>> ovig.diff(model, refit).same, ovig.diff(model.unlearn([[9]], ["b"]), refit).same
    (False, True)
    """
    ours, theirs = (ovig_estimator(side)._model_so_far() for side in (one, other))
    return compare(ours, theirs, tolerance)
