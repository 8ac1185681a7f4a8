"""SIGKILL `ovig serve` under load, again and again, and compare it with the batch model each time.

python -m benchmarks.kills [--kills N] [--model NAME]
"""

import argparse
import itertools
import json
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd

import ovig.serving.web.running
from benchmarks.harness import print_table
from benchmarks.serving import Client, connected, free_port, request
from ovig.cli.main import main as command

KINDS = {"lossless": ovig.LosslessClassifier, "gaussian": ovig.GaussianClassifier}


def made_rows(seed: int, count: int) -> list[dict]:
    chance = random.Random(seed)
    return [
        {
            "a": chance.gauss(k),
            "b": chance.gauss(0, k + 1),
            "c": chance.choice("pqr"[: k + 1]),
            "y": "xyz"[k],
        }
        for k in chance.choices(range(3), k=count)
    ]


class Writer:
    """Learns, labels late and unlearns in turn. A request with no reply is sent again later."""

    def __init__(self, number: int) -> None:
        self.acknowledged: dict[int, list[dict]] = {}
        self._steps, self.requests = self._plan(number), 0
        self._next = next(self._steps)

    def _plan(self, number: int):
        """Yield each request, the batch that it changes, and the rows which that batch then has."""
        for turn in itertools.count():
            at = 3 * (number + 100 * turn)
            rows, late, kept = made_rows(at, 5), made_rows(at + 1, 3), at + 1
            ids = [f"{kept}/{t}" for t in range(len(late))]
            asked = [row | {"id": key, "y": None} for key, row in zip(ids, late, strict=True)]
            labels = [{"id": key, "label": row["y"]} for key, row in zip(ids, late, strict=True)]
            yield request("predict", rows=asked), kept, []
            yield request("learn", f"learn {at}", rows=rows), at, rows
            yield request("labels", f"labels {at}", labels=labels), kept, late
            if turn % 4 == 3:
                yield request("unlearn", f"unlearn {at}", rows=rows[2:]), at, rows[:2]

    @property
    def in_doubt(self) -> int:
        """The rows that the unanswered request would add."""
        _, batch, rows = self._next
        return len(rows) - len(self.acknowledged.get(batch, ()))

    def step(self, client: Client) -> None:
        asked, batch, rows = self._next
        client.ask(asked)
        self.acknowledged[batch], self._next = rows, next(self._steps)
        self.requests += 1

    def until_killed(self, port: int) -> None:
        with suppress(ConnectionError), closing(Client(port)) as client:
            for _ in range(100_000):
                self.step(client)


def check(client: Client, writers: list[Writer], first: list[dict], kind) -> tuple[bool, float]:
    """Check a restarted server against the batch model, after sending unanswered requests again.

    Return whether any of those had been applied, and the largest difference in a probability.
    """

    def acknowledged() -> list[dict]:
        return first + [row for it in writers for rows in it.acknowledged.values() for row in rows]

    extra = json.loads(client.ask(request("status")))["rows"] - len(acknowledged())
    wholes = itertools.product(*((0, writer.in_doubt) for writer in writers))
    assert extra in map(sum, wholes), f"{extra} rows are not explained by whole requests"
    for writer in writers:
        writer.step(client)
    frame, probe = pd.DataFrame(acknowledged()), pd.DataFrame(first).drop(columns="y")
    batch = kind().fit(frame.drop(columns="y"), frame.y)
    assert json.loads(client.ask(request("model")))["class_rows"] == batch.class_count_.tolist()
    answers = json.loads(client.ask(request("predict", rows=probe.to_dict("records"))))["answers"]
    served = pd.DataFrame([answer["probabilities"] for answer in answers]).to_numpy()
    distance = np.abs(served - batch.predict_proba(probe)).max()
    assert distance < 1e-6, f"probabilities differ by {distance}"
    return bool(extra), distance


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--model", choices=KINDS, default="lossless")
    args, chance, first = parser.parse_args(), random.Random(0), made_rows(-1, 30)
    writers, port, seen, worst = [*map(Writer, range(3))], free_port(), Counter(), 0.0
    with tempfile.TemporaryDirectory() as folder:
        frame, path = pd.DataFrame(first), f"{folder}/m.ovig"
        model = KINDS[args.model]().fit(frame.drop(columns="y"), frame.y)
        model.predict(frame.drop(columns="y"))
        model.save(path)
        words = ["serve", path, "-q", "--port", str(port), "--id", "id", "--target", "y"]
        words += ["--checkpoint-rows", "20"]
        for kill in range(args.kills + 1):
            # A fork spares each start its imports. It has only the files to go by, all the same.
            server = multiprocessing.get_context("fork").Process(target=command, args=[words])
            server.start()
            with ThreadPoolExecutor(len(writers)) as pool:
                try:
                    if kill % 5 == 2 and kill < args.kills:  # While it starts and recovers.
                        time.sleep(chance.uniform(0, 0.2))
                        seen["while starting"] += 1
                        continue
                    with closing(connected(port)) as client:
                        applied, distance = check(client, writers, first, KINDS[args.model])
                    seen["before a reply"] += applied
                    worst = max(worst, distance)
                    load = [pool.submit(writer.until_killed, port) for writer in writers]
                    time.sleep(chance.uniform(0.02, 0.4))
                finally:
                    server.kill()
                    server.join()
            for each in load:
                each.result()
            seen["in a checkpoint"] += kill < args.kills and any(Path(folder).glob(".*.tmp"))
    print(
        f"{args.kills} kills of {args.model} under {len(writers)} clients: no row lost or doubled\n"
    )
    requests = sum(writer.requests for writer in writers)
    header = [*(f"killed {when}" for when in seen), "requests", "largest gap to the batch model"]
    print_table(header, [[*seen.values(), f"{requests:,}", f"{worst:.0e}"]])


if __name__ == "__main__":
    main()
