"""100 jobs on 3 workers, on Postgres, Redis and S3, under one random fault after another.

    python -m benchmarks.team.soak [SEED] [--helpers]

The seed decides the faults and their order, but not what a job is doing when one comes. Every job
must succeed, with the curves, φ and result of an unbroken run, and leave just its weights behind.
With `--helpers`, one job at a time has all three workers, and jobs follow until 500 faults.
They are few-shot and optimizer jobs in turn, and a fault waits for a helper to have joined.
With `--tiny`, there are 2 jobs on one worker, and each kind of fault comes once.
"""

import json
import random
import subprocess
import sys
import time
from ast import literal_eval
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

import stepsmith
from benchmarks.support.environment import backend_of, environment, quiet, urls
from benchmarks.support.tiny import Parser
from stepsmith_shared.leftovers import clean_what_is_due
from stepsmith_shared.mail import discard_old_mail
from stepsmith_shared.tables import leftovers
from tests.support import servers
from tests.support.service import command, family_of, is_gone, kill, service, started_as
from tests.support.specs import few_shot, optimizer
from tests.support.waiting import wait_until

LEASE_SECONDS, HELPER_SECONDS = 6, 30
CHILD, HELPER = "stepsmith_worker.child", "stepsmith_worker.team.child"


class Size(NamedTuple):
    jobs: int
    """Of those that are queued or running at the start. With helpers, another follows each."""
    workers: int
    different_specs: int
    fewest_faults: int
    pause_seconds: tuple[float, float] = (2, 8)
    has_helpers: bool = False

    @property
    def specs(self) -> list[dict]:
        seeds = range(self.different_specs)
        if not self.has_helpers:
            return [few_shot(seed=n, outer={"steps": 800, "checkpoint_every": 50}) for n in seeds]
        episodes = few_shot(
            task={"image_size": 28, "train_ways": 6, "train_queries": 10},
            model={"kind": "conv4", "filters": 32},
            outer={"steps": 80, "meta_batch": 6, "checkpoint_every": 2, "validate_every": 40},
            evaluation={"tasks": 200},
        )
        runs = optimizer(
            task={"workloads": 2, "width": 32, "horizon": 2000},
            method={"kind": "adam"},
            outer={"steps": 40, "meta_batch": 3, "checkpoint_every": 2},
            evaluation={"baselines": ["adam", "adafactor", "untrained"]},
        )
        return [(episodes, runs)[n % 2] | {"seed": n, "workers": self.workers} for n in seeds]


FULL = Size(jobs=100, workers=3, different_specs=5, fewest_faults=30)
HELPED = Size(
    jobs=1, workers=3, different_specs=4, fewest_faults=500, pause_seconds=(0, 1), has_helpers=True
)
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

    def _restart_workers(self) -> None:
        """As a service manager would. One that starts while Postgres is down ends at once."""
        for worker in filter(is_gone, self._workers):
            self._replace(worker)

    def _victim(self) -> psutil.Process:
        """Mostly one that is past loading TensorFlow, where more can go wrong."""
        self._restart_workers()
        self.children |= {x for worker in self._workers for x in _children_of(worker)}
        for _ in range(30):
            training = {job["id"] for job in self.client.jobs("running") if job["step"]}
            pids = {
                x["pid"]
                for x in self.client.workers()
                if {x["job_id"], x["helps_job_id"]} & training
            }
            if busy := [x for x in self._workers if pids & {each.pid for each in family_of(x)}]:
                return self._rng.choice(busy)
            time.sleep(0.2)
        return self._rng.choice(self._workers)

    def _replace(self, worker: psutil.Process) -> None:
        worker.wait(30)
        self._workers[self._workers.index(worker)] = self._start_worker()

    def kill_a_child(self) -> None:
        kill(*_children_of(self._victim()))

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


def _children_of(worker: psutil.Process) -> list[psutil.Process]:
    return [*started_as(worker, CHILD), *started_as(worker, HELPER)]


FAULTS = [each for name, each in vars(Cluster).items() if not name.startswith("_")]


def is_busy(client: stepsmith.Client) -> bool:
    return bool(next(client.jobs("queued"), None) or next(client.jobs("running"), None))


def has_a_helper(client: stepsmith.Client) -> bool:
    """One that has loaded the job, and that the leader of this attempt knows of."""
    for job in client.jobs("running"):
        log = client.logs(job).partition(f"Attempt {job['attempt']} started")[2]
        return log.count("has joined") > log.count("has left")
    return False


def random_faults(
    client: stepsmith.Client, rng: random.Random, size: Size, submit: Callable[[], None]
) -> Iterator[Callable]:
    for number in count():
        if not is_busy(client):
            if number >= size.fewest_faults:
                return
            submit()
        time.sleep(rng.uniform(*size.pause_seconds))
        patience = time.monotonic() + (HELPER_SECONDS if size.has_helpers else 0)
        while time.monotonic() < patience and is_busy(client) and not has_a_helper(client):
            time.sleep(0.5)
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


def untimed(result: str) -> dict:
    """An optimizer's result holds the times of its runs, and its summary words them."""

    def kept(fields: dict) -> dict:
        return {k: v for k, v in fields.items() if "seconds" not in k and k != "summary"}

    return json.loads(result, object_hook=kept)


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


def main(seed: int, helpers: bool, faults: int | None, tiny: bool) -> None:
    size = TINY if tiny else HELPED if helpers else FULL
    size = size._replace(fewest_faults=faults or size.fewest_faults)
    jobs, streams, among_helpers = [], [], 0
    rng, came, began = random.Random(seed), Counter(), time.monotonic()
    with ExitStack() as stack:
        cluster = Cluster(stack, random.Random(seed), size.workers)
        client, pool = cluster.client, stack.enter_context(ThreadPoolExecutor(size.jobs + 1))

        def submit() -> None:
            jobs.append(client.submit(size.specs[len(jobs) % size.different_specs]))
            follower = stack.enter_context(stepsmith.Client(cluster.url))
            streams.append(pool.submit(streamed, follower, jobs[-1]))

        for _ in range(size.jobs):
            submit()
        for fault in each_fault_once(client) if tiny else random_faults(client, rng, size, submit):
            among_helpers += has_a_helper(client)
            fault(cluster)
            came[fault.__name__] += 1
            if came.total() % 25 == 0:
                print(
                    f"{came.total()} faults, {among_helpers} among helpers, {len(jobs)} jobs",
                    flush=True,
                )
        expected = unbroken_runs(size.specs[: len(jobs)], cluster.env)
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
                same_result=untimed(client.result(job).model_dump_json()) == untimed(result),
                one_file=len(backend.storage.files_in(f"jobs/{job['id']}")) == 1,
            )
        attempts = sum(job["attempt"] for job in client.jobs())
        joined = sum(client.logs(job).count("has joined") for job in jobs)
        discard_old_mail(backend)
        inboxes = len(backend.doorbell.queues_beginning("stepsmith-mail"))
        orphans = sum(not is_gone(child) for child in cluster.children)
    print(f"{came.total()} faults in {time.monotonic() - began:.0f} s: {dict(came)}")
    print(f"of {len(jobs)} jobs, in {attempts} attempts: {dict(checks)}; orphans: {orphans}")
    print(f"helpers joined {joined} times, and {among_helpers} faults came while there were some")
    print(f"inboxes left: {inboxes}")
    is_sound = set(checks.values()) == {len(jobs)} and not (orphans or inboxes)
    sys.exit(not is_sound or came.total() < size.fewest_faults or bool(joined) != size.has_helpers)


if __name__ == "__main__":
    parser = Parser(__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--helpers", action="store_true")
    parser.add_argument("--faults", type=int, help="more jobs follow until so many have come")
    main(**vars(parser.options()))
