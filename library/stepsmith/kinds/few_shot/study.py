"""A few-shot job's data, and what its result says of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from stepsmith.adaptation.judge import Judge
from stepsmith.adaptation.runner import Runs, items_for
from stepsmith.adaptation.study import AdaptationStudy
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import Executor
from stepsmith.core.parts import Part
from stepsmith.core.unroll import Unroll
from stepsmith.data.images.dataset import Dataset, split_digest
from stepsmith.errors import InputError
from stepsmith.formats.result import Result
from stepsmith.formats.weights import Weights
from stepsmith.kinds.few_shot.backbone_defaults import are_photographs
from stepsmith.kinds.few_shot.calibration import Answers, Calibration
from stepsmith.kinds.few_shot.episodes import Episode
from stepsmith.kinds.few_shot.family import FewShotFamily
from stepsmith.kinds.few_shot.gallery import gallery_of
from stepsmith.kinds.few_shot.judge import EpisodeJudge
from stepsmith.kinds.few_shot.loading import screened_datasets
from stepsmith.kinds.few_shot.sources import preprocessing_for, sources_of
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec
from stepsmith.kinds.few_shot.statistics import Episodes
from stepsmith.resources.base import Resources
from stepsmith.spec.job import JobSpec
from stepsmith.training.backprop import Backprop
from stepsmith.training.journal import Journal
from stepsmith.training.provenance import Provenance
from stepsmith.training.study import StudyInputs

_FEW_TEST_IMAGES, _FEW_TEST_CLASSES = 1000, 20
_MOST_LOGITS = 3_000_000
"""Of the episodes that calibrate φ, or test its calibration."""


class FewShotStudy(AdaptationStudy):
    family: FewShotFamily

    def __init__(self, inputs: StudyInputs) -> None:
        spec, resources, self._earlier = inputs.spec, inputs.resources, inputs.earlier
        self._task = task = cast(FewShotTaskSpec, spec.task)
        self._facts = sources_of(task, resources)[0].facts
        self._preprocessing = preprocessing_for(spec, resources, inputs.earlier)
        datasets = screened_datasets(spec, resources, inputs.earlier)
        super().__init__(inputs, lambda spec: self._family_for(spec, datasets))
        self._calibration: Calibration | None = None
        self._test_images = self._images_of("test")
        provenance = Provenance.of_images(datasets, self._test_images)
        self.provenance = replace(provenance, preprocessing=self._preprocessing)
        if (queries := self.family.queries["test"]) < task.queries:
            self.provenance.caveats.append(
                f"Test episodes have {queries} queries for each class instead of {task.queries}, "
                "as no more images were left."
            )

    def calibrate(self, executor: Executor, phi: NamedArrays) -> NamedArrays:
        """A job that only evaluates keeps the calibration that its φ has, and tests that."""
        if self._earlier and not self._spec.outer.steps:
            self._calibration = Calibration.stored_in(self._earlier.phi)
        elif answers := self._answers_on(executor, phi, "validation"):
            self._calibration = Calibration.fitted(answers, self._images_of("validation"))
        return self._calibration.as_constants() if self._calibration else {}

    def compare(self, journal: Journal, phis: Mapping[str, NamedArrays]) -> dict[str, Any]:
        fields = super().compare(journal, phis)
        if self._calibration and (
            answers := self._answers_on(journal.executor, phis["learned"], "test")
        ):
            fields["calibration"] = self._calibration.tested(answers)
        return fields

    def caveats(self, result: Result) -> Iterator[str]:
        classes = len(self.family.datasets[0].parts["test"])
        if self._may_be_new_classes and classes < _FEW_TEST_CLASSES:
            yield f"The test has only {classes} classes. More would narrow the intervals."
        elif self._test_images < _FEW_TEST_IMAGES:
            yield f"The test has only {self._test_images} images. More would narrow the intervals."
        if not self._may_be_new_classes:
            yield "The test's classes were not kept out of training, so φ may do worse on new ones."
        if self._spec.network.kind != "backbone" and are_photographs(self._facts):
            yield "On photographs, model.kind backbone is usually far more accurate."
        yield from super().caveats(result)

    def _family_for(self, spec: JobSpec, datasets: Sequence[Dataset]) -> FewShotFamily:
        return FewShotFamily(spec, self._task, datasets)

    def _estimator(self, unroll: Unroll, device: str) -> Backprop:
        return Backprop(unroll, self.family.training_task, device)

    def _images_of(self, part: Part) -> int:
        return sum(len(each.images) for each in self.family.datasets[0].parts[part])

    def _answers_on(self, executor: Executor, phi: NamedArrays, part: Part) -> Answers | None:
        """None if φ diverged in every episode."""
        spec = self._spec
        tasks = spec.evaluation.tasks if part == "test" else spec.outer.validation_tasks
        numbers = self._task.ways**2 * self.family.queries[part]
        tasks = min(tasks, max(_MOST_LOGITS // numbers, 1))
        how = {"outputs": True, "keep": part == "test" and self._keeps_starts}
        items = items_for(part, range(tasks), [spec.method.inner_steps], self._item_size, **how)
        found = list(executor.map("adapt", phi, items))
        answers = Answers.of(
            *(np.concatenate([x[name] for x in found]) for name in ("outputs", "outputs/nearness"))
        )
        return answers if len(answers.labels) else None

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
    judged, preprocessing = family.datasets[0], preprocessing_for(spec, resources, weights)
    if judged.preprocessing.shape != preprocessing.shape:  # A backbone's job holds them smaller.
        classes = [
            each._replace(images=resources.pictures(dataset, task.split, each.keys, preprocessing))
            for each in judged.parts["test"]
        ]
        family = FewShotFamily(
            spec, task, [replace(judged, parts=judged.parts | {"test": classes})]
        )
    return (family.episode("test", index) for index in range(count))
