"""Load a few-shot job's images: screened, sampled, and at the size at which it holds them."""

from dataclasses import replace
from typing import cast

from stepsmith.data.images.dataset import Dataset
from stepsmith.formats.weights import Weights
from stepsmith.kinds.few_shot.checks import judged_parts
from stepsmith.kinds.few_shot.sampling import sampled
from stepsmith.kinds.few_shot.sources import BESIDE_FEATURES, preprocessing_for
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.resources.history import Use
from stepsmith.resources.screening import for_training_beside, screened
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import BackboneSpec


def screened_datasets(
    spec: JobSpec, resources: Resources, earlier: Weights | None
) -> list[Dataset]:
    """Those of the task, without the held-out images that φ has seen."""
    task, has_backbone = cast(FewShotTaskSpec, spec.task), isinstance(spec.model, BackboneSpec)
    held = BESIDE_FEATURES if has_backbone else preprocessing_for(spec, resources, earlier)
    judged, *extras = (resources.dataset(x.dataset, x.split, held) for x in task.choices)
    if has_backbone:  # It has no features of turned images.
        judged = replace(judged, rotations=False)
    datasets = {task.dataset: judged} | {
        choice.dataset: for_training_beside(extra, judged)
        for choice, extra in zip(task.extra_datasets, extras, strict=True)
    }
    use = Use(
        trains=spec.outer.steps > 0,
        judged_parts=judged_parts(spec),
        is_scored_on_test_images=True,
        keeps_the_split=True,
        must_finish=resources.must_finish,
        fewest_classes=task.ways,
        fewest_images=task.shots + 1,
    )
    return sampled(screened(use, datasets, earlier), task)
