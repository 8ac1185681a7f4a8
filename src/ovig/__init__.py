"""Lossless online classification: see each row once, and end with the batch model.

The public names load on first use, so that the command line never pays for scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ovig.version import VERSION

if TYPE_CHECKING:
    from ovig.adapters.analysis import diff as diff
    from ovig.adapters.analysis import drift as drift
    from ovig.adapters.analysis import edit as edit
    from ovig.adapters.analysis import score as score
    from ovig.adapters.classifiers import OVIG as OVIG
    from ovig.adapters.classifiers import RPVI as RPVI
    from ovig.adapters.classifiers import VIG as VIG
    from ovig.adapters.classifiers import AdaptiveClassifier as AdaptiveClassifier
    from ovig.adapters.classifiers import BoostedClassifier as BoostedClassifier
    from ovig.adapters.classifiers import GaussianClassifier as GaussianClassifier
    from ovig.adapters.classifiers import LosslessClassifier as LosslessClassifier
    from ovig.adapters.exported_classifier import ExportedClassifier as ExportedClassifier
    from ovig.adapters.functions import load as load
    from ovig.adapters.functions import prequential as prequential
    from ovig.adapters.functions import unlearn as unlearn
    from ovig.adapters.private_classifier import PrivateClassifier as PrivateClassifier
    from ovig.errors import DataError as DataError
    from ovig.errors import DataWarning as DataWarning
    from ovig.errors import ModelFileError as ModelFileError
    from ovig.errors import OvigError as OvigError
    from ovig.errors import SettingError as SettingError
    from ovig.evaluation.measuring.metrics import Evaluation as Evaluation
    from ovig.exporting.export_report import ExportReport as ExportReport
    from ovig.model.unlearning import Erasure as Erasure
    from ovig.reading import read as read

__version__ = VERSION

_MODULES = {
    "adapters.classifiers": (
        *("LosslessClassifier", "BoostedClassifier", "GaussianClassifier", "AdaptiveClassifier"),
        *("OVIG", "VIG", "RPVI"),
    ),
    "adapters.private_classifier": ("PrivateClassifier",),
    "adapters.exported_classifier": ("ExportedClassifier",),
    "exporting.export_report": ("ExportReport",),
    "adapters.functions": ("load", "prequential", "unlearn"),
    "adapters.analysis": ("score", "drift", "edit", "diff"),
    "model.unlearning": ("Erasure",),
    "evaluation.measuring.metrics": ("Evaluation",),
    "reading": ("read",),
    "errors": ("OvigError", "DataError", "SettingError", "ModelFileError", "DataWarning"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ovig' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ovig.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
