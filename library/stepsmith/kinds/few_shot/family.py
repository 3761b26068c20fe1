"""Few-shot classification: episodes of images, from one dataset or several."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from stepsmith.adaptation.networks import network_for
from stepsmith.adaptation.networks.base import Network
from stepsmith.adaptation.task import (
    AdaptationTask,
    Examples,
    random_start,
    rule_shapes,
    support_batches,
    untaught,
)
from stepsmith.core.arrays import NamedArrays, Shape
from stepsmith.core.parts import Part
from stepsmith.core.randomness import generator
from stepsmith.core.task import Task
from stepsmith.data.images.dataset import Dataset
from stepsmith.data.images.preprocessing import network_inputs
from stepsmith.errors import InputError
from stepsmith.kinds.few_shot.augmentation import augmented
from stepsmith.kinds.few_shot.class_loss import WithClassLoss, first_vectors
from stepsmith.kinds.few_shot.episodes import ClassPool, Draw, Episode, Labelled
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec
from stepsmith.spec import JobSpec

_TRAINING_CLASSES_FROM_A_GROUP = 16
"""The classes of a group are alike, and telling those apart teaches most."""


class FewShotFamily:
    """Training takes turns over the datasets. Only the first validates and tests."""

    objective_is_log = False

    def __init__(self, spec: JobSpec, task: FewShotTaskSpec, datasets: Sequence[Dataset]) -> None:
        self._spec, self._task = spec, task
        self._networks: dict[Network, Network] = {}
        self.datasets, judged = datasets, datasets[0]
        needed = task.shots + task.train_queries
        self._training = [
            ClassPool(
                [each for each in dataset.parts["train"] if len(each.images) >= needed],
                choice.rotations,
                choice.mirrors,
            )
            for dataset, choice in zip(self.datasets, task.choices, strict=True)
        ]
        fewest = task.ways if spec.network.head == "random" else 2
        for pool, choice in zip(self._training, task.choices, strict=True):
            if spec.outer.steps and len(pool) < fewest:
                raise InputError(
                    f"too little of {choice.dataset} is left to train on, "
                    f"without the images that {task.dataset} holds out"
                )
        held_out: tuple[Part, ...] = ("validation", "test")
        self._held_out = {
            part: ClassPool(judged.parts[part], judged.rotations) for part in held_out
        }
        # Screening may have left a class too small for all the queries that the spec asks for.
        self.queries = {
            part: min([task.queries, *(len(x.images) - task.shots for x in judged.parts[part])])
            for part in held_out
        }
        self.shapes: Sequence[Shape] = rule_shapes(self.network(task.ways))

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        start = random_start(network := self.network(self._task.ways), rng)
        if self._task.class_loss:
            start |= first_vectors(network, sum(map(len, self._training)), rng)
        return start

    def untaught(self) -> Self:
        family = copy.copy(self)
        # On validation, a head that starts at zero beat a random one.
        family._spec = untaught(self._spec, "zero")
        return family

    def episode(self, part: Part, index: int) -> Episode:
        return self.draw(part, index).episode()

    def draw(self, part: Part, index: int) -> Draw:
        task, rng = self._task, generator(self._spec.seed, part, index)
        if part != "train":
            from_a_group = task.ways if self.datasets[0].within_groups else 1
            pool = self._held_out[part]
            return pool.draw(rng, task.ways, task.shots, self.queries[part], from_a_group)
        pool = self._training[index % len(self._training)]
        ways = min(task.train_ways, len(pool))
        return pool.draw(rng, ways, task.shots, task.train_queries, _TRAINING_CLASSES_FROM_A_GROUP)

    def sample(self, part: Part, index: int) -> AdaptationTask:
        support, queries = self._examples(part, index)
        examples = len(support.labels)
        batches = support_batches(self._spec, examples, index if part == "train" else 0)
        network = self.network(examples // self._task.shots)
        return AdaptationTask(network, support, batches, queries, fixed={})

    def training_task(self, index: int) -> Task:
        episode = self.sample("train", index)
        if not self._task.class_loss:
            return episode
        earlier = sum(map(len, self._training[: index % len(self._training)]))
        places = np.array([form.place for form in self.draw("train", index).forms], np.int32)
        return WithClassLoss(episode, earlier + places, self._task.class_loss)

    def _examples(self, part: Part, index: int) -> tuple[Examples, Examples]:
        """The support set and the queries, as the network takes them."""
        episode = self.episode(part, index)
        inverted = self.datasets[0].preprocessing.inverts(episode.support.images)
        rng = generator(self._spec.seed, "augmentation", index)

        def inputs(examples: Labelled) -> Examples:
            images = network_inputs(examples.images, inverted)
            images = augmented(images, self._task, rng) if part == "train" else images
            return Examples(images, examples.labels)

        return inputs(episode.support), inputs(episode.queries)

    def network(self, ways: int) -> Network:
        shape = self.datasets[0].preprocessing.shape
        return self.kept(network_for(self._spec.network, shape, ways, self._spec.method.adapt))

    def kept(self, network: Network) -> Network:
        """TensorFlow compiles anew once the network that it saw has been freed."""
        return self._networks.setdefault(network, network)
