"""What a task kind gives a run: its tasks, its work, and its way to judge φ."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import Executor, Work
from stepsmith.core.task import TaskFamily
from stepsmith.formats.result import Result
from stepsmith.formats.series import Metric
from stepsmith.formats.weights import Weights
from stepsmith.resources.base import Resources
from stepsmith.spec import JobSpec
from stepsmith.training.baselines import Merit
from stepsmith.training.journal import Journal
from stepsmith.training.provenance import Provenance


@dataclass(frozen=True)
class StudyInputs:
    """All that a study is made from. Equal inputs give the same work, on any machine."""

    spec: JobSpec
    metric: Metric
    resources: Resources
    earlier: Weights | None
    """The φ of `init_from`."""
    device: str
    on_progress: Callable[[], None]
    """Long work items call this between their runs. It raises if the job must stop."""


class Study(ABC):
    family: TaskFamily
    provenance: Provenance
    work: Work
    """Its `estimate` is an estimator's. The other items are for `validate` and `compare`."""

    @abstractmethod
    def validate(self, executor: Executor, phi: NamedArrays) -> tuple[dict[str, float], Merit]:
        """The points for the validation curves, and the merit by which φ is selected."""

    @abstractmethod
    def compare(self, journal: Journal, phis: Mapping[str, NamedArrays]) -> dict[str, Any]:
        """`phis` are `learned`, `untrained` and any `start`. Returns fields of the result."""

    @abstractmethod
    def caveats(self, result: Result) -> Iterator[str]:
        """What a reader must know beside the figures."""
