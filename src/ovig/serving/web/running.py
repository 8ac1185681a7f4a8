"""Listening, until a signal says stop."""

import logging
import signal
import socket
import sys
from contextlib import ExitStack

import uvicorn

from ovig.errors import SettingError
from ovig.serving.web.app import make_app, warnings_in_replies
from ovig.serving.web.guard import is_loopback
from ovig.serving.web.server import Server

# Python's own 5 ms is how long a prediction could wait, several times over, for a learning thread.
_SWITCH_SECONDS = 5e-5
_PATIENCE_SECONDS = 5


def listening(host: str, port: int, token: str | None) -> socket.socket:
    """A socket whose callers wait until `serve` has it."""
    if token is None and not is_loopback(host):
        raise SettingError(
            f"other machines could reach {host or 'every address'}, so it needs a token: "
            "set OVIG_TOKEN"
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise OSError(f"cannot listen on {host}, port {port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def serve(server: Server, listener: socket.socket, token: str | None) -> int | None:
    """Answer until the signal that it gives. The requests that are under way are finished."""
    config = uvicorn.Config(
        make_app(server, token),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_PATIENCE_SECONDS,
    )

    class Http(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            server.stop_waiting()
            await super().shutdown(sockets)

    http, signals = Http(config), []

    def stop(number: int, _: object) -> None:
        signals.append(number)
        http.should_exit = True

    with ExitStack() as stack:
        for name in ("SIGTERM", "SIGINT", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, stop))
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        stack.enter_context(warnings_in_replies())
        host, port = listener.getsockname()[:2]
        with server.working():
            address = f"[{host}]" if ":" in host else host
            logging.getLogger("ovig").info("serving at http://%s:%d/", address, port)
            http.run([listener])
        # Trees that are up to date are worth saving, but not worth waiting for.
        server.service.finish(solve=server.service.model.state.predictor is not None)
    return signals[0] if signals else None
