"""Classifiers that learn each row once, and still give the model that batch training would.

Their models can be merged, and rows can be removed from them. Start with `LosslessClassifier` or
`BoostedClassifier`, which are scikit-learn estimators. `ovig.sites` trains one model across sites
that may not pool their rows.

Each public name is imported on first use, so that the command line need not load scikit-learn.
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
    from ovig.adapters.estimator import Estimator as Estimator
    from ovig.adapters.exported_classifier import ExportedClassifier as ExportedClassifier
    from ovig.adapters.functions import load as load
    from ovig.adapters.functions import prequential as prequential
    from ovig.adapters.functions import unlearn as unlearn
    from ovig.adapters.private_classifier import PrivateClassifier as PrivateClassifier
    from ovig.errors import DataError as DataError
    from ovig.errors import DataWarning as DataWarning
    from ovig.errors import ModelFileError as ModelFileError
    from ovig.errors import Option as Option
    from ovig.errors import OvigError as OvigError
    from ovig.errors import SettingError as SettingError
    from ovig.evaluation.explaining.explanation import Explanation as Explanation
    from ovig.evaluation.measuring.metrics import Evaluation as Evaluation
    from ovig.exporting.export_report import ExportReport as ExportReport
    from ovig.model.comparison import Comparison as Comparison
    from ovig.model.comparison import Difference as Difference
    from ovig.model.unlearning import Erasure as Erasure
    from ovig.profiles.drift_tests import ColumnDrift as ColumnDrift
    from ovig.profiles.drift_tests import Drift as Drift
    from ovig.reading import Batch as Batch
    from ovig.reading import Reader as Reader
    from ovig.reading import read as read
    from ovig.sharing.site_report import Outside as Outside
    from ovig.sharing.site_report import SiteReport as SiteReport
    from ovig.tables.table import Coded as Coded
    from ovig.tables.table import Table as Table

__version__ = VERSION

# The reference lists the names in this order.
_MODULES = {
    "adapters.classifiers": (
        *("LosslessClassifier", "BoostedClassifier", "GaussianClassifier", "AdaptiveClassifier"),
        *("OVIG", "VIG", "RPVI"),
    ),
    "adapters.private_classifier": ("PrivateClassifier",),
    "adapters.exported_classifier": ("ExportedClassifier",),
    "adapters.estimator": ("Estimator",),
    "adapters.functions": ("load", "prequential", "unlearn"),
    "adapters.analysis": ("score", "drift", "edit", "diff"),
    "evaluation.measuring.metrics": ("Evaluation",),
    "evaluation.explaining.explanation": ("Explanation",),
    "profiles.drift_tests": ("Drift", "ColumnDrift"),
    "model.comparison": ("Comparison", "Difference"),
    "model.unlearning": ("Erasure",),
    "exporting.export_report": ("ExportReport",),
    "sharing.site_report": ("SiteReport", "Outside"),
    "reading": ("read", "Reader", "Batch"),
    "tables.table": ("Table", "Coded"),
    "errors": ("OvigError", "DataError", "SettingError", "ModelFileError", "DataWarning", "Option"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ovig' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ovig.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
