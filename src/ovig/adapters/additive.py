"""The bases of the estimators whose models are sums, and so can merge and unlearn."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from ovig.adapters.estimator import DecisionParameters, DensityEstimator, Estimator, ovig_estimator
from ovig.errors import DataWarning
from ovig.jobs.merging import merge_models, subtracted
from ovig.labelling import self_training
from ovig.model import algebra
from ovig.storage.drafts import Location


@dataclass(kw_only=True, eq=False, repr=False)
class AdditiveEstimator(Estimator):
    """An estimator whose model is a sum over its rows, so that it can merge and unlearn."""

    half_life: float | None = None

    def merge(self, *others: Self, once: bool = False) -> Self:
        """Return a new model that has learned the rows of this model and of the others.

        The result is the model that training on all the rows together would give. None of the given
        models is changed. A `DataWarning` tells you if only some of the models have a column, or if
        they seem to use different labels, spellings or units. The warning calls this model "model
        1".

        Parameters
        ----------
        *others : Estimator
            The models to add. They must be of the same class and have the same parameters, except
            for those that may be changed after fitting, which are taken from this model. Their
            classes and columns may differ.
        once : bool, default False
            If True, skip a model whose rows are all in the models before it, and refuse a model
            that overlaps with them only in part. By default, repeated rows count again, with a
            `DataWarning`.

        Returns
        -------
        Estimator
            A new, fitted estimator of the same class.

        Raises
        ------
        OvigError
            If the models are not compatible, or if they have a `half_life`.

        Examples
        --------
        >>> from ovig import GaussianClassifier
        >>> model = GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.merge(GaussianClassifier().fit([[5]], ["c"])).class_count_
        array([2., 2., 1.])
        """
        # With no others, an empty model is merged, so the result is checked and refreshed alike.
        every = self, *(others or [type(self)(**self.get_params())])
        models = (ovig_estimator(part)._model_so_far().snapshot() for part in every)
        named = ((f"model {number}", model) for number, model in enumerate(models, 1))
        return self._around(merge_models(named, once=once))

    def subtract(self, other: Self, *, once: bool = False) -> Self:
        """Return a new model that has this model's rows without those of another model.

        This undoes a `merge`, for example to drop the oldest day from a sliding window. Neither of
        the given models is changed.

        Parameters
        ----------
        other : Estimator
            A model that was trained on some of this model's rows.
        once : bool, default False
            If True, and the other model's rows have already been removed, give a warning and
            subtract nothing.

        Returns
        -------
        Estimator
            A new, fitted estimator of the same class.

        Raises
        ------
        DataError
            If the result would differ from a model that was trained on the remaining rows.

        Examples
        --------
        >>> from ovig import GaussianClassifier
        >>> model = GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.subtract(GaussianClassifier().fit([[9]], ["b"])).class_count_
        array([2., 1.])
        """
        part = ovig_estimator(other)._model_so_far()
        return self._around(subtracted(self._model_so_far(), part, "the other model", once=once))

    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Remove training rows from the model in place, as if they had never been learned.

        The model checks that it holds each row. Lossless and boosted models can check up to 1.5
        million distinct rows, and the others up to 8,192. Rows that cannot be checked, because the
        model is larger than that or was saved by ovig 0.1, are subtracted anyway, with a
        `DataWarning`. To erase rows from a model file and get a receipt, use `ovig.unlearn`.

        Parameters
        ----------
        X : table
            The rows to remove, with the same values as when they were learned.
        y : array-like of shape (rows,)
            The labels with which the rows were learned.
        sample_weight : array-like of shape (rows,), optional
            The weights with which the rows were learned.

        Returns
        -------
        self
            The updated estimator.

        Raises
        ------
        DataError
            If the model does not hold one of the rows. The model is then left unchanged.
        SettingError
            If the model has a `half_life`.

        Examples
        --------
        >>> from ovig import GaussianClassifier
        >>> model = GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.unlearn([[9]], ["b"]).class_count_
        array([2., 1.])
        """
        model = self._fitted()
        if unchecked := model.unlearn(*self._labelled(model, X, y), sample_weight).unchecked:
            warnings.warn(algebra.unchecked_message(unchecked), DataWarning, stacklevel=2)
        return self

    def learn_unlabelled(self, X: Any) -> Self:
        """Learn from unlabelled rows, by guessing their classes (self-training).

        The guessed rows count with a low weight, and are stored apart from the labelled rows. Each
        call replaces the earlier guesses, and `merge` adds up the guesses of its models. The
        guesses are dropped when rows are unlearned, or when the number of labelled rows has grown
        by a quarter.

        Parameters
        ----------
        X : table, Reader or None
            The unlabelled rows, of which at most 16,384 are sampled. For a file, pass
            `ovig.read(path, labelled=False, like=model)`. Pass None to drop the earlier guesses.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> from ovig import GaussianClassifier
        >>> model = GaussianClassifier().fit([[0], [1], [9], [10]], ["low", "low", "high", "high"])
        >>> model.learn_unlabelled([[2], [3], [8]]).class_count_  # Of the labelled rows alone.
        array([2., 2.])
        """
        if X is None:
            self_training.drop_unlabelled(self._fitted())
        else:
            self_training.learn_unlabelled(self._fitted(), self._pool(X))
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class GenerativeEstimator(DecisionParameters, AdditiveEstimator, DensityEstimator):
    """An estimator for any table, which also models how likely a row is.

    Its parameters are documented on `LosslessClassifier`.
    """

    text: str | Sequence[str] | None = None
    encoder: Location | None = None
    identifiers: Any = None
    unit_weight: float | None = None
