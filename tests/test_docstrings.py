"""Every public class and function has a numpydoc docstring, with an example that runs.

Every type that they hand to the user can be imported from `ovig`.
"""

import dataclasses
import importlib
import inspect
import typing
from functools import cached_property
from unittest.mock import MagicMock

import pytest
from manual import PUBLIC_MODULES, docstring_examples, run_docstring_example

import ovig

# Spark's examples need a session, so cluster/test_spark.py runs them.
MODULES = [name for name in PUBLIC_MODULES if name != "ovig.spark"]
PUBLIC = [(name, each) for name in MODULES for each in importlib.import_module(name).__all__]
EXAMPLES = docstring_examples(MODULES)
# Other libraries that annotations name, but that are imported only for type checkers.
FOREIGN = {name: MagicMock() for name in ("da", "dd", "pa", "pd", "pyspark", "scipy", "shap")}


def documented_names(thing):
    """Return the names that have an entry in one of the docstring's sections."""
    lines = inspect.cleandoc(thing.__doc__).split("\n")
    return {word.lstrip("*") for line in lines for word in line.split(" :")[0].split(", ")}


def is_public(name, cls):
    """Return whether users may rely on a member. docs/hooks.py shows these in the reference."""
    text = " ".join(cls.__doc__.split())
    if "Members that are not named here are internal." in text:
        return name == "__iter__" or name in documented_names(cls) or f"`{name}`" in text
    return not name.startswith("_")


def public_functions(cls):
    """Yield the public methods and properties that ovig gives a class, inherited ones too."""
    for name, member in inspect.getmembers(cls):
        function = member.func if isinstance(member, cached_property) else member
        function = getattr(function, "fget", function)
        is_ours = inspect.isfunction(function) and function.__module__.startswith("ovig")
        if is_ours and is_public(name, cls):
            yield function


def handed_out(thing):
    """Yield (place, annotation) for what a function returns, or for a class's public members."""
    for function in public_functions(thing) if inspect.isclass(thing) else [thing]:
        yield function.__qualname__, typing.get_type_hints(function, localns=FOREIGN)["return"]
    if inspect.isclass(thing) and not issubclass(thing, ovig.Estimator):
        constructor = thing.__init__ if issubclass(thing, Exception) else thing
        for name, annotation in typing.get_type_hints(constructor, localns=FOREIGN).items():
            if is_public(name, thing):
                yield f"{thing.__name__}.{name}", annotation


def parts_of(annotation):
    """Yield an annotation and all that are nested in it."""
    yield annotation
    bound = [annotation.__bound__] if isinstance(annotation, typing.TypeVar) else []
    for part in (typing.get_origin(annotation), *typing.get_args(annotation), *bound):
        if part is not None:
            yield from parts_of(part)


def test_every_type_that_users_are_handed_is_importable_from_ovig():
    # Each type that passes is public itself, so the walk covers its members too.
    modules = map(importlib.import_module, PUBLIC_MODULES)
    things = [getattr(module, name) for module in modules for name in module.__all__]
    annotations = {place: kind for thing in things for place, kind in handed_out(thing)}
    assert [place for place, kind in annotations.items() if kind is typing.Any] == []
    ours = {
        part: place
        for place, kind in annotations.items()
        for part in parts_of(kind)
        if inspect.isclass(part) and part.__module__.startswith("ovig")
    }
    assert {ovig.ColumnDrift, ovig.Outside, ovig.Table, ovig.Option} <= ours.keys()
    exported = [getattr(ovig, name) for name in ovig.__all__]
    assert {place: kind for kind, place in ours.items() if kind not in exported} == {}


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_it_is_documented(module, name):
    thing = getattr(importlib.import_module(module), name)
    assert "\nExamples\n--------\n" in inspect.cleandoc(thing.__doc__)
    has_methods = inspect.isclass(thing) and not issubclass(thing, Exception)
    functions = [*public_functions(thing)] if has_methods else []
    if inspect.isfunction(thing) or hasattr(thing, "fit") or hasattr(thing, "learn_one"):
        functions.append(thing)
    elif dataclasses.is_dataclass(thing):
        fields = {it.name for it in dataclasses.fields(thing) if is_public(it.name, thing)}
        assert fields <= documented_names(thing)
    for function in functions:
        if not function.__doc__.startswith("Always raise"):
            parameters = set(inspect.signature(function).parameters) - {"self"}
            assert parameters <= documented_names(function), function
    # An example is listed under the first module that has its class.
    home = "ovig" if getattr(ovig, name, None) is thing else module
    assert f"{home}.{name}" in EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_docstring_example(name, EXAMPLES[name])
