"""How long small commands take from start to end, beside importing NumPy."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import OVIG, print_table, run_measured
from benchmarks.reading import best, write_rows


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows, one = write_rows(folder / "rows.csv", 1000), write_rows(folder / "one.csv", 1)
        commands = {"`--help`": [*OVIG, "--help"]}
        for model in ("gaussian", "lossless"):
            run_measured([*OVIG, "learn", rows, "--model", model, "-o", folder / model, "-q"])
            commands[f"`predict` of one row, `{model}`"] = [
                *OVIG,
                "predict",
                folder / model,
                one,
                "-q",
            ]
        commands["`evaluate` on 1,000 rows"] = evaluate = [*OVIG, "evaluate", rows, "-q"]
        seconds = {what: best(command, 7) for what, command in commands.items()}
        numpy = best([sys.executable, "-c", "import numpy"], 7)
        cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / "empty cache")}
        seconds["the same, compiling first"] = run_measured(evaluate, env=cold)[0]
    lines = [[what, taken, taken / numpy] for what, taken in seconds.items()]
    print_table(["command", "seconds", "× `import numpy`"], lines)


if __name__ == "__main__":
    main()
