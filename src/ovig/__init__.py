"""Lossless online classification: see each row once, and end with the batch model.

The public names load on first use, so that the command line never pays for scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ovig.adapters.adaptive import AdaptiveClassifier as AdaptiveClassifier
    from ovig.adapters.functions import load as load
    from ovig.adapters.functions import prequential as prequential
    from ovig.adapters.gaussian import GaussianClassifier as GaussianClassifier
    from ovig.adapters.lossless import LosslessClassifier as LosslessClassifier
    from ovig.adapters.paper import OVIG as OVIG
    from ovig.adapters.paper import VIG as VIG
    from ovig.adapters.rpvi import RPVI as RPVI
    from ovig.errors import DataError as DataError
    from ovig.errors import DataWarning as DataWarning
    from ovig.errors import ModelFileError as ModelFileError
    from ovig.errors import OvigError as OvigError
    from ovig.errors import SettingError as SettingError
    from ovig.evaluation.metrics import Evaluation as Evaluation
    from ovig.reading import read as read

__version__ = "0.1.0"

_HOMES = {
    "LosslessClassifier": "adapters.lossless",
    "GaussianClassifier": "adapters.gaussian",
    "AdaptiveClassifier": "adapters.adaptive",
    "OVIG": "adapters.paper",
    "VIG": "adapters.paper",
    "RPVI": "adapters.rpvi",
    "load": "adapters.functions",
    "prequential": "adapters.functions",
    "Evaluation": "evaluation.metrics",
    "read": "reading",
    "OvigError": "errors",
    "DataError": "errors",
    "SettingError": "errors",
    "ModelFileError": "errors",
    "DataWarning": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ovig' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ovig.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
