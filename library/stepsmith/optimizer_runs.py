"""Runs of one rule on optimizer tasks, with no meta-gradient: for evolution and for evaluation."""

import math
import time
from typing import NamedTuple

import numpy as np

from stepsmith.arrays import Array, NamedArrays
from stepsmith.errors import FamilyError
from stepsmith.rules.base import Rule
from stepsmith.runtime import compiled
from stepsmith.spec.workloads import Objective
from stepsmith.tasks.optimizer import LOSS_FLOOR, OptimizerTask
from stepsmith.unroll import Carry, Unroll

CURVE_POINTS = 50


class Finish(NamedTuple):
    params: list[Array]
    curves: NamedArrays
    seconds: float


class Scorer:
    """Final losses. One scorer serves all rules, so that it compiles once for a workload."""

    def __init__(self) -> None:
        self._loss = {xla: compiled(OptimizerTask.final_loss, xla=xla) for xla in (False, True)}

    def loss(self, task: OptimizerTask, params: list[Array], which: Objective) -> float:
        return float(self._loss[task.model.suits_xla](task, params, which))

    def first_loss(self, task: OptimizerTask, which: Objective) -> float:
        loss = self.loss(task, task.initial_params, which)
        if not 0 <= loss < math.inf:
            raise FamilyError(f"a loss should be finite and positive, but one starts at {loss}")
        return max(loss, LOSS_FLOOR)

    def log_goal(self, task: OptimizerTask, params: list[Array], first_loss: float) -> float:
        """The task's objective, but never above its start: a blow-up is no worse than that."""
        loss = self.loss(task, params, task.goal)
        return math.log(max(loss, LOSS_FLOOR) if loss <= first_loss else first_loss)


class Stepper:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._whole = {xla: compiled(self._whole_run, xla=xla) for xla in (False, True)}
        self._part = {xla: compiled(self._stretch, xla=xla) for xla in (False, True)}

    def run(self, phi: NamedArrays, task: OptimizerTask) -> Finish:
        began = time.perf_counter()
        params, curves = self._whole[task.model.suits_xla](phi, task)
        curves = {name: np.asarray(curve) for name, curve in curves.items()}  # waits for a GPU
        return Finish(params, curves, time.perf_counter() - began)

    def first_carry(self, task: OptimizerTask) -> Carry:
        return Unroll(self.rule, task.horizon).first_carry(task.initial_params)

    def advance(self, phi: NamedArrays, task: OptimizerTask, carry: Carry, steps: int) -> Carry:
        return self._part[task.model.suits_xla](phi, task, carry, np.array(steps, np.int32))

    def _whole_run(self, phi: NamedArrays, task: OptimizerTask) -> tuple[list[Array], NamedArrays]:
        unroll = Unroll(self.rule, task.horizon, take_readings=True)
        start = self.first_carry(task)
        end, curves = unroll.advance_in_bins(phi, task, start, task.horizon, CURVE_POINTS)
        return end.params, curves

    def _stretch(self, phi: NamedArrays, task: OptimizerTask, carry: Carry, steps: Array) -> Carry:
        return Unroll(self.rule, task.horizon).advance_in_bins(phi, task, carry, steps, 1)[0]
