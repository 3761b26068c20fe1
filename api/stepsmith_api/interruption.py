"""Long work for a request, which is given up when its client hangs up or its server stops."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from fastapi import HTTPException, Request

T = TypeVar("T")

_POLL_SECONDS = 0.2


def server_is_stopping() -> HTTPException:
    return HTTPException(503, "the server is stopping; try again", {"Retry-After": "5"})


async def while_wanted(request: Request, work: Callable[[], Awaitable[T]]) -> T:
    """The request's body must have been read, as looking for a hang-up would swallow it."""
    failure: Exception

    async def watch() -> None:
        nonlocal failure
        while not (request.app.state.is_closing() or await request.is_disconnected()):
            await anyio.sleep(_POLL_SECONDS)
        failure = server_is_stopping()  # a client that has hung up hears no answer
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(watch)
        try:
            return await work()
        except Exception as error:  # the task group would wrap it, and no handler would match
            failure = error
        finally:
            group.cancel_scope.cancel()
    raise failure
