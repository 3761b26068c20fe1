import math

import numpy as np
import pytest
from scipy import stats

import stepsmith
from stepsmith.evaluation import baselines
from stepsmith.evaluation.baselines import search_rate
from stepsmith.evaluation.statistics import interval, verdict
from stepsmith.result import Interval, Result
from tests.support.service import strict_json
from tests.support.specs import few_shot, optimizer

BOTH = {"baselines": ["adam", "adafactor"]}


def test_the_interval_is_students():
    values = np.array([0.2, 0.9, 0.4, 0.7])
    low, high = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert dict(interval(values)) == pytest.approx({"mean": 0.55, "ci95": (high - low) / 2})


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
    tried = {}
    search_rate(lambda exponent: tried.setdefault(exponent, merit_at(exponent)), -2.0)
    return max(tried, key=tried.get)


@pytest.mark.parametrize("best", [-5.25, -2.0, 0.75])
def test_the_search_for_a_rate_widens_until_it_has_the_best(best):
    assert best_found(lambda exponent: (-abs(exponent - best), 0)) == best


def test_the_search_for_a_rate_leaves_a_range_where_everything_diverges():
    assert best_found(lambda exponent: (exponent if exponent <= -4 else -math.inf, 0)) == -4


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
    monkeypatch.setattr(baselines, "search_rate", lambda merit_at, _: [*map(merit_at, (1.5, 2))])
    evaluation = {"baselines": ["adam_finetune", "no_inner_steps"], "tasks": 20}
    spec = few_shot(model={"head": "class_means"}, evaluation=evaluation)
    fine_tuned, untouched = stepsmith.train(spec).result.baselines
    assert fine_tuned.settings["learning_rate"] == 1e-7
    assert fine_tuned.mean == pytest.approx(untouched.mean)


def test_phi_and_the_baselines_are_scored_on_the_same_tasks():
    result = stepsmith.train(optimizer(evaluation={"baselines": ["adam"]})).result
    # The first loss comes before any step, so it shows the start and the batch.
    assert result.baselines[0].curves["loss"][0] == result.learned.curves["loss"][0]


def test_a_phi_that_blows_up_is_called_worse_and_its_runs_are_counted():
    method = {"kind": "sgd", "learning_rate": 100, "inner_steps": 20}
    spec = optimizer(method=method, outer={"steps": 1}, evaluation=BOTH)
    result = stepsmith.train(spec).result
    assert (result.metric, result.higher_is_better) == ("final_training_loss", False)
    assert result.learned.diverged == result.tasks
    assert [(each.verdict, each.diverged) for each in result.baselines] == [("worse", 0)] * 2


def test_values_that_are_not_finite_cross_json_as_strings():
    result = stepsmith.train(few_shot(outer={"steps": 1})).result
    result.learned.curves["loss"] = [math.nan, math.inf, -math.inf]
    text = result.model_dump_json()
    assert strict_json(text)["learned"]["curves"]["loss"] == ["NaN", "Infinity", "-Infinity"]
    assert Result.model_validate_json(text).learned.curves["loss"][1:] == [math.inf, -math.inf]
