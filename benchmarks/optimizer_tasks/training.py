"""Train a task's Keras model with a Keras optimizer, in a plain loop of compiled steps."""

import random
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from stepsmith.adaptation.task import draw_batches

from .parts import Examples, Task, keras, tf

_SCORED_EXAMPLES = 8192
_building = threading.Lock()


class Run(NamedTuple):
    training_loss: float
    """At the end, on a fixed sample of the training examples."""
    held_out_loss: float
    diverged: bool
    """The loss ended above where it began. It then counts as that."""
    seconds: float


class Subject:
    """A task's data and model, shared by the optimizers that take turns on it."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.training, self.held_out = task.data()
        self.model = self._built(0)
        self._start = cache(lambda seed: self._built(seed).get_weights())
        self._first_losses: dict[int, float] = {}
        self._loss = tf.function(lambda x, y: task.loss(y, self.model(x)), autograph=False)

    def restart(self, seed: int) -> float:
        """Returns the training loss there."""
        self.model.set_weights(self._start(seed))
        if seed not in self._first_losses:
            self._first_losses[seed] = self.loss_on(self.training)
        return self._first_losses[seed]

    def loss_on(self, examples: Examples) -> float:
        sample = np.random.default_rng(0).permutation(len(examples[0]))[:_SCORED_EXAMPLES]
        chunks = sample[: len(sample) // 8 * 8].reshape(8, -1)
        return float(np.mean([self._loss(*(each[rows] for each in examples)) for rows in chunks]))

    def _built(self, seed: int) -> keras.Model:
        with _building:
            random.seed(seed)  # where Keras's initializers take their seeds from
            return self.task.model()


class Contender:
    """Compiled once, then reset for each run. `prepare` sets a run's length and rate."""

    def __init__(
        self,
        subject: Subject,
        optimizer: keras.optimizers.Optimizer,
        prepare: Callable[[int, float], None],
    ) -> None:
        self._subject, self.optimizer, self._prepare = subject, optimizer, prepare
        model, loss = subject.model, subject.task.loss
        optimizer.build(model.trainable_variables)
        self._fresh = [variable.numpy() for variable in optimizer.variables]
        x, y = map(tf.constant, subject.training)

        @tf.function(autograph=False)
        def step(rows) -> None:
            with tf.GradientTape() as tape:
                value = loss(tf.gather(y, rows), model(tf.gather(x, rows), training=True))
            optimizer.apply(tape.gradient(value, model.trainable_variables))

        began = time.perf_counter()
        self._step = step.get_concrete_function(tf.TensorSpec([subject.task.batch_size], tf.int32))
        self._step(tf.range(subject.task.batch_size))
        self.compile_seconds = time.perf_counter() - began

    def run(self, seed: int, rate: float = 1.0, steps: int | None = None) -> Run:
        """A seed decides the start and the batches, the same for every optimizer."""
        subject, steps = self._subject, steps or self._subject.task.steps
        at_start = subject.restart(seed)
        self.optimizer.set_weights(self._fresh)
        self._prepare(steps, rate)
        rng, examples = np.random.default_rng(seed), len(subject.training[0])
        batches = list(
            map(tf.constant, draw_batches(rng, examples, subject.task.batch_size, steps))
        )
        began = time.perf_counter()
        for rows in batches:
            self._step(rows)
        seconds = time.perf_counter() - began
        at_end, held_out = subject.loss_on(subject.training), subject.loss_on(subject.held_out)
        diverged = not at_end <= at_start
        return Run(at_start if diverged else at_end, held_out, diverged, seconds)
