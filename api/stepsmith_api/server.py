"""Serve the API from a thread, for as long as a `with` block lasts."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import uvicorn

from stepsmith.client.local_token import is_loopback, published_token
from stepsmith_api.access import Access
from stepsmith_api.app import create_app
from stepsmith_shared.backend import Backend
from stepsmith_shared.errors import SetupError
from stepsmith_shared.reconciler import reconciling


@contextmanager
def serving(backend: Backend, host: str, port: int) -> Iterator[str]:
    """Yields the server's URL. Port 0 takes any free port."""
    if backend.settings.token is None and not is_loopback(host):
        raise SetupError(f"{host} is open to other machines; set STEPSMITH_TOKEN to serve on it")
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise SetupError(f"cannot listen on port {port} of {host}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or kept-alive calls wait 40 ms

    with listener, _access_to(backend, listener) as access, reconciling(backend, at_least_every=1):
        app = create_app(backend, access, is_closing=lambda: server.should_exit)
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                # Where the caller's address decides, no header may stand in for it.
                proxy_headers=access.token_file is None,
                timeout_graceful_shutdown=3,
                timeout_keep_alive=75,  # longer than clients and proxies keep theirs
            )
        )
        thread = threading.Thread(target=server.run, args=([listener],), name="api")
        thread.start()
        try:
            yield f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def _access_to(backend: Backend, listener: socket.socket) -> Iterator[Access]:
    if backend.settings.token:
        yield Access(backend, backend.settings.token.get_secret_value())
        return
    with ExitStack() as published:
        with backend.disk.reserve_lent():
            token = published.enter_context(published_token(*listener.getsockname()[:2]))
        yield Access(backend, token.secret, token.file)
