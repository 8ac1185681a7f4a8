"""Every public class and function has a numpydoc docstring, with an example that runs."""

import doctest
import importlib
import inspect

import pytest

MODULES = "ovig", "ovig.baselines", "ovig.dask", "ovig.river"
PUBLIC = [(name, each) for name in MODULES for each in importlib.import_module(name).__all__]


def examples(thing):
    """Its own, and those of its methods, inherited ones too."""
    members = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
    ours = [member for _, member in members if member.__module__.startswith("ovig")]
    return [it for it in (thing, *ours) if ">>>" in (it.__doc__ or "")]


@pytest.fixture(scope="module")
def already_run():
    return set()


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_it_is_documented(module, name, already_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing = getattr(importlib.import_module(module), name)
    text = inspect.cleandoc(thing.__doc__)
    assert "\nExamples\n--------\n" in text
    if inspect.isfunction(thing) or hasattr(thing, "fit") or hasattr(thing, "learn_one"):
        named = {word for line in text.split("\n") for word in line.split(" :")[0].split(", ")}
        parameters = {it for it in inspect.signature(thing).parameters if not it.startswith("_")}
        assert parameters <= {word.lstrip("*") for word in named}
    for each in set(examples(thing)) - already_run:
        already_run.add(each)
        test = doctest.DocTestParser().get_doctest(each.__doc__, {}, each.__qualname__, None, 0)
        assert not doctest.DocTestRunner().run(test).failed
