"""A table job's data and baselines, and what its result says of them."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from stepsmith.adaptation.judge import Judge
from stepsmith.adaptation.study import Plan
from stepsmith.adaptation.vectorised import VectorisedStudy
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import Executor
from stepsmith.core.phi import CONSTANT, under
from stepsmith.data.models.feeding import training_only_parts
from stepsmith.formats.result import Predictions, Result
from stepsmith.formats.wording import listed
from stepsmith.kinds.table.baselines import TableBaselines
from stepsmith.kinds.table.data import table_data
from stepsmith.kinds.table.family import TableFamily
from stepsmith.kinds.table.giveaways import giveaways
from stepsmith.kinds.table.judge import GroupJudge
from stepsmith.kinds.table.networks import FIXED, POOLED, table_networks
from stepsmith.kinds.table.own_model import own_model
from stepsmith.kinds.table.rows import digest_of
from stepsmith.kinds.table.sizes import sizes_of
from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith.spec import JobSpec
from stepsmith.spec.outer import FOR_TABLES
from stepsmith.training.journal import Journal
from stepsmith.training.provenance import Provenance
from stepsmith.training.study import StudyInputs

log = logging.getLogger(__name__)

_FEW_TEST_GROUPS, _SHOWN_ROWS = 20, 600


class TableStudy(VectorisedStudy):
    family: TableFamily

    def __init__(self, inputs: StudyInputs) -> None:
        spec, self._earlier = inputs.spec, inputs.earlier
        self._task = task = cast(TableTaskSpec, spec.task)
        earlier = inputs.earlier.header if inputs.earlier else None
        self._own = own = own_model(spec.model, inputs.resources, earlier)
        header, parts, caveats = table_data(
            task, inputs.resources, own, earlier.table if earlier else None
        )
        self._encoding = encoding = header.encoding
        fixed = under(FIXED, inputs.earlier.phi) if inputs.earlier else {}
        item_size = sizes_of(spec, encoding.shapes, encoding.target.width, own).tasks_in_an_item

        def family_for(spec: JobSpec) -> TableFamily:
            networks = table_networks(spec, encoding, own, fixed)
            return TableFamily(task, spec.seed, parts, *networks, item_size)

        super().__init__(inputs, family_for)
        runner = self.runner
        if spec.method.adapt != "all":
            runner = self._runner(spec, self.family.untaught(), inputs)
        classes = len(encoding.target.classes or ())
        self._baselines = TableBaselines(inputs, self.family.untaught(), runner, classes)
        self.work = {**self.work, **self._baselines.work}
        caveats += giveaways(encoding, parts)
        for each in caveats:
            log.warning(each)
        groups = min(len(parts["test"].sizes), spec.evaluation.tasks)
        self.provenance = Provenance(
            digest_of(parts),
            unseen_classes=False,
            caveats=caveats,
            table=header,
            test_groups=groups,
        )

    def constants(self, executor: Executor) -> NamedArrays:
        if self._earlier and not self._spec.outer.steps:
            return {CONSTANT + k: v for k, v in under(CONSTANT, self._earlier.phi).items()}
        log.info("Training the pooled model, which serves groups that have no known rows")
        pooled = self._baselines.best_pooled(executor)
        fixed = getattr(self.family.network, "fixed", {})
        return {POOLED + k: v for k, v in pooled.items()} | {FIXED + k: v for k, v in fixed.items()}

    def compare(self, journal: Journal, phis: Mapping[str, NamedArrays]) -> dict[str, Any]:
        unit = "the target's variance" if self._encoding.target.scaling else ""
        fields = super().compare(journal, phis) | {"error_unit": unit}
        return fields | {"predictions": self._predictions(journal, phis["learned"])}

    def caveats(self, result: Result) -> Iterator[str]:
        if (groups := result.protocol.test_groups or 0) < _FEW_TEST_GROUPS:
            yield f"The test has only {groups} groups. More would narrow the intervals."
        dates = [x.column.name for x in self._encoding.features if x.column.type == "date"]
        if self._task.order:
            yield (
                f"Training groups may cover the same {self._task.order!r} as the test groups. "
                "So this tests a new group's later rows, not a time that no group has seen."
            )
        elif dates and self._task.judged_on == "other_rows":
            yield (
                "Support rows were drawn from any time. If you will predict a group's later rows "
                f"from its earlier ones, set task.order to {dates[0]!r}: that is harder."
            )
        if self._own and (unused := training_only_parts(self._own)):
            yield f"A table job runs the model as at inference, which affects {listed(unused)}."
        yield from super().caveats(result)

    def _plan(self, journal: Journal, name: str, phis: Mapping[str, NamedArrays]) -> Plan:
        if name in FOR_TABLES:
            return self._baselines.plan(journal, name)
        return super()._plan(journal, name, phis)

    def _judge(self) -> Judge:
        groups = self.family.groups_of("test", 0, self._spec.evaluation.tasks)
        return GroupJudge(self._metric, groups)

    def _predictions(self, journal: Journal, phi: NamedArrays) -> Predictions | None:
        """Of the first test tasks. An array does not fit on a chart."""
        target, family, size = self._encoding.target, self.family, self._item_size
        if target.column.shape:
            return None
        count, stops = min(size, self._spec.evaluation.tasks), [self._spec.method.inner_steps]
        item = {"part": "test", "first": 0, "count": count, "stops": stops, "outputs": True}
        (found,) = journal.run("learned", "adapt", phi, [item], 1)
        _, true, weights = (np.asarray(x)[:count] for x in family.batch("test", 0, size).queries)
        is_shown = (weights > 0) & (np.arange(weights.shape[1]) < -(-_SHOWN_ROWS // count))
        if target.classes:
            is_shown &= true >= 0
            true = np.eye(target.width)[true]
        groups = family.groups_of("test", 0, count)[np.nonzero(is_shown)[0]]
        shown: Any = str if target.classes else float
        actual, predicted = (
            [shown(value) for value in target.decoded(each[is_shown])]
            for each in (true, found["outputs"])
        )
        names = [family.parts["test"].names[n] for n in groups]
        name = target.column.name
        return Predictions(target=name, groups=names, true=actual, predicted=predicted)
