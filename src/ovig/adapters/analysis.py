"""`ovig.score`, `drift`, `edit` and `diff`: the commands of those names, for estimators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ovig.adapters.estimator import Estimator, ovig_estimator
from ovig.adapters.functions import estimator_class
from ovig.errors import SettingError
from ovig.evaluation.columns.drift_detection import Drift
from ovig.evaluation.measuring.metrics import Evaluation
from ovig.evaluation.reports.judging import detect_drift, score_rows
from ovig.model import editing
from ovig.model.comparison import Comparison, compare
from ovig.reading import Batch, Reader
from ovig.storage.drafts import Location
from ovig.tables.raw import coded
from ovig.tables.table import Coded


def score(
    estimator: Estimator,
    X: Any,
    y: Any = None,
    *,
    positive: Any = None,
    by: Any = None,
    report: Location | None = None,
) -> Evaluation:
    """Measure a fitted estimator on labelled rows, without learning them.

    Parameters
    ----------
    estimator : ovig estimator
        Its own answers are graded, so its `priors`, `costs`, `threshold` and `abstain` count.
    X : table, or a reader from `read(path, like=estimator)`
        A reader is taken in flat memory, and brings its labels.
    y : array of shape (rows,)
        The true labels.
    positive : label, optional
        The class that the AUC, calibration and thresholds are about. Of two, it is the greater.
    by : array of shape (rows,) or str, optional
        Each row's group, or the name of a column: of a table, or one that a reader keeps.
    report : path, optional
        Also write an HTML page. It needs the `plot` extra.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
    >>> result = ovig.score(model, [[1], [2], [3], [9]], list("aabb"), by=list("xyxy"))
    >>> result.error, result.auc, result.groups["y"].error
    (0.25, 1.0, 0.0)
    """
    model = ovig_estimator(estimator)._fitted()
    if isinstance(X, Reader):
        if y is not None:
            raise SettingError("a reader brings its own labels: leave out y")
        if by is not None and not (isinstance(by, str) and by in X.kept):
            raise SettingError(f"by must name a column that the reader keeps: {X.kept}")
        batches = ((*it.labelled, it.kept[by] if by else None) for it in X)
        return score_rows(model, batches, positive, report)
    table, labels = estimator._labelled(model, estimator._unlabelled(X), y)
    groups = None if by is None else _groups(X, by)
    return score_rows(model, [(table, labels, groups)], positive, report)


def _groups(X: Any, by: Any) -> Coded:
    if isinstance(by, str):
        if isinstance(X, list | tuple) and any(isinstance(it, Mapping) and by in it for it in X):
            by = [record.get(by) for record in X]
        elif by in getattr(X, "column_names", getattr(X, "columns", ())):
            by = X[by]
        else:
            raise SettingError(f"by names {by!r}, which is no column of X")
    if (groups := np.asarray(by, object)).ndim != 1:
        raise SettingError("by must name one column, or hold one group for each row")
    return coded(groups.tolist())


def drift(estimator: Estimator, X: Any, *, report: Location | None = None) -> Drift:
    """Find the columns of new rows that differ from those that an estimator learned.

    Parameters
    ----------
    estimator : ovig estimator
        It must be fitted. The old rows are not needed.
    X : table, or a reader from `read(path, labelled=False, like=estimator)`
        The new rows. A reader is taken in flat memory.
    report : path, optional
        Also write an HTML page. It needs the `plot` extra.

    Returns
    -------
    Drift
        `drifted` has the names. `columns` has each one's `effect`, `p_value` and `changes`.

    Examples
    --------
    >>> import numpy as np, ovig
    >>> X = np.random.default_rng(0).normal(size=(600, 3))
    >>> model = ovig.GaussianClassifier().fit(X[:300], X[:300, 0] > 0)
    >>> ovig.drift(model, X[300:] + [0, 1, 0]).drifted
    ['x2']
    """
    model = ovig_estimator(estimator)._fitted()
    batches = X if isinstance(X, Reader) else [Batch(estimator._table(model, X), None)]
    return detect_drift(model, batches, report)


def edit(
    estimator: Estimator,
    *,
    rename: Mapping[str, str] | None = None,
    merge_classes: Mapping[Any, Any] | None = None,
    drop: str | Sequence[str] | None = (),
    model: str | None = None,
    inexact: bool = False,
) -> Any:
    """The estimator that the same rows would have given with other columns or classes.

    Where the sums cannot give that, a `DataError` says what to do.

    Parameters
    ----------
    estimator : ovig estimator
        It must be fitted, and is left as it is.
    rename : dict, optional
        `{old: new}` names of columns.
    merge_classes : dict, optional
        `{old: new}` labels. Classes that end with the same label become one.
    drop : str or list of str
        Columns to forget. Later rows may still have them.
    model : "gaussian", optional
        First keep only this part of a lossless or boosted model.
    inexact : bool
        Accept a sound model that is not quite the one that learning afresh would give.

    Returns
    -------
    estimator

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
    """Whether two estimators hold the same model, and where they differ.

    Parameters
    ----------
    one, other : ovig estimators
        The order of their rows and columns does not count.
    tolerance : float, optional
        The difference allowed in each sum, as a share of its scale. None means 1e-6, and less than
        one row in any count.

    Returns
    -------
    Comparison
        `same` is the verdict. `differences` has each one's `what`, `detail` and `size`.

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
    >>> refit = ovig.GaussianClassifier().fit([[8], [1], [0]], list("baa"))
    >>> ovig.diff(model, refit).same, ovig.diff(model.unlearn([[9]], ["b"]), refit).same
    (False, True)
    """
    ours, theirs = (ovig_estimator(it)._model_so_far() for it in (one, other))
    return compare(ours, theirs, tolerance)
