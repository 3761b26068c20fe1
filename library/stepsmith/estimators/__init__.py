"""Estimators turn runs of a rule into a gradient for its φ."""

from functools import partial

from stepsmith.estimators.backprop import Backprop, TruncatedBackprop
from stepsmith.estimators.base import Estimator
from stepsmith.estimators.evolution import Evolution
from stepsmith.estimators.persistent import PersistentEvolution
from stepsmith.optimizer_runs import Scorer, Stepper
from stepsmith.spec import JobSpec
from stepsmith.spec.estimators import BackpropSpec, EvolutionSpec
from stepsmith.tasks.base import TaskFamily
from stepsmith.tasks.optimizer import OptimizerFamily
from stepsmith.unroll import Unroll


def estimator_for(
    spec: JobSpec, family: TaskFamily, stepper: Stepper, scorer: Scorer, device: str
) -> Estimator:
    method, settings = spec.method, spec.estimator
    unroll = Unroll(stepper.rule, method.inner_steps, method.second_order)
    if not isinstance(family, OptimizerFamily):
        return Backprop(unroll, partial(family.sample, "train"), device)
    sample = partial(family.sample, "train")
    if isinstance(settings, BackpropSpec):
        window = min(settings.truncation or method.inner_steps, method.inner_steps)
        return TruncatedBackprop(unroll, window, sample, device)
    if isinstance(settings, EvolutionSpec):
        return Evolution(settings, spec.seed, sample, stepper, scorer)
    return PersistentEvolution(settings, spec.seed, sample, stepper, scorer)
