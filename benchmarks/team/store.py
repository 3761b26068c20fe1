"""The metrics store beside MLflow's, and reads of a long curve and of a long list of jobs.

make .venv/.mlflow
python -m benchmarks.team.store
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import numpy as np
import psutil

from benchmarks.support.environment import backend_of, environment, quiet
from benchmarks.support.tiny import ROOT, Parser
from stepsmith_shared.ids import new_id
from stepsmith_shared.tables import jobs
from tests.support.servers import free_port
from tests.support.service import family_of, kill, service
from tests.support.store import begin_attempt, submit
from tests.support.waiting import wait_until

BATCH = 1000  # the most that MLflow takes at once


class Sizes(NamedTuple):
    points: int
    """Of the curve that both stores write and read."""
    long_curve: int
    jobs: int
    repeats: int


FULL = Sizes(points=100_000, long_curve=1_000_000, jobs=100_000, repeats=101)
TINY = Sizes(points=2000, long_curve=2000, jobs=2000, repeats=1)

MLFLOW_WRITE = f"""
import sys, time, random, mlflow
from mlflow.entities import Metric
client = mlflow.MlflowClient(sys.argv[1])
run = client.create_run("0").info.run_id
points = [Metric("loss", random.random(), 0, step) for step in range(1, int(sys.argv[2]) + 1)]
began = time.perf_counter()
for first in range(0, len(points), {BATCH}):
    client.log_batch(run, points[first : first + {BATCH}])
print(mlflow.__version__, run, time.perf_counter() - began)
"""


def seconds(action: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return median(once() for _ in range(repeats))


def write_curve(backend, points: int) -> tuple[str, float]:
    submit(backend)
    attempt, values = begin_attempt(backend, lease_seconds=3600), np.random.random(points).tolist()
    rows = [(step, {"loss": value}) for step, value in enumerate(values, 1)]
    batches = [rows[first : first + BATCH] for first in range(0, points, BATCH)]
    return attempt.job.id, seconds(lambda: list(map(attempt.append_points, batches)), 1)


def ours(points: int) -> tuple[float, float, float]:
    with environment(on_servers=False) as env, service(env, "api", **quiet(env)) as api:
        backend = backend_of(env)

        def size() -> int:
            with backend.database.read() as connection:
                count = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                return connection.exec_driver_sql(count).scalar_one()

        before = size()
        job_id, writing = write_curve(backend, points)

        def read() -> None:
            curve = api.get(job_id, "/metrics?names=loss").json()["series"]["loss"]
            assert len(curve["values"]) == points

        return writing, seconds(read, 5), (size() - before) / points


def mlflows(python: str, points: int) -> tuple[float, float, float]:
    env = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    with tempfile.TemporaryDirectory() as folder:
        file, port = Path(folder, "mlflow.db"), free_port()
        options = {"env": env, "cwd": folder, "stderr": subprocess.DEVNULL}
        written = subprocess.check_output(
            [python, "-c", MLFLOW_WRITE, f"sqlite:///{file}", str(points)], **options
        )
        version, run_id, writing = written.decode().split()[-3:]
        print(f"MLflow {version}")
        command = [python, "-m", "mlflow", "server", "--backend-store-uri", f"sqlite:///{file}"]
        command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
        options["env"] |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        server = psutil.Popen(command, stdout=subprocess.DEVNULL, **options)
        http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120)

        def is_up() -> bool:
            with suppress(httpx.TransportError):
                return http.get("/health").is_success
            return False

        def read() -> None:
            query = {"run_id": run_id, "metric_key": "loss"}
            answer = http.get("/api/2.0/mlflow/metrics/get-history", params=query)
            assert len(answer.json()["metrics"]) == points

        try:
            wait_until(is_up)
            return float(writing), seconds(read, 3), file.stat().st_size / points
        finally:
            kill(*family_of(server))


def large_reads(on_servers: bool, sizes: Sizes) -> None:
    with environment(on_servers) as env, service(env, "api", **quiet(env)) as api:
        backend, name = backend_of(env), "Postgres" if on_servers else "SQLite"

        def report(what: str, small: float, large: float) -> None:
            times = f"{1e3 * large:.1f} ms against {1e3 * small:.1f}"
            print(f"{name}, {what}: {times}; {large / small:.2f}×")

        def call(path: str) -> float:
            return seconds(lambda: api.http.get(path).raise_for_status(), sizes.repeats)

        ids = [write_curve(backend, points)[0] for points in (1000, sizes.long_curve)]
        times = [call(f"/jobs/{job_id}/metrics?names=loss&max_points=1000") for job_id in ids]
        report(f"1,000 points of {sizes.long_curve:,}", *times)
        times, spec = [], api.get(ids[0]).json()["spec"]
        ended = {"status": "cancelled", "step": 0, "attempt": 0, "crashes": 0, "created_at": 0}
        for more in (998, sizes.jobs - 1000):
            with backend.database.write() as connection:
                insert = jobs.insert().values(spec=spec, cancel_requested=False, **ended)
                connection.execute(insert, [{"id": new_id()} for _ in range(more)])
            times.append([call(path) for path in ("/jobs", "/jobs?status=cancelled&cursor=500")])
        for what, pair in zip(
            ("the first page", "a late, filtered page"), zip(*times, strict=True), strict=True
        ):
            report(f"{what} of {sizes.jobs:,} jobs", *pair)


if __name__ == "__main__":
    parser = Parser(__doc__)
    parser.add_argument(
        "python",
        nargs="?",
        default=str(ROOT / ".venv/mlflow/bin/python"),
        help="one that has MLflow",
    )
    options = parser.options()
    sizes = TINY if options.tiny else FULL
    units = ("s to write", "s to read over HTTP", "bytes a point")
    figures = ours(sizes.points), mlflows(options.python, sizes.points)
    for unit, own, other in zip(units, *figures, strict=True):
        print(f"{unit}: {own:.3g}, against {other:.3g}; {other / own:.0f}×")
    for on_servers in (False, True):
        large_reads(on_servers, sizes)
