"""The routes, and what every request goes through."""

import asyncio
import json
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ovig.errors import DataWarning, OvigError, Problem
from ovig.serving.log import log, warn_of
from ovig.serving.records import Json
from ovig.serving.store import StoreError
from ovig.serving.web import contract, guard
from ovig.serving.web.bodies import RequestError
from ovig.serving.web.prometheus import Metrics
from ovig.serving.web.server import Server
from ovig.serving.web.writer import Writer
from ovig.version import VERSION

_PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
}
_PAGE_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'"
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_warnings: ContextVar[dict[str, None] | None] = ContextVar("warnings", default=None)
"""The distinct warnings that the present request has caused, in order."""


def _json(value: Json, status: int = 200, **headers: str) -> Response:
    """Return a JSON response, with any warnings that the request has caused."""
    if messages := _warnings.get():
        value = value | {"warnings": [*messages]}
    return Response(_to_json(value), status, _HEADERS | headers, "application/json")


def _word(server: Server, problem: Problem) -> str:
    """Return a problem's message for a client, which cannot pass an option itself."""
    return server.service.policy.word(problem, "start the server with")


@contextmanager
def warnings_in_replies(server: Server) -> Iterator[None]:
    """Send each warning to the request that caused it. It may quote a cell, so it is not logged."""

    def note(message: Warning | str, *_: object, **__: object) -> None:
        messages = _warnings.get()
        if isinstance(message, DataWarning) and messages is not None:
            messages[_word(server, message)] = None

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = note
        yield


def _error_response(server: Server, error: Exception) -> Response:
    """Return the response for an error, and log the error if it is not the client's fault."""
    if isinstance(error, StoreError):
        warn_of(error, "the request was refused")
        return _json({"error": f"nothing was changed, for lack of storage: {error.__cause__}"}, 507)
    if isinstance(error, OvigError):
        status = error.status if isinstance(error, RequestError) else 422
        headers = {"www-authenticate": "Bearer"} if status == 401 else {}
        return _json({"error": _word(server, error)}, status, **headers)
    places = "".join(traceback.format_tb(error.__traceback__))  # Its message could hold a cell.
    log.error("error: %s\n%s", type(error).__name__, places)
    return _json({"error": f"the server failed with {type(error).__name__}: see its log"}, 500)


def make_app(server: Server, token: str | None) -> ASGIApp:
    """Return the ASGI application. With a `token`, every route that tells of the model needs it."""
    api: FastAPI = FastAPIOffline(
        title="ovig", version=VERSION, description=contract.LIMITS, redoc_url=None
    )
    metrics, writer = Metrics(server), Writer(server)
    secret = None if token is None else token.encode()
    identity = server.identity.encode()
    # `guard` checks the token. This only gives /docs a place to enter it.
    guarded = [] if token is None else [Depends(HTTPBearer(scheme_name="token", auto_error=False))]
    queued: list[tuple[bytes, list[Json]]] = []
    """The small requests to /predict that have just come, each with a list to take its reply."""

    async def predict(body: bytes) -> Response:
        """Answer /predict. Small requests that come at once are answered together, to save time."""
        if not server.is_quick(body):
            # Not on Starlette's threads, all of which may be waiting for a solve.
            return await asyncio.to_thread(lambda: _json(server.predict(body)[0]))
        own_reply: list[Json] = []
        queued.append((body, own_reply))
        await asyncio.sleep(0)  # The other requests join the queue, and the first to wake takes it.
        batch, queued[:] = queued[:], []
        if len(batch) > 1:
            with suppress(Exception):  # Each then goes alone, to get its own error.
                replies = server.predict(*(body for body, _ in batch))
                for (_, slot), reply in zip(batch, replies, strict=False):
                    slot.append(reply)
        return _json((own_reply or server.predict(body))[0])

    async def post(route: str, headers: dict[bytes, bytes], receive: Receive) -> Response:
        body = await guard.json_body(headers, receive)
        # The page names the server that its form was made for, since another may take the port.
        if headers.get(b"ovig-server", identity) != identity:
            raise RequestError(412, "the server has been restarted, and did not take this request")
        if route == "predict":
            return await predict(body)
        key = headers.get(b"idempotency-key", b"").decode("latin-1") or None
        reply, is_replay = await run_in_threadpool(writer.change, route, body, key)
        return _json(reply, 200, **{"idempotent-replayed": "true"} if is_replay else {})

    # FastAPI's layers take about as long as a prediction, so `app` takes each POST past them.
    # FastAPI is told of those routes only so that /docs shows them.
    for route, example in server.examples().items():
        described = contract.operation(route, example)
        api.add_api_route(f"/{route}", lambda: None, dependencies=guarded, **described)

    @api.get("/model", dependencies=guarded)
    def model() -> Response:
        """Give what `ovig inspect --json` does, once predictions come from every row so far."""
        return _json(server.describe())

    @api.get("/status", dependencies=guarded)
    def status() -> Response:
        """Give what the page shows: counts, measures over time, confusion and drift."""
        return _json(server.status(), 200, **{"ovig-server": server.identity})

    @api.get("/health")
    async def health() -> Response:
        """Say that the server is up. This needs no token."""
        return _json({"status": "ok"})

    @api.get("/metrics", response_class=Response, dependencies=guarded)
    def prometheus() -> Response:
        """Give the server's figures in Prometheus's text format."""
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

    @api.exception_handler(OvigError)
    async def refuse(_: Request, error: OvigError) -> Response:
        return _error_response(server, error)

    api.mount("/page", StaticFiles(directory=_PAGE))
    routes = {getattr(route, "path", None) for route in api.routes}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        """Guard, route and time one request."""
        began, path, statuses = time.perf_counter(), scope["path"], []

        async def send_and_note(message: Message) -> None:
            statuses.append(message.get("status"))
            await send(message)

        _warnings.set({})
        try:
            headers = dict(scope["headers"])
            guard.check(scope, headers, secret)
            is_post = scope["method"] == "POST" and path[1:] in contract.POSTS
            respond = await post(path[1:], headers, receive) if is_post else api
            await respond(scope, receive, send_and_note)
        except Exception as error:
            response = _error_response(server, error)
            if not statuses:
                await response(scope, receive, send_and_note)
        if statuses:
            route = path if path in routes else "other"
            metrics.requests.labels(route, statuses[0]).observe(time.perf_counter() - began)

    return app
