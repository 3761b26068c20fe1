"""What a run records of its data: in φ's metadata, and in the protocol of its result."""

import numpy as np

import stepsmith
from stepsmith.data.dataset import split_digest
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
        self.caveats = [caveat for dataset in family.datasets for caveat in dataset.caveats]
        """Sentences about the data that a reader of the result must know."""
        if isinstance(family, FewShotFamily) and family.queries["test"] < family.wanted_queries:
            self.caveats.append(
                f"Test episodes have {family.queries['test']} queries for each class instead of "
                f"{family.wanted_queries}, as no more images were left."
            )
        inherited = earlier.metadata.seen if earlier else []
        self._seen = list(family.datasets[0].seen) if family.datasets else inherited

    def metadata(self, step: int) -> Metadata:
        return Metadata(
            spec=self._spec,
            preprocessing=next((each.preprocessing for each in self._family.datasets), None),
            dataset_digest=self.split_digest,
            seen=self._seen,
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
        # With no dataset, every task is drawn anew.
        return not self._family.datasets or self._family.datasets[0].unseen_classes
