"""Every name, argument and flag that a release had is still there, and is used in the same way."""

import argparse
import json
from importlib.metadata import version

import pytest
from saved.released import FILE, add_release, arguments, breaks, surface

import ovig

RELEASED = json.loads(FILE.read_text())


def test_every_released_name_argument_and_flag_is_kept():
    assert list(breaks(RELEASED, surface(RELEASED))) == []


def test_the_package_and_the_changelog_have_the_version_that_ovig_reports():
    changelog = (FILE.parents[2] / "CHANGELOG.md").read_text("utf-8")
    assert changelog.split("\n## ")[1].split()[0] == version("ovig") == ovig.__version__


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        (lambda X, k=3, new=None, *, seed=0, newer=1: 0, []),
        (lambda X=None, k=3, seed=0: 0, []),
        (lambda X, k=3: 0, ["f has lost seed"]),
        (lambda X, k=3, *, seed=0, new: 0, ["f now needs new"]),
        (lambda X, k=5, *, seed=0: 0, ["f, k: default was 3, and is 5"]),
        (lambda X, k, *, seed=0: 0, ["f, k: default was 3, and is None"]),
        (lambda X, new=None, k=3, *, seed=0: 0, ["f, k: place was 1, and is 2"]),
        (lambda X, *, k=3, seed=0: 0, ["f, k: place was 1, and is None"]),
        (lambda X, /, k=3, *, seed=0: 0, ["f, X: keyword was True, and is None"]),
    ],
)
def test_only_additions_to_a_signature_pass(today, broken):
    released = {"f": arguments(lambda X, k=3, *, seed=0: 0)}
    assert list(breaks(released, {"f": arguments(today)})) == broken


def test_a_lost_name_flag_or_choice_is_found(monkeypatch):
    add_argument = argparse._ActionsContainer.add_argument

    def changed(parser, *flags, **options):
        options |= {"choices": ["stop"]} if "--on-error" in flags else {}
        return add_argument(parser, *(flag for flag in flags if flag != "-q"), **options)

    monkeypatch.setattr(argparse._ActionsContainer, "add_argument", changed)
    monkeypatch.setattr(ovig, "__all__", [name for name in ovig.__all__ if name != "load"])
    assert {
        "ovig.load is gone",
        "$ ovig learn has lost -q",
        "$ ovig learn, --on-error: choices was ['stop', 'skip'], and is ['stop']",
    } <= set(breaks(RELEASED, surface(RELEASED)))


def test_adding_a_release_drops_no_name(tmp_path):
    (file := tmp_path / "released.json").write_text('{"ovig.gone": null}')
    with pytest.raises(SystemExit, match=r"ovig\.gone is gone"):
        add_release(file)
    assert json.loads(file.read_text()) == {"ovig.gone": None}
    file.write_text('{"ovig.OVIG.classes_": null}')
    add_release(file)
    assert {"ovig.OVIG.classes_", "ovig.load"} <= set(json.loads(file.read_text()))
