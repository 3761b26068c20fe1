"""Evolution strategies against the exact gradient, on a problem that is small enough for both."""

import numpy as np
import pytest

from stepsmith.core.executor import Threads
from stepsmith.core.rule import Rule
from stepsmith.core.unroll import Unroll
from stepsmith.jobs.parsing import parse_spec
from stepsmith.kinds.optimizer.evolution import RUNS, Evolution
from stepsmith.kinds.optimizer.persistent import PersistentEvolution
from stepsmith.kinds.optimizer.runs import Scorer, Stepper
from stepsmith.spec.estimators import EvolutionSpec, PersistentEvolutionSpec
from stepsmith.training.backprop import Backprop
from tests.support.runs import family_for
from tests.support.specs import optimizer

HORIZON = 7
PHI = {"log_rates": np.log(np.float32([0.03, 0.3]))}
GENTLE = {"sigma": 0.01, "clip": None}


class TwoRates(Rule):
    """Gradient descent, with one rate for the first four steps and one for the rest."""

    def state_shapes(self, shapes):
        return {}

    def update(self, xp, phi, state, params, signal):
        is_late = xp.clip(signal.step - 4, 0.0, 1.0)
        rate = xp.exp((1 - is_late) * phi["log_rates"][0] + is_late * phi["log_rates"][1])
        return [theta - rate * g for theta, g in zip(params, signal.gradients, strict=True)], {}


@pytest.fixture(scope="module", params=["training_loss", "held_out_loss"])
def problem(request):
    spec = parse_spec(optimizer(task={"horizon": HORIZON, "objective": request.param}))
    task = family_for(spec).sample("train", 0)
    whole = Backprop(Unroll(TwoRates(), HORIZON, second_order=True), lambda _: task)
    exact = whole.estimate(PHI, 0, {})[0]
    assert all(abs(exact.gradients["log_rates"]) > 1e-3)
    return (0, lambda _: task, Stepper(TwoRates()), Scorer()), exact


def assert_agrees(samples, exact):
    """Within three standard errors, which must be small enough to tell."""
    gradient = exact.gradients["log_rates"].numpy()
    error = np.std(samples, 0) / np.sqrt(len(samples))
    assert all(abs(np.mean(samples, 0) - gradient) < 3 * error)
    assert all(3 * error < 0.5 * np.linalg.norm(gradient))


def test_evolution_strategies_estimate_the_exact_gradient(problem):
    parts, exact = problem
    estimator = Evolution(EvolutionSpec(kind="es", **GENTLE), *parts)
    estimates = [estimator.estimate(PHI, index, {})[0] for index in range(300)]
    assert estimates[0].objective == pytest.approx(float(exact.objective), abs=1e-3)
    assert_agrees([each.gradients["log_rates"] for each in estimates], exact)


def test_an_estimate_has_the_same_bits_when_its_two_runs_are_items(problem):
    estimator = Evolution(EvolutionSpec(kind="es", **GENTLE), *problem[0])
    shared = estimator.estimates(Threads({RUNS: estimator.runs}, ["/CPU:0"]), PHI, [4, 5])
    np.testing.assert_equal(shared, [estimator.estimate(PHI, index, {}) for index in (4, 5)])
    assert shared[0][0].objective != shared[1][0].objective


def test_persistent_estimates_add_up_to_the_exact_gradient_of_the_whole_run(problem):
    parts, exact = problem
    estimator = PersistentEvolution(
        PersistentEvolutionSpec(kind="pes", truncation=4, **GENTLE), *parts
    )
    sums = []
    for run in range(500):
        first, memory = estimator.estimate(PHI, 2 * run, {})
        last, memory = estimator.estimate(PHI, 2 * run + 1, memory)
        assert memory == {}
        sums.append(first.gradients["log_rates"] + last.gradients["log_rates"])
    assert last.objective == pytest.approx(float(exact.objective), abs=1e-3)
    assert_agrees(sums, exact)


def test_runs_that_blow_up_give_finite_and_bounded_estimates(problem):
    estimator = Evolution(EvolutionSpec(kind="es", sigma=30, clip=0.01), *problem[0])
    estimates = [estimator.estimate(PHI, index, {})[0] for index in range(20)]
    assert all(np.isfinite(each.objective) for each in estimates)
    assert 0 < np.abs([each.gradients["log_rates"] for each in estimates]).max() < 10 * 0.01 / 30


class Inflating(TwoRates):
    def update(self, xp, phi, state, params, signal):
        return [xp.exp(phi["log_factor"]) * theta for theta in params], {}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Evolution, EvolutionSpec(kind="es", sigma=0.02)),
        (PersistentEvolution, PersistentEvolutionSpec(kind="pes", sigma=0.02)),
    ],
    ids=["es", "pes"],
)
def test_where_both_runs_blow_up_the_estimate_still_points_back(problem, kind, settings):
    seed, sample, _, scorer = problem[0]
    estimator = kind(settings, seed, sample, Stepper(Inflating()), scorer)
    phi, task = {"log_factor": np.array(0.5, np.float32)}, sample(0)
    for index in range(5):
        estimate, _ = estimator.estimate(phi, index, {})
        assert estimate.objective == pytest.approx(np.log(scorer.first_loss(task, task.goal)))
        assert estimate.gradients["log_factor"] > 0
