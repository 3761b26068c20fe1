"""Runs of one rule on optimizer tasks, with no meta-gradient: for evolution and for evaluation."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.rule import Rule
from stepsmith.core.runtime import compiled, has_room_for_xla
from stepsmith.core.unroll import Carry, Unroll
from stepsmith.errors import FamilyError
from stepsmith.kinds.optimizer.spec import Objective
from stepsmith.kinds.optimizer.workloads.task import LOSS_FLOOR, OptimizerTask

CURVE_POINTS = 50


class Finish(NamedTuple):
    params: list[Array]
    curves: NamedArrays
    seconds: float


class _ForEachWorkload:
    """A function of a task, compiled with XLA where the model suits it and there is room."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: dict[object, Callable[..., Any]] = {}

    def __call__(self, task: OptimizerTask, *arguments: object) -> Any:
        key = task.model, task.batch_size, task.training.size, task.held_out.size
        if key not in self._compiled:
            xla = task.model.suits_xla and has_room_for_xla()
            # A function object of its own, or TensorFlow warns of tracing too often.
            self._compiled.setdefault(key, compiled(partial(self._function), xla=xla))
        return self._compiled[key](task, *arguments)


class Scorer:
    """Final losses. One scorer serves all rules, so that it compiles once for a workload."""

    def __init__(self) -> None:
        self._loss = _ForEachWorkload(OptimizerTask.final_loss)

    def loss(self, task: OptimizerTask, params: list[Array], which: Objective) -> float:
        return float(self._loss(task, params, which))

    def first_loss(self, task: OptimizerTask, which: Objective) -> float:
        loss = self.loss(task, task.initial_params, which)
        if not 0 <= loss < math.inf:
            raise FamilyError(f"a loss should be finite and positive, but one starts at {loss}")
        return max(loss, LOSS_FLOOR)

    def log_goal(self, task: OptimizerTask, params: list[Array], ceiling: float) -> float:
        """The task's objective, but never above that of `ceiling`, where NaN ends too."""
        loss = self.loss(task, params, task.goal)
        return math.log(max(loss, LOSS_FLOOR) if loss <= ceiling else ceiling)


class Stepper:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._whole = _ForEachWorkload(self._whole_run)
        self._quiet = _ForEachWorkload(self._quiet_run)
        self._part = _ForEachWorkload(self._stretch)

    def run(self, phi: NamedArrays, task: OptimizerTask) -> Finish:
        began = time.perf_counter()
        params, curves = self._whole(task, phi)
        curves = {name: np.asarray(curve) for name, curve in curves.items()}  # waits for a GPU
        return Finish(params, curves, time.perf_counter() - began)

    def final_params(self, phi: NamedArrays, task: OptimizerTask) -> list[Array]:
        """Without the curves of `run`, which training and validation do not need."""
        params: list[Array] = self._quiet(task, phi)
        return params

    def first_carry(self, task: OptimizerTask) -> Carry:
        return self._unroll(task).first_carry(task.initial_params)

    def advance(self, phi: NamedArrays, task: OptimizerTask, carry: Carry, steps: int) -> Carry:
        end: Carry = self._part(task, phi, carry, np.array(steps, np.int32))
        return end

    def _unroll(self, task: OptimizerTask, take_readings: bool = False) -> Unroll:
        return Unroll(
            self.rule, task.horizon, take_readings=take_readings, tells_length=task.tells_length
        )

    def _whole_run(self, task: OptimizerTask, phi: NamedArrays) -> tuple[list[Array], NamedArrays]:
        unroll, start = self._unroll(task, take_readings=True), self.first_carry(task)
        end, curves = unroll.advance_in_bins(phi, task, start, task.horizon, CURVE_POINTS)
        return end.params, curves

    def _quiet_run(self, task: OptimizerTask, phi: NamedArrays) -> list[Array]:
        return self._stretch(task, phi, self.first_carry(task), task.horizon).params

    def _stretch(self, task: OptimizerTask, phi: NamedArrays, carry: Carry, steps: Array) -> Carry:
        return self._unroll(task).advance_quietly(phi, task, carry, steps)
