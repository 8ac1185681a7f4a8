"""The public surface, as data. Run this at a release to add its names to released.json.

A name maps to null, or to the arguments that it is called with. An argument without a `default`
must be given. The command line's operands are known by their places, as "#0".
"""

import argparse
import contextlib
import gc
import importlib
import inspect
import io
import json
import runpy
import sys
from pathlib import Path
from unittest import mock

import pandas as pd

import ovig

FILE = Path(__file__).with_suffix(".json")
MODULES = ("ovig", "ovig.baselines", "ovig.dask", "ovig.river", "ovig.spark")
ROWS = pd.DataFrame({"x": [0.0, 1.0, 2.0, 4.0]}), ["a", "a", "b", "b"]


def arguments(function):
    found = {}
    for place, given in enumerate(inspect.signature(function).parameters.values()):
        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
            found["*" if given.kind == given.VAR_POSITIONAL else "**"] = {"default": "nothing"}
            continue
        facts = found[given.name] = {}
        facts |= {"place": place} if given.kind != given.KEYWORD_ONLY else {}
        facts |= {"keyword": True} if given.kind != given.POSITIONAL_ONLY else {}
        facts |= {"default": repr(given.default)} if given.default is not given.empty else {}
    return found


def is_ours(thing, name):
    """scikit-learn and river give their subclasses names, and scikit-learn plants some in them."""
    owner = next((kind for kind in type(thing).__mro__ if name in vars(kind)), type(thing))
    planted = type(inspect.getattr_static(thing, name, None)).__module__.startswith("sklearn")
    return owner.__module__.startswith("ovig") and not planted


def members(title, thing, known):
    for name in dir(thing):
        public = not name.startswith("_") or name == "__iter__"
        if f"{title}.{name}" in known or (public and is_ours(thing, name)):
            value = getattr(thing, name)
            yield f"{title}.{name}", arguments(value) if inspect.isroutine(value) else None


def example(kind):
    """An object of a public class, in a state in which it has all its attributes."""
    if kind is ovig.Evaluation:
        return ovig.prequential(ovig.OVIG(), *ROWS)
    return kind().fit(*ROWS) if hasattr(kind, "fit") else kind(ovig.OVIG())


def python_names(known):
    if hasattr(ovig, "__version__"):
        yield "ovig.__version__", None
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            title, thing = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(thing) and issubclass(thing, Exception):
                for base in thing.__mro__[:-3]:
                    if base.__module__ == "builtins" or base.__name__ in ovig.__all__:
                        yield title if base is thing else f"{title} is a {base.__name__}", None
                continue
            yield title, arguments(thing) if callable(thing) else None
            if inspect.isclass(thing):
                yield from members(title, example(thing), known)
    reader = ovig.read(io.BytesIO(b"x,y\n0,a\n1,b\n"))
    yield from members("ovig.read().whole()", reader.whole(), known)
    yield from members("ovig.read()", reader, known)


def parser_of(*command):
    """The parser that answers `python -m ovig COMMAND --help`."""
    threshold = gc.get_threshold()
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        mock.patch.object(sys, "argv", ["ovig", *command, "--help"]),
        contextlib.suppress(SystemExit),
    ):
        runpy.run_module("ovig", run_name="__main__")
    gc.set_threshold(*threshold)
    return print_help.call_args.args[0]


def commands(*command):
    found, operands = {}, 0
    for action in parser_of(*command)._actions:
        facts = {"nargs": action.nargs}
        facts |= {"choices": list(action.choices)} if action.choices else {}
        facts |= {"repeats": True} if isinstance(action, argparse._AppendAction) else {}
        facts |= {} if action.required else {"default": repr(action.default)}
        found |= dict.fromkeys(action.option_strings or [f"#{operands}"], facts)
        operands += not action.option_strings
        if action.nargs == argparse.PARSER:
            for name in action.choices:
                yield from commands(*command, name)
    yield " ".join(["$ ovig", *command]), found


def surface(known=()):
    """Today's names. Those that are `known` count even if they are now inherited from a library."""
    return dict([*python_names(known), *commands()])


def keeps(fact, old, new):
    if fact == "choices":
        return set(old) <= set(new.get(fact, old))
    if fact == "nargs" and old == "+":  # One or more may become any number.
        return new.get(fact) in ("+", "*")
    return fact in new and new[fact] == old


def breaks(released, today):
    """Each way in which a program written against `released` could fail today."""
    for name, old in released.items():
        if name not in today:
            yield f"{name} is gone"
        elif (old is None) != ((new := today[name]) is None):
            yield f"{name} is {'now' if old is None else 'no longer'} called"
        elif old is not None:
            yield from (f"{name} has lost {given}" for given in old if given not in new)
            for given, facts in new.items():
                if given not in old and "default" not in facts:
                    yield f"{name} now needs {given}"
                for fact, value in old.get(given, {}).items():
                    if not keeps(fact, value, facts):
                        yield f"{name}, {given}: {fact} was {value}, and is {facts.get(fact)}"


def add_release(file=FILE):
    """Nothing is written unless every name in the file is kept."""
    released = json.loads(file.read_text()) if file.exists() else {}
    today = surface(released)
    if broken := list(breaks(released, today)):
        sys.exit("\n".join(broken))
    lines = (f"{json.dumps(name)}: {json.dumps(today[name])}" for name in sorted(today))
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    add_release()
