"""`ovig serve`: requests a second beside an empty route, latency while it learns, and memory.

python -m benchmarks.serving [--seconds S]          # speed and latency
python -m benchmarks.serving memory [--rows N]
"""

import argparse
import itertools
import json
import multiprocessing
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import OVIG, ROUNDS, print_table, read_set

SETS = {"penbased": "paper", "adult": "mixed"}
EMPTY = """
import sys, fastapi, uvicorn
api = fastapi.FastAPI()
@api.post("/predict")
async def empty():
    return {}
uvicorn.run(api, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical", access_log=False)
"""


class Client:
    """One connection. It does less than http.client, so that the server is what is measured."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=600)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._replies = self._socket.makefile("rb")

    def send(self, request: bytes) -> None:
        self._socket.sendall(request)

    def receive(self) -> bytes:
        status, length = self._replies.readline(), None
        while (line := self._replies.readline()).strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line[15:])
        if length is None or not line or len(body := self._replies.read(length)) < length:
            raise ConnectionError("the server has gone")
        if b" 200 " not in status:
            raise RuntimeError(body.decode())
        return body

    def ask(self, request: bytes) -> bytes:
        self.send(request)
        return self.receive()

    def close(self) -> None:
        self._replies.close()
        self._socket.close()


def request(route: str, key: str = "", **body) -> bytes:
    """Return the bytes of a POST, or of a GET if there is no body."""
    data = json.dumps(body) if body else ""
    return (
        f"{'POST' if body else 'GET'} /{route} HTTP/1.1\r\nHost: localhost\r\n"
        + f"Idempotency-Key: {key}\r\n" * bool(key)
        + f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n{data}"
    ).encode()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def connected(port: int) -> Client:
    """Connect to a server that may still be starting."""
    for _ in range(6000):
        try:
            return Client(port)
        except ConnectionRefusedError:
            time.sleep(0.01)
    raise TimeoutError("the server did not start")


@contextmanager
def running(*command):
    """Run a server whose command takes a port as its last word. Give that port and the process."""
    with subprocess.Popen([*map(str, command), str(port := free_port())]) as process:
        try:
            connected(port).close()
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def taught(rows, *options):
    """Run `ovig serve`, and give its port and process once it answers from these rows."""
    with tempfile.TemporaryDirectory() as folder:
        words = "serve", Path(folder, "m.ovig"), "-q", "--target", "class", *options, "--port"
        with running(*OVIG, *words) as (port, process):
            with closing(Client(port)) as client:
                client.ask(request("learn", rows=rows))
                client.ask(request("model"))
            yield port, process


def records(name: str) -> tuple[list[dict], list[dict]]:
    """Return up to 5,000 rows of a data set, without and with their labels."""
    X, y = read_set(SETS[name], name, seed=0)
    rows = json.loads(X[:5000].to_json(orient="records"))
    return rows, [row | {"class": str(label)} for row, label in zip(rows, y, strict=False)]


def questions(rows: list[dict], options: str):
    """Return endless requests of one row each, with new IDs if the options ask for any."""
    if "--id" not in options:
        return itertools.cycle([request("predict", rows=[row]) for row in rows])
    numbered = enumerate(itertools.cycle(rows))
    return (request("predict", rows=[row | {"id": at}]) for at, row in numbered)


def _rate(port: int, requests, connections: int, seconds: float) -> float:
    """Return the requests answered a second, with one under way on each connection."""
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(Client(port))) for _ in range(connections)]
        start, count = time.perf_counter(), 0
        for client in clients:
            client.send(next(requests))
        while time.perf_counter() < start + seconds:
            for client in clients:
                client.receive()
                client.send(next(requests))
            count += connections
        return count / (time.perf_counter() - start)


def speed(args) -> None:
    print("Single-row predictions a second, and their ratio to an empty FastAPI route's\n")
    results, seconds = [], args.seconds / ROUNDS / 2
    cases = [("penbased", ""), ("adult", ""), ("adult", "--id id"), ("adult", "--model boosted")]
    with running(sys.executable, "-c", EMPTY) as (empty, _):
        for name, options in cases:
            rows, labelled = records(name)
            results.append([f"{name} {options}"])
            with taught(labelled, *options.split()) as (ours, _):
                asked = questions(rows, options)
                for connections in (1, 8):
                    turns = [
                        _rate(it, asked, connections, seconds) for it in (ours, empty) * ROUNDS
                    ]
                    mine, bare = np.median(turns[::2]), np.median(turns[1::2])
                    results[-1] += [mine, mine / bare]
    print_table(["", "1 connection", "ratio", "8 connections", "ratio"], results)


def _keep_teaching(port: int, batches: list[bytes], going, sent) -> None:
    going.wait()
    client, end = Client(port), time.monotonic() + 120
    for batch in itertools.cycle(batches):
        if time.monotonic() > end:  # In case nobody is left to stop it.
            return
        client.ask(batch)
        sent.value += 1


def _round_trips(port: int, requests, seconds: float) -> list[float]:
    """Send requests one after another for some seconds, and return the milliseconds of each."""
    with closing(Client(port)) as client:
        times = [time.perf_counter()]
        while times[-1] < times[0] + seconds:
            client.ask(next(requests))
            times.append(time.perf_counter())
    return (1e3 * np.diff(times)).tolist()


def latency(args) -> None:
    print("Single-row predictions on adult, in ms, while another client sends /learn unceasingly\n")
    (rows, labelled), results = records("adult"), []
    for options, size in [
        ("", 1),
        ("", 100),
        ("", 1000),
        ("--id id", 100),
        ("--model boosted", 100),
    ]:
        asked = questions(rows, options)
        batches = [request("learn", rows=labelled[at : at + size]) for at in range(0, 5000, size)]
        going, sent = multiprocessing.Event(), multiprocessing.Value("q", lock=False)
        with taught(labelled, *options.split()) as (port, _):
            teacher = multiprocessing.Process(
                target=_keep_teaching, args=(port, batches, going, sent), daemon=True
            )
            teacher.start()
            idle = _round_trips(port, asked, args.seconds)
            going.set()
            busy = _round_trips(port, asked, 2 * args.seconds)
            teacher.terminate()
        quiet, loud = np.percentile(idle, 99), np.percentile(busy, 99)
        learned = sent.value * size / (2 * args.seconds)
        results.append([options, size, learned, quiet, loud, loud / quiet, max(busy)])
    header = ["options", "rows a batch", "learned a second", "idle p99", "p99", "ratio", "slowest"]
    print_table(header, results)


def memory(args) -> None:
    print("Resident MB, as rows of penbased are predicted and get their labels 10,000 rows later\n")
    (rows, labelled), sizes = records("penbased"), {}
    with taught(labelled, "--id", "id") as (port, process), closing(Client(port)) as client:
        for start in range(0, args.rows, 500):
            ids = range(start, start + 500)
            client.ask(request("predict", rows=[rows[at % 5000] | {"id": at} for at in ids]))
            if start >= 10_000:
                late = [{"id": at - 10_000, "label": labelled[at % 5000]["class"]} for at in ids]
                assert json.loads(client.ask(request("labels", labels=late)))["learned"] == 500
            if ids.stop % (args.rows // 5) == 0:
                sizes[f"{ids.stop:,} rows"] = process.memory_info().rss / 1e6
    print_table([*sizes], [[*sizes.values()]])


def main() -> None:
    parts = {part.__name__: part for part in (speed, latency, memory)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["speed", "latency"])
    parser.add_argument("--seconds", type=float, default=3.0, help="of each measurement")
    parser.add_argument("--rows", type=int, default=1_000_000, help="for memory")
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
