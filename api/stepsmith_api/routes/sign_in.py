"""The one page that needs no token: it trades the token for a cookie."""

import base64
import hashlib
import time
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from stepsmith_api.access import COOKIE, SESSION_SECONDS, SIGN_IN, is_the_token, session_until
from stepsmith_api.dependencies import SmallBody, TheBackend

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
[role=alert] { color: light-dark(#b3261e, #ff9d94) }
"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'"
)


def _page(status: int, alert: str = "") -> HTMLResponse:
    return HTMLResponse(
        f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in · stepsmith</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<style>{_STYLE}</style>
<main><h1>stepsmith</h1><form method="post">
<label>The server's token (<code>STEPSMITH_TOKEN</code>)
<input type="password" name="token" autocomplete="current-password" required autofocus></label>
<button>Sign in</button><p role="alert">{alert}</p></form></main>""",
        status,
        {"Content-Security-Policy": _POLICY},
    )


@router.get(SIGN_IN)
async def show_sign_in(backend: TheBackend) -> Response:
    return _page(200) if backend.settings.token else RedirectResponse("/", 303)


@router.post(SIGN_IN)
async def sign_in(body: SmallBody, backend: TheBackend, request: Request) -> Response:
    answer = RedirectResponse("/", 303)
    if token := backend.settings.token:
        given = parse_qs(body.decode(errors="replace")).get("token", [""])[0]
        if not is_the_token(given.strip().encode(), token):
            return _page(401, "That is not the token.")
        answer.set_cookie(
            COOKIE,
            session_until(int(time.time()) + SESSION_SECONDS, token),
            SESSION_SECONDS,
            secure=request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="lax",  # a link to a job works; no other site's call carries it
        )
        answer.set_cookie(_SIGNED_IN, "yes", SESSION_SECONDS)
    return answer


@router.post("/sign-out")
async def sign_out() -> Response:
    answer = RedirectResponse(SIGN_IN, 303)
    answer.delete_cookie(COOKIE)
    answer.delete_cookie(_SIGNED_IN)
    return answer
