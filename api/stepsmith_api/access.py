"""Who may call: whoever has the token, and on a server that made its own token, its owner."""

import hmac
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from stepsmith.client.local_token import is_loopback
from stepsmith_api import peers
from stepsmith_api.problems import outage_problem, problem
from stepsmith_api.sessions import COOKIE, Sessions
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import OUTAGE

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
_OPEN_TO_ALL = ("/health", SIGN_IN, SIGN_OUT)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip", "via")


class Access:
    def __init__(self, backend: Backend, token: str, token_file: Path | None = None) -> None:
        """`token_file` holds the token if the server made it, and is None for STEPSMITH_TOKEN."""
        self._token, self.token_file = token, token_file
        self.sessions = Sessions(backend, token)

    def is_the_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given.strip(), self._token.encode())

    def is_from_the_owner(self, request: Request) -> bool:
        # A proxy calls for others, even if the owner runs it.
        if self.token_file is None or any(name in request.headers for name in _PROXY_HEADERS):
            return False
        client = request.scope["client"]  # None if it has already hung up
        return client is not None and peers.user_of(client, request.scope["server"]) == os.geteuid()

    async def refusal(self, request: Request) -> Response | None:
        if self.token_file and not _names_loopback(request):
            detail = "without STEPSMITH_TOKEN, the Host must be localhost or a loopback address"
            return problem(403, detail)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_the_token(given.encode("latin-1")):
            return None
        if (
            request.scope["path"] in _OPEN_TO_ALL
            or self.is_from_the_owner(request)
            or await self._has_session(request)
        ):
            return _refuse_other_sites(request)
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return _to_sign_in(request)
        wanted = "the server's STEPSMITH_TOKEN"
        if self.token_file:
            wanted = f"the token in {self.token_file}, which only the server's user can read,"
        detail = f"send {wanted} as `Authorization: Bearer …`"
        return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})

    async def _has_session(self, request: Request) -> bool:
        cookie = request.cookies.get(COOKIE)
        return cookie is not None and await run_in_threadpool(self.sessions.is_open, cookie)


class AccessGuard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            request = Request(scope)
            try:
                refusal = await self._access.refusal(request)
            except OUTAGE as error:
                refusal = await run_in_threadpool(outage_problem, request, error)
        await (refusal or self._app)(scope, receive, send)


def _to_sign_in(request: Request) -> Response:
    """The browser itself carries the link's fragment through each redirect."""
    parts = [request.scope["raw_path"], request.scope["query_string"]]
    link = b"?".join(filter(None, parts))
    query = "" if link == b"/" else f"?{urlencode({'next': link})}"
    return RedirectResponse(SIGN_IN + query, 303)


def _names_loopback(request: Request) -> bool:
    """Any page in the owner's browser can reach loopback, by rebinding its own name."""
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{request.headers.get('host', '')}").hostname)
    return False


def _refuse_other_sites(request: Request) -> Response | None:
    """The scheme is not compared, as a proxy in front may speak TLS."""
    host = request.headers.get("host", "")
    if request.headers.get("origin") in (None, f"http://{host}", f"https://{host}"):
        return None
    return problem(403, "pages of other sites may not call this server")
