"""Optimizer tasks: train a fresh classifier, and be judged on how low its loss gets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepsmith.arrays import Array, NamedArrays
from stepsmith.data.dataset import Dataset
from stepsmith.data.facts import PARTS, Part
from stepsmith.data.preprocessing import network_inputs
from stepsmith.networks import network_for
from stepsmith.networks.base import Network
from stepsmith.randomness import generator
from stepsmith.runtime import tf
from stepsmith.spec import JobSpec
from stepsmith.tasks.base import Examples, Metric, accuracy, cross_entropy, draw_batches

_LOSS_FLOOR = 1e-6  # float32 cross-entropy reaches exactly 0, whose logarithm is no objective


class OptimizerTask(NamedTuple):
    network: Network
    initial_params: list[Array]
    training: Examples
    batches: Array | None
    held_out: Examples

    def start(self, phi: NamedArrays) -> tuple[list[Array], None]:
        return self.initial_params, None

    def prepared(self, arrays: None) -> "OptimizerTask":
        return self

    def readings(self, params: Sequence[Array]) -> NamedArrays:
        return {}

    def loss(self, params: Sequence[Array], step: Array) -> Array:
        return self._loss_on(params, self.training.batch(self.batches, step))

    def objective(
        self, params: Sequence[Array], losses: Array, step: Array
    ) -> tuple[Array, NamedArrays]:
        """The mean log loss after each step: the logarithm makes late progress count too."""
        after_each_step = tf.concat([losses[1:], [self.loss(params, step)]], 0)
        return tf.reduce_mean(tf.math.log(after_each_step + _LOSS_FLOOR)), {}

    def score(self, params: Sequence[Array]) -> NamedArrays:
        """A run that ends above its starting loss has diverged, and scores that starting loss.

        One run at 1e30 would otherwise widen the interval until a bad φ looked `unclear`.
        """
        at_start = self._loss_on(self.initial_params, self.training)
        at_end = self._loss_on(params, self.training)
        diverged = ~(at_end <= at_start)
        context = self.network.context(params, self.training.images)
        logits = self.network.logits(params, self.held_out.images, context)
        return {
            "loss": tf.where(diverged, at_start, at_end),
            "held_out_loss": cross_entropy(logits, self.held_out.labels),
            "accuracy": accuracy(logits, self.held_out.labels),
            "diverged": diverged,
        }

    def _loss_on(self, params: Sequence[Array], examples: Examples) -> Array:
        return cross_entropy(self.network.logits(params, examples.images), examples.labels)


class OptimizerFamily:
    """Every task fits the training examples, from a start and batches of its own.

    Only test tasks see the test examples, as their held-out set.
    """

    metric = Metric("final_training_loss", "loss", higher_is_better=False)
    learns_start = False
    objective_is_log = True

    def __init__(self, spec: JobSpec, datasets: Sequence[Dataset]) -> None:
        self._spec = spec
        self.datasets: Sequence[Dataset] = [dataset.by_example() for dataset in datasets]
        self._networks = [
            network_for(spec.model, dataset.preprocessing.shape, len(dataset.parts["train"]))
            for dataset in self.datasets
        ]
        self._examples = [
            {part: _all_examples(dataset, part) for part in PARTS} for dataset in self.datasets
        ]
        self.shapes: Sequence[tuple[int, ...]] = list(self._networks[0].shapes.values())

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        return {}

    def untaught(self) -> "OptimizerFamily":
        return self

    def sample(self, part: Part, index: int) -> OptimizerTask:
        spec, turn = self._spec, index % len(self.datasets)
        network, examples = self._networks[turn], self._examples[turn]
        rng = generator(spec.seed, part, index)
        start = network.random_start(rng)
        params = [
            tf.constant(start[name]) if name in start else tf.zeros(shape)
            for name, shape in network.shapes.items()
        ]
        training = examples["train"]
        # One batch more than steps: the objective looks at the last parameters too.
        steps = spec.method.inner_steps + 1
        batches = draw_batches(rng, len(training.labels), spec.method.batch_size, steps)
        held_out = examples["test" if part == "test" else "validation"]
        return OptimizerTask(network, params, training, batches, held_out)


def _all_examples(dataset: Dataset, part: Part) -> Examples:
    classes = [each.images for each in dataset.parts[part]]
    labels = np.arange(len(classes), dtype=np.int32).repeat([len(images) for images in classes])
    images = network_inputs(np.concatenate(classes), dataset.preprocessing.invert)
    return Examples(tf.constant(images), tf.constant(labels))
