"""A task that adapts φ's own start to a support set, and is judged on queries."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stepsmith.adaptation.networks.base import HEAD, Network
from stepsmith.core.arrays import Array, NamedArrays, Shape
from stepsmith.core.losses import are_right, cross_entropy, mean
from stepsmith.core.parts import Part
from stepsmith.core.phi import START, start_of
from stepsmith.core.randomness import generator
from stepsmith.core.runtime import tf
from stepsmith.core.task import TaskFamily
from stepsmith.formats.weights import Header
from stepsmith.spec import JobSpec

BASELINE_STEP_FACTOR = 10
"""A baseline may take this many times φ's steps."""


class Examples(NamedTuple):
    images: Array
    labels: Array
    weights: Array | None = None
    """Each example's share of the loss, with 0 for padding. By default all are alike."""

    def batch(self, batches: Array | None, step: Array) -> "Examples":
        if batches is None:
            return self
        return Examples(*(tf.gather(x, batches[step]) for x in (self.images, self.labels)))


def draw_batches(
    rng: np.random.Generator, examples: int, batch_size: int | None, steps: int
) -> NDArray[Any] | None:
    """[steps, batch size] indices, through one shuffle after another; None for full batches."""
    if batch_size is None or batch_size >= examples:
        return None
    shuffles = [rng.permutation(examples) for _ in range(steps * batch_size // examples + 1)]
    return (
        np.concatenate(shuffles)[: steps * batch_size].reshape(steps, batch_size).astype(np.int32)
    )


class AdaptationTask(NamedTuple):
    """Integer labels are classes; floats are the targets of a regression."""

    network: Network
    support: Examples
    batches: Array | None
    queries: Examples
    fixed: NamedArrays

    def start(self, phi: NamedArrays) -> tuple[list[Array], tuple[Array, Array, NamedArrays]]:
        start = start_of(phi)
        params, support, fixed = self.network.begin(start, self.support.images, self.support.labels)
        queries = self.network.through_frozen(start, self.queries.images, fixed)
        return params, (support, queries, fixed)

    def prepared(self, arrays: tuple[Array, Array, NamedArrays]) -> "AdaptationTask":
        support, queries, fixed = arrays
        return self._replace(
            support=self.support._replace(images=support),
            queries=self.queries._replace(images=queries),
            fixed=fixed,
        )

    def context(self, params: Sequence[Array]) -> NamedArrays:
        return self.network.context(params, self.support.images, self.fixed)

    def loss(self, params: Sequence[Array], step: Array) -> Array:
        batch = self.support.batch(self.batches, step)
        # A batch has its own statistics, but z describes the whole support set.
        context = self.context(params) if self.network.norm == "conditional_layer" else self.fixed
        outputs = self.network.logits(params, batch.images, context, own_statistics=True)
        return self._loss(outputs, batch)

    def objective(self, params: Sequence[Array]) -> tuple[Array, NamedArrays]:
        scores = self.score(params)
        reported = {START + name: x for name, x in self.network.statistics(self.fixed).items()}
        reported |= {} if self._is_regression else {"accuracy": scores["accuracy"]}
        return scores["loss"], reported

    def outputs(self, params: Sequence[Array]) -> Array:
        return self.network.logits(params, self.queries.images, self.context(params))

    def score(self, params: Sequence[Array]) -> NamedArrays:
        return self.scores_of(self.outputs(params))

    def scores_of(self, outputs: Array) -> NamedArrays:
        loss = self._loss(outputs, self.queries)
        scores = {"loss": loss, "diverged": ~tf.math.is_finite(loss)}
        if not self._is_regression:
            right = are_right(outputs, self.queries.labels)
            scores["accuracy"] = mean(tf.cast(right, outputs.dtype), self.queries.weights)
        return scores

    def answers(self, outputs: Array) -> NamedArrays:
        """For each query of an image episode. Its rival is the wrong class that scores highest."""
        if not self.is_episode:
            return {}
        labels = self.queries.labels
        is_own = tf.one_hot(labels, outputs.shape[-1], True, False)
        return {
            "wrong": ~are_right(outputs, labels),
            "loss": -tf.gather(tf.nn.log_softmax(outputs), labels, batch_dims=1),
            "rival": tf.argmax(tf.where(is_own, -np.inf, outputs), -1, tf.int32),
        }

    def nearness(self, params: Sequence[Array]) -> Array:
        context = self.context(params)
        support, queries = (
            self.network.embedded(params, each.images, context)
            for each in (self.support, self.queries)
        )
        return nearness(self.support._replace(images=support), queries, self.network.classes)

    def readings(self, params: Sequence[Array]) -> NamedArrays:
        """Not for images, where a pass over the queries would cost more than the step."""
        return {"query_loss": self.score(params)["loss"]} if self._is_regression else {}

    @property
    def is_episode(self) -> bool:
        """Whether it classifies images."""
        return not self._is_regression and self.queries.weights is None

    @property
    def _is_regression(self) -> bool:
        return bool(tf.as_dtype(self.support.labels.dtype).is_floating)

    def _loss(self, outputs: Array, examples: Examples) -> Array:
        if not self._is_regression:
            return cross_entropy(outputs, examples.labels, examples.weights)
        errors = outputs - tf.reshape(examples.labels, [-1, outputs.shape[-1]])
        return mean(tf.reduce_mean(tf.square(errors), -1), examples.weights)


class AdaptationFamily(TaskFamily, Protocol):
    def sample(self, part: Part, index: int) -> AdaptationTask: ...

    def untaught(self) -> "AdaptationFamily":
        """The same tasks, for a fresh network: all of its layers have to learn."""


def nearness(support: Examples, queries: Array, classes: int) -> Array:
    """[queries, classes]: minus a query's mean squared distance from a class's examples."""
    members = tf.one_hot(support.labels, classes, dtype=queries.dtype)
    shares = members / tf.reduce_sum(members, 0)
    means = tf.matmul(support.images, shares, transpose_a=True)
    own, of_support = (tf.reduce_sum(x * x, 1, keepdims=True) for x in (queries, support.images))
    return 2 * queries @ means - own - tf.reduce_sum(of_support * shares, 0)


def random_start(network: Network, rng: np.random.Generator) -> NamedArrays:
    return {START + name: value for name, value in network.random_start(rng).items()}


def rule_shapes(network: Network) -> list[Shape]:
    """Unless φ holds the head, all classes share one column, so that it serves any number."""
    return [
        (*shape[:-1], 1) if name in HEAD and network.head != "random" else shape
        for name, shape in network.adapted.items()
    ]


def support_batches(spec: JobSpec | Header, examples: int, index: int = 0) -> Array | None:
    """Outside training, all support sets take the order of index 0: `adapt` repeats the test."""
    steps = BASELINE_STEP_FACTOR * spec.method.inner_steps
    return draw_batches(
        generator(spec.seed, "batches", index), examples, spec.method.batch_size, steps
    )


def untaught(spec: JobSpec, head: str) -> JobSpec:
    return spec.model_copy(
        update={
            "model": spec.network.model_copy(update={"head": head}),
            "method": spec.method.model_copy(update={"adapt": "all"}),
        }
    )
