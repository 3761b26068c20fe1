"""Curves, kept as chunks of float32: 4 bytes a point, and NaN survives both databases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from stepsmith_shared.tables import metric_chunks as chunks
from stepsmith_shared.tables import resumes
from stepsmith_shared.thinning import Series, thin

CHUNK_POINTS = 1000
LAST_STEP = 2**31 - 1
_FLOAT = np.dtype("<f4")
_OUTLINE_POINTS = 18
_RECORD = np.dtype([("step", "<u4"), ("value", _FLOAT)])

StepPoints = tuple[int, dict[str, float]]


# Built once: building a statement takes longer than running it.
_after, _until = sa.bindparam("after", type_=sa.Integer), sa.bindparam("until", type_=sa.Integer)
_OF_SERIES = (chunks.c.job_id == sa.bindparam("job_id")) & (chunks.c.name == sa.bindparam("name"))
_CHUNKS = sa.select(chunks.c.first_step, chunks.c.last_step, chunks.c.points)
_FIRST = sa.select(sa.func.max(chunks.c.first_step)).where(
    _OF_SERIES, chunks.c.first_step <= _after
)
_IN_RANGE = _OF_SERIES & chunks.c.first_step.between(
    sa.func.coalesce(_FIRST.correlate(None).scalar_subquery(), 0), _until
)
_IS_OUTLINED = (
    (chunks.c.first_step > _after) & (chunks.c.last_step <= _until) & chunks.c.outline.is_not(None)
)
_POINTS = _CHUNKS.where(_IN_RANGE).order_by(chunks.c.first_step)
_COUNT = sa.select(sa.func.count()).where(_IN_RANGE)
_OUTLINES = _POINTS.with_only_columns(
    sa.case((_IS_OUTLINED, chunks.c.outline)),
    chunks.c.first_step,
    chunks.c.last_step,
    sa.case((~_IS_OUTLINED, chunks.c.points)),
)
_TAIL = _CHUNKS.where(_OF_SERIES).order_by(chunks.c.first_step.desc()).limit(1)
_DELETE = chunks.delete().where(_OF_SERIES, chunks.c.first_step == sa.bindparam("first"))
_INSERT = chunks.insert()


def append_points(connection: sa.Connection, job_id: str, rows: Sequence[StepPoints]) -> None:
    """Steps come in order. Those already stored are skipped, so a retry doubles nothing."""
    by_name: dict[str, dict[int, float]] = defaultdict(dict)
    for step, points in rows:
        for name, value in points.items():
            by_name[name][step] = value
    for name, values in by_name.items():
        new = Series(np.array(list(values), np.int64), np.array(list(values.values()), _FLOAT))
        of_series = {"job_id": job_id, "name": name}
        if last := connection.execute(_TAIL, of_series).first():
            tail = _decode(*last)
            new = new.at(new.steps > tail.steps[-1])
            if len(tail.steps) < CHUNK_POINTS:  # rewritten with the new points, so that it grows
                connection.execute(_DELETE, of_series | {"first": last.first_step})
                new = _join([tail, new])
        _insert(connection, job_id, name, new)


def read_series(
    connection: sa.Connection,
    job_id: str,
    name: str,
    after: int = 0,
    until: int = LAST_STEP,
    max_points: int | None = None,
) -> Series:
    """Where `max_points` leaves many points to a stretch, only the chunks' outlines are read."""
    bounds = {"job_id": job_id, "name": name, "after": after, "until": until}
    if max_points and (connection.scalar(_COUNT, bounds) or 0) * _OUTLINE_POINTS > 2 * max_points:
        outlines = b"".join(
            outline or _as_records(_decode(*chunk))
            for outline, *chunk in connection.execute(_OUTLINES, bounds).all()
        )
        records = np.frombuffer(outlines, _RECORD)
        series = Series(records["step"].astype(np.int64), records["value"])
    else:
        series = _join([_decode(*row) for row in connection.execute(_POINTS, bounds)])
    series = series.at((series.steps > after) & (series.steps <= until))
    return thin(series, max_points) if max_points else series


def rewind(connection: sa.Connection, job_id: str, attempt: int, step: int) -> None:
    """Drop the points after `step`, which this attempt will compute again."""
    beyond = (chunks.c.job_id == job_id) & (chunks.c.last_step > step)
    cut = connection.execute(
        _CHUNKS.where(beyond, chunks.c.first_step <= step).add_columns(chunks.c.name)
    ).all()
    connection.execute(chunks.delete().where(beyond))
    for *chunk, name in cut:
        series = _decode(*chunk)
        _insert(connection, job_id, name, series.at(series.steps <= step))
    connection.execute(
        resumes.delete().where(resumes.c.job_id == job_id, resumes.c.attempt == attempt)
    )
    connection.execute(resumes.insert().values(job_id=job_id, attempt=attempt, step=step))


class Cursor(NamedTuple):
    """A reader holds the points up to `step`, as they stood during `attempt`."""

    attempt: int
    step: int


def catch_up(connection: sa.Connection, job_id: str, cursor: Cursor) -> Cursor:
    """The cursor as of the latest attempt: its step falls if points it had read were dropped."""
    query = sa.select(sa.func.max(resumes.c.attempt), sa.func.min(resumes.c.step))
    attempt, step = connection.execute(
        query.where(resumes.c.job_id == job_id, resumes.c.attempt > cursor.attempt)
    ).one()
    return cursor if attempt is None else Cursor(attempt, min(step, cursor.step))


def _decode(first_step: int, last_step: int, points: bytes) -> Series:
    values = np.frombuffer(points, _FLOAT)
    stride = (last_step - first_step) // max(len(values) - 1, 1)
    return Series(first_step + stride * np.arange(len(values)), values)


def _join(pieces: Sequence[Series]) -> Series:
    return Series(
        np.concatenate([np.empty(0, np.int64), *(piece.steps for piece in pieces)]),
        np.concatenate([np.empty(0, _FLOAT), *(piece.values for piece in pieces)]),
    )


def _as_records(series: Series) -> bytes:
    records = np.empty(len(series.steps), _RECORD)
    records["step"], records["value"] = series
    return records.tobytes()


def _insert(connection: sa.Connection, job_id: str, name: str, series: Series) -> None:
    for chunk in _evenly_spaced_chunks(series):
        is_full = len(chunk.steps) == CHUNK_POINTS
        row = {
            "job_id": job_id,
            "name": name,
            "first_step": int(chunk.steps[0]),
            "last_step": int(chunk.steps[-1]),
            "points": chunk.values.tobytes(),
            "outline": _as_records(thin(chunk, _OUTLINE_POINTS)) if is_full else None,
        }
        connection.execute(_INSERT, row)


def _evenly_spaced_chunks(series: Series) -> Iterator[Series]:
    while len(series.steps):
        gaps = np.diff(series.steps[:CHUNK_POINTS])
        uneven = np.flatnonzero(gaps != gaps[:1])
        length = 1 + (uneven[0] if len(uneven) else len(gaps))
        yield series.at(slice(length))
        series = series.at(slice(length, None))
