"""The one page that needs no token: it trades the token for a cookie."""

import base64
import hashlib
import html
import re
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from stepsmith_api.access import SIGN_IN, SIGN_OUT, Access
from stepsmith_api.dependencies import SmallBody
from stepsmith_api.sessions import COOKIE, SESSION_SECONDS

router = APIRouter(include_in_schema=False)

_SIGNED_IN = "stepsmith_signed_in"
"""No secret: it only tells the dashboard to offer signing out."""

# In the page itself, as every other file is behind the token.
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
main { max-width: 22rem; margin: 18vh auto 0; padding: 0 1rem }
input, button { box-sizing: border-box; width: 100%; margin: .3rem 0 .8rem; padding: .55rem;
  font: inherit; border: 1px solid #8888; border-radius: 6px }
button { background: #2b5fd9; border-color: #2b5fd9; color: white; cursor: pointer }
code { overflow-wrap: anywhere }
[role=alert] { color: light-dark(#b3261e, #ff9d94) }
"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'"
)


_Link = Annotated[str, Query(alias="next")]


def _page(access: Access, status: int, alert: str = "") -> HTMLResponse:
    source = "It is the value of <code>STEPSMITH_TOKEN</code> on the server."
    if access.token_file:
        source = (
            f"It is in the file <code>{html.escape(str(access.token_file))}</code>, which only the "
            "user who runs the server can read. The server makes a new one each time it starts."
        )
    return HTMLResponse(
        f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in · stepsmith</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<style>{_STYLE}</style>
<main><h1>stepsmith</h1><form method="post">
<label>The server's token
<input type="password" name="token" autocomplete="current-password" required autofocus></label>
<button>Sign in</button><p role="alert">{alert}</p></form><p>{source}</p></main>""",
        status,
        {"Content-Security-Policy": _POLICY},
    )


def _onward(link: str) -> RedirectResponse:
    """Only to a path on this server. Browsers skip tabs, and read `//` or `/\\` as another host."""
    return RedirectResponse(link if re.fullmatch(r"/(?![/\\])[!-~]*", link) else "/", 303)


@router.get(SIGN_IN)
async def show_sign_in(request: Request, link: _Link = "/") -> Response:
    access: Access = request.app.state.access
    return _onward(link) if access.is_from_the_owner(request) else _page(access, 200)


@router.post(SIGN_IN)
def sign_in(body: SmallBody, request: Request, link: _Link = "/") -> Response:
    access: Access = request.app.state.access
    given = parse_qs(body.decode(errors="replace")).get("token", [""])[0]
    if not access.is_the_token(given.encode()):
        return _page(access, 401, "That is not the token.")
    # The browser is about to forget its old cookie, and could then never sign that session out.
    access.sessions.end(request.cookies.get(COOKIE, ""))
    answer = _onward(link)
    answer.set_cookie(
        COOKIE,
        access.sessions.begin(),
        SESSION_SECONDS,
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",  # a link to a job works; no other site's call carries it
    )
    answer.set_cookie(_SIGNED_IN, "yes", SESSION_SECONDS)
    return answer


@router.post(SIGN_OUT)
def sign_out(request: Request) -> Response:
    request.app.state.access.sessions.end(request.cookies.get(COOKIE, ""))
    answer = RedirectResponse(SIGN_IN, 303)
    answer.delete_cookie(COOKIE)
    answer.delete_cookie(_SIGNED_IN)
    return answer
