"""Who may call. With a token, whoever has it; without one, only programs on this machine."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from fastapi import Request, Response
from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from stepsmith_api.problems import problem


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class AccessGuard:
    def __init__(self, app: ASGIApp, token: SecretStr | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        if self._token is None:
            return _refuse_web_pages(request)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        expected = self._token.get_secret_value().encode()
        is_right = scheme.lower() == "bearer" and secrets.compare_digest(
            given.encode("latin-1"), expected
        )
        if is_right or request.scope["path"] == "/health":
            return None
        detail = "send the server's STEPSMITH_TOKEN as `Authorization: Bearer …`"
        return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})


def _refuse_web_pages(request: Request) -> Response | None:
    """Any page in the user's browser can reach loopback, directly or by rebinding its own name."""
    host = request.headers.get("host", "")
    try:
        is_local = is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        is_local = False
    if not is_local:
        return problem(
            403, "without STEPSMITH_TOKEN, the Host must be localhost or a loopback address"
        )
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return problem(
            403, "without STEPSMITH_TOKEN, pages of other sites may not call this server"
        )
    return None
