"""One run on a workload: train its model, and be judged on the loss at the end."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.runtime import tf
from stepsmith.kinds.optimizer.spec import SCORED_AT_ONCE, SCORED_EXAMPLES, Objective
from stepsmith.kinds.optimizer.workloads.base import Examples, Model

LOSS_FLOOR = 1e-8  # float32 cross-entropy reaches exactly 0, whose logarithm is no objective


class OptimizerTask(NamedTuple):
    model: Model
    batch_size: int
    goal: Objective
    initial_params: list[Array]
    training: Examples
    order: Array
    """A permutation of the training examples, padded as they are."""
    held_out: Examples
    horizon: Array
    tells_length: Array
    scored_examples: int = SCORED_EXAMPLES

    @classmethod
    def drawn(
        cls,
        rng: np.random.Generator,
        model: Model,
        batch_size: int,
        training: Examples,
        horizon: int,
    ) -> "OptimizerTask":
        """A run that holds nothing out, with a start and an order of its own."""
        return cls(
            model,
            batch_size,
            "training_loss",
            [tf.constant(value) for value in model.initial_params(rng)],
            training,
            tf.constant(np.resize(rng.permutation(int(training.filled)), training.size)),
            held_out=training,
            horizon=np.array(horizon, np.int32),
            tells_length=np.array(True),
        )

    def start(self, phi: NamedArrays) -> tuple[list[Array], None]:
        return self.initial_params, None

    def prepared(self, arrays: None) -> "OptimizerTask":
        return self

    def with_horizon(self, steps: int) -> "OptimizerTask":
        return self._replace(horizon=np.array(steps, np.int32))

    def readings(self, params: Sequence[Array]) -> NamedArrays:
        return {}

    def loss(self, params: Sequence[Array], step: Array) -> Array:
        # The order twice, turned by the epoch in between: a new shuffle for each epoch, from an
        # array whose shape does not depend on the horizon.
        count = tf.cast(self.training.filled, tf.int64)
        places = tf.cast(step, tf.int64) * self.batch_size + np.arange(self.batch_size)
        turned = (tf.gather(self.order, places % count) + places // count) % count
        return self.model.loss(params, self.training.at(tf.gather(self.order, turned)), step)

    def final_loss(self, params: Sequence[Array], which: Objective) -> Array:
        is_held_out = which == "held_out_loss"
        pairs = self.held_out if is_held_out else self.training
        model = self.model.for_inference(params, self.training) if is_held_out else self.model
        count = min(pairs.size, self.scored_examples)
        chunks = math.ceil(count / SCORED_AT_ONCE)
        rows = np.arange(count // chunks * chunks).reshape(chunks, -1)
        losses = tf.map_fn(
            lambda each: model.loss(params, pairs.at(each), each[0], is_held_out),
            tf.constant(rows),
            fn_output_signature=params[0].dtype,
            parallel_iterations=1,
        )
        real_rows = tf.reduce_sum(tf.cast(tf.less(rows, pairs.filled), losses.dtype), 1)
        return tf.reduce_sum(losses * real_rows) / tf.reduce_sum(real_rows)

    def objective(self, params: Sequence[Array]) -> tuple[Array, NamedArrays]:
        """The logarithm gives every task a like weight, and makes late progress count."""
        return tf.math.log(tf.maximum(self.final_loss(params, self.goal), LOSS_FLOOR)), {}
