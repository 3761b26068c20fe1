"""The token that a server makes when it is given none, and how its owner's client finds it.

It lies in the home, in a file named for the server's address, and lasts as long as that server
runs. So whoever takes over the port afterwards can learn nothing that still opens a server.
"""

import ipaddress
import os
import secrets
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from stepsmith.core import paths

LOCALHOST = ("127.0.0.1", "::1")
_FOLDER = "tokens"
_LARGE_BYTES = 2**20


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class LocalToken(NamedTuple):
    secret: str
    file: Path


@contextmanager
def published_token(address: str, port: int) -> Iterator[LocalToken]:
    """A new token for the server that this process runs at that address."""
    token_file, pid_file = _files_of(address, port)
    (paths.home() / _FOLDER).mkdir(mode=0o700, exist_ok=True)
    token = LocalToken(secrets.token_urlsafe(32), token_file)
    try:
        for file, text in {token_file: token.secret, pid_file: str(os.getpid())}.items():
            file.touch(mode=0o600)
            file.write_text(f"{text}\n")
        yield token
    finally:
        token_file.unlink(missing_ok=True)
        pid_file.unlink(missing_ok=True)


class LocalTokenAuth(httpx.Auth):
    """Sends a token only while the process that made it listens at the request's address."""

    def __init__(self) -> None:
        self._was_asked = False

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        # Looking takes milliseconds, and most servers know their owner. So it waits for a
        # refusal, unless a large body would then have to be sent twice.
        is_large = int(request.headers.get("Content-Length", 0)) > _LARGE_BYTES
        sent = _authorize(request) if self._was_asked or is_large else None
        answer = yield request
        if answer.status_code == 401:
            self._was_asked = True
            if _authorize(request) not in (None, sent):
                yield request


def _authorize(request: httpx.Request) -> str | None:
    url = request.url
    for address in LOCALHOST if url.host == "localhost" else [url.host]:
        if secret := _live_token(address, url.port or 80):
            # `localhost` has two addresses, and another user may listen at the other one.
            request.url = url.copy_with(host=address)
            request.headers["Authorization"] = f"Bearer {secret}"
            return secret
    return None


def _live_token(address: str, port: int) -> str | None:
    token_file, pid_file = _files_of(address, port)
    with suppress(OSError, ValueError, psutil.Error):
        secret, server = token_file.read_text().strip(), psutil.Process(int(pid_file.read_text()))
        # After a kill the files stay, and another user's process may come to have that number.
        if server.username() == psutil.Process().username() and any(
            each.status == psutil.CONN_LISTEN and each.laddr == (address, port)
            for each in server.net_connections("tcp6" if ":" in address else "tcp4")
        ):
            return secret
    return None


def _files_of(address: str, port: int) -> tuple[Path, Path]:
    folder = paths.home_location() / _FOLDER
    return folder / f"{address}-{port}", folder / f"{address}-{port}.pid"
