"""Built-in and uploaded datasets."""

import shutil
from typing import IO, Annotated

import anyio
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from stepsmith.core import paths
from stepsmith.data.images.catalog import BUILT_IN
from stepsmith.data.ingest.limits import MAX_UPLOAD_BYTES, refuse_above
from stepsmith.data.tables.built_in import BUILT_IN_TABLES
from stepsmith.data.tables.facts import TableFacts
from stepsmith.data.tables.table_file import read_index, sample_rows
from stepsmith.resources.base import built_in_table
from stepsmith.spec.job import Title
from stepsmith_api.bodies import chunks_of
from stepsmith_api.dependencies import IdempotencyKey, PageCursor, PageSize, TheBackend
from stepsmith_api.documents import (
    DatasetDocument,
    DatasetPage,
    SampleRows,
    Samples,
    built_in_summary,
    next_cursor,
    upload_summary,
    with_details,
)
from stepsmith_api.ingestion import Found, UploadOptions, ingest
from stepsmith_api.interruption import while_wanted
from stepsmith_api.problems import documented
from stepsmith_api.samples import samples_of
from stepsmith_shared import datasets
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import OUTAGE
from stepsmith_shared.disk import is_full
from stepsmith_shared.errors import DiskFullError, NotFoundError
from stepsmith_shared.ids import new_id
from stepsmith_shared.leftovers import clean, note_leftovers
from stepsmith_shared.storage.base import explained
from stepsmith_shared.storage.layout import dataset_folder, dataset_path, table_path

router = APIRouter(prefix="/datasets", tags=["datasets"])

_ARCHIVE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


class UploadQuery(UploadOptions):
    name: Title = ""


@router.post(
    "",
    status_code=201,
    responses=documented(400, 413, 415, 422),
    openapi_extra={"requestBody": _ARCHIVE_BODY},
)
async def upload_dataset(
    request: Request,
    response: Response,
    backend: TheBackend,
    query: Annotated[UploadQuery, Query()],
    idempotency_key: IdempotencyKey = None,
) -> DatasetDocument:
    """The body is a table or labelled images.

    A table is CSV, TSV, Parquet, or an npz of named arrays with one row each. Images are a zip or
    tar of one folder for each class, or an npz of `images` and `labels`.
    """
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, not a form")
    _refuse_what_cannot_fit(int(request.headers.get("content-length", 0)))

    async def read_in_turn() -> Found:
        async with request.app.state.ingestion_slots:
            return await ingest(archive.wrapped, built.wrapped, query)

    # These files have no names, so not even a killed server leaves them behind. They close off
    # the event loop, as freeing a gigabyte takes half a second.
    with explained("receive", "the upload"):
        async with (
            anyio.TemporaryFile("w+b", dir=str(paths.home())) as archive,
            anyio.TemporaryFile("w+b", dir=str(paths.home())) as built,
        ):
            await _receive(request, archive)
            found = await while_wanted(request, read_in_turn)
            upload = await run_in_threadpool(
                _store, backend, built.wrapped, query.name, found, idempotency_key
            )
    response.headers["Location"] = f"/datasets/{upload.id}"
    return with_details(upload_summary(upload), found[1])


def _refuse_what_cannot_fit(size: int) -> None:
    """Before it fills the disk under the running jobs."""
    refuse_above(MAX_UPLOAD_BYTES, size, "bytes")
    if is_full(paths.home()):
        raise DiskFullError("the server's disk is full; delete jobs or datasets to free some room")
    disk = shutil.disk_usage(paths.home())
    if disk.total and size > disk.free:  # some network file systems report no size
        raise DiskFullError(
            f"the upload has {size:,} bytes, and the server's disk has room for {disk.free:,}"
        )


async def _receive(request: Request, archive: anyio.AsyncFile[bytes]) -> None:
    async for chunk in chunks_of(request):
        refuse_above(MAX_UPLOAD_BYTES, archive.wrapped.tell() + len(chunk), "bytes")
        await archive.write(chunk)
    await archive.seek(0)


def _store(
    backend: Backend,
    file: IO[bytes],
    name: str,
    found: Found,
    idempotency_key: str | None,
) -> datasets.Upload:
    dataset_id, (facts, details) = new_id(), found
    path = table_path if isinstance(facts, TableFacts) else dataset_path
    with backend.database.write() as connection:
        note_leftovers(connection, dataset_folder(dataset_id))
    file.seek(0)
    backend.storage.write(path(dataset_id), file)
    try:
        with backend.database.write() as connection:
            return datasets.add_dataset(
                connection, dataset_id, name, facts, details, idempotency_key
            )
    except OUTAGE:
        if backend.disk.trouble():  # this file took the last room, and no user could delete it
            clean(backend.database, backend.storage, dataset_folder(dataset_id))
        raise


@router.get("", responses=documented(422))
def list_datasets(
    backend: TheBackend, limit: PageSize = 50, cursor: PageCursor = None
) -> DatasetPage:
    """`limit` uploads, the newest first. The first page starts with the built-in datasets."""
    with backend.database.read() as connection:
        found = datasets.list_datasets(connection, limit + 1, before=cursor)
    built_in = [built_in_summary(name) for name in (*BUILT_IN, *BUILT_IN_TABLES) if cursor is None]
    return DatasetPage(
        items=[*built_in, *map(upload_summary, found[:limit])],
        next=next_cursor(found, limit),
    )


@router.get("/{dataset_id}", responses=documented(404, 422))
def get_dataset(dataset_id: str, backend: TheBackend) -> DatasetDocument:
    if dataset_id in BUILT_IN or dataset_id in BUILT_IN_TABLES:
        return with_details(built_in_summary(dataset_id), {})
    with backend.database.read() as connection:
        summary = upload_summary(datasets.get_dataset(connection, dataset_id))
        return with_details(summary, datasets.get_details(connection, dataset_id))


@router.get("/{dataset_id}/samples", responses=documented(404, 410, 422))
def get_samples(dataset_id: str, backend: TheBackend) -> Samples:
    """Up to ten images from each part of an upload."""
    if dataset_id in BUILT_IN:
        raise NotFoundError(f"{dataset_id} is built in, and only workers load it")
    if _is_table(backend, dataset_id):
        raise NotFoundError(f"{dataset_id} is a table, which has /rows and no images")
    with backend.storage.open(dataset_path(dataset_id)) as file:
        return Samples(items=samples_of(file))


@router.get("/{dataset_id}/rows", responses=documented(404, 410, 422))
def get_rows(dataset_id: str, backend: TheBackend) -> SampleRows:
    """The first 20 rows of a table, as they were read."""
    if dataset_id in BUILT_IN_TABLES:
        table = built_in_table(dataset_id)
        return SampleRows(columns=list(table.columns), rows=sample_rows(table))
    if dataset_id in BUILT_IN or not _is_table(backend, dataset_id):
        raise NotFoundError(f"{dataset_id} holds images, and has no rows")
    with backend.storage.open(table_path(dataset_id)) as file:
        index = read_index(file)
    return SampleRows(columns=[each.name for each in index.facts.columns], rows=index.samples)


def _is_table(backend: Backend, dataset_id: str) -> bool:
    if dataset_id in BUILT_IN_TABLES:
        return True
    with backend.database.read() as connection:
        return isinstance(datasets.get_dataset(connection, dataset_id).facts, TableFacts)


@router.delete("/{dataset_id}", status_code=204, responses=documented(404, 409, 422))
def delete_dataset(dataset_id: str, backend: TheBackend) -> None:
    """Not while a queued or running job uses it."""
    with backend.database.write() as connection:
        datasets.delete_dataset(connection, dataset_id)
    clean(backend.database, backend.storage, dataset_folder(dataset_id))
