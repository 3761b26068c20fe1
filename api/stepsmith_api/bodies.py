"""Reading a request's body, from a client that may stall or hang up."""

from collections.abc import AsyncIterator

import anyio
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

STALL_SECONDS = 60


async def chunks_of(request: Request) -> AsyncIterator[bytes]:
    stream = request.stream()
    while True:
        try:
            with anyio.fail_after(STALL_SECONDS):
                chunk = await anext(stream, None)
        except ClientDisconnect:
            raise HTTPException(400, "the request was cut off") from None
        except TimeoutError:
            detail = f"no more of the request's body came for {STALL_SECONDS} seconds"
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        if chunk is None:
            return
        yield chunk
