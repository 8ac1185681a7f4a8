"""Run benchmarks one after another, each in a fresh process, and renew their tables in the docs.

python -m benchmarks [NAME...]

A page asks for a benchmark with `<!-- NAME -->`. The name `boosted.gaps` is a part of `boosted`.
"""

import re
import subprocess
import sys

from benchmarks.harness import DOCS, renew_section

# paper.md is renewed from a study's folder, and `long_life` is too slow to run unasked.
pages = {
    name: page
    for page in sorted(set(DOCS.glob("*.md")) - {DOCS / "paper.md"})
    for name in re.findall(r"<!-- (?!end )(\S+) -->", page.read_text("utf-8"))
}
failed = []
for name in sys.argv[1:] or [name for name in pages if name != "long_life"]:
    print(f"## {name}\n", flush=True)
    command = [sys.executable, "-m", *f"benchmarks.{name.replace('.', ' ')}".split()]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
    print(done.stdout)
    if done.returncode:
        failed.append(name)
    else:
        renew_section(pages[name], name, done.stdout)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
