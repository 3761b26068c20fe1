"""The defaults and checks of a sinusoid job."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from stepsmith.adaptation.recipe import (
    AdaptationRecipe,
    Sizes,
    bytes_of_one_task,
    size_evaluation,
    task_bytes,
)
from stepsmith.errors import Problem
from stepsmith.formats.series import Metric
from stepsmith.formats.weights import Header, Weights
from stepsmith.kinds.sinusoid.spec import SinusoidTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.rules import RULES
from stepsmith.spec.draft import Draft
from stepsmith.spec.fields import kind_of
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import FROM_CLASS_MEANS

if TYPE_CHECKING:
    from stepsmith.training.study import Study, StudyInputs


class SinusoidRecipe(AdaptationRecipe):
    task_model = SinusoidTaskSpec
    usage = "print(learned.evaluate(shots=5).summary)"

    def metric(self, task: Mapping[str, Any]) -> Metric:
        return Metric("mean_squared_error", "loss", higher_is_better=False)

    def fill_in(self, draft: Draft, resources: Resources, earlier: Header | None) -> None:
        super().fill_in(draft, resources, earlier)
        # With a random head and twice the rate, as published, some seeds' inner steps blow up.
        draft.fill("model", kind="mlp", norm="none", head="zero")
        if draft.peek("model", "kind") == "mlp":
            draft.fill("model", hidden_sizes=[40, 40])
        draft.fill("method", kind="maml")
        with_a_rate = [kind_of(each) for each in RULES if "learning_rate" in each.model_fields]
        if (method := draft.peek("method", "kind")) == "meta_lstm":
            draft.fill("method", input_bias=-4.5)
        elif method in with_a_rate:
            draft.fill("method", learning_rate=0.005)
        draft.fill("outer", steps=5000, meta_batch=16, checkpoint_every=1000, validation_tasks=200)
        size_evaluation(draft, tasks=(25, 10, 1000), tuning_tasks=(100, 4, 50))

    def problems(
        self, spec: JobSpec, resources: Resources, earlier: Weights | None
    ) -> Iterator[Problem]:
        yield from super().problems(spec, resources, earlier)
        task = cast(SinusoidTaskSpec, spec.task)
        if (head := spec.network.head) in FROM_CLASS_MEANS:
            yield Problem("model.head", f"{head} needs the support set of a few_shot task")
        if spec.network.norm == "conditional_layer":
            yield Problem(
                "model.norm", "conditional_layer needs the support set of a few_shot task"
            )
        if spec.network.kind != "mlp":
            yield Problem("model.kind", "should be mlp, as a sinusoid has no images")
        if (spec.method.batch_size or 0) > task.shots:
            yield Problem("method.batch_size", f"is more than the {task.shots} support examples")

    def needed_bytes(self, spec: JobSpec, resources: Resources) -> int:
        return task_bytes(spec, _sizes(spec), resources.cores)

    def step_size(self, spec: JobSpec, resources: Resources) -> tuple[int, int]:
        return 1, spec.outer.meta_batch * bytes_of_one_task(spec, _sizes(spec))[0]

    def study(self, inputs: "StudyInputs") -> "Study":
        from stepsmith.adaptation.vectorised import VectorisedStudy
        from stepsmith.kinds.sinusoid.family import SinusoidFamily

        return VectorisedStudy(inputs, SinusoidFamily)


def _sizes(spec: JobSpec) -> Sizes:
    task = cast(SinusoidTaskSpec, spec.task)
    return Sizes((1,), 1, task.shots, task.queries, 1, task.queries)
