"""Run every benchmark with `--tiny`, a few at a time: `python -m benchmarks`.

Every Python file in this folder and below it is a script, unless it lies in one of `HELPERS` or
its name starts with an underscore. A script passes if it succeeds and prints something.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.support.tiny import JAX_PYTHON, ROOT, SKIPPED
from stepsmith.core import paths
from tests.support.service import SMALL_RUNS, family_of, kill

FOLDER = Path(__file__).parent
HELPERS = ("support", "gpu_parts", "interface_parts", "optimizer_tasks", "step_cost", "torch_tasks")
IN_JAX = ("tune_design.py",)
AT_ONCE = 3
"""One more than CI's cores, since the service's benchmarks spend much of their time waiting."""
LIMIT_SECONDS = 600
"""It only keeps a broken script from hanging."""


def scripts() -> list[Path]:
    """Those in subfolders come first, since the service's benchmarks take longest."""
    files = (path.relative_to(FOLDER) for path in FOLDER.rglob("[!_]*.py"))
    found = [path for path in files if path.parts[0] not in HELPERS]
    return sorted(found, key=lambda path: (-len(path.parts), path))


def command_for(script: Path) -> list[str]:
    """Each is started in the way that the docs give."""
    path = Path(FOLDER.name, script)
    target = ["-m", ".".join(path.with_suffix("").parts)] if script.parent.name else [str(path)]
    return [str(JAX_PYTHON) if script.name in IN_JAX else sys.executable, *target, "--tiny"]


def run(script: Path) -> tuple[int | None, str, str]:
    """Returns the exit status, or None if it hung, and what it wrote to stdout and to stderr."""
    with tempfile.TemporaryDirectory() as folder:
        # These are files, since a pipe stays open for as long as any process that was left behind.
        out, errors = Path(folder, "stdout"), Path(folder, "stderr")
        env = os.environ | {
            **SMALL_RUNS,
            "STEPSMITH_HOME": f"{folder}/home",
            "STEPSMITH_DATA_DIR": str(paths.data_dir()),
        }
        with out.open("w") as stdout, errors.open("w") as stderr:
            process = subprocess.Popen(
                command_for(script), cwd=ROOT, env=env, stdout=stdout, stderr=stderr
            )
        try:
            status = process.wait(LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            status = None
            kill(*family_of(psutil.Process(process.pid)))
            process.wait()
        return status, out.read_text(errors="replace"), errors.read_text(errors="replace")


def check(script: Path) -> str:
    began = time.monotonic()
    status, printed, errors = run(script)
    if status == SKIPPED:
        outcome, details = "skipped", printed
    elif status == 0 and printed.strip():
        outcome, details = "passed", ""
    else:
        causes = {0: "printed nothing", None: f"did not end in {LIMIT_SECONDS} s"}
        cause = causes.get(status, f"ended with status {status}")
        outcome, details = "FAILED", f"{printed}{errors}{script} {cause}.\n"
    line = f"{outcome:8}{time.monotonic() - began:5.0f} s  {script}\n"
    print(line + details, end="", flush=True)
    return outcome


if __name__ == "__main__":
    began = time.monotonic()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        outcomes = Counter(pool.map(check, scripts()))
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    print(f"{counts} in {time.monotonic() - began:.0f} s")
    sys.exit("FAILED" in outcomes)
