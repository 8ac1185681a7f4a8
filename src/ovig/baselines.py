"""The online classifiers with which the paper compares OVIG, as scikit-learn estimators.

The linear ones follow the update rules and defaults of the LIBOL library, so they have no intercept
and do not scale the columns. Their probabilities are a softmax of their margins, which is good for
ranking but is not calibrated.
"""

from dataclasses import dataclass

from sklearn.utils import Tags

from ovig.adapters.additive import AdditiveEstimator
from ovig.adapters.estimator import Estimator
from ovig.paper.baselines import linear, naive_bayes, obht

__all__ = ["AROW", "NB", "OBHT", "OGD", "ONBG", "PA", "SCW"]


@dataclass(kw_only=True, eq=False, repr=False)
class PA(Estimator):
    """The passive-aggressive linear classifier, one of the paper's baselines.

    For each row, it makes the smallest change to the weights that gives the row a margin of 1. It
    accepts only numeric columns without missing values, has no intercept, and gives probabilities
    that are not calibrated.

    Examples
    --------
    >>> from ovig.baselines import PA
    >>> PA().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[2, 0], [0, 2]]).tolist()
    ['a', 'b']
    """

    _model_name = "pa"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Each step fits its row exactly, so one noisy last row can spoil the weights.
        tags.classifier_tags.poor_score = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class OGD(linear.OGDRecipe.Settings, Estimator):
    """A linear classifier trained by online gradient descent on the hinge loss.

    This is one of the paper's baselines. It accepts only numeric columns without missing values,
    has no intercept, and gives probabilities that are not calibrated.

    Parameters
    ----------
    rate : float, default 1.0
        The initial learning rate. The step size at the t-th row is `rate` / √t.

    Examples
    --------
    >>> from ovig.baselines import OGD
    >>> OGD().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[2, 0], [0, 2]]).tolist()
    ['a', 'b']
    """

    _model_name = "ogd"


@dataclass(kw_only=True, eq=False, repr=False)
class AROW(linear.AROWRecipe.Settings, Estimator):
    """A linear classifier trained by adaptive regularisation of weights (AROW).

    This is one of the paper's baselines. It accepts only numeric columns without missing values,
    has no intercept, and gives probabilities that are not calibrated.

    Parameters
    ----------
    r : float, default 1.0
        The strength of the regularisation. With a larger value, each row changes the weights less.

    Examples
    --------
    >>> from ovig.baselines import AROW
    >>> AROW().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[2, 0], [0, 2]]).tolist()
    ['a', 'b']
    """

    _model_name = "arow"


@dataclass(kw_only=True, eq=False, repr=False)
class SCW(linear.SCWRecipe.Settings, Estimator):
    """A linear classifier trained by soft confidence-weighted learning (SCW-I).

    This is one of the paper's baselines. It accepts only numeric columns without missing values,
    has no intercept, and gives probabilities that are not calibrated.

    Parameters
    ----------
    C : float, default 1.0
        The largest step size that one row may cause.
    eta : float, default 0.75
        The confidence, between 0.5 and 1. An update aims to classify its row correctly with this
        probability.

    Examples
    --------
    >>> from ovig.baselines import SCW
    >>> SCW().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[2, 0], [0, 2]]).tolist()
    ['a', 'b']
    """

    _model_name = "scw"


@dataclass(kw_only=True, eq=False, repr=False)
class ONBG(naive_bayes.ONBGRecipe.Settings, AdditiveEstimator):
    """Online Gaussian naive Bayes, one of the paper's baselines (its equations 6 and 7).

    It accepts only numeric columns without missing values.

    Parameters
    ----------
    initial_variance : float, default 1.0
        The variance of each column in a class that has only one row. After t rows, 1/t of this
        value remains in the variance.
    half_life
        See `LosslessClassifier`.

    Examples
    --------
    >>> from ovig.baselines import ONBG
    >>> ONBG().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[2, 0], [0, 2]]).tolist()
    ['a', 'b']
    """

    _model_name = "onbg"


@dataclass(kw_only=True, eq=False, repr=False)
class NB(naive_bayes.NBRecipe.Settings, AdditiveEstimator):
    """Naive Bayes for categorical columns, one of the paper's baselines (its equation 8).

    It accepts strings and missing values. Each distinct number is treated as a category, so bin
    continuous columns first.

    Parameters
    ----------
    smoothing : float, default 1.0
        The number that is added to the count of every value in every class. A value of 1 gives
        Laplace smoothing.
    identifiers, unit_weight, half_life
        See `LosslessClassifier`.

    Examples
    --------
    >>> from ovig.baselines import NB
    >>> NB().fit([{"sky": "grey"}, {"sky": "blue"}], ["wet", "dry"]).predict([{"sky": "grey"}])
    array(['wet'], dtype='<U3')
    """

    _model_name = "nb"


@dataclass(kw_only=True, eq=False, repr=False)
class OBHT(obht.OBHTRecipe.Settings, Estimator):
    """Online bagging of Hoeffding trees, one of the paper's baselines.

    The trees are river's, so this needs the `river` extra. It accepts only numeric columns without
    missing values. It can be pickled, but `save` raises `ModelFileError`.

    Parameters
    ----------
    trees : int, default 10
        The number of trees.
    seed : int, default 0
        The seed of the random draws that decide how many times each tree learns each row.

    Examples
    --------
    >>> from ovig.baselines import OBHT
    >>> OBHT(trees=3).fit([[0], [1], [8], [9]] * 9, list("aabb") * 9).predict([[9]]).tolist()
    ['b']
    """

    _model_name = "obht"
