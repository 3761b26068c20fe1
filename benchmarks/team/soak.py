"""100 jobs on 3 workers, on Postgres, Redis and S3, under one random fault after another.

    python -m benchmarks.team.soak [SEED]

The seed decides the faults and their order, but not what a job is doing when one comes. Every job
must succeed, with the curves, φ and result of an unbroken run, and leave just its weights behind.
With `--tiny`, there are 2 jobs on one worker, and each kind of fault comes once.
"""

import random
import subprocess
import sys
import time
from ast import literal_eval
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import stepsmith
from benchmarks.support.environment import backend_of, environment, quiet, urls
from benchmarks.support.tiny import Parser
from stepsmith_shared.leftovers import clean_what_is_due
from stepsmith_shared.tables import leftovers
from tests.support import servers
from tests.support.service import command, family_of, is_gone, kill, service, started_as
from tests.support.specs import few_shot
from tests.support.waiting import wait_until

LEASE_SECONDS = 6
CHILD = "stepsmith_worker.child"


class Size(NamedTuple):
    jobs: int
    workers: int
    different_specs: int
    fewest_faults: int

    @property
    def specs(self) -> list[dict]:
        outer = {"steps": 800, "checkpoint_every": 50}
        return [few_shot(seed=seed, outer=outer) for seed in range(self.different_specs)]


FULL = Size(jobs=100, workers=3, different_specs=5, fewest_faults=30)
TINY = Size(jobs=2, workers=1, different_specs=1, fewest_faults=10)


class Cluster:
    def __init__(self, stack: ExitStack, rng: random.Random, workers: int) -> None:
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
        self._api, self._workers = self._start_api(), [self._start_worker() for _ in range(workers)]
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


def is_busy(client: stepsmith.Client) -> bool:
    return bool(next(client.jobs("queued"), None) or next(client.jobs("running"), None))


def random_faults(client: stepsmith.Client, rng: random.Random) -> Iterator[Callable]:
    while is_busy(client):
        time.sleep(rng.uniform(2, 8))
        yield rng.choice(FAULTS)


def each_fault_once(client: stepsmith.Client) -> Iterator[Callable]:
    """The first comes while a job trains. The jobs may end before the last."""
    wait_until(lambda: any(job["step"] for job in client.jobs()))
    yield from FAULTS
    wait_until(lambda: not is_busy(client))


def streamed(client: stepsmith.Client, job) -> list[float]:
    losses = []
    for name, data in client.events(job):
        if name == "rewind":
            del losses[data["step"] :]
        elif name == "points":
            losses += data["loss"]["values"]
    return losses


def unbroken_runs(specs: list[dict], env: dict[str, str]) -> list[tuple]:
    home = env["STEPSMITH_HOME"]
    script = f"""
import stepsmith
for n, spec in enumerate({specs!r}):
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


def main(seed: int, tiny: bool) -> None:
    size = TINY if tiny else FULL
    rng, faults, began = random.Random(seed), Counter(), time.monotonic()
    with ExitStack() as stack:
        cluster = Cluster(stack, random.Random(seed), size.workers)
        client, pool = cluster.client, stack.enter_context(ThreadPoolExecutor(size.jobs))
        jobs = [client.submit(size.specs[n % size.different_specs]) for n in range(size.jobs)]
        followers = [stack.enter_context(stepsmith.Client(cluster.url)) for _ in jobs]
        streams = [pool.submit(streamed, *each) for each in zip(followers, jobs, strict=True)]
        for fault in each_fault_once(client) if tiny else random_faults(client, rng):
            fault(cluster)
            faults[fault.__name__] += 1
        expected = unbroken_runs(size.specs, cluster.env)
        backend, checks = backend_of(cluster.env), Counter()
        with backend.database.write() as connection:  # rather than wait for hours
            connection.execute(leftovers.update().values(due_at=0))
        for _ in range(10):
            clean_what_is_due(backend.database, backend.storage)
        for n, job in enumerate(jobs):
            if client.job(job)["status"] != "succeeded":
                print(client.logs(job))
                continue
            curves, result, weights = expected[n % size.different_specs]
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
    print(f"of {size.jobs} jobs, in {attempts} attempts: {dict(checks)}; orphans: {orphans}")
    sys.exit(
        set(checks.values()) != {size.jobs} or orphans > 0 or faults.total() < size.fewest_faults
    )


if __name__ == "__main__":
    parser = Parser(__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    main(**vars(parser.options()))
