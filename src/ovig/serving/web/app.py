"""The routes, and what every request goes through."""

import asyncio
import json
import logging
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from ovig import __version__
from ovig.errors import DataWarning, OvigError
from ovig.serving.store import StoreError
from ovig.serving.web import contract, guard
from ovig.serving.web.bodies import RequestError
from ovig.serving.web.prometheus import Metrics
from ovig.serving.web.server import Json, Server

_PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
}
_PAGE_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'"
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_warnings: ContextVar[dict[str, None] | None] = ContextVar("warnings", default=None)


def _json(value: Any, status: int = 200, **headers: str) -> Response:
    if told := _warnings.get():
        value = value | {"warnings": [*told]}
    return Response(_to_json(value), status, _HEADERS | headers, "application/json")


@contextmanager
def warnings_in_replies() -> Iterator[None]:
    """A warning may quote a cell, so it goes to the request that caused it and never to the log."""

    def note(message: Any, *_: Any, **__: Any) -> None:
        if isinstance(message, DataWarning) and (told := _warnings.get()) is not None:
            told[str(message)] = None

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = note
        yield


def _problem(error: Exception) -> Response:
    if isinstance(error, RequestError):
        headers = {"www-authenticate": "Bearer"} if error.status == 401 else {}
        return _json({"error": str(error)}, error.status, **headers)
    if isinstance(error, StoreError):
        logging.getLogger("ovig").warning("warning: %s", error)
        return _json({"error": f"nothing was changed, for lack of storage: {error.__cause__}"}, 507)
    if isinstance(error, OvigError):
        return _json({"error": str(error)}, 422)
    places = "".join(traceback.format_tb(error.__traceback__))  # Its message could hold a cell.
    logging.getLogger("ovig").error("error: %s\n%s", type(error).__name__, places)
    return _json({"error": f"the server failed with {type(error).__name__}: see its log"}, 500)


def make_app(server: Server, token: str | None) -> ASGIApp:
    """With a `token`, every route that tells of the model needs it."""
    api: FastAPI = FastAPIOffline(
        title="ovig", version=__version__, description=contract.LIMITS, redoc_url=None
    )
    metrics, secret = Metrics(server), None if token is None else token.encode()

    queued: list[tuple[bytes, list[Json]]] = []

    async def answer(headers: dict[bytes, bytes], receive: Receive) -> Response:
        """Small requests that come at once are answered together, for little more than one."""
        body = await guard.json_body(headers, receive)
        if not server.is_quick(body):
            # Not on Starlette's threads, all of which may be waiting for a solve.
            return await asyncio.to_thread(lambda: _json(server.predict(body)[0]))
        mine: list[Json] = []
        queued.append((body, mine))
        await asyncio.sleep(0)
        batch, queued[:] = queued[:], []
        if len(batch) > 1:
            with suppress(Exception):  # Each then goes alone, to get its own error.
                replies = server.predict(*(body for body, _ in batch))
                for (_, its), reply in zip(batch, replies, strict=False):
                    its.append(reply)
        return _json((mine or server.predict(body))[0])

    async def change(route: str, request: Request) -> Response:
        body = await guard.json_body(dict(request.scope["headers"]), request.receive)
        key = request.headers.get("idempotency-key") or None
        reply, again = await run_in_threadpool(server.change, route, body, key)
        return _json(reply, 200, **{"idempotent-replayed": "true"} if again else {})

    @api.post("/predict", **contract.operation(contract.Question, contract.Answers, changes=False))
    async def predict(request: Request) -> Response:
        """Answer rows. With --id, each that has an ID then waits for its label."""
        return await answer(dict(request.scope["headers"]), request.receive)

    @api.post("/learn", **contract.operation(contract.Rows, contract.Learned, changes=True))
    async def learn(request: Request) -> Response:
        """Learn rows that have their labels."""
        return await change("learn", request)

    @api.post("/labels", **contract.operation(contract.Labels, contract.Learned, changes=True))
    async def labels(request: Request) -> Response:
        """Give waiting rows their labels. Each is learned once, and scores its served answer."""
        return await change("labels", request)

    @api.post("/unlearn", **contract.operation(contract.Rows, contract.Unlearned, changes=True))
    async def unlearn(request: Request) -> Response:
        """Take learned rows back out. A row that still waits needs only its ID, and is erased."""
        return await change("unlearn", request)

    @api.get("/model")
    def model() -> Response:
        """As `ovig inspect --json`. It waits until predictions come from all the rows so far."""
        return _json(server.describe())

    @api.get("/status")
    def status() -> Response:
        """What the page shows: counts, measures over time, confusion and drift."""
        return _json(server.status())

    @api.get("/health")
    async def health() -> Response:
        """It needs no token."""
        return _json({"status": "ok"})

    @api.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        """In Prometheus's text format."""
        return Response(metrics.text(), headers=_HEADERS, media_type=CONTENT_TYPE_LATEST)

    @api.get("/", include_in_schema=False)
    def page() -> Response:
        headers = _HEADERS | {"content-security-policy": _PAGE_POLICY}
        return Response((_PAGE / "index.html").read_bytes(), 200, headers, "text/html")

    @api.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        return _json(
            {"error": f"{error.detail}: see /docs"}, error.status_code, **error.headers or {}
        )

    async def refuse(_: Request, error: Exception) -> Response:
        return _problem(error)

    api.mount("/page", StaticFiles(directory=_PAGE))
    api.add_exception_handler(OvigError, refuse)
    routes = {getattr(route, "path", None) for route in api.routes}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        began, path, statuses = time.perf_counter(), scope["path"], []

        async def noting(message: Any) -> None:
            statuses.append(message.get("status"))
            await send(message)

        _warnings.set({})
        try:
            guard.check(scope, headers := dict(scope["headers"]), secret)
            # FastAPI's layers take about as long as a prediction, so that goes past them.
            is_prediction = path == "/predict" and scope["method"] == "POST"
            await (await answer(headers, receive) if is_prediction else api)(scope, receive, noting)
        except Exception as error:
            problem = _problem(error)
            if not statuses:
                await problem(scope, receive, noting)
        if statuses:
            route = path if path in routes else "other"
            metrics.requests.labels(route, statuses[0]).observe(time.perf_counter() - began)

    return app
