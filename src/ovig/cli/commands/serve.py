"""Predict and learn over HTTP, with a live page.

MODEL is made or resumed. What the server acknowledges is on the disk, in MODEL or in MODEL.sqlite
beside it. The routes are described at /docs. It needs the serve extra.
"""

import argparse
import os
import signal

from ovig.cli.options.live_options import add_live_options, in_service
from ovig.cli.options.reading_options import reading_options
from ovig.errors import SettingError
from ovig.extras import require
from ovig.reading.options import Options

_HOST = "the address to listen on; any but loopback needs a token (default: 127.0.0.1)"
_TOKEN = "what requests must send as a bearer token; OVIG_TOKEN keeps it off the command line"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument_group("listening").add_argument
    add("--host", metavar="H", default="127.0.0.1", help=_HOST)
    add("--port", metavar="P", type=_port, default=8000, help="0 picks one (default: 8000)")
    add("--token", help=_TOKEN)
    add_live_options(parser, checkpoint_seconds=5.0)
    add = parser.add_argument_group("reading", "COLS may be several, as in zip,phone.").add_argument
    add("--target", metavar="COL", help="the label's key (default: the model's, or the last)")
    add("--ignore", metavar="COLS", action="append", help="leave these out")
    add("--categorical", metavar="COLS", action="append", help="read these as strings")
    add("--missing", metavar="MARK", action="append", help="a mark for a gap, as in -999")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")


def _port(text: str) -> int:
    """Parse the number of a port."""
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def run(args: argparse.Namespace) -> None:
    """Answer requests until a signal says stop."""
    for module in ("fastapi", "fastapi_offline", "prometheus_client", "uvicorn"):
        require(module, "serve")
    # These import the packages of the extra, so they must wait for the check above.
    from ovig.serving.web.running import listen, serve
    from ovig.serving.web.server import Server

    token = (args.token or os.environ.get("OVIG_TOKEN", "")).strip() or None
    if token is not None and not (token.isascii() and token.isprintable()):
        raise SettingError("the token has to fit in a header: use printable ASCII")
    options = Options(**reading_options(args))
    with (
        listen(args.host, args.port, token) as listener,
        in_service(args, durable=True) as (service, replica),
    ):
        stopped_by = serve(Server(service, replica, options, args.id), listener, token)
    if stopped_by == signal.SIGINT:
        raise KeyboardInterrupt
