"""Requests that outlast a restart of the server or its database."""

import math
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
import tenacity

from stepsmith.client.local_token import LOCALHOST, LocalTokenAuth, is_loopback
from stepsmith.errors import ServiceError

T = TypeVar("T")

_FIRST_CONTACT_SECONDS = 2.0
_PASSING = (502, 503, 504)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)


class Transport:
    def __init__(self, url: str, token: str | None, patience: float) -> None:
        url, token = url.strip(), (token or "").strip()  # a Windows `.env` ends each with a CR
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
            if address.scheme not in ("http", "https") or not address.host:
                raise httpx.InvalidURL(url)
        except httpx.InvalidURL:
            raise ServiceError("the server's URL should be like http://127.0.0.1:8000") from None
        if not token.isprintable():
            raise ServiceError("the token holds a control character")
        is_local = is_loopback(address.host)
        # A proxy from the environment cannot reach this machine's loopback, and must see no token.
        direct = [address.host, *LOCALHOST] if is_local else []
        self.http = httpx.Client(
            base_url=address,
            headers={b"Authorization": f"Bearer {token}".encode()} if token else {},
            auth=LocalTokenAuth() if is_local and not token else None,
            timeout=httpx.Timeout(60, connect=10),
            mounts={str(httpx.URL(scheme="all", host=host)): None for host in direct},
        )
        self._patience, self._has_answered = patience, False

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Only for requests that are safe to repeat."""

        def once() -> httpx.Response:
            with self.opened(method, path, **options) as answer:
                answer.read()
                return answer

        return self.retried(once)

    def change(self, method: str, path: str, if_done_before: int) -> None:
        """`if_done_before` is the refusal that a repeat gets when the first answer was lost."""
        may_be_done = False

        def once() -> None:
            nonlocal may_be_done
            try:
                with self.opened(method, path):
                    pass
            except ServiceError as error:
                if not (may_be_done and error.status == if_done_before):
                    may_be_done |= not isinstance(error.__cause__, _NEVER_SENT)
                    raise

        self.retried(once)

    def retried(self, action: Callable[[], T]) -> T:
        """Repeat it through one outage, which is timed from its first failure."""
        failures: list[float] = []

        def is_out_of_patience(state: tenacity.RetryCallState) -> bool:
            failures.append(state.seconds_since_start or 0.0)
            # A server that has never answered is more likely not running than restarting.
            patience = min(
                self._patience, math.inf if self._has_answered else _FIRST_CONTACT_SECONDS
            )
            return failures[-1] - failures[0] >= patience

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=is_out_of_patience,
            wait=tenacity.wait_random_exponential(0.2, min=0.1, max=5),
            reraise=True,
        )(action)

    @contextmanager
    def opened(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self.http.stream(method, path, **options) as answer:
                self._has_answered = True
                if not answer.is_success:
                    raise _refusal(answer)
                yield answer
        except httpx.TransportError as error:
            raise self.unreachable(error) from error

    def unreachable(self, cause: object) -> ServiceError:
        hint = "" if self._has_answered else "; start `stepsmith serve`, or set STEPSMITH_URL"
        return ServiceError(f"cannot reach {self.http.base_url.netloc.decode()}: {cause}{hint}")


def new_key() -> dict[str, str]:
    return {"Idempotency-Key": uuid.uuid4().hex}


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, ServiceError) and error.status in (None, *_PASSING)


def _refusal(answer: httpx.Response) -> ServiceError:
    answer.read()
    is_problem = answer.headers.get("Content-Type") == "application/problem+json"
    cause = answer.json()["detail"] if is_problem else answer.reason_phrase
    return ServiceError(f"{cause} (HTTP {answer.status_code})", answer.status_code)
