"""An optimizer job keeps its start unless validation shows a later φ to be at least as good."""

import numpy as np
import pytest

from stepsmith.formats.checkpoint import Best, TrainingState
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.kinds.optimizer.selection import is_no_worse
from stepsmith.rules.learned_rate import phi_for_rate_factor
from tests.support.specs import optimizer


def passes(gains, tries=10, clusters=None, diverged=False):
    starts = [{"log_goal": 0.0, "diverged": False} for _ in gains]
    runs = [{"log_goal": -gain, "diverged": False} for gain in gains]
    runs[0]["diverged"] = diverged
    return is_no_worse(runs, starts, np.arange(len(gains)) if clusters is None else clusters, tries)


def test_few_jobs_return_one_of_their_many_tries_by_luck():
    jobs = np.random.default_rng(0).normal(0, 0.003, (300, 10, 8))
    assert np.mean([any(map(passes, tries)) for tries in jobs]) < 0.08  # 5%, and its error
    assert np.mean([passes(tries[0] + 0.006) for tries in jobs]) > 0.9


def test_one_huge_gain_neither_hides_steady_gains_nor_pays_for_losses():
    assert passes([0.05, 0.03, 0.08, 0.04, 0.1, 0.06, 0.05, 3])
    assert not passes([-0.02] * 7 + [3])


def test_workloads_that_are_only_noisy_do_not_hide_the_gains_on_the_others():
    noisy = np.random.default_rng(0).normal(0, 0.05, 8)
    assert passes([*(noisy - noisy.mean()), *[0.004] * 22, *[0.06] * 10])


def test_many_runs_of_one_workload_count_once():
    gains = np.repeat([0.1, 0.1, -0.02], 20)
    assert passes(gains)
    assert not passes(gains, clusters=np.repeat([0, 1, 2], 20))


def test_no_gain_makes_up_for_a_run_that_now_diverges():
    assert passes([0.5] * 8)
    assert not passes([0.5] * 8, diverged=True)


@pytest.mark.parametrize(("rate_factor", "kept_step"), [(0.1, 0), (10, 5)])
@pytest.mark.usefixtures("without_xla")
def test_the_best_phi_of_a_checkpoint_is_held_against_the_start(rate_factor, kept_step):
    """0.1.0 never validated the untrained rule, so its best φ may be worse than that."""
    method, outer = {"kind": "adam", "learning_rate": 1e-3}, {"steps": 5, "validation_tasks": 8}
    run = run_of(parse_spec(optimizer(method=method, outer=outer, task={"horizon": 20})))
    phi = phi_for_rate_factor(rate_factor)
    stopped = TrainingState(5, phi, {}, Best(5, phi, (0.0, 0.0)), evaluated={"of step 5": phi})
    state = run.train(TrainingState.from_bytes(stopped.to_bytes()))
    assert (state.best.step, bool(state.evaluated)) == (kept_step, bool(kept_step))
    summary = run.evaluate(state).summary
    assert ("these are the weights that it started from" in summary) == (kept_step == 0)


@pytest.mark.usefixtures("without_xla")
def test_a_better_mean_is_not_enough_where_workloads_disagree():
    networks = [{"kind": "mlp", "horizon": 100}, {"kind": "mlp", "start": "warm"}]
    spec = optimizer(
        task={"networks": networks, "workloads": 2},
        method={"kind": "adam", "learning_rate": 1e-3},
        outer={"steps": 2, "learning_rate": 1},
    )
    run = run_of(parse_spec(spec))
    state = run.train()
    start, last = (run.study.validate(run.executor, x.phi) for x in (state.best, state))
    assert last.merit > start.merit
    assert state.best.step == 0


def test_the_default_outer_rate_is_lower_for_a_trained_phi():
    specs = [optimizer(), optimizer(init_from="pretrained")]
    untrained, trained = (parse_spec(spec).outer.learning_rate for spec in specs)
    assert trained <= untrained / 4
