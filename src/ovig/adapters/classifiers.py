"""The public estimators. Each names its model, and documents its parameters."""

import copy
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self, cast

import numpy as np

from ovig.adapters.additive import AdditiveEstimator, GenerativeEstimator
from ovig.adapters.estimator import DecisionParameters, Estimator
from ovig.arrays import Floats
from ovig.errors import SettingError
from ovig.paper.models import ovig, rpvi, vig
from ovig.paper.models.wishart import WishartPredictor


@dataclass(kw_only=True, eq=False, repr=False)
class LosslessClassifier(GenerativeEstimator):
    """The default classifier, for small tables, for text, and for models that change often.

    It blends a Gaussian model, a kernel ridge classifier, and models of the counts of values and
    words. It accepts numbers, dates, categories, text and missing values without preprocessing. For
    tables with thousands of rows or more, `BoostedClassifier` is usually more accurate.

    The model is lossless: the same rows give the same probabilities, within 1e-6, whatever their
    order and however they are divided among calls or machines. So models can be merged, and rows
    can be unlearned.

    Parameters
    ----------
    text : str or list of str, optional
        The columns to treat as free text, whatever they look like. Text in other columns is
        detected automatically.
    encoder : str or path, optional
        A pretrained sentence encoder that turns text into embeddings, given as the name of a model
        on Hugging Face or as a folder. It needs the `encoder` extra.
    identifiers : list of str or dict, optional
        Columns that identify rows, such as a record number, and so should not affect predictions.
        The model detects such columns by itself, and a list adds to those that it finds. A dict
        such as `{"zip": False}` keeps a column that only looks like an identifier. You may change
        this after fitting, with `set_params`.
    unit_weight : float, optional
        The `sample_weight` that counts as one row. By default it is 1 if the weights are near 1, or
        are whole numbers with a mean of up to 12. Otherwise it is the mean weight, so that the
        scale of the weights does not matter. Pass 1 if each weight is a count of rows, however
        large. You may change this after fitting.
    priors : "balanced", dict or array-like, optional
        The prior probabilities of the classes, as `{label: probability}` or in the order of
        `classes_`. "balanced" makes them equal. By default they are the classes' frequencies in the
        training data. You may change this after fitting.
    costs : dict or array-like, optional
        The cost of each kind of mistake, as `{true_label: {predicted_label: cost}}`, or as a matrix
        with a row for each true class. A mistake that a dict leaves out costs 1. `predict` then
        chooses the class with the lowest expected cost. You may change this after fitting.
    abstain : float, optional
        `predict` returns None for a row if the probability of its predicted class is below this
        value. You may change this after fitting.
    threshold : float, optional
        `predict` returns the `positive` class if its probability is at least this value, and
        otherwise the most probable other class. It cannot be combined with `costs`. You may change
        this after fitting.
    positive : label, optional
        The class to which `threshold` applies. With two classes, the default is the greater label.
    half_life : float, optional
        Makes old rows fade: a row counts half as much after this many more rows. The model then
        depends on the order of the rows, and cannot be merged or unlearn rows.

    Examples
    --------
    >>> from ovig import LosslessClassifier
    >>> X = [{"age": 19, "job": "cook"}, {"job": "cook"}, {"age": 64, "job": "judge"}]
    >>> model = LosslessClassifier().fit(X, ["rents", "rents", "owns"])
    >>> model.predict([{"age": 22, "job": "cook"}]).tolist()
    ['rents']
    """

    _model_name = "lossless"


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedClassifier(GenerativeEstimator):
    """Gradient-boosted trees that can learn more rows, be merged, and unlearn rows.

    This is usually ovig's most accurate model for tables with thousands of rows or more. It accepts
    numbers, dates, categories, text and missing values without preprocessing.

    Learning counts the rows into histograms. The trees are fitted from the histograms at the first
    prediction, save or pickle after a change, which takes seconds for a small table and much longer
    for a large one. The same rows give the same probabilities, within 1e-6, whatever their order
    and however they are divided among calls or machines.

    Parameters
    ----------
    memory : float, default 256
        The most memory that the histograms may take, in MB. Their bins are made coarser to fit.
    monotonic_cst : dict or array-like, optional
        Monotonic constraints, for a model with two classes. Map the name of a numeric column to 1
        if the probability of `classes_[1]` must never fall as the column rises, or to -1 if it must
        never rise. If the columns have no names, give a list with 1, -1 or 0 for each column. You
        may change this after fitting, with `set_params`.
    effort : float, default 1.0
        Scales the work of fitting the trees, so 2 takes about twice as long. More effort helps most
        with over 100,000 rows. You may change this after fitting.
    random_state : int, default 0
        The seed for fitting the trees. None means 0. You may change this after fitting.
    plan : str, path or dict, optional
        A plan, such as `ovig.sites.plan` writes. It fixes the classes, the columns and their bins,
        and `memory` is then not used. Other columns are ignored, and rows of other classes are
        refused. No noise is added, whatever the plan's epsilon; for that, use `PrivateClassifier`.
        With a plan, `score_samples` and `is_novel` are not available.
    text, encoder, identifiers, unit_weight, priors, costs, abstain, threshold, positive, half_life
        See `LosslessClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from ovig import BoostedClassifier
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> y = X[:, 0] * X[:, 1] > 0
    >>> north, south = (BoostedClassifier().fit(X[i::2], y[i::2]) for i in (0, 1))
    >>> north.merge(south).predict([[1, 1], [1, -1]]).tolist()
    [True, False]
    """

    _model_name = "boosted"
    memory: float = 256
    monotonic_cst: Any = None
    effort: float = 1.0
    random_state: int | None = 0
    plan: Any = None

    def __getstate__(self) -> Any:
        """Fit the trees before pickling, so that no one who loads the pickle has to."""
        if self.__sklearn_is_fitted__():
            self._fitted().solved()
        return super().__getstate__()

    # A copy would otherwise be made through `__getstate__`, and so pay for a solve.
    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__ = {**vars(self)}
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__ = copy.deepcopy({**vars(self)}, memo)
        return duplicate


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianClassifier(GenerativeEstimator):
    """A small, fast classifier that models each class with a Student-t distribution.

    It resembles quadratic discriminant analysis, but chooses its own regularisation from the data.
    It accepts numbers, dates, categories and missing values without preprocessing. Like
    `LosslessClassifier`, it does not depend on the order of the rows, can be merged, and can
    unlearn rows.

    Parameters
    ----------
    text : str or list of str, optional
        The columns that `encoder` should read. You can leave this out if there is only one string
        column. This model cannot read free text without an encoder.
    encoder, identifiers, unit_weight, priors, costs, abstain, threshold, positive, half_life
        See `LosslessClassifier`.

    Examples
    --------
    >>> from ovig import GaussianClassifier
    >>> model = GaussianClassifier().fit([[0], [1], [8], [9]], ["low", "low", "high", "high"])
    >>> model.set_params(abstain=0.7).predict([[0.5], [4.5]]).tolist()
    ['low', None]
    """

    _model_name = "gaussian"


@dataclass(kw_only=True, eq=False, repr=False)
class AdaptiveClassifier(DecisionParameters, Estimator):
    """A classifier for streams in which the pattern changes over time (concept drift).

    It keeps several models that forget old rows at different speeds, and gives the most weight to
    those that have predicted best recently. It accepts numbers, dates, categories and missing
    values.

    Give it the training rows in time order. It predicts every row as if that row came next in the
    stream. Since it depends on the order of the rows, it cannot be merged or unlearn rows.

    Parameters
    ----------
    identifiers, unit_weight, priors, costs, abstain, threshold, positive
        See `LosslessClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from ovig import AdaptiveClassifier
    >>> X = np.random.default_rng(0).normal(size=(600, 1))
    >>> y = (X[:, 0] > 0) ^ (np.arange(600) >= 300)  # The rule flips half way.
    >>> AdaptiveClassifier().fit(X, y).predict([[1.5]]).tolist()
    [False]
    """

    _model_name = "adaptive"
    identifiers: Any = None
    unit_weight: float | None = None


class _Variational(AdditiveEstimator):
    """The estimators that have the posterior of eqs 12-15, with an entry for each class."""

    def _predictor(self) -> WishartPredictor:
        return cast(WishartPredictor, self._fitted().solved().predictor)

    @property
    def m_(self) -> Floats:
        """The posterior mean of each class's mean vector μ (the paper's equation 12)."""
        return self._predictor().posterior().m

    @property
    def H_(self) -> Floats:
        """The posterior precision matrix of each class's mean vector μ (equation 13)."""
        return self._predictor().posterior().H

    @property
    def v_(self) -> Floats:
        """The degrees of freedom of the posterior of each class's precision Λ (equation 14)."""
        return self._predictor().posterior().v

    @property
    def W_(self) -> Floats:
        """The scale matrix of the posterior of each class's precision Λ (equation 15)."""
        return self._predictor().posterior().W

    def credible_intervals(self, level: float = 0.95) -> Floats:
        """Return a central credible interval for the mean of each column in each class.

        Parameters
        ----------
        level : float, default 0.95
            The posterior probability of each interval, between 0 and 1.

        Returns
        -------
        ndarray of shape (classes, columns, 2)
            The lower and the upper limit of each interval.
        """
        if not 0 < level < 1:
            raise SettingError(f"level must be between 0 and 1, not {level}")
        posterior = self._predictor().posterior()
        reach = NormalDist().inv_cdf(0.5 + level / 2) * posterior.mean_deviation
        return np.stack([posterior.m - reach, posterior.m + reach], axis=-1)


@dataclass(kw_only=True, eq=False, repr=False)
class VIG(vig.VIGRecipe.Settings, _Variational):
    """The paper's batch classifier, which fits a Gaussian to each class by variational inference.

    This is Algorithm 1 of "A lossless online Bayesian classifier", by Nguyen, Nguyen, Sharma and
    Liew. It accepts only numeric columns without missing values, and its results depend on their
    units. For general use, prefer `GaussianClassifier`.

    Parameters
    ----------
    m0, beta0, v0, W0, half_life
        See `OVIG`.
    tol : float, default 1e-10
        The iteration stops when a step raises the variational lower bound by less than this. It is
        the paper's ε.

    Examples
    --------
    >>> from ovig import VIG
    >>> VIG().fit([[1], [2], [8], [10]], list("aabb")).m_.round(3).tolist()  # Eq. 12.
    [[1.0], [6.0]]
    """

    _model_name = "vig"

    @property
    def lower_bounds_(self) -> list[Floats]:
        """For each class, the variational lower bound after each step (equation 19)."""
        return list(self._predictor().lower_bounds)


@dataclass(kw_only=True, eq=False, repr=False)
class OVIG(ovig.OVIGSettings, _Variational):
    """The paper's online classifier, which updates a Gaussian for each class one row at a time.

    This is Algorithm 2 of "A lossless online Bayesian classifier", by Nguyen, Nguyen, Sharma and
    Liew. It accepts only numeric columns without missing values, and its results depend on their
    units. For general use, prefer `GaussianClassifier`.

    Parameters
    ----------
    m0 : float or array-like, default 0.0
        The prior mean, as one number or as one for each column.
    beta0 : float, default 1.0
        The strength of the prior mean, as the number of rows that it is worth.
    v0 : float, optional
        The degrees of freedom of the Wishart prior. With D columns it must be above D - 1, and the
        default is D.
    W0 : float or array-like, default 1.0
        The scale matrix of the Wishart prior. A number stands for that multiple of the identity
        matrix, and a vector for a diagonal matrix.
    update : {"conservative", "always"}, default "conservative"
        When to update a class's predictor. "conservative" updates it only after a row of that class
        is misclassified, so the predictions depend on the order of the rows until you call
        `refresh`. "always" updates it after every row.
    half_life
        See `LosslessClassifier`.

    Notes
    -----
    You may change the prior (`m0`, `beta0`, `v0` and `W0`) after fitting, with `set_params`. That
    also refreshes the predictor.

    Examples
    --------
    >>> from ovig import OVIG
    >>> model = OVIG().partial_fit([[1], [2]], list("aa")).partial_fit([[8], [10]], list("bb"))
    >>> model.refresh().predict([[1.5], [9]]).tolist()
    ['a', 'b']
    """

    _model_name = "ovig"

    def refresh(self) -> Self:
        """Update the predictor with every row that has been learned.

        The predictions then equal those of `VIG` on the same rows, whatever their order was.

        Returns
        -------
        self
            The updated estimator.
        """
        self._fitted().refresh()
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class RPVI(rpvi.RPVISettings, AdditiveEstimator):
    """The paper's ensemble for very wide data, with an `OVIG` on each of many random projections.

    The members' probabilities are averaged. Sparse input stays sparse, and no projection matrix is
    stored. It accepts only numeric columns without missing values.

    Parameters
    ----------
    members : int, default 50
        The number of Gaussian random projections, which the paper calls L.
    dimensions : int, optional
        The number of dimensions of each projection, which the paper calls Q. For D columns, the
        default is 2·log2(D), rounded.
    seed : int, default 0
        The seed of the projections. Only models with the same seed can be merged.
    update, half_life
        See `OVIG`.

    Examples
    --------
    >>> import numpy as np
    >>> from ovig import RPVI
    >>> X = np.repeat(np.eye(2, 500), 10, axis=0)
    >>> RPVI(members=5).fit(X, np.repeat(["a", "b"], 10)).refresh().predict(X[[0, -1]]).tolist()
    ['a', 'b']
    """

    _model_name = "rpvi"

    def refresh(self) -> Self:
        """Update the predictor with every learned row, so that their order no longer matters.

        Returns
        -------
        self
            The updated estimator.
        """
        self._fitted().refresh()
        return self
