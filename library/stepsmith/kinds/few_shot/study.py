"""A few-shot job's data, and what its result says of them."""

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from stepsmith.adaptation.judge import Judge
from stepsmith.adaptation.runner import Runs
from stepsmith.adaptation.study import AdaptationStudy
from stepsmith.data.images.dataset import split_digest
from stepsmith.errors import InputError
from stepsmith.formats.result import Result
from stepsmith.formats.weights import Weights
from stepsmith.kinds.few_shot.episodes import Episode
from stepsmith.kinds.few_shot.family import FewShotFamily, screened_datasets
from stepsmith.kinds.few_shot.gallery import gallery_of
from stepsmith.kinds.few_shot.judge import EpisodeJudge
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec
from stepsmith.kinds.few_shot.statistics import Episodes
from stepsmith.resources.base import Resources
from stepsmith.spec.job import JobSpec
from stepsmith.training.provenance import Provenance
from stepsmith.training.study import StudyInputs

_FEW_TEST_IMAGES, _FEW_TEST_CLASSES = 1000, 20


class FewShotStudy(AdaptationStudy):
    family: FewShotFamily

    def __init__(self, inputs: StudyInputs) -> None:
        self._task = task = cast(FewShotTaskSpec, inputs.spec.task)
        datasets = screened_datasets(inputs.spec, inputs.resources, inputs.earlier)
        super().__init__(inputs, lambda spec: FewShotFamily(spec, task, datasets))
        self._test_images = sum(len(each.images) for each in datasets[0].parts["test"])
        self.provenance = Provenance.of_images(datasets, self._test_images)
        if (queries := self.family.queries["test"]) < task.queries:
            self.provenance.caveats.append(
                f"Test episodes have {queries} queries for each class instead of {task.queries}, "
                "as no more images were left."
            )

    def caveats(self, result: Result) -> Iterator[str]:
        classes = len(self.family.datasets[0].parts["test"])
        if self._may_be_new_classes and classes < _FEW_TEST_CLASSES:
            yield f"The test has only {classes} classes. More would narrow the intervals."
        elif self._test_images < _FEW_TEST_IMAGES:
            yield f"The test has only {self._test_images} images. More would narrow the intervals."
        if not self._may_be_new_classes:
            yield "The test's classes were not kept out of training, so φ may do worse on new ones."
        yield from super().caveats(result)

    @property
    def _may_be_new_classes(self) -> bool:
        return self.provenance.unseen_classes or self.provenance.classes_in_doubt

    def _judge(self) -> Judge:
        draws = [self.family.draw("test", index) for index in range(self._spec.evaluation.tasks)]
        episodes = Episodes(
            np.array([[form.number for form in draw.forms] for draw in draws]),
            np.array([draw.images for draw in draws]),
            self._task.shots,
            self._may_be_new_classes,
        )
        return EpisodeJudge(self._metric, episodes)

    def _own_fields(self, learned: Runs) -> dict[str, Any]:
        draw, classes = partial(self.family.draw, "test"), self.family.datasets[0].parts["test"]
        return {"gallery": gallery_of(draw, classes, learned.answers)}


def episodes_behind(
    spec: JobSpec, weights: Weights, resources: Resources, dataset: str, count: int
) -> Iterator[Episode]:
    """The test episodes of the job that made these weights. `dataset` is where its images are."""
    trained = cast(FewShotTaskSpec, spec.task)
    task = trained.model_copy(update={"dataset": dataset, "extra_datasets": []})
    spec = spec.model_copy(
        update={"task": task, "outer": spec.outer.model_copy(update={"steps": 0})}
    )
    family = FewShotFamily(spec, task, screened_datasets(spec, resources, weights))
    # With extra datasets, the digest covers those too.
    is_same = split_digest(family.datasets) == weights.metadata.dataset_digest
    if not (is_same or trained.extra_datasets):
        raise InputError(
            "this φ was tested on other images, or on another split of them. Stepsmith 0.1.0 also "
            "split copies of an image differently; `evaluate` tests such a φ anew"
        )
    return (family.episode("test", index) for index in range(count))
