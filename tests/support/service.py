"""The `stepsmith` command as real processes, and a reader of its event streams."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import joblib
import psutil

from tests.support.waiting import wait_until

STEPSMITH = str(Path(sys.executable).with_name("stepsmith"))
THREAD_COUNTS = (
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
)
_QUICK_XLA = (
    "--xla_backend_optimization_level=0",
    # XLA's older code generator takes a quarter of the time.
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true",
)
SMALL_RUNS = dict.fromkeys(THREAD_COUNTS, "1") | {"XLA_FLAGS": " ".join(_QUICK_XLA)}
"""For models that are too small to share out, in runs that end sooner than XLA optimises them."""


def environment(home, cores=1, **settings):
    """For a command that may use that many cores."""
    settings = {"flush_seconds": 0.1} | settings
    named = {f"STEPSMITH_{name.upper()}": str(value) for name, value in settings.items()}
    cores = min(cores, joblib.cpu_count())
    counts = dict.fromkeys([*THREAD_COUNTS, "LOKY_MAX_CPU_COUNT"], str(cores))
    return os.environ | {"STEPSMITH_HOME": str(home)} | counts | named


def importing_from(folder, env):
    """The folder is added, so that a checkout that runs from `PYTHONPATH` is still the one used."""
    paths = filter(None, [str(folder), env.get("PYTHONPATH")])
    return env | {"PYTHONPATH": os.pathsep.join(paths)}


@contextmanager
def command(*arguments, env, through=(), **options):
    """A command in its own process group, as a terminal starts it. Nothing outlives the block."""
    options |= {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with psutil.Popen([*through, STEPSMITH, *arguments], env=env, **options) as process:
        try:
            yield process
        finally:
            kill(*family_of(process))


@contextmanager
def service(env, name="serve", *arguments, port=0, **options):
    with command(name, "--port", str(port), *arguments, env=env, **options) as process:
        url = process.stdout.readline().split()[-1]
        with httpx.Client(base_url=url, timeout=60) as http:
            yield Service(process, http)


class Service:
    def __init__(self, process, http):
        self.process, self.http = process, http

    def submit(self, spec):
        return self.http.post("/jobs", json=spec).raise_for_status().json()["id"]

    def get(self, job_id, part=""):
        return self.http.get(f"/jobs/{job_id}{part}").raise_for_status()

    def wait_for(self, job_id, condition):
        return wait_until(lambda: condition(job := self.get(job_id).json()) and job)

    def wait_for_end(self, job_id):
        return self.wait_for(job_id, lambda job: job["finished_at"])

    def descendant(self, module):
        return descendant(self.process, module)

    def log(self, job_id):
        return self.get(job_id, "/logs").text

    def get_further(self, job_id, attempt, steps):
        """Wait until this attempt is training, and has taken that many steps."""
        wait_until(lambda: self.log(job_id).count("Training from step") >= attempt)
        step = self.get(job_id).json()["step"]
        return self.wait_for(job_id, lambda job: job["step"] >= step + steps)


def family_of(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def kill(*processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def started_as(process, module):
    """The living descendants that were started as `python -m <module>`."""
    found = []
    for each in family_of(process):
        with suppress(psutil.NoSuchProcess):
            found += [each] if module in each.cmdline() else []
    return found


def descendant(process, module):
    return wait_until(lambda: started_as(process, module))[0]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def problem(answer, status):
    assert answer.status_code == status
    assert answer.headers["content-type"] == "application/problem+json"
    document = strict_json(answer.text)
    assert document["status"] == status
    return document


def events(http, job_id, last_event_id=None):
    """Yields (name, id, data)."""
    headers = {"Last-Event-ID": last_event_id} if last_event_id else {}
    with http.stream("GET", f"/jobs/{job_id}/events", headers=headers) as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        fields = {}
        for line in answer.iter_lines():
            if line:
                name, _, fields[name] = line.partition(": ")
                continue
            if "event" in fields:
                yield fields["event"], fields["id"], strict_json(fields["data"])
            fields = {}
