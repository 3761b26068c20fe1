"""How large a table job's tasks are. It decides how many run at once, and the memory they need."""

import math
from collections.abc import Mapping
from typing import NamedTuple, cast

from stepsmith.core.arrays import FLOAT_BYTES, Shape
from stepsmith.core.cores import items_at_once
from stepsmith.data.models.feeding import facts_on
from stepsmith.data.models.stored import StoredModel
from stepsmith.kinds.table.rows import MOST_ROWS
from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith.spec import JobSpec
from stepsmith.spec.draft import clamp
from stepsmith.spec.models import ModelSpec, NetworkSpec

_FLOATS_IN_AN_ITEM, _MOST_TASKS_IN_AN_ITEM = 2_000_000, 128
_COPIES_OF_THE_ROWS = 8
"""The encoded rows, and the copies in float64 that encoding and the trees make."""


class NetworkSize(NamedTuple):
    width: int
    parameters: int
    floats_per_row: int


class Sizes(NamedTuple):
    spec: JobSpec
    width: int
    parameters: int
    floats_per_row: int

    @property
    def floats_per_task(self) -> int:
        task = cast(TableTaskSpec, self.spec.task)
        return self.parameters + (task.shots + task.scored_rows) * self.floats_per_row

    @property
    def tasks_in_an_item(self) -> int:
        """A power of two."""
        fitting = clamp(_FLOATS_IN_AN_ITEM // self.floats_per_task, 1, _MOST_TASKS_IN_AN_ITEM)
        return int(2 ** (fitting.bit_length() - 1))

    @property
    def step_bytes(self) -> int:
        step, scoring = self._step_and_scoring_floats
        floats = self.spec.method.inner_steps * step + scoring
        return FLOAT_BYTES * self.spec.outer.meta_batch * floats

    def needed_bytes(self, rows: int, cores: int) -> int:
        task, outer = cast(TableTaskSpec, self.spec.task), self.spec.outer
        training = self.step_bytes if outer.steps else 0
        testing = items_at_once(cores) * self.tasks_in_an_item * sum(self._step_and_scoring_floats)
        # The trees keep every validation task while they are tuned.
        kept = outer.validation_tasks * (task.shots + task.scored_rows) * self.width
        table = _COPIES_OF_THE_ROWS * min(rows, MOST_ROWS) * self.width
        return FLOAT_BYTES * (table + 2 * kept) + max(training, FLOAT_BYTES * testing)

    @property
    def _step_and_scoring_floats(self) -> tuple[int, int]:
        task = cast(TableTaskSpec, self.spec.task)
        step = self.parameters * (20 + 8 * getattr(self.spec.method, "hidden_size", 0))
        step += 4 * task.shots * self.floats_per_row
        return step, 2 * task.scored_rows * self.floats_per_row


def sizes_of(
    spec: JobSpec, features: Mapping[str, Shape], outputs: int, own: StoredModel | None
) -> Sizes:
    return Sizes(spec, *network_size(spec.model, features, outputs, own))


def network_size(
    model: ModelSpec | None, features: Mapping[str, Shape], outputs: int, own: StoredModel | None
) -> NetworkSize:
    width = sum(map(math.prod, features.values()))
    if own:
        facts = facts_on(own, features)
        return NetworkSize(width, facts.parameters, facts.floats_per_example)
    assert isinstance(model, NetworkSpec)
    blocks = model.blocks((width,))
    parameters = sum(math.prod(x.kernel) for x in blocks) + blocks[-1].outputs * outputs
    return NetworkSize(width, parameters, width + 3 * sum(x.outputs for x in blocks) + outputs)
