"""Write the list of the kernels that each model usually calls, in the order of their first calls.

A first run compiles ahead along this list: see `ovig.kernels.first_run`. Run this after adding a
kernel or changing the types of its arguments. With a model's name, it only prints that one's list.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from numba.core.dispatcher import Dispatcher

from ovig.cli.main import main as ovig
from ovig.kernels.first_run import USUAL_CALLS, describe_types, kernel_name

# The baselines have one or two kernels each, so they would gain nothing.
MODELS = "lossless", "boosted", "gaussian", "adaptive", "ovig", "vig", "rpvi"


def calls_of(model: str) -> list[tuple[str, str]]:
    """The calls that Python makes for a small table of numbers, and then for `ovig compile`."""
    calls, compile_for = {}, Dispatcher._compile_for_args

    def recording(kernel, *values):
        before = set(kernel.signatures)
        code = compile_for(kernel, *values)
        for types in set(kernel.signatures) - before:
            calls[kernel_name(kernel), describe_types(types)] = None
        return code

    Dispatcher._compile_for_args = recording
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        rows, saved, random = f"{folder}/rows.csv", f"{folder}/m.ovig", np.random.default_rng(0)
        classes = random.integers(3, size=(500, 1))
        cells = np.hstack([random.normal(classes, size=(500, 6)), classes])
        np.savetxt(rows, cells, "%.4g", ",", header="a,b,c,d,e,f,class", comments="")
        commands = [
            ["learn", rows, "--model", model, "-o", saved],
            ["predict", saved, rows, "-o", str(Path(folder, "answers.csv"))],
            ["evaluate", rows, "--model", model],
            ["compile", "--model", model],
        ]
        if any(ovig([*words, "--quiet"]) for words in commands):
            sys.exit(f"a command failed for {model}")
    return list(calls)


def main() -> None:
    if sys.argv[1:]:
        print(json.dumps(calls_of(sys.argv[1])))
        return
    sections = []
    for model in MODELS:  # Each needs a process in which no kernel has been called yet.
        command = [sys.executable, "-m", "benchmarks.usual_calls", model]
        calls = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        sections.append(f'"{model}": [\n' + ",\n".join(map(json.dumps, calls)) + "\n]")
    USUAL_CALLS.write_text("{\n" + ",\n".join(sections) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main()
