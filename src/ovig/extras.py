"""Importing the packages that only an extra installs."""

import importlib
from typing import Any

from ovig.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import `module`, or name the command that installs the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}, which comes with the '{extra}' extra: "
            f'in your clone of ovig, run: pip install ".[{extra}]"'
        ) from error
