"""One outer step: sample tasks, estimate φ's gradient, and apply the outer optimizer."""

import logging
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stepsmith.arrays import Array, NamedArrays
from stepsmith.estimators import estimator_for
from stepsmith.estimators.base import Estimate
from stepsmith.optimizer_runs import Scorer, Stepper
from stepsmith.parallel import on_all_cores
from stepsmith.randomness import generator
from stepsmith.rules import classic_rule, rule_for
from stepsmith.rules.base import Signal, schedule_factor
from stepsmith.runtime import compiled, tf, xp
from stepsmith.spec import JobSpec
from stepsmith.spec.methods import has_same_phi
from stepsmith.tasks.adaptation import START
from stepsmith.tasks.base import TaskFamily
from stepsmith.training.state import TrainingState
from stepsmith.weights import Weights

log = logging.getLogger(__name__)


class Step(NamedTuple):
    state: TrainingState
    points: dict[str, float]
    """They describe the φ that went in."""
    largest_weight: float
    """Of the φ that came out."""


class Trainer:
    def __init__(
        self,
        spec: JobSpec,
        family: TaskFamily,
        device: str = "/CPU:0",
        earlier: Weights | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._spec, self._family, self._device, self._earlier = spec, family, device, earlier
        # Under the same seed, a job that extends another must not draw its tasks again.
        self._first_task = 1 + (zlib.crc32(earlier.to_bytes()) if earlier else 0)
        self._on_progress, outer = on_progress, spec.outer
        # Validation shares these, and with them what they have compiled.
        self.stepper, self.scorer = Stepper(rule_for(spec.method)), Scorer()
        self._estimator = estimator_for(spec, family, self.stepper, self.scorer, device)
        self._outer_rule = classic_rule(outer.optimizer, outer.learning_rate, outer.settings)
        self._apply = compiled(self._apply_estimate)

    def untrained_phi(self) -> NamedArrays:
        rng = generator(self._spec.seed, "phi")
        phi = self._family.random_start(rng)
        phi |= self.stepper.rule.initial_phi(rng, self._family.shapes)
        return {name: tf.constant(phi[name], tf.float32) for name in sorted(phi)}

    def initial_state(self) -> TrainingState:
        phi = self.untrained_phi()
        if earlier := self._earlier:
            keeps_rule = has_same_phi(self._spec.method, earlier.metadata.spec.method)
            if not keeps_rule:
                log.warning("The method differs from that of init_from: only its start is kept")
            phi |= {k: v for k, v in earlier.phi.items() if keeps_rule or k.startswith(START)}
        phi = {name: tf.constant(phi[name], tf.float32) for name in sorted(phi)}
        return TrainingState(0, phi, self._outer_rule.initial_state(xp, list(phi.values())))

    def step(self, state: TrainingState) -> Step:
        step = state.step + 1
        size = self._spec.outer.meta_batch
        first = self._first_task + state.step * size

        def at(place: int) -> tuple[Estimate, NamedArrays]:
            self._on_progress()
            memory = state.memories[place] if state.memories else {}
            return self._estimator.estimate(state.phi, first + place, memory)

        estimates, memories = zip(*on_all_cores(at, range(size), self._device), strict=True)
        phi, outer_state, points, largest_weight = self._apply(
            state.phi, state.outer_state, list(estimates), np.float32(step)
        )
        after = state._replace(step=step, phi=phi, outer_state=outer_state, memories=memories)
        return Step(
            after, {name: float(value) for name, value in points.items()}, float(largest_weight)
        )

    def _apply_estimate(
        self, phi: NamedArrays, outer_state: NamedArrays, estimates: list[Estimate], t: Array
    ) -> tuple[NamedArrays, NamedArrays, NamedArrays, Array]:
        outer, names = self._spec.outer, sorted(phi)
        estimate = tf.nest.map_structure(lambda *each: tf.add_n(each) / len(each), *estimates)
        gradients = [estimate.gradients[name] for name in names]
        norm = tf.linalg.global_norm(gradients)
        if outer.clip_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, outer.clip_norm, norm)
        scale = schedule_factor(xp, outer.schedule, t, outer.steps)
        values, outer_state = self._outer_rule.update(
            xp, {}, outer_state, [phi[name] for name in names], Signal(gradients, t, scale=scale)
        )
        loss = tf.exp(estimate.objective) if self._family.objective_is_log else estimate.objective
        points = {"loss": loss, "gradient_norm": norm, **estimate.reported}
        largest_weight = tf.reduce_max([tf.reduce_max(tf.abs(value)) for value in values])
        return dict(zip(names, values, strict=True)), outer_state, points, largest_weight
