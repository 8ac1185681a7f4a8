"""Run benchmarks one after another, each in a fresh process, and renew docs/benchmarks.md.

python -m benchmarks [NAME...]
"""

import subprocess
import sys

from benchmarks.harness import DOCS, renew_section

SPEED = ("overview", "one_pass", "batch", "reading", "startup", "streams", "scale_out")
ACCURACY = ("accuracy", "unseen", "novelty", "drift", "text", "projections")

failed = []
for name in sys.argv[1:] or (*SPEED, *ACCURACY):
    print(f"## {name}\n", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
    print(done.stdout)
    if done.returncode:
        failed.append(name)
    else:
        renew_section(DOCS / "benchmarks.md", name, done.stdout)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
