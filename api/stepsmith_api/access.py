"""Who may call. With a token, whoever has it; without one, only programs on this machine."""

import hmac
import ipaddress
import time
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from stepsmith_api.problems import problem

SIGN_IN = "/sign-in"
COOKIE = "stepsmith_session"
SESSION_SECONDS = 14 * 24 * 3600


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_the_token(given: bytes, token: SecretStr) -> bool:
    return hmac.compare_digest(given, token.get_secret_value().encode())


def session_until(end: int, token: SecretStr) -> str:
    """A browser holds this and not the token. Every API process can check it, with no table."""
    signature = hmac.digest(token.get_secret_value().encode(), b"session %d" % end, "sha256")
    return f"{end}.{signature.hex()}"


class AccessGuard:
    def __init__(self, app: ASGIApp, token: SecretStr | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        if self._token is None:
            return _refuse_other_hosts(request) or _refuse_other_sites(request)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and is_the_token(given.encode("latin-1"), self._token):
            return None
        path = request.scope["path"]
        if path in ("/health", SIGN_IN) or _is_session(
            request.cookies.get(COOKIE, ""), self._token
        ):
            return _refuse_other_sites(request)
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(SIGN_IN, 303)
        detail = "send the server's STEPSMITH_TOKEN as `Authorization: Bearer …`"
        return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})


def _is_session(cookie: str, token: SecretStr) -> bool:
    end = cookie.partition(".")[0][:12]
    return (
        end.isdecimal()
        and int(end) > time.time()
        and hmac.compare_digest(cookie.encode(), session_until(int(end), token).encode())
    )


def _refuse_other_hosts(request: Request) -> Response | None:
    """Any page in the user's browser can reach loopback, by rebinding its own name."""
    try:
        if is_loopback(urlsplit(f"//{request.headers.get('host', '')}").hostname):
            return None
    except ValueError:
        pass
    return problem(403, "without STEPSMITH_TOKEN, the Host must be localhost or a loopback address")


def _refuse_other_sites(request: Request) -> Response | None:
    """The scheme is not compared, as a proxy in front may speak TLS."""
    host = request.headers.get("host", "")
    if request.headers.get("origin") in (None, f"http://{host}", f"https://{host}"):
        return None
    return problem(403, "pages of other sites may not call this server")
