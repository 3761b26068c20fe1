"""Built-in and uploaded datasets."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from stepsmith.data.images.catalog import BUILT_IN
from stepsmith.data.ingest.limits import MAX_UPLOAD_BYTES, refuse_above
from stepsmith.data.tables.built_in import BUILT_IN_TABLES
from stepsmith.data.tables.facts import TableFacts
from stepsmith.data.tables.table_file import read_index, sample_rows
from stepsmith.resources.base import built_in_table
from stepsmith.spec.job import Title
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
from stepsmith_api.uploading import FILE_BODY, received, remove, scratch_file, store
from stepsmith_shared.backend import Backend
from stepsmith_shared.errors import NotFoundError
from stepsmith_shared.storage.layout import dataset_path, table_path
from stepsmith_shared.uploads import DATASETS

router = APIRouter(prefix="/datasets", tags=["datasets"])


class UploadQuery(UploadOptions):
    name: Title = ""


@router.post("", status_code=201, responses=documented(400, 413, 415, 422), openapi_extra=FILE_BODY)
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

    async def read_in_turn() -> Found:
        async with request.app.state.ingestion_slots:
            return await ingest(archive, built.wrapped, query)

    async with received(request, _check_size) as archive, scratch_file() as built:
        found = await while_wanted(request, read_in_turn)
        path = table_path if isinstance(found[0], TableFacts) else dataset_path
        upload = await run_in_threadpool(
            store, backend, DATASETS, path, built.wrapped, query.name, found, idempotency_key
        )
    response.headers["Location"] = f"/datasets/{upload.id}"
    return with_details(upload_summary(upload), found[1])


def _check_size(size: int) -> None:
    refuse_above(MAX_UPLOAD_BYTES, size, "bytes")


@router.get("", responses=documented(422))
def list_datasets(
    backend: TheBackend, limit: PageSize = 50, cursor: PageCursor = None
) -> DatasetPage:
    """`limit` uploads, the newest first. The first page starts with the built-in datasets."""
    with backend.database.read() as connection:
        found = DATASETS.newest(connection, limit + 1, before=cursor)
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
        summary = upload_summary(DATASETS.get(connection, dataset_id))
        return with_details(summary, DATASETS.details(connection, dataset_id))


@router.get("/{dataset_id}/samples", responses=documented(404, 410, 422))
def get_samples(dataset_id: str, backend: TheBackend) -> Samples:
    """Up to ten images from each part of an upload."""
    if dataset_id in BUILT_IN:
        raise NotFoundError(f"{dataset_id} is built in, and only workers load it")
    _require_images(backend, dataset_id)
    with backend.storage.open(dataset_path(dataset_id)) as file:
        return Samples(items=samples_of(file))


@router.get(
    "/{dataset_id}/pictures/{key}",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}, **documented(404, 410, 422)},
)
def get_picture(
    dataset_id: str, key: Annotated[str, Path(max_length=64)], request: Request, backend: TheBackend
) -> Response:
    """One image, by the key that a result's `gallery` gives it."""
    _require_images(backend, dataset_id)
    return Response(request.app.state.pictures.png(dataset_id, key), media_type="image/png")


def _require_images(backend: Backend, dataset_id: str) -> None:
    if dataset_id not in BUILT_IN and _is_table(backend, dataset_id):
        raise NotFoundError(f"{dataset_id} is a table, which has /rows and no images")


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
        return isinstance(DATASETS.get(connection, dataset_id).facts, TableFacts)


@router.delete("/{dataset_id}", status_code=204, responses=documented(404, 409, 422))
def delete_dataset(dataset_id: str, backend: TheBackend) -> None:
    """Not while a queued or running job uses it."""
    remove(backend, DATASETS, dataset_id)
