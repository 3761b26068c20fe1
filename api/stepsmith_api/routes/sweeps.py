"""Many jobs from one spec, ranked, cancelled and resumed as one."""

import logging

import sqlalchemy as sa
from fastapi import APIRouter, BackgroundTasks, Response

from stepsmith.jobs.sweep import parse_sweep
from stepsmith.kinds import recipe_for
from stepsmith_api.dependencies import (
    IdempotencyKey,
    PageCursor,
    PageSize,
    SmallBody,
    TheBackend,
    json_body,
)
from stepsmith_api.documents import next_cursor
from stepsmith_api.problems import documented
from stepsmith_api.ranking import SweepDocument, SweepPage, SweepSummary
from stepsmith_api.submission import reserve_ids, resources_of
from stepsmith_shared import sweeps, transitions
from stepsmith_shared.ids import new_id
from stepsmith_shared.leftovers import clean
from stepsmith_shared.storage.layout import job_folder
from stepsmith_shared.uploads import hold_uploads

log = logging.getLogger(__name__)

router = APIRouter(prefix="/sweeps", tags=["sweeps"])


@router.post(
    "",
    status_code=201,
    responses=documented(400, 409, 410, 413, 422, 429),
    openapi_extra=json_body("SweepSpec"),
)
def submit_sweep(
    body: SmallBody,
    backend: TheBackend,
    response: Response,
    afterwards: BackgroundTasks,
    idempotency_key: IdempotencyKey = None,
) -> SweepDocument:
    """Queue a job for each combination of the values: all of them, or none."""
    resources, sweep_id, routes = resources_of(backend), new_id(), []
    given, members = parse_sweep(body, resources)
    job_ids = reserve_ids(resources, [spec for _, spec in members])
    specs = [spec.model_dump(mode="json") for _, spec in members]
    metric = recipe_for(specs[0]["task"]["kind"]).metric(specs[0]["task"])
    judged = {"metric": metric.name, "higher_is_better": metric.higher_is_better}
    with backend.database.write() as connection:
        request = given.model_dump(mode="json") | judged
        sweep = sweeps.add_sweep(connection, sweep_id, request, idempotency_key)
        if sweep.id == sweep_id:
            hold_uploads(connection, *specs)
            for job_id, spec, (values, _) in zip(job_ids, specs, members, strict=True):
                place = {"sweep_id": sweep_id, "sweep_values": values}
                routes.append(transitions.submit(connection, spec, None, job_id, **place).route)
            transitions.refuse_a_longer_queue(connection, backend.settings.max_queued_jobs)
        document = _document(connection, sweep)
    for job_id in job_ids if routes else []:
        log.info("Job %s: submitted, in sweep %s", job_id, sweep_id)
    afterwards.add_task(backend.doorbell.ring, routes)
    response.headers["Location"] = f"/sweeps/{sweep.id}"
    return document


@router.get("", responses=documented(422))
def list_sweeps(backend: TheBackend, limit: PageSize = 50, cursor: PageCursor = None) -> SweepPage:
    """The newest first."""
    with backend.database.read() as connection:
        found = sweeps.list_sweeps(connection, limit + 1, cursor)
        tallies = sweeps.tallies_of(connection, found[:limit])
    items = [SweepSummary.of(sweep, tallies[sweep.id]) for sweep in found[:limit]]
    return SweepPage(items=items, next=next_cursor(found, limit))


@router.get("/{sweep_id}", responses=documented(404, 422))
def get_sweep(sweep_id: str, backend: TheBackend) -> SweepDocument:
    with backend.database.read() as connection:
        return _document(connection, sweeps.get_sweep(connection, sweep_id))


@router.post("/{sweep_id}/cancel", responses=documented(404, 422))
def cancel_sweep(sweep_id: str, backend: TheBackend) -> SweepDocument:
    """Cancel those of its jobs that have not ended."""
    with backend.database.write() as connection:
        sweep = sweeps.get_sweep(connection, sweep_id)
        sweeps.cancel_sweep(connection, sweep)
        return _document(connection, sweep)


@router.post("/{sweep_id}/resume", responses=documented(404, 409, 422, 429))
def resume_sweep(sweep_id: str, backend: TheBackend, afterwards: BackgroundTasks) -> SweepDocument:
    """Queue its cancelled and failed jobs again. Each goes on from its last checkpoint."""
    with backend.database.write() as connection:
        sweep = sweeps.get_sweep(connection, sweep_id)
        resumed = sweeps.resume_sweep(connection, sweep)
        transitions.refuse_a_longer_queue(connection, backend.settings.max_queued_jobs)
        document = _document(connection, sweep)
    for job in resumed:
        log.info("Job %s: queued again, in sweep %s", job.id, sweep_id)
    afterwards.add_task(backend.doorbell.ring, [job.route for job in resumed])
    return document


@router.delete("/{sweep_id}", status_code=204, responses=documented(404, 409, 422))
def delete_sweep(sweep_id: str, backend: TheBackend) -> None:
    """With its jobs, once all have ended."""
    with backend.database.write() as connection:
        job_ids = sweeps.delete_sweep(connection, sweeps.get_sweep(connection, sweep_id))
    for job_id in job_ids:
        if not clean(backend.database, backend.storage, job_folder(job_id)):
            break


def _document(connection: sa.Connection, sweep: sweeps.Sweep) -> SweepDocument:
    return SweepDocument.ranked(sweep, sweeps.members_of(connection, sweep))
