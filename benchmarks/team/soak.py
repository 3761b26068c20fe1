"""100 jobs on 3 workers, on Postgres, Redis and S3, under one random fault after another.

    python -m benchmarks.team.soak [SEED]

The seed decides the faults and their order, but not what a job is doing when one comes. Every job
must succeed, with the curves, φ and result of an unbroken run, and leave just its weights behind.
"""

import random
import subprocess
import sys
import time
from ast import literal_eval
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

import stepsmith
from benchmarks.team.setup import backend_of, environment, quiet, urls
from stepsmith_shared.leftovers import clean_what_is_due
from stepsmith_shared.tables import leftovers
from tests.support import servers
from tests.support.service import command, family_of, is_gone, kill, service, started_as
from tests.support.specs import few_shot

JOBS, WORKERS, DIFFERENT_SPECS, LEASE_SECONDS = 100, 3, 5, 6
SPECS = [
    few_shot(seed=seed, outer={"steps": 800, "checkpoint_every": 50})
    for seed in range(DIFFERENT_SPECS)
]
CHILD = "stepsmith_worker.child"


class Cluster:
    def __init__(self, stack: ExitStack, rng: random.Random) -> None:
        self._stack, self._rng, self._port = stack, rng, servers.free_port()
        self._postgres, self._redis, self._s3 = map(
            stack.enter_context, (servers.Postgres(), servers.Redis(), servers.S3())
        )
        self.env = stack.enter_context(environment(on_servers=False))
        self.env |= urls(self._postgres.new_database(), self._redis.url) | {
            "STEPSMITH_STORAGE_URL": self._s3.new_bucket(),
            "STEPSMITH_LEASE_SECONDS": str(LEASE_SECONDS),
            "STEPSMITH_MAX_CRASHES": "10",  # chance can hit one job many times in a row
            "LOKY_MAX_CPU_COUNT": "1",  # one thread each
        }
        self._api, self._workers = self._start_api(), [self._start_worker() for _ in range(WORKERS)]
        self.url = f"127.0.0.1:{self._port}"
        self.client = stack.enter_context(stepsmith.Client(self.url))
        self.children: set[psutil.Process] = set()

    def _start_api(self) -> psutil.Process:
        started = service(self.env, "api", port=self._port, **quiet(self.env))
        return self._stack.enter_context(started).process

    def _start_worker(self) -> psutil.Process:
        return self._stack.enter_context(command("worker", env=self.env, **quiet(self.env)))

    def _victim(self) -> psutil.Process:
        """Mostly one that is past loading TensorFlow, where more can go wrong."""
        self.children |= {each for worker in self._workers for each in started_as(worker, CHILD)}
        for _ in range(30):
            training = {job["worker_id"] for job in self.client.jobs("running") if job["step"]}
            pids = {each["pid"] for each in self.client.workers() if each["id"] in training}
            if busy := [x for x in self._workers if pids & {each.pid for each in family_of(x)}]:
                return self._rng.choice(busy)
            time.sleep(0.2)
        return self._rng.choice(self._workers)

    def _replace(self, worker: psutil.Process) -> None:
        worker.wait(30)
        self._workers[self._workers.index(worker)] = self._start_worker()

    def kill_a_child(self) -> None:
        kill(*started_as(self._victim(), CHILD))

    def kill_a_slot(self) -> None:
        kill(*started_as(self._victim(), "stepsmith_worker"))

    def kill_a_machine(self) -> None:
        kill(*family_of(worker := self._victim()))
        self._replace(worker)

    def stop_a_worker(self) -> None:
        (worker := self._victim()).terminate()
        self._replace(worker)

    def freeze_a_worker(self) -> None:
        with suppress(psutil.NoSuchProcess), servers.frozen(*family_of(self._victim())):
            time.sleep(LEASE_SECONDS + 3)

    def restart_postgres(self) -> None:
        self._victim()
        with self._postgres.stopped():
            time.sleep(2)

    def restart_redis(self) -> None:
        with self._redis.stopped():
            time.sleep(2)

    def empty_redis(self) -> None:
        self._redis.execute("FLUSHALL")

    def freeze_storage(self) -> None:
        with servers.frozen(self._s3.process):
            time.sleep(4)

    def kill_the_api(self) -> None:
        self._api.kill()
        self._api.wait(30)
        self._api = self._start_api()


FAULTS = [each for name, each in vars(Cluster).items() if not name.startswith("_")]


def streamed(client: stepsmith.Client, job) -> list[float]:
    losses = []
    for name, data in client.events(job):
        if name == "rewind":
            del losses[data["step"] :]
        elif name == "points":
            losses += data["loss"]["values"]
    return losses


def unbroken_runs(env: dict[str, str]) -> list[tuple]:
    home = env["STEPSMITH_HOME"]
    script = f"""
import stepsmith
for n, spec in enumerate({SPECS!r}):
    trained = stepsmith.train(spec, out=f"{home}/{{n}}")
    print(repr((trained.metrics, trained.result.model_dump_json())))
"""
    threads = dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1")
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=env | threads, **quiet(env)
    )
    return [
        (*literal_eval(line), Path(home, str(n)).read_bytes())
        for n, line in enumerate(printed.decode().splitlines())
    ]


def main(seed: int) -> None:
    rng, faults, began = random.Random(seed), Counter(), time.monotonic()
    with ExitStack() as stack:
        cluster = Cluster(stack, random.Random(seed))
        client, pool = cluster.client, stack.enter_context(ThreadPoolExecutor(JOBS))
        jobs = [client.submit(SPECS[n % DIFFERENT_SPECS]) for n in range(JOBS)]
        followers = [stack.enter_context(stepsmith.Client(cluster.url)) for _ in jobs]
        streams = [pool.submit(streamed, *each) for each in zip(followers, jobs, strict=True)]
        while next(client.jobs("queued"), None) or next(client.jobs("running"), None):
            time.sleep(rng.uniform(2, 8))
            (fault := rng.choice(FAULTS))(cluster)
            faults[fault.__name__] += 1
        expected, backend, checks = unbroken_runs(cluster.env), backend_of(cluster.env), Counter()
        with backend.database.write() as connection:  # rather than wait for hours
            connection.execute(leftovers.update().values(due_at=0))
        for _ in range(10):
            clean_what_is_due(backend.database, backend.storage)
        for n, job in enumerate(jobs):
            if client.job(job)["status"] != "succeeded":
                print(client.logs(job))
                continue
            curves, result, weights = expected[n % DIFFERENT_SPECS]
            file = client.download(job, Path(cluster.env["STEPSMITH_HOME"], "phi"))
            checks.update(
                succeeded=1,
                same_curves=client.metrics(job) == curves,
                same_stream=streams[n].result() == curves["loss"]["values"],
                same_phi=file.read_bytes() == weights,
                same_result=client.result(job).model_dump_json() == result,
                one_file=len(backend.storage.files_in(f"jobs/{job['id']}")) == 1,
            )
        attempts = sum(job["attempt"] for job in client.jobs())
        orphans = sum(not is_gone(child) for child in cluster.children)
    print(f"{faults.total()} faults in {time.monotonic() - began:.0f} s: {dict(faults)}")
    print(f"of {JOBS} jobs, in {attempts} attempts: {dict(checks)}; orphans: {orphans}")
    sys.exit(set(checks.values()) != {JOBS} or orphans > 0 or faults.total() < 30)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
