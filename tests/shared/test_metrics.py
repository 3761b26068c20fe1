import numpy as np
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stepsmith_shared import metrics
from stepsmith_shared.metrics import Cursor, append_points, catch_up, read_series, rewind
from stepsmith_shared.tables import metric_chunks
from tests.support.store import change, losses, read, submit

APPEND = st.lists(
    st.tuples(st.sampled_from([1, 1, 1, 2, 5]), st.floats(width=32)), min_size=1, max_size=9
)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(actions=st.lists(APPEND | st.integers(0, 12), max_size=8), after=st.integers(0, 20))
def test_a_series_reads_back_as_it_was_appended_and_rewound(backend, monkeypatch, actions, after):
    monkeypatch.setattr(metrics, "CHUNK_POINTS", 4)
    job_id, expected, step = submit(backend).id, {}, 0
    for attempt, action in enumerate(actions, 1):
        if isinstance(action, int):
            step = max(0, step - action)
            change(backend, rewind, job_id, attempt, step)
            expected = {s: value for s, value in expected.items() if s <= step}
            continue
        rows = [(step := step + gap, {"loss": value}) for gap, value in action]
        change(backend, append_points, job_id, rows)
        change(backend, append_points, job_id, rows)  # as after a commit whose answer was lost
        expected |= {s: points["loss"] for s, points in rows}
    for until in (metrics.LAST_STEP, after + 7):
        wanted = [s for s in expected if after < s <= until]
        series = read(backend, read_series, job_id, "loss", after, until)
        assert series.steps.tolist() == wanted
        np.testing.assert_array_equal(series.values, [expected[s] for s in wanted])


def test_small_writes_grow_into_full_chunks(backend):
    job = submit(backend)
    for first in range(1, 2500, 25):
        change(backend, append_points, job.id, losses(range(first, first + 25)))
    with backend.database.read() as connection:
        sizes = connection.scalars(sa.select(sa.func.length(metric_chunks.c.points))).all()
    assert sorted(sizes) == [2000, 4000, 4000]


def test_a_cursor_falls_to_the_earliest_step_that_a_later_attempt_went_on_from(backend):
    job = submit(backend)
    for attempt, step in [(1, 0), (2, 40), (3, 90)]:
        change(backend, rewind, job.id, attempt, step)
    assert read(backend, catch_up, job.id, Cursor(1, 55)) == (3, 40)
    assert read(backend, catch_up, job.id, Cursor(1, 30)) == (3, 30)
    assert read(backend, catch_up, job.id, Cursor(3, 120)) == (3, 120)


def test_a_long_curve_is_thinned_from_outlines_with_its_spikes_and_exact_bounds(backend):
    job, spikes = submit(backend), {777: 50.0, 20_001: -3.0, 40_300: np.nan}
    rows = losses(range(1, 40_501), lambda step: spikes.get(step, 1 / step))
    change(backend, append_points, job.id, rows)
    with backend.database.write() as connection:  # only the outline has this chunk's spike now
        of_chunk = metric_chunks.update().where(metric_chunks.c.first_step == 20_001)
        connection.execute(of_chunk.values(points=bytes(4000)))
    steps, values = read(backend, read_series, job.id, "loss", 0, metrics.LAST_STEP, 40)
    assert len(steps) <= 40
    assert {1, *spikes, 40_500} <= set(steps)
    np.testing.assert_array_equal(values, np.float32([rows[step - 1][1]["loss"] for step in steps]))
    steps, _ = read(backend, read_series, job.id, "loss", 1234, 30_567, 40)
    assert (steps[0], steps[-1]) == (1235, 30_567)


def test_the_means_of_a_spiky_curve_are_not_the_middle_of_its_extremes(backend, http):
    job = submit(backend)
    rows = losses(range(1, 3001), lambda step: 101.0 if step % 100 == 0 else 1.0)
    change(backend, append_points, job.id, rows)
    query = {"names": "loss", "after": 1000, "max_points": 4, "keep": "means"}
    curve = http.get(f"/jobs/{job.id}/metrics", params=query).json()["series"]["loss"]
    assert curve == {"steps": [1251, 1751, 2251, 2751], "values": [2.0] * 4}
