"""Copy what a release's user docs show to releases/VERSION/, for tests/test_released.py.

    python tests/saved/add_release.py REVISION

The copies are kept because a clone may have no history. Never edit them.
"""

import importlib
import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEVELOPER_PAGES = "architecture.md", "contributing.md"


def write_sections(file, sections):
    """Write each list of (language, code) as code blocks under its heading."""
    parts = ["Copied by tests/saved/add_release.py. Never edit it.\n"]
    for heading, blocks in sections.items():
        if blocks:
            parts.append(f"## `{heading}`\n")
            parts += [f"```{language}\n{code}```\n" for language, code in blocks]
    file.write_text("\n".join(parts), "utf-8")


def add_release(tree):
    """Save the examples and flags of the source that is unpacked in the folder `tree`."""
    sys.path[:0] = [str(tree / "src"), str(ROOT / "tests")]
    manual = importlib.import_module("manual")  # It imports ovig, which must be the release's.
    version = tomllib.loads((tree / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    folder = manual.RELEASES / version
    if folder.exists():
        sys.exit(f"{folder} exists, and a release is never saved again")

    pages = {}
    for page in [tree / "README.md", *sorted((tree / "docs").glob("*.md"))]:
        if page.name not in DEVELOPER_PAGES:
            blocks = manual.code_blocks(page.read_text("utf-8"), *manual.RUNNABLE, *manual.SHELL)
            pages[page.relative_to(tree).as_posix()] = blocks
    examples = {name: [("pycon", code)] for name, code in manual.docstring_examples().items()}
    arguments = manual.command_arguments()
    lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in arguments.items()]

    folder.mkdir(parents=True)
    write_sections(folder / "pages.md", pages)
    write_sections(folder / "docstrings.md", examples)
    (folder / "flags.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    archive = subprocess.check_output(["git", "archive", sys.argv[1]], cwd=ROOT)
    with tempfile.TemporaryDirectory() as tree:
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
        add_release(Path(tree))
