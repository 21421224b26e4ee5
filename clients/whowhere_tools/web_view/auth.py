"""Lets only a browser tab that holds the key use the page, and only under a loopback host name.

| against | guard |
| --- | --- |
| DNS rebinding: a site's name that resolves to 127.0.0.1 | the Host header must name loopback |
| another site's requests and sockets | the Origin header must be our own, and no CORS header is ever sent |
| another site's frames, scripts and pictures | the headers below |
| other users of this machine | the key, which is not a cookie because cookies go to every port |
"""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.ASCII | re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@web.middleware
async def own_site_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuse a request whose Host is not loopback, or whose Origin is another site."""
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        raise web.HTTPForbidden(text="this page answers only at 127.0.0.1 or localhost")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text="this page answers no other site")
    return await handler(request)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    """Add the security headers to a response."""
    response.headers.update(_HEADERS)


def is_key(given: str, key: str) -> bool:
    """Compare a text with the key, in constant time."""
    return secrets.compare_digest(given.encode(errors="replace"), key.encode())
