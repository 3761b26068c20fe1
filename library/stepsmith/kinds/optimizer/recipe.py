"""The defaults of an optimizer job, and what the rest of the library needs to know of it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from pydantic import TypeAdapter

from stepsmith.errors import Problem
from stepsmith.formats.series import Metric
from stepsmith.formats.weights import Header, Weights
from stepsmith.kinds.optimizer.checks import optimizer_problems
from stepsmith.kinds.optimizer.memory import own_model_bytes, workload_bytes
from stepsmith.kinds.optimizer.own_model import defaults as own_model
from stepsmith.kinds.optimizer.spec import (
    DEFAULT_NETWORKS,
    AnyOptimizerTaskSpec,
    BuiltInWorkloads,
    OptimizerTaskSpec,
    OwnModelWorkloads,
)
from stepsmith.resources.base import PRETRAINED, Resources
from stepsmith.spec.draft import Draft, if_valid
from stepsmith.spec.job import JobSpec
from stepsmith.spec.methods import MAX_INNER_STEPS
from stepsmith.spec.outer import STEP_COUNT
from stepsmith.training.recipe import Recipe, method_problems

if TYPE_CHECKING:
    from stepsmith.training.study import Study, StudyInputs

_OPTIMIZER_TASK: TypeAdapter[OptimizerTaskSpec] = TypeAdapter(AnyOptimizerTaskSpec)

# The default outer rates. Steps that suit an untrained φ would undo what a trained one has learned.
_EVOLUTION_RATE, _BACKPROP_RATE = 0.008, 0.01
_TRAINED_RATE_FACTOR = 1 / 4
_VALIDATIONS = 4


class OptimizerRecipe(Recipe):
    task_model = AnyOptimizerTaskSpec
    roles = frozenset({"optimizes"})
    own_models = ("keras",)
    uses = ("keras_optimizer", "torch_optimizer", "untrained", "evaluate")
    usage = (
        "# total_steps is epochs × batches. In Keras:\n"
        "model.compile(learned.keras_optimizer(total_steps=1000), loss)\n"
        "# Or in PyTorch:\n"
        "optimizer = learned.torch_optimizer(model.parameters(), total_steps=1000)"
    )

    def metric(self, task: Mapping[str, Any]) -> Metric:
        name = _OPTIMIZER_TASK.validate_python(task).metric
        return Metric(name, name, higher_is_better=False)

    def fill_in(self, draft: Draft, resources: Resources, earlier: Header | None) -> None:
        steps = if_valid(STEP_COUNT, draft.peek("method", "inner_steps"))
        if steps and steps <= MAX_INNER_STEPS:
            draft.fill("task", horizon=steps)
        if own_model.applies_to(draft):
            own_model.fill_in(draft, resources)
            if own_model.suits_pretrained(draft):
                draft.spec["init_from"], earlier = PRETRAINED, resources.weights(PRETRAINED).header
        if earlier:
            draft.inherit(
                "method", earlier.method.model_dump(exclude={"inner_steps", "second_order"})
            )
        draft.fill("method", kind="tensor_lstm")
        is_coordinatewise = draft.peek("method", "kind") == "coordinate_lstm"
        draft.fill("estimator", kind="backprop" if is_coordinatewise else "es")
        factor = _TRAINED_RATE_FACTOR if earlier else 1
        if draft.peek("estimator", "kind") == "backprop":
            draft.fill("estimator", truncation=20)
            draft.fill("outer", steps=200, learning_rate=factor * _BACKPROP_RATE, meta_batch=2)
        else:
            rate = factor * _EVOLUTION_RATE
            draft.fill("outer", steps=200, learning_rate=rate, meta_batch=8, clip_norm=None)
        if task := if_valid(_OPTIMIZER_TASK, draft.spec["task"]):
            if isinstance(task, BuiltInWorkloads):
                draft.fill("task", networks=DEFAULT_NETWORKS[: task.workloads])
            draft.fill("method", inner_steps=task.all_horizons[1])
            draft.fill("outer", validation_tasks=4 * max(task.workloads, 2))
        if outer_steps := if_valid(STEP_COUNT, draft.peek("outer", "steps")):
            # Each validation is another chance to be lucky, and so raises the bar for all.
            draft.fill("outer", validate_every=math.ceil(outer_steps / _VALIDATIONS))
        draft.fill("outer", checkpoint_every=20)
        baselines = ["adam", "adafactor", "muon", "untrained"]
        draft.fill("evaluation", baselines=baselines, tasks=8, long_tasks=4, tuning_tasks=1)

    def problems(
        self, spec: JobSpec, resources: Resources, earlier: Weights | None
    ) -> Iterator[Problem]:
        yield from method_problems(spec, earlier)
        yield from optimizer_problems(spec, cast(OptimizerTaskSpec, spec.task), resources)

    def needed_bytes(self, spec: JobSpec, resources: Resources) -> int:
        """The models of a user's `family` are not known here, and count as nothing."""
        if isinstance(task := spec.task, OwnModelWorkloads):
            return own_model_bytes(spec, task, resources)
        return workload_bytes(spec, task, resources) if isinstance(task, BuiltInWorkloads) else 0

    def scored(self, spec: Mapping[str, Any], seeds: Sequence[int]) -> Any:
        """An optimizer is scored on a few workloads, whose losses differ by powers of ten.

        The seed and every field of `task` decide which are drawn. Tasks take turns over the
        workloads, so a number of tasks that ends within a round gives some of them more weight.
        """
        counts = spec["outer"]["validation_tasks"], spec["evaluation"]["tasks"]
        if spec.get("model"):  # The counts then decide which groups are used.
            return {"task": spec["task"], "model": spec["model"], "seeds": seeds, "counts": counts}
        uneven = [count if count % spec["task"]["workloads"] else None for count in counts]
        return {"task": spec["task"], "seeds": seeds, "uneven_counts": uneven}

    def on_dataset(self, name: str) -> dict[str, Any]:
        return {"datasets": [name]}

    def renamed(self, task: Mapping[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
        task = super().renamed(task, rename)
        return {key: [*map(rename, x)] if key == "datasets" else x for key, x in task.items()}

    def kept_for_evaluating(self, task: Mapping[str, Any], changed: set[str]) -> dict[str, Any]:
        had_own_model = "dataset" in task
        if "model" in changed and not had_own_model:
            return {"kind": task["kind"]}
        if "family" in changed or ("dataset" in changed and not had_own_model):
            return {name: task[name] for name in ("kind", "objective")}
        unwanted = {"horizon"} if "inner_steps" in changed else set()
        unwanted |= changed & {"dataset"}
        if changed & {"target", "group"}:
            unwanted |= {"features", "workloads"}
        kept = {name: value for name, value in task.items() if name not in unwanted}
        # A horizon or an objective that the caller names holds for every network.
        reset = dict.fromkeys((changed | unwanted) & {"horizon", "objective"})
        if "networks" in kept:
            kept["networks"] = [network | reset for network in kept["networks"]]
        return kept

    def study(self, inputs: "StudyInputs") -> "Study":
        from stepsmith.kinds.optimizer.study import OptimizerStudy

        return OptimizerStudy(inputs)
