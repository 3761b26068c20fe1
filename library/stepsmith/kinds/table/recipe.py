"""What the rest of the library needs to know of a table job."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from stepsmith.adaptation.recipe import AdaptationRecipe
from stepsmith.core.arrays import Shape
from stepsmith.data.tables.encoding import MOST_CLASSES
from stepsmith.errors import Problem
from stepsmith.formats.series import Metric
from stepsmith.formats.weights import Header, Weights
from stepsmith.kinds.table.checks import check_columns, feature_shapes, table_problems
from stepsmith.kinds.table.defaults import fill_in_table, fixed_by
from stepsmith.kinds.table.own_model import own_model
from stepsmith.kinds.table.sizes import Sizes, sizes_of
from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import earlier_weights
from stepsmith.spec.draft import Draft
from stepsmith.spec.job import JobSpec
from stepsmith.spec.outer import FOR_TABLES

if TYPE_CHECKING:
    from stepsmith.training.study import Study, StudyInputs


class TableRecipe(AdaptationRecipe):
    task_model = TableTaskSpec
    own_models = ("keras",)
    own_baselines = FOR_TABLES
    uses = ("adapt", "evaluate")
    usage = (
        "# Paths, data frames, or columns by name. Each group adapts on its own rows.\n"
        'predictor = learned.adapt("few.csv")\n'
        'print(predictor.predict("new.csv"))'
    )

    def metric(self, task: Mapping[str, Any]) -> Metric:
        if task["predicts"] == "class":
            return Metric("accuracy", "accuracy", higher_is_better=True)
        return Metric("mean_squared_error", "loss", higher_is_better=False)

    def fill_in(self, draft: Draft, resources: Resources, earlier: Header | None) -> None:
        super().fill_in(draft, resources, earlier)
        fill_in_table(draft, resources, earlier)

    def problems(
        self, spec: JobSpec, resources: Resources, earlier: Weights | None
    ) -> Iterator[Problem]:
        yield from super().problems(spec, resources, earlier)
        header = earlier.header if earlier else None
        for name, value in (fixed_by(header.table) if header and header.table else {}).items():
            if getattr(spec.task, name) != value:
                yield Problem(f"task.{name}", "differs from that of init_from; leave it out")
        yield from table_problems(spec, resources, header)

    def needed_bytes(self, spec: JobSpec, resources: Resources) -> int:
        task, (shapes, sizes) = cast(TableTaskSpec, spec.task), _shapes_and_sizes(spec, resources)
        facts = resources.table_facts(task.dataset)
        columns = [each for each in facts.columns if each.name in (*shapes, *task.needed_columns)]
        # The columns are read whole, and sorting the rows takes a few arrays more.
        read = 8 * facts.rows * (4 + sum(math.prod(each.shape) for each in columns))
        return read + sizes.needed_bytes(facts.rows, resources.cores)

    def step_size(self, spec: JobSpec, resources: Resources) -> tuple[int, int]:
        return 1, _shapes_and_sizes(spec, resources)[1].step_bytes

    def scored(self, spec: Mapping[str, Any], seeds: Sequence[int]) -> Any:
        """Jobs with other features predict the same rows."""
        return {
            k: v for k, v in spec["task"].items() if k not in ("features", "jitter", "scale_inputs")
        }

    def kept_for_evaluating(self, task: Mapping[str, Any], changed: set[str]) -> dict[str, Any]:
        """With other shots or another table, the queries are fitted to the data anew."""
        dropped = changed | ({"queries"} if changed & {"shots", "dataset"} else set())
        return {name: value for name, value in task.items() if name not in dropped}

    def study(self, inputs: "StudyInputs") -> "Study":
        from stepsmith.kinds.table.study import TableStudy

        return TableStudy(inputs)

    def predictor(self, weights: Weights, *examples: Any, **named: Any) -> Any:
        from stepsmith.kinds.table.predictor import Predictor

        return Predictor(weights, *examples, **named)


def _shapes_and_sizes(spec: JobSpec, resources: Resources) -> tuple[Mapping[str, Shape], Sizes]:
    task, earlier = cast(TableTaskSpec, spec.task), earlier_weights(spec.init_from, resources)
    header, facts = earlier.header if earlier else None, resources.table_facts(task.dataset)
    own, target = own_model(spec.model, resources, header), check_columns(task, facts)
    shapes = feature_shapes(task, facts, plain=bool(own))
    shapes = header.table.encoding.shapes if header and header.table else shapes
    classes = min(target.distinct, MOST_CLASSES) if task.predicts == "class" else 0
    return shapes, sizes_of(spec, shapes, classes or math.prod(target.shape), own)
