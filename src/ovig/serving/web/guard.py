"""Who may ask, and how much they may send. These checks come before every route."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Receive, Scope

from ovig.serving.web.bodies import RequestError
from ovig.serving.web.contract import MAX_BODY_BYTES

# These tell nothing of the model, and need no token: a browser cannot send one for a page.
_OPEN = ("/", "/health", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/page/", "/static-offline-docs/")
_TOO_LARGE = f"a body may have {MAX_BODY_BYTES >> 20} MiB: send fewer rows at a time"


def is_loopback(host: str) -> bool:
    """Return whether a name or an address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


@lru_cache(maxsize=16)
def _names_loopback(header: bytes) -> bool:
    """Return whether a Host header, with or without a port, can only mean this machine."""
    try:
        return is_loopback(urlsplit(f"//{header.decode()}").hostname or "")
    except ValueError:
        return False


def check(scope: Scope, headers: dict[bytes, bytes], token: bytes | None) -> None:
    """Raise `RequestError` for a request that is not to reach its route."""
    host, origin = headers.get(b"host", b""), headers.get(b"origin")
    # Another site's name can be made to lead here, and its pages are then of the same origin.
    if token is None and not _names_loopback(host):
        raise RequestError(403, "without a token, the Host must be localhost or its address")
    site = headers.get(b"sec-fetch-site")
    if site is None:
        foreign = origin is not None and origin.partition(b"://")[2] != host
    else:
        link = scope["method"] == "GET" and headers.get(b"sec-fetch-dest") == b"document"
        foreign = site not in (b"same-origin", b"none") and not link
    if foreign:
        raise RequestError(403, "pages of other sites may not use this server")
    path = scope["path"]
    if token is not None and path not in _OPEN and not path.startswith(_OPEN_FOLDERS):
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token):
            raise RequestError(401, "send the token, as in: Authorization: Bearer TOKEN")


async def json_body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    """Return a request's body, or refuse it as soon as it is known to be too large or not JSON."""
    if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
        raise RequestError(413, _TOO_LARGE)
    # No form can send this type, and no other site's script without asking first.
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise RequestError(415, "send JSON, with the header Content-Type: application/json")
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RequestError(400, "the body was cut short")
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MAX_BODY_BYTES:
            raise RequestError(413, _TOO_LARGE)
    return bytes(body)
