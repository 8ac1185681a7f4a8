"""Finds the recipes. It imports none until one is asked for, so that `--help` is quick.

A file under this folder is a recipe if its docstring starts with "`--model NAME`: ", where NAME is
the file's own name. The rest of that line is what `--help` says of the model.
"""

import importlib
from pathlib import Path
from typing import Any, NamedTuple

from ovig.errors import SettingError

DEFAULT = "lossless"


class Entry(NamedTuple):
    module: str
    summary: str


def find_recipes(folder: Path, package: str) -> dict[str, Entry]:
    """The recipes in a package's folder, by name: the default, then the nearest."""
    found = {}
    for path in sorted(folder.rglob("*.py"), key=lambda p: (p.stem != DEFAULT, len(p.parts), p)):
        with path.open(encoding="utf-8") as file:
            _, mark, summary = file.readline().partition(f'"""`--model {path.stem}`: ')
        if mark:
            module = ".".join([package, *path.relative_to(folder).with_suffix("").parts])
            found[path.stem] = Entry(module, summary.rstrip('."\n'))
    return found


MODELS = find_recipes(Path(__file__).parent, "ovig.recipes")


def recipe_class(name: str) -> Any:
    """The subclass of `Recipe` that `--model name` means."""
    if name not in MODELS:
        raise SettingError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    module = importlib.import_module(MODELS[name].module)
    classes = (it for it in vars(module).values() if isinstance(it, type))
    return next(it for it in classes if getattr(it, "name", None) == name)
