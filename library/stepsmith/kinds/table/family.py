"""A table's tasks: some rows of a group to fit, and others of that group to predict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.adaptation.networks.base import Network
from stepsmith.adaptation.task import AdaptationTask, Examples, random_start, rule_shapes
from stepsmith.adaptation.vectorised import VectorisedFamily
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.parts import Part
from stepsmith.core.randomness import generator
from stepsmith.kinds.table.rows import Rows, shares
from stepsmith.kinds.table.spec import TableTaskSpec


@dataclass
class TableFamily(VectorisedFamily):
    task: TableTaskSpec
    seed: int
    parts: dict[Part, Rows]
    network: Network
    whole_network: Network
    """The same, with all of its layers adapted."""
    tasks_in_an_item: int

    def __post_init__(self) -> None:
        self.shapes = rule_shapes(self.network)

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        return random_start(self.network, rng)

    def untaught(self) -> "TableFamily":
        return replace(self, network=self.whole_network)

    def groups_of(self, part: Part, first: int, count: int) -> NDArray[Any]:
        """The groups take turns, so that each counts alike."""
        return np.arange(first, first + count) % len(self.parts[part].sizes)

    def batch(self, part: Part, first: int, count: int) -> AdaptationTask:
        rng, rows = generator(self.seed, part, first), self.parts[part]
        groups = self.groups_of(part, first, count)
        if part == "train":
            groups = rng.integers(len(rows.sizes), size=count)
        support, queries, is_query = rows.draw(self.task, groups, rng)
        known = Examples(rows.inputs[support], rows.targets[support], shares(support >= 0))
        asked = Examples(rows.inputs[queries], rows.targets[queries], shares(is_query))
        return AdaptationTask(self.network, known, None, asked, fixed={})
