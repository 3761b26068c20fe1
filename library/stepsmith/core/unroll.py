"""The only inner loop: training, validation, baselines and `adapt` all run it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.rule import Rule, Signal
from stepsmith.core.runtime import tf, xp
from stepsmith.core.task import Task
from stepsmith.core.vectorising import over_tasks

T = TypeVar("T", bound=Task)
R = TypeVar("R")


class Carry(NamedTuple):
    """Where a run on one task stands."""

    params: list[Array]
    state: NamedArrays
    steps_taken: Array


@dataclass(frozen=True)
class Unroll:
    rule: Rule
    total_steps: int | Array
    """The length of the run, by which the rule knows its progress."""
    second_order: bool = False
    take_readings: bool = False
    """Whether the curves hold the step size and the readings of the rule and the task."""
    tells_length: bool | Array = True
    """If not, a rule that can do without the length reads 0 in its place."""
    is_vectorised: bool = False
    """Whether a task, θ, the state and the curves all have many tasks on their first axis."""

    def vectorised(self) -> "Unroll":
        return replace(self, is_vectorised=True)

    def each(self, function: Callable[..., R], *arguments: Any) -> R:
        """`function` is written for one task."""
        return over_tasks(function, *arguments) if self.is_vectorised else function(*arguments)

    def start(self, phi: NamedArrays, task: T) -> tuple[T, Carry]:
        params, arrays = self.each(lambda one: one.start(phi), task)
        return task.prepared(arrays), self.first_carry(params)

    def first_carry(self, params: list[Array]) -> Carry:
        state = self.each(partial(self.rule.initial_state, xp), params)
        return Carry(params, state, tf.constant(0))

    def advance(
        self, phi: NamedArrays, task: Task, carry: Carry, steps: int | Array
    ) -> tuple[Carry, NamedArrays]:
        """Take `steps` steps, and return curves of shape [steps]; `loss` is that before each step.

        A Python integer lays the steps out in the graph, which is fastest to differentiate. A
        tensor makes a loop, which is quick to compile and serves any length.
        """
        if isinstance(steps, int) and not steps:
            return carry, {"loss": tf.zeros(0)}
        if isinstance(steps, int):
            points = []
            for _ in range(steps):
                carry, point = self._step(phi, task, carry)
                points.append(point)
            return carry, {name: tf.stack([x[name] for x in points], -1) for name in points[0]}

        def body(
            index: Array, carry: Carry, curves: NamedArrays
        ) -> tuple[Array, Carry, NamedArrays]:
            carry, point = self._step(phi, task, carry)
            return (
                index + 1,
                carry,
                {name: curves[name].write(index, point[name]) for name in curves},
            )

        dtype, shape = carry.params[0].dtype, carry.params[0].shape[: int(self.is_vectorised)]
        empty = {
            name: tf.TensorArray(dtype, steps, element_shape=shape)
            for name in self._curve_names(task, carry)
        }
        _, carry, curves = tf.while_loop(lambda index, *_: index < steps, body, (0, carry, empty))
        return carry, {name: tf.transpose(curve.stack()) for name, curve in curves.items()}

    def advance_in_bins(
        self, phi: NamedArrays, task: Task, carry: Carry, steps: Array, bins: int
    ) -> tuple[Carry, NamedArrays]:
        """As `advance`, with the curves averaged over equal stretches of the run, NaN if empty.

        Their size is then fixed, which XLA needs, and one compiled loop serves every horizon.
        """
        names = self._curve_names(task, carry)
        dtype, end = carry.params[0].dtype, carry.steps_taken + steps

        def body(carry: Carry, sums: Array) -> tuple[Carry, Array]:
            place = carry.steps_taken * bins // self.total_steps
            carry, point = self._step(phi, task, carry)
            row = tf.stack([tf.ones((), dtype), *(point[name] for name in names)])
            return carry, tf.tensor_scatter_nd_add(sums, [[place]], [row])

        carry, sums = tf.while_loop(
            lambda carry, _: carry.steps_taken < end,
            body,
            (carry, tf.zeros((bins, 1 + len(names)), dtype)),
        )
        counts, *columns = tf.unstack(sums, axis=1)
        return carry, {name: column / counts for name, column in zip(names, columns, strict=True)}

    def advance_quietly(self, phi: NamedArrays, task: Task, carry: Carry, steps: Array) -> Carry:
        """As `advance`, without curves. This loop is the quickest to compile and to run."""
        end = carry.steps_taken + steps
        (carry,) = tf.while_loop(
            lambda carry: carry.steps_taken < end,
            lambda carry: (self._step(phi, task, carry)[0],),
            (carry,),
        )
        return carry

    def _step(self, phi: NamedArrays, tasks: Task, carry: Carry) -> tuple[Carry, NamedArrays]:
        def step(task: Task, params: list[Array], state: NamedArrays) -> Any:
            after, point = self._step_of_one(phi, task, Carry(params, state, carry.steps_taken))
            return after.params, after.state, point

        params, state, point = self.each(step, tasks, carry.params, carry.state)
        return Carry(params, state, carry.steps_taken + 1), point

    def _step_of_one(self, phi: NamedArrays, task: Task, carry: Carry) -> tuple[Carry, NamedArrays]:
        with tf.GradientTape() as tape:
            tape.watch(carry.params)
            loss = task.loss(carry.params, carry.steps_taken)
        seen_loss, gradients = loss, tape.gradient(loss, carry.params)
        # An embedding's gradient is sparse, and a weight that a user's model never uses has none.
        gradients = [
            tf.zeros_like(theta) if g is None else tf.convert_to_tensor(g)
            for g, theta in zip(gradients, carry.params, strict=True)
        ]
        if not self.second_order:
            seen_loss, gradients = tf.nest.map_structure(tf.stop_gradient, (loss, gradients))
        t = tf.cast(carry.steps_taken + 1, loss.dtype)
        length = tf.cast(self.total_steps, t.dtype)
        if not self.rule.needs_total_steps:
            length *= tf.cast(self.tells_length, t.dtype)
        signal = Signal(gradients, t, length, seen_loss)
        params, state = self.rule.update(xp, phi, carry.state, carry.params, signal)
        after = Carry(params, state, carry.steps_taken + 1)
        return after, {"loss": loss, **self._readings(task, after, carry.params)}

    def _curve_names(self, task: Task, carry: Carry) -> list[str]:
        def readings(task: Task, params: list[Array], state: NamedArrays) -> NamedArrays:
            return self._readings(task, Carry(params, state, carry.steps_taken), params)

        return ["loss", *self.each(readings, task, carry.params, carry.state)]

    def _readings(self, task: Task, after: Carry, before: Sequence[Array]) -> NamedArrays:
        if not self.take_readings:
            return {}
        moves = [new - old for new, old in zip(after.params, before, strict=True)]
        coordinates = sum(math.prod(move.shape) for move in moves)
        # Not by `global_norm`, which TensorFlow can vectorise only as a loop over the tasks.
        step_size = tf.sqrt(sum(tf.reduce_sum(tf.square(move)) for move in moves) / coordinates)
        return {
            "step_size": step_size,
            **self.rule.readings(xp, after.state, after.params),
            **task.readings(after.params),
        }
