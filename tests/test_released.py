"""A program that follows the user docs of a release still works.

saved/releases/ has each release's examples and flags. An example that today's docs still show is
run by test_docs.py or test_docstrings.py, so it is not run again here.
"""

import argparse
import json
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

import pytest
from manual import (
    RELEASES,
    RUNNABLE,
    code_blocks,
    command_arguments,
    docstring_examples,
    parse_command_lines,
    released_docstring_examples,
    released_sections,
    run_docstring_example,
    run_examples,
)

import ovig

ROOT = Path(__file__).parents[1]
PAGES = released_sections("pages.md")
EXAMPLES = released_docstring_examples()
FLAGS = {file.parent.name: json.loads(file.read_text()) for file in RELEASES.glob("*/flags.json")}


def changed_pages():
    """Yield each released page whose runnable blocks differ from those of today's page."""
    for (release, name), text in PAGES.items():
        today = (ROOT / name).read_text("utf-8") if (ROOT / name).exists() else ""
        if code_blocks(text, *RUNNABLE) not in ([], code_blocks(today, *RUNNABLE)):
            yield pytest.param(text, id=f"{release}/{name}")


def broken_arguments(released, today):
    """Yield each way in which a command line that `released` accepts could fail today."""
    commands = {name.rpartition(" ")[0] for name in released}
    for name in today.keys() - released.keys():
        if today[name]["required"] and name.rpartition(" ")[0] in commands:
            yield f"{name} is new, and required"
    for name, old in released.items():
        if name not in today:
            yield f"{name} is gone"
            continue
        new = today[name]
        if new["required"] and not old["required"]:
            yield f"{name} has become required"
        if new["nargs"] != old["nargs"] and (old["nargs"], new["nargs"]) != ("+", "*"):
            yield f"{name} takes another number of values"
        if "choices" in new:
            lost = [
                choice for choice in old.get("choices", ["any"]) if choice not in new["choices"]
            ]
            yield from (f"{name} has lost the choice {choice}" for choice in lost)
        for fact in ("repeats", "default"):
            if fact in old and new.get(fact) != old[fact]:
                yield f"{name}: {fact} was {old[fact]}, and is {new.get(fact)}"


@pytest.mark.parametrize("text", list(changed_pages()))
def test_a_released_page_s_examples_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(text)


def test_the_released_command_lines_parse():
    for text in PAGES.values():
        parse_command_lines(text)


def test_the_released_names_exist_and_their_examples_run(tmp_path, monkeypatch):
    shown_today = set(docstring_examples().values())
    for (release, name), example in EXAMPLES.items():
        resolve_name(name)
        # Spark's examples need a session, so cluster/test_spark.py runs them.
        if example not in shown_today and not name.startswith("ovig.spark"):
            (folder := tmp_path / release / name).mkdir(parents=True)
            monkeypatch.chdir(folder)
            run_docstring_example(name, example)


@pytest.mark.parametrize("release", FLAGS)
def test_the_released_flags_choices_and_operands_are_kept(release):
    assert list(broken_arguments(FLAGS[release], command_arguments())) == []


def test_a_lost_flag_choice_or_default_is_found(monkeypatch):
    add_argument = argparse._ActionsContainer.add_argument
    changes = {
        "--on-error": {"choices": ["stop"]},
        "--jobs": {"default": 2},
        "--target": {"required": True},
        "--ignore": {"action": "store", "nargs": 2},
    }

    def changed(parser, *flags, **options):
        renamed = ["--force-it" if flag == "--resume" else flag for flag in flags]
        return add_argument(parser, *renamed, **options | changes.get(flags[0], {}))

    monkeypatch.setattr(argparse._ActionsContainer, "add_argument", changed)
    assert {
        "ovig learn --resume is gone",
        "ovig learn --on-error has lost the choice skip",
        "ovig learn --jobs: default was 1, and is 2",
        "ovig learn --target has become required",
        "ovig learn --ignore takes another number of values",
        "ovig learn --ignore: repeats was True, and is None",
    } <= set(broken_arguments(FLAGS["0.1.0"], command_arguments()))
    with pytest.raises(SystemExit):
        parse_command_lines("```sh\novig learn rows.csv -o m.ovig --resume\n```")


def test_a_lost_name_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("load", "diff"):
        monkeypatch.delitem(ovig._HOMES, name)
    with pytest.raises(ImportError, match="diff"):
        run_examples(PAGES["0.1.0", "README.md"])
    monkeypatch.setattr(ovig, "__all__", list(ovig._HOMES))
    with pytest.raises(AttributeError, match=r"load|diff"):
        test_the_released_names_exist_and_their_examples_run(tmp_path, monkeypatch)
    with pytest.raises(AssertionError, match=r"the example of ovig\.load fails"):
        run_docstring_example("ovig.load", EXAMPLES["0.1.0", "ovig.load"])


def test_the_package_and_the_changelog_have_the_version_that_ovig_reports():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert changelog.split("\n## ")[1].split()[0] == version("ovig") == ovig.__version__
