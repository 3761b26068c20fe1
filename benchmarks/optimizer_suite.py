"""`stepsmith.pretrained()` against other people's optimizers, on twelve PyTorch tasks.

    python benchmarks/optimizer_suite.py           # the losses and races, on any machine
    python benchmarks/optimizer_suite.py --time    # the clock, on an idle machine
    python benchmarks/optimizer_suite.py --report  # the tables, from whatever has finished

AdamW, Muon and SOAP are tuned for each task on one seed, and three other seeds are scored. Every
finished run is kept, so the suite can be stopped and go on, and several processes can share the
work. φ's runs are made again when φ or the source of its step changes. After changing a task or a
rival, delete its runs.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from support.tiny import ROOT, Parser
from torch_tasks import development, entrants, reporting, sources, timing, tiny
from torch_tasks.contest import YARDSTICK, Contest
from torch_tasks.report import Report
from torch_tasks.store import NotReadyError, Store

from stepsmith.resources.base import PRETRAINED_PATH

PAUSE_SECONDS = 5


def options():
    parser = Parser(__doc__, ["--weights", str(PRETRAINED_PATH)])
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these entrants")
    parser.add_argument("--weights", help="a meta-trained φ, to enter beside the shipped one")
    parser.add_argument("--development", action="store_true", help="the tasks for making choices")
    parser.add_argument(
        "--runs", type=Path, default=ROOT / ".suite-runs", help="where runs are kept"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--time", action="store_true", help="measure start-ups and steps afresh")
    mode.add_argument("--report", action="store_true", help="run nothing")
    args = parser.options()
    names = list(entrants.everyone(args.weights))
    args.only = args.only or names
    if unknown := set(args.only) - set(names):
        parser.error(f"--only takes {', '.join(names)}; received {', '.join(sorted(unknown))}")
    return args


def finish(work: list[Callable[[], object]]) -> None:
    """In order, but what another process is at work on is left until later."""
    while work:
        waiting = []
        for each in work:
            try:
                each()
            except NotReadyError:
                waiting.append(each)
        if work := waiting:
            time.sleep(PAUSE_SECONDS)


def main(args) -> None:
    torch.set_num_threads(1)
    tasks = (tiny if args.tiny else development if args.development else reporting).TASKS
    everyone, store = entrants.everyone(args.weights), Store(args.runs)
    missing = [str(path) for path in map(sources.path_of, sources.FILES) if not path.exists()]
    if missing and tasks is reporting.TASKS and not args.report:
        sys.exit(f"It needs {', '.join(missing)}. Set STEPSMITH_DATA_DIR to the data folder.")
    raced = [name for name in args.only if everyone[name].is_raced]
    if not (args.time or args.report):
        contests = [Contest(task, everyone, store) for task in tasks]
        work = [partial(each.divergences, name) for name in args.only for each in contests]
        finish(work + [partial(each.steps_to_target, name) for name in raced for each in contests])
    if args.time or args.tiny:
        timed = {name: everyone[name] for name in (YARDSTICK, *raced)}
        cold = timing.cold_starts(list(timed), args.weights, turns=1 if args.tiny else 3)
        timing.measure(tasks, timed, cold, store)
    report = Report(tasks, everyone, Store(args.runs, only_reads=True))
    if entrants.SHIPPED in args.only:
        report.print_targets()
    report.print_tables(args.only)


if __name__ == "__main__":
    args = options()
    with tempfile.TemporaryDirectory() as folder:
        args.runs = Path(folder) if args.tiny else args.runs
        main(args)
