"""The users' own Keras models."""

import hashlib
from datetime import datetime
from typing import IO, Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from stepsmith.data.models.facts import ModelOutline
from stepsmith.data.models.limits import check_file_size
from stepsmith.data.models.stored import StoredModel
from stepsmith.formats.result import Document
from stepsmith.spec.job import Title
from stepsmith_api.dependencies import IdempotencyKey, PageCursor, PageSize, TheBackend
from stepsmith_api.documents import next_cursor
from stepsmith_api.problems import documented
from stepsmith_api.uploading import FILE_BODY, received, remove, store
from stepsmith_shared.storage.layout import model_path
from stepsmith_shared.uploads import MODELS, Upload

router = APIRouter(prefix="/models", tags=["models"])


class ModelSummary(ModelOutline):
    id: str
    name: str
    created_at: datetime

    @classmethod
    def of(cls, upload: Upload[ModelOutline]) -> "ModelSummary":
        return cls.model_validate(vars(upload) | dict(upload.facts))


class ModelDocument(ModelSummary):
    config: dict[str, Any]
    """Keras's configuration of the model."""
    sha256: str
    """Of the uploaded file."""


class ModelPage(Document):
    items: list[ModelSummary]
    next: str | None


@router.post("", status_code=201, responses=documented(400, 413, 415, 422), openapi_extra=FILE_BODY)
async def upload_model(
    request: Request,
    response: Response,
    backend: TheBackend,
    name: Title = "",
    idempotency_key: IdempotencyKey = None,
) -> ModelDocument:
    """The body is a safetensors file with the model's configuration in its header.

    `stepsmith upload model.keras` makes and sends it. A `.keras` file itself is refused.
    """
    async with received(request, check_file_size) as file:
        async with request.app.state.turn_to_check_a_model:  # a check holds the model in memory
            found = await run_in_threadpool(_checked, file)
        upload = await run_in_threadpool(
            store, backend, MODELS, model_path, file, name, found, idempotency_key
        )
    response.headers["Location"] = f"/models/{upload.id}"
    return ModelDocument(**dict(ModelSummary.of(upload)), **found[1])


def _checked(file: IO[bytes]) -> tuple[ModelOutline, dict[str, Any]]:
    model = StoredModel.from_bytes(content := file.read())
    return model.outline(), {"config": model.config, "sha256": hashlib.sha256(content).hexdigest()}


@router.get("", responses=documented(422))
def list_models(backend: TheBackend, limit: PageSize = 50, cursor: PageCursor = None) -> ModelPage:
    """The newest first."""
    with backend.database.read() as connection:
        found = MODELS.newest(connection, limit + 1, before=cursor)
    return ModelPage(items=[*map(ModelSummary.of, found[:limit])], next=next_cursor(found, limit))


@router.get("/{model_id}", responses=documented(404, 422))
def get_model(model_id: str, backend: TheBackend) -> ModelDocument:
    with backend.database.read() as connection:
        summary = ModelSummary.of(MODELS.get(connection, model_id))
        return ModelDocument(**dict(summary), **MODELS.details(connection, model_id))


@router.delete("/{model_id}", status_code=204, responses=documented(404, 409, 422))
def delete_model(model_id: str, backend: TheBackend) -> None:
    """Not while a queued or running job uses it."""
    remove(backend, MODELS, model_id)
