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
    """Gradient-boosted trees with differential privacy. Fitting needs the extra `private`.

    `fit` counts the rows in the plan's bins, adds noise that cannot be seeded, and keeps only the
    noisy counts. So the fitted model, its file, its pickle and its answers may all be published.
    Every call of `fit` on the same people spends the budget again, as in cross-validation.

    Its answers are the plan's classes, so write those as `y` has them. scikit-learn's
    `cross_val_predict` and stacking number the labels first, and so need classes 0, 1 and so on.

    `ovig.sites.merge` gives one of these from the shares of several sites.

    Parameters
    ----------
    plan : str, path or dict
        The classes, and each column's range or categories: a TOML file as `ovig.sites.plan` drafts
        one, or a dict with the same keys. The plan is public, and lies outside the guarantee. Its
        `[sites]` and `exact` are ignored here.
    epsilon : float, optional
        The privacy budget. By default it is the plan's, which is 1 unless the plan says otherwise.
    monotonic_cst, effort, random_state
        As for `BoostedClassifier`. They act after the noise, so changing them costs no privacy.
        `random_state` does not seed the noise.
    priors, costs, abstain, threshold, positive
        As for `LosslessClassifier`.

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
        """Forget everything, then learn the rows with noise.

        What falls outside the plan gives a warning, which comes from the rows and is not private.

        Parameters
        ----------
        X : table
            It has the plan's columns, and the plan's `person` if there is one. An array has the
            columns in the plan's order. Rows take no weights, which would let one row count more.
        y : array-like
            A label for each row.

        Returns
        -------
        self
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
        """Return a new model of the counts of this one and the others, which have the same plan.

        Their noise adds up too. The guarantee holds for anyone who is in just one of them.

        Parameters
        ----------
        *others : PrivateClassifier
            Fitted models. One that is here twice is refused.
        once : bool, default False
            Skip such a model instead.

        Returns
        -------
        PrivateClassifier
        """
        addends = (_addend(each, f"model {n}") for n, each in enumerate([self, *others], 1))
        return self._around(pooling.pooled(addends, once=once))

    def subtract(self, other: Self, *, once: bool = False) -> Self:
        """Return a new model without the counts and the noise of one that was merged into this.

        Parameters
        ----------
        other : PrivateClassifier
            The model that is to leave.
        once : bool, default False
            If it has already gone, warn and subtract nothing.

        Returns
        -------
        PrivateClassifier
        """
        total, part = _addend(self, "the model"), _addend(other, "the other model")
        return self._around(pooling.withdrawn(total, [part], once=once))

    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        """Raise `SettingError`, since the models before and after would give the rows away."""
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
