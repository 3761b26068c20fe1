"""A few-shot job on a backbone: its features, its fitted start, and its own baselines."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from stepsmith.adaptation.networks.adapter import CENTRE
from stepsmith.adaptation.runner import Runner
from stepsmith.adaptation.study import Plan
from stepsmith.adaptation.task import AdaptationFamily
from stepsmith.backbones.features import Features, Wanted
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import Executor
from stepsmith.core.parts import Part
from stepsmith.core.phi import start_of
from stepsmith.core.progress import OnProgress
from stepsmith.core.randomness import generator
from stepsmith.data.images.dataset import Dataset
from stepsmith.formats.result import Result
from stepsmith.kinds.few_shot.backbone.baselines import ProbeBaselines
from stepsmith.kinds.few_shot.backbone.family import FeatureFamily, Prepared
from stepsmith.kinds.few_shot.backbone.probes import PROBES, nearest_mean, unit
from stepsmith.kinds.few_shot.backbone.runner import FeatureRunner
from stepsmith.kinds.few_shot.backbone.start import fitted_start
from stepsmith.kinds.few_shot.checks import judged_parts
from stepsmith.kinds.few_shot.study import FewShotStudy
from stepsmith.spec import JobSpec
from stepsmith.spec.models import BackboneSpec
from stepsmith.training.journal import Journal
from stepsmith.training.study import StudyInputs

log = logging.getLogger(__name__)


class BackboneStudy(FewShotStudy):
    family: FeatureFamily
    has_usable_start = True
    _afresh = "from the backbone alone"

    def __init__(self, inputs: StudyInputs) -> None:
        model = cast(BackboneSpec, inputs.spec.model)
        self._prepared = Prepared()
        super().__init__(inputs)
        self._features = Features(
            inputs.resources, model.name, self._preprocessing, inputs.spec.workers
        )
        self.preparing_work = self._features.work.keys()
        self._probes = ProbeBaselines(inputs, self.family)
        self.work = {**self.work, **self._features.work, **self._probes.work}

    def prepare(self, executor: Executor, on_progress: OnProgress) -> None:
        spec, datasets = self._spec, self.family.datasets
        trains = spec.outer.steps > 0 or "untrained" in spec.baselines
        parts: list[Part] = ["train", *judged_parts(spec)] if trains else judged_parts(spec)
        wanted = [
            Wanted(choice.dataset, choice.split, _keys(dataset, parts))
            for choice, dataset in zip(self._task.choices, datasets, strict=True)
        ]
        for each, rows in zip(
            wanted, self._features.of(executor, wanted, on_progress), strict=True
        ):
            self._prepared.features.update(zip(each.keys, rows.astype(np.float32), strict=True))
        classes = [x.keys for each in datasets for x in each.parts["train"] if len(x.keys) > 1]
        if trains and classes:
            features = [self._prepared.of(keys) for keys in classes]
            self._probes.centre = np.concatenate(features).mean(0)
            if not self._earlier or "untrained" in spec.baselines:
                log.info("Fitting the adapter's start to %d training classes", len(classes))
                plain = start_of(self.family.random_start(generator(spec.seed, "phi")))
                plain[CENTRE] = self._probes.centre
                self._prepared.start = fitted_start(plain, features, self._accuracy_of)
        elif self._earlier:  # The probes may centre the features as φ does.
            self._probes.centre = start_of(self._earlier.phi)[CENTRE]

    def caveats(self, result: Result) -> Iterator[str]:
        yield from super().caveats(result)
        if self._earlier and self._spec.outer.steps and self._is_behind_a_fresh_start(result):
            yield "A start that is fitted to this dataset does better. Train without init_from."
        if self._facts.cut_to_thumbnails:
            yield (
                "Stepsmith 0.1.0 stored these images at no more than 128 pixels. If yours are "
                "larger, upload them again: the backbone does better with more."
            )

    @staticmethod
    def _is_behind_a_fresh_start(result: Result) -> bool:
        return any(x.name == "untrained" and x.verdict == "worse" for x in result.baselines)

    @property
    def _item_size(self) -> int:
        return self.family.tasks_in_an_item

    def _runner(self, spec: JobSpec, family: AdaptationFamily, inputs: StudyInputs) -> Runner:
        return FeatureRunner(spec, cast(FeatureFamily, family), inputs.on_progress)

    def _family_for(self, spec: JobSpec, datasets: Sequence[Dataset]) -> FeatureFamily:
        return FeatureFamily(spec, self._task, datasets, self._prepared)

    def _plan(self, journal: Journal, name: str, phis: Mapping[str, NamedArrays]) -> Plan:
        if name in PROBES:
            return self._probes.plan(journal, name)
        return super()._plan(journal, name, phis)

    def _accuracy_of(self, start: NamedArrays) -> float:
        """Of the nearest mean on an adapter's outputs, in the validation episodes."""
        family, tasks = self.family, range(self._spec.outer.validation_tasks)
        outputs = family.network(self._task.ways).through_frozen(
            start, family.features("validation"), {}
        )
        x, right = unit(np.asarray(outputs)), []
        for support, queries in zip(*family.places("validation", tasks), strict=True):
            answers = nearest_mean(x[support][None], x[queries], 1.0).argmax(-1)
            right.append(answers == np.arange(len(queries))[:, None])
        return float(np.mean(right))


def _keys(dataset: Dataset, parts: Sequence[Part]) -> list[str]:
    return [key for part in parts for each in dataset.parts[part] for key in each.keys.tolist()]
