"""What a job says when training diverges or gains nothing, and when its evaluation is stopped."""

import json
import sqlite3
import tarfile

import numpy as np
import pytest

import stepsmith
from stepsmith.errors import DivergedError, SpecError
from stepsmith.formats.checkpoint import TrainingState
from stepsmith.formats.result import Result
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.training.baselines import VARIANTS, baseline_rule
from stepsmith.training.observer import Observer, Stopped
from tests.released.recipes import RELEASE
from tests.support.runs import family_for
from tests.support.specs import few_shot, optimizer

pytestmark = pytest.mark.usefixtures("without_xla")


@pytest.mark.parametrize("start", [{}, {"init_from": "pretrained"}])
def test_an_optimizer_whose_runs_blow_up_fails_as_diverged(start):
    spec = optimizer(outer={"learning_rate": 100, "steps": 4}, **start)
    with pytest.raises(DivergedError, match=r"lower outer\.learning_rate \(now 100\)") as caught:
        stepsmith.train(spec)
    kept = caught.value.learned.evaluate(evaluation={"tasks": 2, "long_tasks": 0, "baselines": []})
    assert kept.learned.diverged == 0


def test_a_job_that_does_not_improve_on_its_start_says_so():
    spec = optimizer(init_from="pretrained", outer={"learning_rate": 1e-30, "steps": 1})
    result = stepsmith.train(spec).result
    assert result.summary.startswith("Training gained nothing")
    (start,) = result.baselines
    assert (start.name, start.verdict, start.difference.mean) == ("start", "unclear", 0)


def test_the_start_is_tested_with_its_own_rule(tmp_path):
    tests = {"evaluation": {"tasks": 100}}
    first = stepsmith.train(few_shot(outer={"steps": 2}, **tests), out=tmp_path / "phi").result
    changes = {"init_from": str(tmp_path / "phi"), "outer": {"steps": 100}, **tests}
    result = stepsmith.train(few_shot(method={"kind": "sgd", "inner_steps": 3}, **changes)).result
    (start,) = result.baselines
    assert (start.mean, start.settings) == (first.learned.mean, {"steps": 2})
    assert result.learned.mean > start.mean
    assert "gained nothing" not in result.summary


def test_start_needs_an_earlier_phi():
    with pytest.raises(SpecError, match="start needs a φ in init_from"):
        parse_spec(few_shot(evaluation={"baselines": ["start"]}))


def test_muon_is_tuned_with_and_without_adam_for_embeddings_and_the_head():
    spec = parse_spec(optimizer(task={"networks": ["transformer"], "width": 16}))
    task = family_for(spec).sample("test", 0)
    shapes = [tuple(each.shape) for each in task.initial_params]
    tables_and_head = {0, len(shapes) - 2}
    assert task.model.embeddings_and_head == tables_and_head | {1}

    def orthogonalised(variant):
        rule = baseline_rule("muon", variant.settings, "linear", task.model.embeddings_and_head)
        return {n for n in range(len(shapes)) if f"v_{n}" not in rule.state_shapes(shapes)}

    inner, everything = map(orthogonalised, VARIANTS["muon"])
    assert inner
    assert everything - inner == tables_and_head


class StopsNowAndThen(Observer):
    """Keeps only what a kill would: the last checkpoint."""

    def __init__(self, calls=None):
        self.calls_left, self.calls, self.progress = calls, 0, []

    def on_checkpoint(self, state, weights):
        self.checkpoint = state.to_bytes()

    def on_evaluation(self, done, seconds_left):
        self.progress.append((done, seconds_left))

    def keep_going(self):
        self.calls += 1
        return self.calls_left is None or self.calls < self.calls_left


def without_seconds(result):
    return json.loads(
        result.model_dump_json(exclude={"tables"}),
        object_hook=lambda fields: {k: v for k, v in fields.items() if "seconds" not in k},
    )


@pytest.mark.parametrize(
    "spec",
    [
        few_shot(outer={"steps": 2}, evaluation={"baselines": ["adam_finetune", "untrained"]}),
        optimizer(outer={"steps": 1}, evaluation={"baselines": ["adam"], "long_tasks": 2}),
    ],
    ids=["few_shot", "optimizer"],
)
def test_a_stopped_evaluation_goes_on_from_where_it_was(spec):
    run = run_of(parse_spec(spec), observer := StopsNowAndThen())
    state = run.train()
    observer.calls = 0
    unbroken = run.evaluate(state)
    (shares, times), whole = zip(*observer.progress, strict=True), observer.calls
    assert (shares[0], shares[-1], times[-1]) == (0, 1, 0)
    assert len(set(shares)) > 10
    assert np.all(np.diff(shares) >= 0)
    assert all(each >= 0 for each in times[1:])

    observer.calls, observer.calls_left = 0, 2 * whole // 3
    with pytest.raises(Stopped):
        run.evaluate(state)
    observer.calls = 0
    resumed = run.evaluate(TrainingState.from_bytes(observer.checkpoint))
    assert without_seconds(resumed) == without_seconds(unbroken)


def test_a_result_of_the_first_release_says_what_its_intervals_leave_out(tmp_path):
    with tarfile.open(RELEASE / "home.tar.gz") as archive:
        archive.extract("jobs.db", tmp_path, filter="data")
    query = "SELECT result FROM jobs WHERE id = 'aa4ad8b15c2e1b73'"
    (stored,) = sqlite3.connect(tmp_path / "jobs.db").execute(query).fetchone()
    result = Result.model_validate_json(stored)
    assert result.learned.high - result.learned.mean == pytest.approx(result.learned.ci95)
    assert [row[0] for row in result.tables[0].rows] == ["φ", "tuned Adam"]
    assert "0.1.0" in result.caveats[0]
