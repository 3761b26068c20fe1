"""What the rest of the library needs to know of a few-shot job."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from stepsmith.adaptation.recipe import AdaptationRecipe, Sizes, bytes_of_one_task, task_bytes
from stepsmith.errors import Problem
from stepsmith.formats.series import Metric
from stepsmith.formats.weights import Header, Weights
from stepsmith.kinds.few_shot.backbone.memory import backbone_bytes
from stepsmith.kinds.few_shot.checks import few_shot_problems
from stepsmith.kinds.few_shot.defaults import fill_in_few_shot
from stepsmith.kinds.few_shot.sources import preprocessing_for, sources_of
from stepsmith.kinds.few_shot.spec import AUGMENTATIONS, FewShotTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import earlier_weights
from stepsmith.spec.draft import Draft
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import BackboneSpec
from stepsmith.spec.outer import FOR_BACKBONES

if TYPE_CHECKING:
    from stepsmith.training.study import Study, StudyInputs

SCORED_FIELDS = ("kind", "dataset", "split", "ways", "shots", "queries")
"""The fields of `task` that make a validation or test episode.

The others change only how φ trains, or what it sees of an image.
"""
_BYTES_OF_A_WEIGHT = 32
"""With its gradient, the outer optimizer's state, and the best φ's copy."""


class FewShotRecipe(AdaptationRecipe):
    task_model = FewShotTaskSpec
    roles = frozenset({"adapts", "takes_class_means"})
    own_models = ("backbone",)
    own_baselines = FOR_BACKBONES
    uses = ("adapt", "test_episodes", "evaluate")
    usage = (
        "# Paths, PIL images or arrays, with any labels.\n"
        'classifier = learned.adapt(["cat.png", "dog.png"], ["cat", "dog"])\n'
        'print(classifier.predict(["unknown.png"]))'
    )

    def metric(self, task: Mapping[str, Any]) -> Metric:
        return Metric("accuracy", "accuracy", higher_is_better=True)

    def fill_in(self, draft: Draft, resources: Resources, earlier: Header | None) -> None:
        super().fill_in(draft, resources, earlier)
        fill_in_few_shot(draft, resources, earlier)

    def problems(
        self, spec: JobSpec, resources: Resources, earlier: Weights | None
    ) -> Iterator[Problem]:
        yield from super().problems(spec, resources, earlier)
        yield from few_shot_problems(spec, resources, earlier)

    def needed_bytes(self, spec: JobSpec, resources: Resources) -> int:
        task, sizes = cast(FewShotTaskSpec, spec.task), _sizes(spec, resources)
        shape = sizes.input_shape
        sources = sources_of(task, resources)
        images = sum(each.facts.examples for each in sources)
        if isinstance(spec.model, BackboneSpec):
            held = backbone_bytes(spec.model, images, task.max_images)
        else:
            held = images * math.prod(shape)
        if task.class_loss:
            vectors = sum(each.training_classes for each in sources)
            held += _BYTES_OF_A_WEIGHT * vectors * spec.network.blocks(shape)[-1].outputs
        return held + task_bytes(spec, sizes, resources.cores)

    def step_size(self, spec: JobSpec, resources: Resources) -> tuple[int, int]:
        return spec.outer.meta_batch, bytes_of_one_task(spec, _sizes(spec, resources))[0]

    def scored(self, spec: Mapping[str, Any], seeds: Sequence[int]) -> Any:
        return {name: spec["task"][name] for name in SCORED_FIELDS}

    def fixed_fields(self, spec: Mapping[str, Any]) -> set[str]:
        if Draft(spec).peek("model", "kind") != "backbone":
            return set()
        return {"method.adapt", *(f"task.{x}" for x in (*AUGMENTATIONS, "rotations", "mirrors"))}

    def renamed(self, task: Mapping[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
        renamed = super().renamed(task, rename)
        if extras := task.get("extra_datasets"):
            renamed["extra_datasets"] = [x | {"dataset": rename(x["dataset"])} for x in extras]
        return renamed

    def kept_for_evaluating(self, task: Mapping[str, Any], changed: set[str]) -> dict[str, Any]:
        if "dataset" in changed:
            return {name: task[name] for name in ("kind", "shots")}
        # With other shots, the queries are fitted to the data anew.
        unwanted = {"extra_datasets", *(["queries"] if "shots" in changed else [])}
        return {name: value for name, value in task.items() if name not in unwanted}

    def study(self, inputs: "StudyInputs") -> "Study":
        from stepsmith.kinds.few_shot.backbone.study import BackboneStudy
        from stepsmith.kinds.few_shot.study import FewShotStudy

        has_backbone = isinstance(inputs.spec.model, BackboneSpec)
        return BackboneStudy(inputs) if has_backbone else FewShotStudy(inputs)

    def predictor(self, weights: Weights, *examples: Any, **named: Any) -> Any:
        from stepsmith.kinds.few_shot.classifier import Classifier

        return Classifier(weights, *examples, **named)

    def test_episodes(
        self, spec: JobSpec, weights: Weights, resources: Resources, dataset: str, count: int
    ) -> Iterator[Any]:
        from stepsmith.kinds.few_shot.study import episodes_behind

        return episodes_behind(spec, weights, resources, dataset, count)


def _sizes(spec: JobSpec, resources: Resources) -> Sizes:
    task, earlier = cast(FewShotTaskSpec, spec.task), earlier_weights(spec.init_from, resources)
    shape = preprocessing_for(spec, resources, earlier).shape
    return Sizes(shape, task.ways, task.shots, task.queries, task.train_ways, task.train_queries)
