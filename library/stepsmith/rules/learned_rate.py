"""A classic rule whose rate is φ: a job's own method, and every baseline."""

from collections.abc import Sequence

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.core.rule import Rule, Signal
from stepsmith.rules.base import ClassicRule, schedule_factor
from stepsmith.spec.base import Schedule


def phi_for_rate_factor(factor: float) -> NamedArrays:
    return {"log_rate_factor": np.log([factor]).astype(np.float32)}


class LearnedRate(Rule):
    """The rate is the classic rule's own, times exp(φ), times the schedule."""

    def __init__(self, classic: ClassicRule, schedule: Schedule) -> None:
        self._classic = classic
        self._schedule = schedule
        self.needs_total_steps = schedule != "constant"

    def initial_phi(self, rng: np.random.Generator, shapes: Sequence[Shape]) -> NamedArrays:
        return phi_for_rate_factor(1.0)

    def state_shapes(self, shapes: Sequence[Shape]) -> dict[str, Shape]:
        return self._classic.state_shapes(shapes)

    def update(
        self,
        xp: Namespace,
        phi: NamedArrays,
        state: NamedArrays,
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], NamedArrays]:
        factor = xp.exp(phi["log_rate_factor"][0])
        factor *= schedule_factor(xp, self._schedule, signal.step, signal.total_steps)
        scale = factor * signal.scale
        return self._classic.update(xp, {}, state, params, signal._replace(scale=scale))
