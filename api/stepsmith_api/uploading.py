"""Receive, store and remove an upload, whether it is a dataset or a model."""

import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import IO, Any

import anyio
from fastapi import HTTPException, Request

from stepsmith.core import paths
from stepsmith_api.bodies import chunks_of
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import OUTAGE
from stepsmith_shared.disk import is_full
from stepsmith_shared.errors import DiskFullError
from stepsmith_shared.ids import new_id
from stepsmith_shared.leftovers import clean, note_leftovers
from stepsmith_shared.storage.base import explained
from stepsmith_shared.uploads import Facts, Upload, Uploads

_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
FILE_BODY = {"requestBody": {"required": True, "content": _BINARY}}
"""The `openapi_extra` of a route that takes an upload."""


def scratch_file() -> anyio.TemporaryFile[bytes]:
    """It has no name, so not even a killed server leaves it behind.

    It closes off the event loop, as freeing a gigabyte takes half a second.
    """
    return anyio.TemporaryFile("w+b", dir=str(paths.home()))


@asynccontextmanager
async def received(request: Request, check_size: Callable[[int], None]) -> AsyncIterator[IO[bytes]]:
    """The request's body, in a file."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, not a form")
    check_size(size := int(request.headers.get("content-length", 0)))
    _refuse_what_cannot_fit(size)
    with explained("receive", "the upload"):
        async with scratch_file() as file:
            async for chunk in chunks_of(request):
                check_size(file.wrapped.tell() + len(chunk))
                await file.write(chunk)
            await file.seek(0)
            yield file.wrapped


def _refuse_what_cannot_fit(size: int) -> None:
    """Before it fills the disk under the running jobs."""
    if is_full(paths.home()):
        raise DiskFullError("the server's disk is full; delete jobs or datasets to free some room")
    disk = shutil.disk_usage(paths.home())
    if disk.total and size > disk.free:  # some network file systems report no size
        raise DiskFullError(
            f"the upload has {size:,} bytes, and the server's disk has room for {disk.free:,}"
        )


def store(
    backend: Backend,
    uploads: Uploads[Facts],
    path: Callable[[str], str],
    file: IO[bytes],
    name: str,
    found: tuple[Facts, Any],
    idempotency_key: str | None,
) -> Upload[Facts]:
    """`path` gives the file's place for an id, and `found` is the facts and the details."""
    upload_id = new_id()
    with backend.database.write() as connection:
        note_leftovers(connection, uploads.folder(upload_id))
    file.seek(0)
    backend.storage.write(path(upload_id), file)
    try:
        with backend.database.write() as connection:
            return uploads.add(connection, upload_id, name, *found, idempotency_key)
    except OUTAGE:
        if backend.disk.trouble():  # this file took the last room, and no user could delete it
            clean(backend.database, backend.storage, uploads.folder(upload_id))
        raise


def remove(backend: Backend, uploads: Uploads[Any], upload_id: str) -> None:
    with backend.database.write() as connection:
        uploads.delete(connection, upload_id)
    clean(backend.database, backend.storage, uploads.folder(upload_id))
