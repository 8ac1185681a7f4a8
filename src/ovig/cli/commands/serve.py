"""Serve a model over HTTP, where it predicts and goes on learning.

The server has a live page at /, and describes its routes at /docs. Every change that it
acknowledges is already on disk, in MODEL or in the file MODEL.sqlite beside it. This needs the
`serve` extra.

Example:

    ovig serve model.ovig --id order_id --port 8000
"""

import argparse
import os
import signal

from ovig.cli.options.live_options import add_live_options, in_service
from ovig.cli.options.reading_options import add_cell_options, reading_options
from ovig.errors import SettingError
from ovig.extras import require
from ovig.reading.options import Options


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument_group("listening").add_argument
    add(
        "--host",
        metavar="H",
        default="127.0.0.1",
        help="The address to listen on. Any address that other machines can reach needs a "
        "token (default: 127.0.0.1).",
    )
    add(
        "--port",
        metavar="P",
        type=_port,
        default=8000,
        help="The port to listen on, or 0 for any free port (default: 8000).",
    )
    add(
        "--token",
        help="A secret that requests must send as a bearer token. To keep it off the command "
        "line, set the environment variable OVIG_TOKEN instead.",
    )
    add_live_options(parser, checkpoint_seconds=5.0)
    add = parser.add_argument_group(
        "reading the requests", "COLS is one or more column names, such as zip,phone."
    ).add_argument
    add(
        "--target",
        metavar="COL",
        help="The key that holds a row's label (default: the model's target, or else the last "
        "key).",
    )
    add(
        "--ignore", metavar="COLS", action="append", help="Leave these columns out of the features."
    )
    add_cell_options(add)
    add(
        "--dates",
        choices=["day-first", "month-first"],
        help="How to read an ambiguous date such as 01/02/2024.",
    )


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
