"""Serve a new model, and replay a real stream to it with labels that come late.

    python examples/live.py [--port P] [--rate ROWS_A_SECOND]

The rows are UCI's Image Segmentation set, which river ships: patches of outdoor photographs, and
what each shows. They come in rounds. In every second round the light dims, so that there is some
drift to see; that part is made up.
"""

import argparse
import itertools
import json
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import deque

from river.datasets import ImageSegments

DELAY, BATCH = 200, 5
DIMMED = ("intensity-mean", "rawred-mean", "rawblue-mean", "rawgreen-mean", "value-mean")


def call(url: str, body: dict | None) -> dict:
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    # No proxy that the environment names can reach this machine's loopback.
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def patches():
    for turn in itertools.count():
        for row, label in ImageSegments():
            yield row | {name: row[name] * (0.5 if turn % 2 else 1) for name in DIMMED}, label


def replay(url: str, rate: float, count: int | None) -> None:
    numbered, late = itertools.islice(enumerate(patches()), count), deque()
    while batch := [*itertools.islice(numbered, BATCH)]:
        call(f"{url}predict", {"rows": [{"id": at, **row} for at, (row, _) in batch]})
        late.append([{"id": at, "label": label} for at, (_, label) in batch])
        if len(late) * BATCH > DELAY:
            call(f"{url}labels", {"labels": late.popleft()})
        time.sleep(BATCH / rate)
    print("{rows:,} rows learned, {waiting:,} waiting".format(**call(f"{url}status", None)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--port", default="8000")
    parser.add_argument("--rate", type=float, default=80, help="rows a second (default: 80)")
    parser.add_argument("--rows", type=int, help="stop after so many (default: at Ctrl-C)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        words = "serve", f"{folder}/m.ovig", "--id", "id", "--target", "shows", "--port", args.port
        command = [sys.executable, "-m", "ovig", *words]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                for line in server.stderr:
                    print(line, end="", file=sys.stderr)
                    if "serving at" in line:
                        url = line.split()[-1]
                        print(f"Open {url} to watch. Ctrl-C stops it.", flush=True)
                        print("On a first run, the first labels wait for code to compile.")
                        replay(url, args.rate, args.rows)
                        return
                sys.exit(server.wait())
            except KeyboardInterrupt:
                signal.signal(signal.SIGINT, signal.SIG_IGN)  # uv passes on a second one.
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
