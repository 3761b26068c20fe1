"""What a run records of its data: in φ's metadata, and in the protocol of its result."""

import numpy as np

import stepsmith
from stepsmith.data.dataset import class_marks, split_digest
from stepsmith.runtime import tf
from stepsmith.spec import JobSpec
from stepsmith.tasks.base import TaskFamily
from stepsmith.tasks.few_shot import FewShotFamily
from stepsmith.tasks.optimizer import OptimizerFamily
from stepsmith.weights import Metadata, Weights


class Provenance:
    def __init__(self, spec: JobSpec, family: TaskFamily, earlier: Weights | None) -> None:
        self._spec, self._family = spec, family
        self.split_digest = split_digest(family.datasets)
        self.caveats: list[str] = []
        """Sentences about the data that a reader of the result must know."""
        self._trained_classes = set(earlier.metadata.trained_classes if earlier else [])
        for dataset in family.datasets if spec.outer.steps else []:
            self._trained_classes |= class_marks(dataset.parts["train"])

    def metadata(self, step: int) -> Metadata:
        return Metadata(
            spec=self._spec,
            preprocessing=next((each.preprocessing for each in self._family.datasets), None),
            dataset_digest=self.split_digest,
            trained_classes=sorted(self._trained_classes),
            step=step,
            versions={
                "stepsmith": stepsmith.__version__,
                "tensorflow": tf.__version__,
                "numpy": np.__version__,
            },
        )

    def test_examples(self) -> int | None:
        if not isinstance(self._family, FewShotFamily):
            return None
        return sum(len(each.images) for each in self._family.datasets[0].parts["test"])

    def tests_unseen_classes(self) -> bool:
        if isinstance(self._family, OptimizerFamily):
            return False
        if not self._family.datasets:
            return True  # Every task is drawn anew.
        judged = self._family.datasets[0]
        marks = class_marks(judged.parts["test"], images=None)
        return judged.unseen_classes and self._trained_classes.isdisjoint(marks)
