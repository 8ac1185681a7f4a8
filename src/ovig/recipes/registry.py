"""The table of every model that `--model` can name.

Classes are named by their import paths and imported on first use. So `--help` stays quick, and the
command line never loads scikit-learn, which the estimators need.
"""

from collections import ChainMap
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from ovig.errors import SettingError

if TYPE_CHECKING:
    from ovig.recipes.recipe import Recipe

DEFAULT, PRIVATE = "lossless", "private"


class ModelKind(NamedTuple):
    """One entry of the table."""

    summary: str
    """What `--help` says about the model."""
    recipe: str
    """The import path of its subclass of `Recipe`."""
    estimator: str
    """The import path of its scikit-learn estimator."""


MODELS = {
    "lossless": ModelKind(
        "for small tables and text",
        "ovig.recipes.lossless:Lossless",
        "ovig:LosslessClassifier",
    ),
    "boosted": ModelKind(
        "gradient-boosted trees, usually the most accurate on large tables",
        "ovig.recipes.boosted:Boosted",
        "ovig:BoostedClassifier",
    ),
    "gaussian": ModelKind(
        "small and fast",
        "ovig.recipes.gaussian:Gaussian",
        "ovig:GaussianClassifier",
    ),
    "adaptive": ModelKind(
        "for streams that drift",
        "ovig.recipes.drift.adaptive:Adaptive",
        "ovig:AdaptiveClassifier",
    ),
    "ovig": ModelKind(
        "the paper's online classifier", "ovig.paper.models.ovig:OVIGRecipe", "ovig:OVIG"
    ),
    "vig": ModelKind("the paper's batch classifier", "ovig.paper.models.vig:VIGRecipe", "ovig:VIG"),
    "rpvi": ModelKind(
        "the paper's ensemble of random projections",
        "ovig.paper.models.rpvi:RPVIRecipe",
        "ovig:RPVI",
    ),
}
_BASELINES = {
    "arow": ("linear", "adaptive regularisation of weights"),
    "nb": ("naive_bayes", "discrete naive Bayes"),
    "obht": ("obht", "bagged Hoeffding trees, from river"),
    "ogd": ("linear", "online gradient descent"),
    "onbg": ("naive_bayes", "Gaussian naive Bayes"),
    "pa": ("linear", "passive-aggressive"),
    "scw": ("linear", "soft confidence-weighted"),
}
MODELS |= {
    name: ModelKind(
        f"baseline: {summary}",
        f"ovig.paper.baselines.{module}:{name.upper()}Recipe",
        f"ovig.baselines:{name.upper()}",
    )
    for name, (module, summary) in _BASELINES.items()
}

_FROM_SHARES = ModelKind(
    "trees from sites' noisy counts", "ovig.recipes.private:Private", "ovig:PrivateClassifier"
)
SAVED_MODELS = ChainMap(MODELS, {PRIVATE: _FROM_SHARES})
"""Every model that a file can hold. A private one is made from shares, and not by `--model`."""


def recipe_class(name: str) -> "type[Recipe]":
    """Return the subclass of `Recipe` for a model's name, such as "lossless"."""
    if name not in SAVED_MODELS:
        raise SettingError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    recipe: type[Recipe] = resolve_name(SAVED_MODELS[name].recipe)
    return recipe
