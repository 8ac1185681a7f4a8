"""The manual's examples run, its command lines parse, and its links lead somewhere.

Blocks marked `python` and `bash` are run. Those marked `py` and `sh` need the reader's own files.
"""

import importlib
import os
import re
import shutil
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest
from manual import RUNNABLE, SHELL, code_blocks, parse_command_lines, run_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page_name(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/").replace("/", "-")


def blocks(page, *languages):
    return code_blocks(page.read_text("utf-8"), *languages)


def pages_with(*languages):
    chosen = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", chosen, ids=page_name)


@pages_with(*RUNNABLE)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page.read_text("utf-8"))


@pages_with(*SHELL)
def test_command_lines_parse(page):
    parse_command_lines(page.read_text("utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_each_of_the_paper_s_equations_leads_to_code_that_exists():
    text, covered = (ROOT / "docs" / "paper.md").read_text("utf-8"), set()
    for what, path, name in re.findall(r"^\| (.*) \| `(.*)\.py`: `(.*)` \|$", text, re.MULTILINE):
        assert callable(attrgetter(name)(importlib.import_module("ovig." + path.replace("/", "."))))
        for first, last in re.findall(r"eqs?\.? (\d+)-?(\d*)", what):
            covered |= set(range(int(first), int(last or first) + 1))
    assert covered == set(range(1, 24))


def test_the_example_sum_and_model_pass_the_invariants_unasked(tmp_path):
    for folder in ("src", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("saved"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for _, code in blocks(ROOT / "docs" / "contributing.md", "py"):
        path, _, text = code.removeprefix("# ").partition("\n")
        with (tmp_path / path).open("a") as file:
            file.write(text)
    tests = "tests/sums/test_every_sum.py", "tests/test_invariants.py"
    command = sys.executable, "-m", "pytest", "-v", "-k", "signs or SignCounts", *tests
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    environment.pop("COVERAGE_PROCESS_CONFIG", None)  # `make coverage` must not count this copy.
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "SignCounts] PASSED" in run.stdout
    assert "test_unlearning_equals_never_having_learned[signs] PASSED" in run.stdout
