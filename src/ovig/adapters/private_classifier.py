"""`PrivateClassifier`: the plans and shares of `ovig.sites`, for one holder of data."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from ovig.adapters.estimator import DecisionParameters, Estimator, ovig_estimator
from ovig.errors import DataError, SettingError
from ovig.model.model import Model
from ovig.plans.plan_file import read_plan
from ovig.recipes.registry import PRIVATE
from ovig.sharing import pooling, site_counts
from ovig.sharing.persons import with_persons
from ovig.sharing.prospects import warn_of_weak_privacy
from ovig.sharing.site_report import may_miss_a_class
from ovig.wording import listed


@dataclass(eq=False, repr=False)
class PrivateClassifier(DecisionParameters, Estimator):
    """Gradient-boosted trees with differential privacy.

    `fit` counts the rows in the bins that a public plan defines, adds noise to the counts, and
    keeps only the noisy counts. The fitted model, its file, its pickle and its predictions are all
    covered by the guarantee, so they may be published. Fitting needs the `private` extra.

    Use this class when one party holds all the data. When several sites hold it, use
    `ovig.sites.share` and `ovig.sites.merge`, which also returns a `PrivateClassifier`.

    Parameters
    ----------
    plan : str, path or dict
        The classes, and the range or the categories of each column. Give a TOML file such as
        `ovig.sites.plan` writes, or a dict with the same keys. The plan is public, and the
        guarantee does not cover it. Its `[sites]` and `exact` entries are ignored here.
    epsilon : float, optional
        The privacy budget. A smaller value gives more privacy and more noise. The default is the
        plan's epsilon, which is 1 unless the plan sets another.
    monotonic_cst, effort, random_state
        See `BoostedClassifier`.
    priors, costs, abstain, threshold, positive
        See `LosslessClassifier`.

    Notes
    -----
    Every call of `fit` on the same people spends the privacy budget again, and that includes each
    fold of a cross-validation. Changing any parameter other than `plan` and `epsilon` after fitting
    costs no privacy. The noise cannot be seeded, and `random_state` does not affect it.

    The model predicts the plan's classes, so write them in the plan as they appear in `y`.
    scikit-learn's `cross_val_predict` and stacking replace the labels with numbers, so for those
    the plan's classes must be 0, 1 and so on.

    A private model cannot learn or unlearn single rows, so `partial_fit`, `learn_files` and
    `unlearn` raise `SettingError`.

    Examples
    --------
    >>> import numpy as np
    >>> from ovig import PrivateClassifier
    >>> plan = {"target": "old", "classes": [0, 1], "columns": {"age": {"range": [0, 100]}}}
    >>> age = np.random.default_rng(0).uniform(0, 100, (5000, 1))
    >>> model = PrivateClassifier(plan, epsilon=1.0).fit(age, age[:, 0] > 65)
    >>> model.predict([[30], [90]]).tolist()
    [0, 1]
    """

    _model_name = PRIVATE
    plan: Any = None
    epsilon: float | None = None
    _: KW_ONLY
    monotonic_cst: Any = None
    effort: float = 1.0
    random_state: int | None = 0

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Learn the training data with noise, discarding anything that was learned before.

        Values that fall outside the plan cause a warning. That warning describes the real rows, so
        it is not private. Sample weights are not accepted, since they would let one row count for
        more than the guarantee allows.

        Parameters
        ----------
        X : table
            The training data. It must have the plan's columns, and the plan's `person` column if
            the plan names one. An array must have the columns in the plan's order.
        y : array-like of shape (rows,)
            The class label of each row.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        DataError
            If the labels do not match the plan's classes.
        """
        empty = self._new_model()
        assert empty.recipe.binning is not None
        plan = empty.recipe.binning.plan
        warn_of_weak_privacy(plan)
        table, labels = self._labelled(empty, X, y)
        plan.check_some_column(table.names)
        counts = site_counts.count_rows(plan, [with_persons(table, labels, plan.person)])
        report = counts.report
        if may_miss_a_class(report) or not report.rows:
            raise DataError(
                f"y has {listed(report.labels.values) or 'no label'}, where the plan's classes are "
                f"{listed(plan.classes)}",
                "list them in the plan's classes or spellings",
            )
        site_counts.tell_site(counts, allow_outside=True)
        share = pooling.Addend.of_share(site_counts.unmasked_share(counts), "the rows")
        self._model = pooling.pooled([share._replace(model=empty)])
        return self

    def merge(self, *others: Self, once: bool = False) -> Self:
        """Return a new model that adds up the noisy counts of this model and of the others.

        The noise of the models adds up too. The guarantee holds for each person whose rows are in
        only one of the models.

        Parameters
        ----------
        *others : PrivateClassifier
            Fitted models that have the same plan as this one.
        once : bool, default False
            If True, skip a model that is given twice or was already merged in. By default, such a
            model is refused.

        Returns
        -------
        PrivateClassifier
            A new, fitted estimator.
        """
        addends = (_addend(each, f"model {n}") for n, each in enumerate([self, *others], 1))
        return self._around(pooling.pooled(addends, once=once))

    def subtract(self, other: Self, *, once: bool = False) -> Self:
        """Return a new model without the counts and the noise of a model that was merged in.

        Parameters
        ----------
        other : PrivateClassifier
            The model to remove.
        once : bool, default False
            If True, and that model has already been removed, give a warning and subtract nothing.

        Returns
        -------
        PrivateClassifier
            A new, fitted estimator.
        """
        total, part = _addend(self, "the model"), _addend(other, "the other model")
        return self._around(pooling.withdrawn(total, [part], once=once))

    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        """Always raise `SettingError`, since the change in the model would reveal the rows."""
        self._fitted().recipe.check_unsealed("unlearn rows")

    def _settings(self) -> dict[str, Any]:
        """Return the recipe's settings, where the plan is that of one holder, with `epsilon`."""
        settings = super()._settings()
        fields, epsilon = dict(read_plan(settings.pop("plan")).fields), settings.pop("epsilon")
        fields = {key: value for key, value in fields.items() if key not in ("sites", "exact")}
        return settings | {"plan": fields | ({} if epsilon is None else {"epsilon": epsilon})}

    def _fitted(self) -> Model:
        """Return the model, unless `epsilon` now claims another guarantee than it has."""
        model = super()._fitted()
        if self.epsilon not in (None, spent := model.recipe.parameters["plan"]["epsilon"]):
            cause = f"the model was fitted with epsilon={spent:g}, and its noise cannot change"
            raise SettingError(cause, "call fit, which spends the budget again")
        return model

    def _model_so_far(self) -> Model:
        """Return the fitted model. It can never learn more, so its plan is not read again."""
        return self._fitted() if hasattr(self, "_model") else self._new_model()


def _addend(estimator: Any, name: str) -> pooling.Addend:
    return pooling.Addend.of_model(ovig_estimator(estimator)._fitted(), name)
