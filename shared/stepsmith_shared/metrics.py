"""Curves, kept as chunks of float32: 4 bytes a point, and NaN survives both databases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from stepsmith_shared.tables import metric_chunks as chunks
from stepsmith_shared.tables import resumes

CHUNK_POINTS = 1000
_FLOAT = np.dtype("<f4")

StepPoints = tuple[int, dict[str, float]]


class Series(NamedTuple):
    steps: NDArray[np.int64]
    values: NDArray[np.float32]

    def at(self, where: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Series":
        return Series(self.steps[where], self.values[where])


def append_points(connection: sa.Connection, job_id: str, rows: Sequence[StepPoints]) -> None:
    """Steps come in order. Those already stored are skipped, so a retry doubles nothing."""
    by_name: dict[str, dict[int, float]] = defaultdict(dict)
    for step, points in rows:
        for name, value in points.items():
            by_name[name][step] = value
    for name, values in by_name.items():
        new = Series(np.array(list(values), np.int64), np.array(list(values.values()), _FLOAT))
        of_series = (chunks.c.job_id == job_id) & (chunks.c.name == name)
        tail = _read(connection, _select(of_series).order_by(chunks.c.first_step.desc()).limit(1))
        if len(tail.steps):  # rewritten with the new points, so that small chunks grow
            connection.execute(
                chunks.delete().where(of_series, chunks.c.first_step == int(tail.steps[0]))
            )
            new = _join([tail, new.at(new.steps > tail.steps[-1])])
        _insert(connection, job_id, name, new)


def read_series(
    connection: sa.Connection, job_id: str, name: str, after: int = 0, until: int | None = None
) -> Series:
    query = _select(
        (chunks.c.job_id == job_id) & (chunks.c.name == name) & (chunks.c.last_step > after)
    )
    if until is not None:
        query = query.where(chunks.c.first_step <= until)
    series = _read(connection, query.order_by(chunks.c.first_step))
    return series.at(
        (series.steps > after) & (series.steps <= (np.inf if until is None else until))
    )


def rewind(connection: sa.Connection, job_id: str, attempt: int, step: int) -> None:
    """Drop the points after `step`, which this attempt will compute again."""
    beyond = (chunks.c.job_id == job_id) & (chunks.c.last_step > step)
    cut = connection.execute(
        _select(beyond & (chunks.c.first_step <= step)).add_columns(chunks.c.name)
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


def _select(where: sa.ColumnElement[bool]) -> sa.Select[int, int, bytes]:
    return sa.select(chunks.c.first_step, chunks.c.last_step, chunks.c.points).where(where)


def _read(connection: sa.Connection, query: sa.Select[int, int, bytes]) -> Series:
    return _join([_decode(*row) for row in connection.execute(query)])


def _decode(first_step: int, last_step: int, points: bytes) -> Series:
    values = np.frombuffer(points, _FLOAT)
    stride = (last_step - first_step) // max(len(values) - 1, 1)
    return Series(first_step + stride * np.arange(len(values)), values)


def _join(pieces: Sequence[Series]) -> Series:
    return Series(
        np.concatenate([np.empty(0, np.int64), *(piece.steps for piece in pieces)]),
        np.concatenate([np.empty(0, _FLOAT), *(piece.values for piece in pieces)]),
    )


def _insert(connection: sa.Connection, job_id: str, name: str, series: Series) -> None:
    rows = [
        {"first_step": int(steps[0]), "last_step": int(steps[-1]), "points": values.tobytes()}
        for steps, values in _evenly_spaced_chunks(series)
    ]
    connection.execute(chunks.insert().values(job_id=job_id, name=name), rows)


def _evenly_spaced_chunks(series: Series) -> Iterator[Series]:
    while len(series.steps):
        gaps = np.diff(series.steps[:CHUNK_POINTS])
        uneven = np.flatnonzero(gaps != gaps[:1])
        length = 1 + (uneven[0] if len(uneven) else len(gaps))
        yield series.at(slice(length))
        series = series.at(slice(length, None))
