"""Few-shot episodes: adapt to a support set, and be judged on queries of the same classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepsmith.arrays import Array, NamedArrays
from stepsmith.data.catalog import Part
from stepsmith.data.dataset import Dataset
from stepsmith.networks import network_for
from stepsmith.networks.base import HEAD, Network
from stepsmith.randomness import generator
from stepsmith.runtime import tf
from stepsmith.spec import JobSpec
from stepsmith.spec.tasks import FewShotTaskSpec
from stepsmith.tasks.base import Examples, Metric, accuracy, cross_entropy, draw_batches

BASELINE_STEP_FACTOR = 10
"""A baseline may take this many times φ's steps."""


class FewShotTask(NamedTuple):
    network: Network
    support: Examples
    batches: Array | None
    queries: Examples

    def start(self, phi: NamedArrays) -> list[Array]:
        """A head that φ does not hold starts at zero."""
        return [
            phi[f"start/{name}"]
            if name not in HEAD or f"start/{name}" in phi
            else tf.zeros(shape, self.support.images.dtype)
            for name, shape in self.network.shapes.items()
        ]

    def loss(self, params: Sequence[Array], step: Array) -> Array:
        batch = self.support.batch(self.batches, step)
        # A batch has its own statistics, but z describes the whole support set.
        is_conditioned = self.network.norm == "conditional_layer"
        context = self.network.context(params, self.support.images) if is_conditioned else None
        return cross_entropy(self.network.logits(params, batch.images, context), batch.labels)

    def objective(
        self, params: Sequence[Array], losses: Array, step: Array
    ) -> tuple[Array, NamedArrays]:
        scores = self.score(params)
        return scores["loss"], {"accuracy": scores["accuracy"]}

    def score(self, params: Sequence[Array]) -> NamedArrays:
        context = self.network.context(params, self.support.images)
        logits = self.network.logits(params, self.queries.images, context)
        loss = cross_entropy(logits, self.queries.labels)
        return {
            "loss": loss,
            "accuracy": accuracy(logits, self.queries.labels),
            "diverged": ~tf.math.is_finite(loss),
        }


def support_batches(spec: JobSpec, examples: int, index: int = 0) -> Array | None:
    """Outside training, all support sets take the order of index 0: `adapt` repeats the test."""
    steps = BASELINE_STEP_FACTOR * spec.method.inner_steps
    return draw_batches(
        generator(spec.seed, "batches", index), examples, spec.method.batch_size, steps
    )


class Episode(NamedTuple):
    """Images as a viewer shows them, labelled from 0."""

    support: Examples
    queries: Examples


class FewShotFamily:
    metric = Metric("accuracy", "accuracy", higher_is_better=True)
    learns_start = True
    objective_is_log = False

    def __init__(self, spec: JobSpec, task: FewShotTaskSpec, dataset: Dataset) -> None:
        self._spec, self._task, self._dataset = spec, task, dataset
        self._network = network_for(spec.model, dataset.preprocessing.shape, task.ways)
        self.datasets: Sequence[Dataset] = [dataset]
        self.shapes: Sequence[tuple[int, ...]] = list(self._network.shapes.values())

    def random_start(self, rng: np.random.Generator, head: str) -> NamedArrays:
        params = self._network.random_params(rng)
        return {
            f"start/{name}": value
            for name, value in params.items()
            if head == "random" or name not in HEAD
        }

    def episode(self, part: Part, index: int) -> Episode:
        ways, shots, queries = self._task.ways, self._task.shots, self._task.queries
        rng = generator(self._spec.seed, part, index)
        classes = self._dataset.parts[part]
        turns = 4 if self._dataset.rotations else 1
        drawn = []
        for choice in rng.choice(len(classes) * turns, ways, replace=False):
            images = classes[choice // turns]
            chosen = images[rng.choice(len(images), shots + queries, replace=False)]
            drawn.append(np.rot90(chosen, choice % turns, axes=(1, 2)))
        labels = np.arange(ways, dtype=np.int32)
        return Episode(
            Examples(np.concatenate([images[:shots] for images in drawn]), labels.repeat(shots)),
            Examples(np.concatenate([images[shots:] for images in drawn]), labels.repeat(queries)),
        )

    def sample(self, part: Part, index: int) -> FewShotTask:
        support, queries = (
            Examples(self._dataset.preprocessing.inputs(pixels), labels)
            for pixels, labels in self.episode(part, index)
        )
        batches = support_batches(self._spec, len(support.labels), index if part == "train" else 0)
        return FewShotTask(self._network, support, batches, queries)
