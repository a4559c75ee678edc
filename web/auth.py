"""Access control and security headers."""

import re
from functools import lru_cache
from hmac import compare_digest

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .settings import is_loopback

_PUBLIC_PATHS = re.compile(r"/(|docs/?|healthz|openapi\.json|static/[\w.-]+)")
"""These contain no data. A browser must be able to load the page that prompts for the token."""

_SECURITY_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
]


class AuthMiddleware:
    """Requires the bearer `token` or, if that is None, a loopback `Host` header. Adds the security headers."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        error_response = self._check_access(scope) if scope["type"] == "http" else None
        await (error_response or self._app)(scope, receive, send_with_security_headers)

    def _check_access(self, scope: Scope) -> Response | None:
        """Return the error response if the request is denied, otherwise None."""
        headers = dict(scope["headers"])
        if not self._token:
            # Any website can resolve its own domain to 127.0.0.1 (DNS rebinding), but `Host` then has that domain.
            if _is_loopback_host_header(headers.get(b"host", b"localhost")):
                return None
            detail = "the Host header must be localhost or a loopback address, unless THAWREC_TOKEN is set"
            return JSONResponse({"detail": detail}, 403)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        is_authenticated = scheme.lower() == b"bearer" and compare_digest(token, self._token)
        if is_authenticated or _PUBLIC_PATHS.fullmatch(scope["path"]):
            return None
        return JSONResponse({"detail": "send 'Authorization: Bearer TOKEN'"}, 401, {"WWW-Authenticate": "Bearer"})


@lru_cache(16)
def _is_loopback_host_header(host_header: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host_header.decode("latin-1")).strip("[]"))
