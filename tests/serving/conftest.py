"""`ovig serve` on a thread of this process, and a client for it."""

import os
import queue
import signal
import threading
import types

import pytest
from clients import PATIENCE, Client

from ovig.cli.main import main
from ovig.serving.web import running


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server, which `stop()` ends as SIGTERM would. Stop the latest first."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OVIG_TOKEN", raising=False)
    news, clients, real = queue.Queue(), [], running.serve

    def announcing(server, listener, token):
        news.put((server, listener.getsockname()[1]))
        return real(server, listener, token)

    def handle(number, handler):  # Only the main thread may set a real one.
        if number == signal.SIGTERM and handler:
            news.put(handler)

    monkeypatch.setattr(running, "serve", announcing)
    monkeypatch.setattr(
        running, "signal", types.SimpleNamespace(**vars(signal) | {"signal": handle})
    )

    def start(*words, model="gaussian", path="m.ovig"):
        words = ["serve", os.path.abspath(path), "--port", 0, "--model", model, *words]  # noqa: PTH100
        thread = threading.Thread(target=lambda: news.put(main([*map(str, words)])), daemon=True)
        thread.start()
        server, port = news.get(timeout=PATIENCE)
        client, handler = Client(port), news.get(timeout=PATIENCE)

        def stop():
            clients.remove(client)
            handler(signal.SIGTERM, None)
            assert news.get(timeout=PATIENCE) == 0

        client.server, client.stop = server, stop
        clients.append(client)
        client("health")
        return client

    yield start
    while clients:
        clients[-1].stop()
