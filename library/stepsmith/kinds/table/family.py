"""A table's tasks: some rows of a group to fit, and others of that group to predict."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.adaptation.networks.base import Network
from stepsmith.adaptation.task import AdaptationTask, Examples, random_start, rule_shapes
from stepsmith.adaptation.vectorised import VectorisedFamily
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.parts import Part
from stepsmith.core.randomness import generator
from stepsmith.kinds.table.rows import Rows, shares, support_shares
from stepsmith.kinds.table.spec import TableTaskSpec

_SHARE_WITH_FEWER_ROWS = 0.25
"""Of the training tasks. They teach φ to serve fewer rows than `shots`; more are no harder."""
_GROUPS_AT_FULL_JITTER = 30
_START_SCALE = 0.5
"""Of He's. A smoother first function generalises better."""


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
        start = random_start(self.network, rng)
        return {k: _START_SCALE * v if k.endswith("/kernel") else v for k, v in start.items()}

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
        inputs, is_known = [rows.inputs[support], rows.inputs[queries]], support >= 0
        if part == "train" and self.task.judged_on == "other_rows":
            shots, has_fewer = self.task.shots, rng.random(count) < _SHARE_WITH_FEWER_ROWS
            counts = np.where(has_fewer, 1 + rng.integers(shots, size=count), shots)
            is_known = np.arange(shots, 0, -1) <= counts[:, None]  # With an order, the latest.
            shift = self._jitter * rng.standard_normal((count, 1, len(self._jitter)), np.float32)
            inputs = [each + shift for each in inputs]
        known = Examples(inputs[0], rows.targets[support], support_shares(is_known))
        asked = Examples(inputs[1], rows.targets[queries], shares(is_query))
        return AdaptationTask(self.network, known, None, asked, fixed={})

    @cached_property
    def _jitter(self) -> NDArray[np.float32]:
        """How far each input of a training task is shifted.

        Inputs that differ between groups would let φ recognise a training group, and recall its
        target instead of reading the support rows. The fewer the groups, the easier that is.
        """
        rows = self.parts["train"]
        means = np.add.reduceat(rows.inputs, rows.starts, dtype=np.float64) / rows.sizes[:, None]
        strength = self.task.jitter * min(1, _GROUPS_AT_FULL_JITTER / len(means)) ** 0.5
        return np.asarray(strength * means.std(0), np.float32)
