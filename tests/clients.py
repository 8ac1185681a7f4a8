"""What the tests of the pipe and the server share: rows, a client, and the batch model."""

import http.client
import json
import shutil
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from ovig import GaussianClassifier

# Only so that a hang fails. The first process may have to compile.
PATIENCE = 300


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def on_disk(text):
    """Return the names of the files in the current folder that have this text."""
    try:
        files = (path for path in Path().iterdir() if path.is_file())
        return [path.name for path in files if text.encode() in path.read_bytes()]
    except FileNotFoundError:  # A checkpoint's draft has just become the model.
        return on_disk(text)


def copy_as_after_a_crash(client):
    """Copy a running server's files to copy-m.ovig and so on, as a kill would leave them."""
    with client.server.service.transaction():
        for file in [*Path().glob("m.ovig*")]:
            shutil.copy(file, f"copy-{file}")


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def send(self, route, body=None, headers=(), method=None):
        """Send a request, and return its status, its reply and the reply's headers."""
        data = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json", **dict(headers)}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as link:
            link.request(method or ("GET" if body is None else "POST"), f"/{route}", data, headers)
            text = (reply := link.getresponse()).read().decode()
        is_json = reply.headers["content-type"] == "application/json"
        return reply.status, json.loads(text) if is_json else text, reply.headers

    def __call__(self, route, status=200, key=None, **body):
        got, reply, _ = self.send(route, body or None, {"Idempotency-Key": key} if key else {})
        assert got == status, reply
        return reply

    def probabilities(self, rows):
        """Return the rows' probabilities, once predictions come from all that has been learned."""
        self("model")
        answers = self("predict", rows=unlabelled(rows))["answers"]
        return pd.DataFrame([answer["probabilities"] for answer in answers])


def some_rows(count, seed=0):
    """Return rows that have a number with gaps, a category, and one of three labels under "y"."""
    rng = np.random.default_rng(seed)
    return [
        {
            "size": None if at % 9 == 8 else round(rng.normal(k), 3),
            "colour": "red" if rng.normal(k) > 1 else "blue",
            "y": "abc"[k],
        }
        for at, k in enumerate(rng.integers(3, size=count).tolist())
    ]


def unlabelled(rows):
    return [{name: cell for name, cell in row.items() if name != "y"} for row in rows]


def numbered(rows):
    return [{"id": at, **row} for at, row in enumerate(rows)]


def labels_of(rows):
    return [{"id": row["id"], "label": row["y"]} for row in rows]


def assert_is_batch_model(predict, rows, kind=GaussianClassifier):
    """Check that `predict` gives the probabilities of a model fitted to just these rows."""
    frame, probe = pd.DataFrame(rows), some_rows(20, seed=99)
    batch = kind().fit(frame[["size", "colour"]], frame.y)
    wanted = batch.predict_proba(pd.DataFrame(unlabelled(probe)))
    np.testing.assert_allclose(predict(unlabelled(probe)), wanted, atol=1e-6)
