"""Pack the files that real jobs leave, if the current format lacks them. It overwrites nothing.

format-N/jobs.tar.gz holds:

1.csv, 2.csv, 3.csv  three days of rows, and request.csv, the first row of day 1;
days/                a `gaussian` model of each day;
window.ovig          their merge;
erased.ovig          the window without the requested row, and receipt.json, its receipt;
boosted.ovig         a `boosted` model of days 1 and 2, without the requested row;
served.ovig*         a server's model and SQLite files, as a kill left them (see `serve`).
"""

import contextlib
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from clients import Client, labels_of, numbered, some_rows, unlabelled
from saved.cases import HERE
from saved.make_missing import run

from ovig.storage.archive import FORMAT

SERVED = numbered(some_rows(50, seed=4))
LAST_OF_ITS_CLASS = {"id": "rare", "size": 7.25, "colour": "red", "y": "octarine"}


def learn_days():
    for day in (1, 2, 3):
        rows = pd.DataFrame(some_rows(60, seed=day))
        rows.insert(0, "salary", (30_000 + rows.index * 731.37 + day).round(2))
        rows.to_csv(f"{day}.csv", index=False)
        run("learn", f"{day}.csv", "--model", "gaussian", "-o", f"days/{day}.ovig")
    pd.read_csv("1.csv")[:1].to_csv("request.csv", index=False)
    run("merge", "days", "-o", "window.ovig")
    run("unlearn", "window.ovig", "request.csv", "-o", "erased.ovig", "--receipt", "receipt.json")
    run("learn", "1.csv", "2.csv", "--model", "boosted", "-o", "boosted.ovig")
    run("unlearn", "boosted.ovig", "request.csv", "-o", "boosted.ovig")


def serve():
    """Rows 0-19 reach the model file, rows 20-39 only the log, and rows 40-49 wait for labels."""
    words = "serve served.ovig --model gaussian --port 0 --id id --target y"
    words += " --checkpoint-seconds 1000 --pending 5000w"
    command = [sys.executable, "-m", "ovig", *words.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        ports = (re.search(r"serving at .*:(\d+)/", line) for line in server.stderr)
        client = Client(int(next(filter(None, ports))[1]))
        client("learn", rows=[*SERVED[:20], LAST_OF_ITS_CLASS])
        client("model")
        client("predict", rows=unlabelled(SERVED[30:]))
        client("unlearn", rows=[LAST_OF_ITS_CLASS])
        client("learn", key='"quoted"', rows=SERVED[20:30])
        client("labels", key="plain", labels=labels_of(SERVED[30:40]))
        server.kill()


if __name__ == "__main__":
    archive = HERE.resolve() / f"format-{FORMAT}" / "jobs.tar.gz"
    if not archive.exists():
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            Path("days").mkdir()
            learn_days()
            serve()
            with tarfile.open(archive, "w:gz") as packed:
                for path in sorted(Path().glob("[!.]*")):
                    if not path.name.endswith("-shm"):  # SQLite rebuilds it from the -wal file.
                        packed.add(path)
        print("wrote", archive.name)
