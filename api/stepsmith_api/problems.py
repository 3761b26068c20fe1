"""Every error is answered as an RFC 9457 problem document."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from stepsmith.errors import DatasetUnavailableError, InputError, Problem, SpecError, TooLargeError
from stepsmith_shared.database import OUTAGE, is_for_want_of_room, outage_cause
from stepsmith_shared.errors import (
    BusyError,
    ConflictError,
    DiskFullError,
    KeyReusedError,
    MissingFileError,
    NotFoundError,
    StorageError,
)

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"

_STATUS_OF = {
    SpecError: 422,
    InputError: 422,
    TooLargeError: 413,
    KeyReusedError: 422,
    NotFoundError: 404,
    ConflictError: 409,
    DatasetUnavailableError: 410,
    MissingFileError: 410,
    BusyError: 429,
    StorageError: 503,
    DiskFullError: 507,
}


class FieldError(BaseModel):
    field: str
    message: str


class ProblemDocument(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str
    errors: list[FieldError] = []


def problem(
    status: int,
    detail: str,
    code: str | None = None,
    errors: Iterable[Problem] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    document = ProblemDocument(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail,
        code=code or HTTPStatus(status).name.lower(),
        errors=[FieldError(field=field, message=message) for field, message in errors],
    )
    return Response(document.model_dump_json(), status, headers, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can answer with these errors."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
    return {
        status: {"description": HTTPStatus(status).phrase, "content": content}
        for status in statuses
    }


def outage_problem(request: Request, error: Exception) -> Response:
    log.warning("The database did not answer: %s", outage_cause(error))
    trouble = request.app.state.backend.disk.trouble()
    if trouble or is_for_want_of_room(error):
        cause = trouble or "the database's disk is full"
        advice = "free some room, such as by deleting jobs or datasets"
        return problem(507, f"{cause}; {advice}", DiskFullError.code)
    return problem(503, "the database did not answer; try again")


def answer_errors_as_problems(app: FastAPI) -> None:
    def known(status: int, _: Request, error: Any) -> Response:
        headers = {"Retry-After": "5"} if status in (429, 503) else None
        return problem(status, str(error), error.code, getattr(error, "problems", ()), headers)

    def bad_parameter(_: Request, error: Any) -> Response:
        # The input is not echoed: it may be NaN or a lone surrogate, which JSON cannot carry.
        found = [
            Problem(str(each["loc"][1]), each["msg"].removeprefix("Input "))
            for each in error.errors()
        ]
        return problem(422, str(SpecError(*found)), "invalid_parameter", found)

    def refused(_: Request, error: Any) -> Response:
        return problem(error.status_code, error.detail, headers=error.headers)

    def bug(_: Request, __: Exception) -> Response:
        return problem(500, "an unexpected error; the server's log has the cause")

    for error_type, status in _STATUS_OF.items():
        app.add_exception_handler(error_type, partial(known, status))
    for outage_type in OUTAGE:
        app.add_exception_handler(outage_type, outage_problem)
    app.add_exception_handler(RequestValidationError, bad_parameter)
    app.add_exception_handler(HTTPException, refused)
    app.add_exception_handler(Exception, bug)
