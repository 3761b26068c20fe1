import math
import re

import numpy as np
import pytest
from scipy import stats

import stepsmith
from stepsmith.adaptation import tuning
from stepsmith.formats.result import Interval, Result
from stepsmith.kinds.optimizer.racing import shortest_run
from stepsmith.training.baselines import search_rate
from stepsmith.training.statistics import interval, verdict
from tests.support.service import strict_json
from tests.support.specs import few_shot, optimizer

BOTH = {"baselines": ["adam", "adafactor"]}


def test_the_interval_is_students():
    values = np.array([0.2, 0.9, 0.4, 0.7])
    low, high = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    expected = {"mean": 0.55, "ci95": (high - low) / 2, "low": low, "high": high}
    assert dict(interval(values)) == pytest.approx(expected)
    assert dict(interval(values.repeat(3), np.arange(4).repeat(3))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mean", "higher_is_better", "expected"),
    [
        (0.2, True, "better"),
        (0.2, False, "worse"),
        (-0.2, True, "worse"),
        (-0.2, False, "better"),
        (0.05, True, "unclear"),
        (math.nan, True, "unclear"),
    ],
)
def test_the_verdict_needs_an_interval_that_excludes_zero(mean, higher_is_better, expected):
    assert verdict(Interval(mean=mean, ci95=0.1), higher_is_better) == expected


def best_found(merit_at):
    rate, *_ = search_rate(lambda rate: merit_at(math.log10(rate)), -2.0)
    return round(math.log10(rate), 6)


@pytest.mark.parametrize("best", [-5.25, -2.0, 0.75])
def test_the_search_for_a_rate_widens_until_it_has_the_best(best):
    assert best_found(lambda exponent: (-abs(exponent - best), 0)) == best


def test_the_search_for_a_rate_leaves_a_range_where_everything_diverges():
    assert best_found(lambda exponent: (exponent if exponent < -3.9 else -math.inf, 0)) == -4


def test_a_few_shot_result_compares_phi_with_tuned_baselines():
    names = ["adam", "adafactor", "adam_finetune", "adafactor_finetune", "no_inner_steps"]
    spec = few_shot(outer={"steps": 150}, evaluation={"baselines": names, "tasks": 30})
    result = stepsmith.train(spec).result
    assert (result.metric, result.higher_is_better, result.tasks) == ("accuracy", True, 30)
    assert (result.protocol.transductive, result.protocol.unseen_classes) == (False, False)
    assert result.learned.curves.keys() == {"loss", "step_size", "forget_gate", "input_gate"}
    assert {len(curve) for curve in result.learned.curves.values()} == {2}
    assert [baseline.name for baseline in result.baselines] == names
    *tuned, no_inner_steps = result.baselines
    assert no_inner_steps.mean == pytest.approx(1 / 3)  # the head is still zero
    assert no_inner_steps.verdict == "better"
    assert re.search(
        r"of the training classes: better than [^;]*taking no inner steps", result.summary
    )
    for baseline in tuned:
        assert baseline.mean > 0.6  # chance is a third
        assert len(baseline.curves["loss"]) == baseline.settings["steps"] <= 20
        assert baseline.difference.mean == pytest.approx(result.learned.mean - baseline.mean)


def test_fine_tuning_starts_where_phi_does_and_a_plain_baseline_does_not():
    evaluation = {"baselines": ["adam_finetune", "adam"]}
    result = stepsmith.train(few_shot(model={"head": "class_means"}, evaluation=evaluation)).result
    phi, fine_tuned, fresh = (
        each.curves["loss"][0] for each in (result.learned, *result.baselines)
    )
    assert fine_tuned == pytest.approx(phi)
    assert fresh == pytest.approx(math.log(3))


def test_luck_on_few_tuning_tasks_does_not_make_fine_tuning_worse_than_doing_nothing(monkeypatch):
    # As if the search had been misled: it offers only rates that wreck the start.
    monkeypatch.setattr(tuning, "search_rate", lambda merit_of, _: [30, 100])
    evaluation = {"baselines": ["adam_finetune", "no_inner_steps"], "tasks": 20}
    spec = few_shot(model={"head": "class_means"}, evaluation=evaluation)
    fine_tuned, untouched = stepsmith.train(spec).result.baselines
    assert fine_tuned.settings["learning_rate"] == 1e-7
    assert fine_tuned.mean == pytest.approx(untouched.mean)


@pytest.mark.usefixtures("without_xla")
def test_phi_and_the_baselines_are_scored_on_the_same_tasks():
    result = stepsmith.train(
        optimizer(method={"kind": "sgd"}, evaluation={"baselines": ["adam"]})
    ).result
    # The first loss comes before any step, so it shows the start and the batch.
    assert result.baselines[0].curves["loss"][0] == result.learned.curves["loss"][0]


@pytest.mark.usefixtures("without_xla")
def test_a_phi_that_blows_up_is_called_worse_and_its_runs_are_counted():
    phi = stepsmith.train(optimizer(method={"kind": "sgd"}, outer={"steps": 1}))
    phi.phi["log_rate_factor"] = np.log([1e5], dtype=np.float32)
    result = phi.evaluate(horizon=20, evaluation=BOTH | {"tasks": 4, "long_tasks": 4})
    assert (result.metric, result.higher_is_better) == ("log10_training_loss", False)
    for comparison in (result, result.long_horizon):
        assert comparison.learned.diverged == comparison.tasks
        assert comparison.learned.speedup.reached == 0
        assert {(each.verdict, each.diverged) for each in comparison.baselines} == {("worse", 0)}
    summary = strict_json(result.model_dump_json())["summary"]
    assert summary == (
        "φ reaches no training loss: worse than tuned Adam and tuned Adafactor; "
        "and 8 of its runs diverged."
    )
    # The first loss of a run that blew up is not passed off as its last.
    assert not any(each.runs["learned"].training_loss < 100 for each in result.details)


@pytest.mark.usefixtures("without_xla")
def test_divergence_that_only_a_long_run_shows_is_counted():
    """This φ's rate grows with the horizon."""
    design = {"length_power": 2.0, "typical_steps": 20, "vector_size": 0.5, "last_rate": 0.9}
    spec = optimizer(method={"design": design}, task={"horizon": 20}, outer={"steps": 1})
    phi = stepsmith.train(spec | {"evaluation": {"tasks": 2, "baselines": []}}).untrained()
    result = phi.evaluate(horizon=20, evaluation={"tasks": 2, "long_tasks": 2, "baselines": []})
    assert (result.learned.diverged, result.long_horizon.learned.diverged) == (0, 2)


@pytest.mark.usefixtures("without_xla")
def test_an_optimizer_result_has_every_baseline_tuned_for_each_workload():
    names = ["adam", "adafactor", "muon", "untrained"]
    task = {"workloads": 2, "horizon": [30, 60], "width": 16}
    result = stepsmith.train(optimizer(task=task, evaluation={"baselines": names})).result
    assert [each.name for each in result.baselines] == names
    assert len({(each.workload, each.steps) for each in result.details}) == 2
    assert all(0.5 < beta_1 < 1 for beta_1 in result.learned.curves["momentum"])
    for name, contender in [
        ("learned", result.learned),
        *zip(names, result.baselines, strict=True),
    ]:
        runs = [each.runs[name] for each in result.details]
        assert contender.mean == pytest.approx(np.log10([run.training_loss for run in runs]).mean())
        assert contender.curves["loss"][-1] < 0.5 * contender.curves["loss"][0]
        assert all(run.held_out_loss != run.training_loss for run in runs)
        assert all(
            (run.learning_rate is None) == (name in ("learned", "untrained")) for run in runs
        )
    assert dict(result.baselines[0].speedup) == {"reached": 4, "steps": 1, "seconds": 1}
    for report in result.details:
        for run in report.runs.values():
            reaches = run.training_loss <= report.runs["adam"].training_loss
            assert reaches == (0 < (run.steps_to_adam or 0) <= report.steps)


@pytest.mark.parametrize("needed", [70, 333, 1000])
def test_the_shortest_run_that_reaches_a_loss_is_found_from_above(needed):
    assert needed <= shortest_run(lambda steps: steps >= needed, 1000) <= 1.1 * needed


def test_muon_and_the_untrained_phi_are_few_shot_baselines_too():
    evaluation = {"baselines": ["muon", "untrained"], "tasks": 30}
    spec = few_shot(method={"input_bias": -5}, outer={"steps": 150}, evaluation=evaluation)
    result = stepsmith.train(spec).result
    muon, untrained = result.baselines
    assert muon.mean > 0.6
    assert untrained.other_scores["loss"].mean > result.learned.other_scores["loss"].mean


def test_values_that_are_not_finite_cross_json_as_strings():
    result = stepsmith.train(few_shot(outer={"steps": 1})).result
    result.learned.curves["loss"] = [math.nan, math.inf, -math.inf]
    text = result.model_dump_json()
    assert strict_json(text)["learned"]["curves"]["loss"] == ["NaN", "Infinity", "-Infinity"]
    assert Result.model_validate_json(text).learned.curves["loss"][1:] == [math.inf, -math.inf]
