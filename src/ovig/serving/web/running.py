"""Listening, until a signal says stop."""

import signal
import socket
import sys
from contextlib import ExitStack

import uvicorn

from ovig.errors import SettingError
from ovig.serving.log import log
from ovig.serving.web.app import make_app, warnings_in_replies
from ovig.serving.web.guard import is_loopback
from ovig.serving.web.server import Server

# With Python's own 5 ms, a prediction could wait that long for a learning thread, several times.
_SWITCH_SECONDS = 5e-5
_PATIENCE_SECONDS = 5


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Return a listening socket. Clients that connect early wait until `serve` takes it over."""
    if token is None and not is_loopback(host):
        raise SettingError(
            f"other machines could reach {host or 'every address'}, so it needs a token",
            "set OVIG_TOKEN",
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
    """Answer requests until a signal says stop, then save, and return that signal's number.

    The requests that are under way are finished first.
    """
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
        stack.enter_context(warnings_in_replies(server))
        host, port = listener.getsockname()[:2]
        with server.working():
            address = f"[{host}]" if ":" in host else host
            log.info("serving at http://%s:%d/", address, port)
            http.run([listener])
        # Trees that are up to date are worth saving, but not worth waiting for.
        is_solved = server.service.model.state.predictor is not None
        server.service.checkpoints.finish(solve=is_solved)
    return signals[0] if signals else None
