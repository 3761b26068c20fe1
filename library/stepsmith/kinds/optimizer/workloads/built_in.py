"""Draw workloads from a spec's ranges: a problem, a network for it, and its start."""

import math
from collections.abc import Mapping

import numpy as np

from stepsmith.core.parts import HELD_OUT_SHARE
from stepsmith.core.runtime import tf
from stepsmith.data.images.dataset import Dataset
from stepsmith.kinds.optimizer.spec import BuiltInWorkloads
from stepsmith.kinds.optimizer.workloads.base import Problem, PureWorkload, drawn, one_of
from stepsmith.kinds.optimizer.workloads.images import ImageProblems
from stepsmith.kinds.optimizer.workloads.layers import Style
from stepsmith.kinds.optimizer.workloads.networks import BuiltInNetwork
from stepsmith.kinds.optimizer.workloads.starts import started
from stepsmith.kinds.optimizer.workloads.tables import table_problem
from stepsmith.kinds.optimizer.workloads.text import text_problem
from stepsmith.resources.naming import shared_name

_START_NAMES = {"fresh": "", "warm": "warm ", "fine_tune": "fine-tuned ", "lora": "LoRA of "}


class BuiltInDrawer:
    """Its datasets have been through `for_classifying`.

    A stopped job draws its workloads again, so the order of the draws here must never change.
    """

    def __init__(self, task: BuiltInWorkloads, datasets: Mapping[str, Dataset]) -> None:
        self._task, self.datasets = task, datasets
        self._images = {name: ImageProblems(dataset) for name, dataset in datasets.items()}
        # Kept, because TensorFlow compiles anew once the network that it saw has been freed.
        self._networks: dict[BuiltInNetwork, BuiltInNetwork] = {}

    def __call__(self, rng: np.random.Generator, index: int) -> PureWorkload:
        task, choice = self._task, self._task.network_for(index)
        width, depth, batch_size, side, count = (
            drawn(rng, task.range_for(choice, field))
            for field in ("width", "depth", "batch_size", "image_size", "examples")
        )
        problem, source = self._problem(rng, index, side, count)
        style = Style(
            one_of(rng, "relu", "relu", "silu", "tanh"),
            one_of(rng, "none", "none", "layer", "batch"),
            choice.initialisation or one_of(rng, "keras", "keras", "pytorch", "he"),
            one_of(rng, False, False, True),
        )
        network = BuiltInNetwork(
            choice.kind,
            width,
            depth,
            style,
            problem.parts["train"].inputs.shape[1:],
            problem.outputs,
            reads_tokens=choice.data == "text" or choice.kind == "transformer",
            categories=problem.categories,
        )
        network = self._networks.setdefault(network, network)
        model, examples = started(rng, choice.start, network, problem.parts)
        batch_size = min(batch_size, examples["train"].size)
        size = width if choice.kind == "embedding" else f"{depth}×{width}"
        return PureWorkload(
            f"{_START_NAMES[choice.start]}{choice.kind} {size} on {source}, batch {batch_size}",
            model,
            batch_size,
            tf.nest.map_structure(tf.constant, examples),
            task.range_for(choice, "horizon"),
            task.objective_for(choice),
            problem.scored_examples,
        )

    def _problem(
        self, rng: np.random.Generator, index: int, side: int, count: int
    ) -> tuple[Problem, str]:
        """With `count` training examples, and the name of its data."""
        task, choice = self._task, self._task.network_for(index)
        rows = math.ceil(count / (1 - 2 * HELD_OUT_SHARE))
        if choice.data == "text":
            return text_problem(rng, rows, at_every_place=choice.kind != "mlp"), "generated text"
        if choice.data == "table":
            return table_problem(rng, rows, has_classes=choice.kind == "mlp"), "a generated table"
        dataset = task.dataset_for(index)
        problem = self._images[dataset].drawn(rng, choice.kind, side, count)
        return problem, shared_name(dataset, task.datasets.index(dataset))
