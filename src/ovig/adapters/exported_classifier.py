"""`ExportedClassifier`: the estimator that `ovig.load` gives for an export.

Users' pickles and MLflow models name this module and class, so neither may be renamed.
"""

import copy
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from ovig.adapters.estimator import DecisionParameters, DensityEstimator
from ovig.errors import SettingError
from ovig.exporting.export_job import check_export_path
from ovig.model.model import Model
from ovig.storage.drafts import Location
from ovig.storage.model_file import load_model, model_bytes


@dataclass(kw_only=True, eq=False, repr=False)
class ExportedClassifier(DecisionParameters, DensityEstimator):
    """A classifier that was loaded from an export. It can predict and explain, but cannot learn.

    Do not create one directly. `ovig.load` returns one for a file that an estimator's `export`
    method wrote. Its `fit`, `partial_fit` and `learn_files` methods raise `SettingError`.

    Its pickle contains that same file, so the pickle is just as small and also opens in later
    releases of ovig. `sklearn.base.clone` returns a copy that is still fitted. The parameters start
    with the values that the exported model had.

    Parameters
    ----------
    priors, costs, abstain, threshold, positive
        See `LosslessClassifier`.

    Examples
    --------
    >>> import ovig
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> report = ovig.GaussianClassifier().fit(X, y).export("predictor.ovig")
    >>> exported = ovig.load("predictor.ovig")
    >>> exported.predict(X[[0, 60]]).tolist(), exported.provenance_["kind"]
    ([0, 1], 'export')
    """

    _model_name = "exported"

    def merge(self, *others: Any, once: bool = False) -> NoReturn:
        """Always raise `SettingError`. Merge the original models, and export the result."""
        self._refuse("be merged")

    def subtract(self, other: Any, *, once: bool = False) -> NoReturn:
        """Always raise `SettingError`. Subtract from the original model, and export the result."""
        self._refuse("unlearn rows")

    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> NoReturn:
        """Always raise `SettingError`. Unlearn from the original model, and export it again."""
        self._refuse("unlearn rows")

    def save(self, path: Location, *, solve: bool = True, force: bool = False) -> None:
        """Write the export to a file, with the estimator's current parameters.

        Parameters
        ----------
        path : str or path
            The file to write. It may replace an earlier export, but never a model.
        solve : bool, default True
            This has no effect on an export.
        force : bool, default False
            This has no effect on an export.
        """
        check_export_path(path)
        super().save(path, force=True)  # Only an earlier export can be there now.

    def _refuse(self, verb: str) -> NoReturn:
        self._started().recipe.check_has_sums(verb)
        raise AssertionError("the estimator does not hold an export")

    def _new_model(self) -> Model:
        raise SettingError(
            "an export cannot learn, since it is a predictor without the model's sums",
            "fit the model that it was made from, and export that again",
        )

    def _fitted(self) -> Model:
        return self._with_decision(self._started())

    def _model_so_far(self) -> Model:
        return self._fitted()

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        """Return the parameters and the file's bytes, so that skops has no other class to trust."""
        state = dict(vars(self))
        if "_model" in state:
            state["_model"] = model_bytes(self._fitted())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = dict(state)
        if "_model" in state:
            self._model = load_model("the pickle", or_export=True, contents=state["_model"])
