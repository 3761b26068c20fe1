"""The FastAPI application."""

import asyncio
from collections.abc import Callable
from functools import cache
from typing import Any

from fastapi import Depends, FastAPI
from pydantic.json_schema import models_json_schema

import stepsmith
from stepsmith.jobs.schema import job_model
from stepsmith.jobs.sweep import SweepSpec
from stepsmith_api.access import Access, AccessGuard
from stepsmith_api.dependencies import room_to_free_room
from stepsmith_api.feed import Feed
from stepsmith_api.pages import SafeHeaders, add_pages
from stepsmith_api.pictures import Pictures
from stepsmith_api.problems import ProblemDocument, answer_errors_as_problems, documented
from stepsmith_api.routes import (
    datasets,
    events,
    health,
    jobs,
    models,
    outputs,
    prometheus,
    sign_in,
    specs,
    sweeps,
    workers,
)
from stepsmith_shared.backend import Backend

_INGESTIONS_AT_ONCE = 2


def create_app(backend: Backend, access: Access, is_closing: Callable[[], bool]) -> FastAPI:
    """`is_closing` tells streams and uploads to end, since they would hold up a shutdown."""
    app = FastAPI(title="stepsmith", version=stepsmith.__version__, docs_url=None, redoc_url=None)
    app.state.backend, app.state.is_closing = backend, is_closing
    app.state.access, app.state.turn_to_borrow = access, asyncio.Lock()
    app.state.ingestion_slots = asyncio.Semaphore(_INGESTIONS_AT_ONCE)
    app.state.turn_to_check_a_model = asyncio.Lock()
    app.state.feed = Feed(backend.database, backend.settings.max_streams)
    app.state.pictures = Pictures(backend)
    app.add_middleware(AccessGuard, access=access)
    app.add_middleware(SafeHeaders)
    answer_errors_as_problems(app)
    add_pages(app)
    for module in (jobs, outputs, events, sweeps, specs, datasets, models, workers, prometheus):
        app.include_router(
            module.router,
            dependencies=[Depends(room_to_free_room, scope="function")],
            responses=documented(401, 403, 408, 503, 507),
        )
    app.include_router(health.router, responses=documented(403))
    app.include_router(sign_in.router)
    _document_hand_read_models(app)
    return app


def _document_hand_read_models(app: FastAPI) -> None:
    """No handler's signature names the spec or the problem document, so FastAPI leaves them out."""
    generated = app.openapi

    @cache
    def openapi() -> dict[str, Any]:
        read_by_hand = [
            (job_model(), "validation"),
            (SweepSpec, "validation"),
            (ProblemDocument, "serialization"),
        ]
        _, schemas = models_json_schema(read_by_hand, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
        document = generated()
        document["components"]["schemas"] |= schemas["$defs"]
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{}, {"token": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
