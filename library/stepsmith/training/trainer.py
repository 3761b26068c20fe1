"""One outer step: sample tasks, estimate φ's gradient, and apply the outer optimizer."""

import logging
import zlib
from typing import NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.executor import Executor
from stepsmith.core.phi import CONSTANT, START, first_phi, trainable, without
from stepsmith.core.rule import Signal
from stepsmith.core.runtime import compiled_step, tf, xp
from stepsmith.formats.checkpoint import TrainingState
from stepsmith.formats.weights import Weights
from stepsmith.rules import classic_rule, rule_for
from stepsmith.rules.base import schedule_factor
from stepsmith.spec import JobSpec
from stepsmith.spec.methods import has_same_phi
from stepsmith.training.estimator import Estimate
from stepsmith.training.study import Study

log = logging.getLogger(__name__)

_RUNNING_RATE = 0.03


class Step(NamedTuple):
    state: TrainingState
    points: dict[str, float]
    """They describe the φ that went in."""
    largest_weight: float
    """Of the φ that came out."""


class Trainer:
    def __init__(
        self, spec: JobSpec, study: Study, executor: Executor, earlier: Weights | None = None
    ) -> None:
        self._spec, self._executor, self._earlier = spec, executor, earlier
        self._study, self._family = study, study.family
        self._estimates = 1 if study.estimates_whole_batches else spec.outer.meta_batch
        # Under the same seed, a job that extends another must not draw its tasks again.
        self._first_task = 1 + (zlib.crc32(earlier.to_bytes()) if earlier else 0)
        outer = spec.outer
        self._outer_rule = classic_rule(outer.optimizer, outer.learning_rate, outer.settings)
        self._apply = compiled_step(self._apply_estimate)

    def untrained_phi(self) -> NamedArrays:
        phi = first_phi(rule_for(self._spec.method), self._spec.seed, self._family)
        return {name: tf.constant(value) for name, value in phi.items()}

    def initial_state(self) -> TrainingState:
        phi = self.untrained_phi()
        if earlier := self._earlier:
            keeps_rule = has_same_phi(self._spec.method, earlier.header.method)
            if not keeps_rule:
                log.warning("The method differs from that of init_from: only its start is kept")
            learned = without(CONSTANT, earlier.phi)
            phi |= {k: v for k, v in learned.items() if keeps_rule or k.startswith(START)}
        phi = {name: tf.constant(phi[name], tf.float32) for name in sorted(phi)}
        outer_state = self._outer_rule.initial_state(xp, list(trainable(phi).values()))
        return TrainingState(0, phi, outer_state)

    def step(self, state: TrainingState) -> Step:
        step = state.step + 1
        first = self._first_task + state.step * self._spec.outer.meta_batch
        memories = state.memories or ({},) * self._estimates
        items = [{"index": first + place, "memory": each} for place, each in enumerate(memories)]
        estimates, memories = zip(
            *self._study.estimates(self._executor, state.phi, items), strict=True
        )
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
        outer, names = self._spec.outer, sorted(trainable(phi))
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
        rate, followed = tf.maximum(1 / t, _RUNNING_RATE), sorted(phi.keys() & points.keys())
        running = {name: phi[name] + rate * (points.pop(name) - phi[name]) for name in followed}
        largest_weight = tf.reduce_max([tf.reduce_max(tf.abs(value)) for value in values])
        phi = phi | running | dict(zip(names, values, strict=True))
        return phi, outer_state, points, largest_weight
