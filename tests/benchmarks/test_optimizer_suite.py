"""The reporting suite's search, race and store, on which its published figures rest."""

import math
from dataclasses import replace
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="needs PyTorch: make .venv/.torch")

import stepsmith
from benchmarks.torch_tasks import rivals, tiny
from benchmarks.torch_tasks.contest import Contest, best_rate, shortest_run
from benchmarks.torch_tasks.entrants import RIVALS, Entrant, sources_of_a_step
from benchmarks.torch_tasks.store import NotReadyError, Store

TASK = tiny.TASKS[0]


@pytest.mark.parametrize("first", [0.001, 0.016, 1.024])
def test_the_search_finds_the_best_rate_even_from_where_runs_diverge(first):
    def loss_at(rate):
        return math.inf if rate > 0.1 else abs(math.log(rate / 0.016))

    assert best_rate(loss_at, first) == pytest.approx(0.016)


@pytest.mark.parametrize(("enough", "found"), [(800, 800), (137, 137), (1001, math.inf)])
def test_the_race_finds_where_a_power_law_meets_the_target(enough, found):
    assert shortest_run(lambda steps: steps**-0.3, 1000, enough**-0.3) == pytest.approx(found)


def test_a_run_is_made_once_for_each_version_of_an_entrant(tmp_path):
    built = []

    def build(model, steps):
        built.append(steps)
        return rivals.adamw(model, steps, 0.05)

    def scored(version):
        entrant = Entrant("Counted", build, version=lambda: version)
        return Contest(TASK, {"counted": entrant}, Store(tmp_path)).scored("counted")

    first = scored("a")
    assert (scored("a"), len(built)) == (first, 3)
    assert (scored("b"), len(built)) == (first, 6)


def test_phis_version_covers_the_source_of_its_step_and_of_no_other_rule():
    sources = set(sources_of_a_step(stepsmith.pretrained()))
    package = Path(stepsmith.__file__).parent
    assert {package / "torch_optimizer.py", *package.glob("rules/tensor_lstm/[!_]*.py")} <= sources
    assert package / "rules/meta_lstm.py" not in sources


def test_work_that_is_under_way_is_not_begun_again(tmp_path):
    def work():
        with pytest.raises(NotReadyError):
            Store(tmp_path).get("task", "run", lambda: "second")
        return "first"

    assert Store(tmp_path).get("task", "run", work) == "first"


def test_a_run_that_ends_in_nan_has_diverged_and_never_reaches_the_target(tmp_path):
    wild = replace(RIVALS["prodigy"], build=lambda model, steps: rivals.adamw(model, steps, 1e30))
    contest = Contest(TASK, RIVALS | {"wild": wild}, Store(tmp_path))

    assert (contest.divergences("adamw"), contest.divergences("wild")) == (0, 3)
    assert contest.steps_to_target("wild") == math.inf
