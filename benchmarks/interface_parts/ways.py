"""The library, the command line and HTTP. Each times the features that it has, in seconds.

Every call but those over HTTP is a new process, as a user's script or command is.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx

from .cases import Case

Times = Iterator[tuple[str, float]]
STEPSMITH = Path(sys.executable).with_name("stepsmith")
_USE = """
learned, support, new = stepsmith.load(sys.argv[1]), *map(Path, sys.argv[2:])
if support.is_dir():
    known, new = (sorted(folder.glob("*/*")) for folder in (support, new))
    model = learned.adapt(known, [each.parent.name for each in known])
else:
    model = learned.adapt(support)
print("adapted")
model.predict(new)"""


class Process:
    """Runs a command to its end, and notes when each line of its stderr came."""

    def __init__(self, env: dict[str, str], *command: object) -> None:
        with tempfile.TemporaryDirectory() as home:  # No cache of features outlives a call.
            began = time.perf_counter()
            with subprocess.Popen(
                list(map(str, command)),
                env=env | {"STEPSMITH_HOME": home},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            ) as process:
                self._lines = [(time.perf_counter() - began, line) for line in process.stderr]
            self.seconds = time.perf_counter() - began
        if process.returncode:
            sys.exit(f"{command} failed:\n{''.join(line for _, line in self._lines)}")

    def until(self, pattern: str) -> float:
        return next(seconds for seconds, line in self._lines if re.match(pattern, line))

    def training_times(self) -> Times:
        yield "First point", self.until("1/2")
        yield "Evaluation", self.seconds - self.until("2/2")


@dataclass
class Library:
    env: dict[str, str]

    def start_up(self) -> float:
        return self._python("stepsmith.pretrained()").seconds

    def times(self, case: Case, phi: Path, job: str) -> Times:
        if case.data:
            yield (
                "Upload",
                self._python("stepsmith.Client().upload(sys.argv[1])", case.data).seconds,
            )
        call = f"stepsmith.train({case.on(case.data)!r}, on_step=lambda n, _: print(f'{{n}}/2'))"
        yield from self._python(call).training_times()
        yield (
            "Download",
            self._python("stepsmith.Client().download(*sys.argv[1:])", job, phi).seconds,
        )
        if case.new:
            use = self._python(_USE, phi, case.support, case.new)
            yield "`adapt`", use.until("adapted")
            yield "`adapt` and `predict`", use.seconds

    def _python(self, code: str, *arguments: object) -> Process:
        head = "import sys; sys.stdout = sys.stderr; from pathlib import Path; import stepsmith\n"
        return Process(self.env, sys.executable, "-c", head + code, *arguments)


@dataclass
class CommandLine:
    env: dict[str, str]

    def start_up(self) -> float:
        return self._run("jobs").seconds

    def times(self, case: Case, phi: Path, job: str) -> Times:
        if case.data:
            yield "Upload", self._run("upload", case.data).seconds
        (spec := phi.with_name("spec.json")).write_text(json.dumps(case.on(case.data)))
        yield from self._run("train", spec, "--out", phi).training_times()
        yield "Download", self._run("download", job, "--out", phi).seconds
        if case.new:
            use = self._run("predict", phi, "--support", case.support, case.new)
            yield "`adapt` and `predict`", use.seconds

    def _run(self, *arguments: object) -> Process:
        return Process(self.env, STEPSMITH, *arguments)


@dataclass
class Http:
    http: httpx.Client
    job: str = ""
    """The id of the last one."""

    def times(self, case: Case) -> Times:
        dataset = None
        if file := case.data:
            file = Path(shutil.make_archive(str(file), "zip", file)) if file.is_dir() else file
            began = time.perf_counter()
            dataset = self.http.post("/datasets", content=file.read_bytes()).raise_for_status()
            yield "Upload", time.perf_counter() - began
        began = time.perf_counter()
        spec = case.on(dataset and dataset.json()["id"])
        self.job = self.http.post("/jobs", json=spec).raise_for_status().json()["id"]
        with self.http.stream("GET", f"/jobs/{self.job}/events") as events:
            points = [time.perf_counter() for x in events.iter_lines() if x == "event: points"]
        self.http.get(f"/jobs/{self.job}/result").raise_for_status()
        yield "First point", points[0] - began
        yield "Evaluation", (ended := time.perf_counter()) - points[-1]
        self.http.get(f"/jobs/{self.job}/weights").raise_for_status()
        yield "Download", time.perf_counter() - ended
