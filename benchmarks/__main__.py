"""Run benchmarks one after another, each in a fresh process: `python -m benchmarks [NAME...]`."""

import subprocess
import sys

SPEED = ("one_pass", "batch", "overview", "reading", "startup", "streams", "scale_out")
ACCURACY = ("accuracy", "unseen", "novelty", "drift", "text", "projections")

failed = []
for name in sys.argv[1:] or (*SPEED, *ACCURACY):
    print(f"## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
