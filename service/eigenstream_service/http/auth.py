"""Who may ask: tokens, and the Host and Origin checks that keep web pages out."""

import hmac
from functools import lru_cache
from hashlib import sha256
from urllib.parse import urlsplit

from starlette.types import Scope

from eigenstream_service.problems import Forbidden, Unauthorized
from eigenstream_service.settings import TOKEN_SETTINGS, Access, is_loopback

DOCS_ASSETS = "/docs-assets"
PAGE_ASSETS = "/assets"

_PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json"})


def check_request(path: str, scope: Scope, tokens: tuple[tuple[bytes, Access], ...]) -> Access:
    """What the request is allowed to do."""
    headers = dict(scope["headers"])
    host = headers.get(b"host", b"")
    if not tokens and not _is_local(host, (scope.get("server") or ("",))[0]):
        message = "without a token, only requests to localhost or a loopback address are served"
        raise Forbidden("host_not_allowed", message)
    # Any page can post a body of any type here, and its browser then names it in Origin.
    origin = headers.get(b"origin")
    if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
        raise Forbidden("origin_not_allowed", "requests from another site's pages are refused")
    if not tokens:
        return Access.ALL
    if path in _PUBLIC_PATHS or path.startswith((f"{DOCS_ASSETS}/", f"{PAGE_ASSETS}/")):
        return Access.READ
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    digest = sha256(given.strip()).digest()
    # Every token is compared, so the time tells nothing of which one matched.
    access = max(access * hmac.compare_digest(digest, known) for known, access in tokens)
    if scheme.lower() != b"bearer" or not access:
        raise Unauthorized("invalid_token", "send a valid token as Authorization: Bearer TOKEN")
    return Access(access)


def check_access(held: Access, needed: Access) -> None:
    if held < needed:
        name = TOKEN_SETTINGS[needed]
        message = f"this token may not do that; it takes the {name} (EIGENSTREAM_{name.upper()})"
        raise Forbidden("token_not_allowed", message)


@lru_cache(maxsize=64)
def _is_local(host: bytes, address: str) -> bool:
    """`address` is where the request arrived. Any caller can write any Host; and a page whose name
    was rebound to 127.0.0.1 is told apart only by that name. So both are checked."""
    try:
        name = "" if b"@" in host else urlsplit(f"//{host.decode()}").hostname or ""
    except ValueError:
        return False
    if address.isalpha():  # no socket: a test client calls the app, under a name such as testserver
        return is_loopback(name) or name == address
    return is_loopback(name) and (is_loopback(address) or address[:1] in ("", "/"))  # a Unix socket
