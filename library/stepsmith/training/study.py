"""What a task kind gives a run: its tasks, its work, and its way to judge φ."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import ESTIMATE, Executor, Item, Work
from stepsmith.core.progress import OnProgress
from stepsmith.core.task import TaskFamily
from stepsmith.formats.result import Result
from stepsmith.formats.series import Metric
from stepsmith.formats.weights import Weights
from stepsmith.resources.base import Resources
from stepsmith.spec import JobSpec
from stepsmith.training.ahead import Request
from stepsmith.training.baselines import Merit
from stepsmith.training.estimator import Estimate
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


class Validation(NamedTuple):
    points: dict[str, float]
    """For the validation curves."""
    merit: Merit
    """φ is selected by this."""
    runs: Sequence[NamedArrays] = ()
    """One for each task, if `Study.may_replace_start` needs them."""


class Study(ABC):
    has_usable_start = False
    """Whether φ is worth keeping before any training. That of `init_from` always is."""
    estimates_whole_batches = False
    """Whether one `estimate` covers a meta-batch, from its first task's index on."""
    preparing_work: Collection[str] = ()
    """The work that `prepare` asks for. All other work needs that to have finished."""
    timed_work: Collection[str] = ()
    """The work whose results hold times, which can be compared only among like machines."""
    family: TaskFamily
    provenance: Provenance
    work: Work
    """Its `estimate` is an estimator's. The other items are for `validate` and `compare`."""

    def prepare(self, executor: Executor, on_progress: OnProgress) -> None:  # noqa: B027
        """Compute the features that the tasks are made of, if there are any.

        It is called once, before anything needs φ's start, a task or the constants. `on_progress`
        raises if the job must stop.
        """

    def estimates(
        self, executor: Executor, phi: NamedArrays, items: Sequence[Item]
    ) -> Iterable[tuple[Estimate, NamedArrays]]:
        """Of an outer step, with their memories."""
        return executor.map(ESTIMATE, phi, items)

    def program_of(self, name: str, item: Item) -> Hashable:
        """Where items compile different programs, this keeps those that share one on one worker."""
        return None

    def constants(self, executor: Executor) -> NamedArrays:
        """What the weights file holds beside φ. Their names begin with `CONSTANT`."""
        return {}

    def calibrate(self, executor: Executor, phi: NamedArrays) -> NamedArrays:
        """More constants, fitted to the φ that training chose. It is called before `compare`."""
        return {}

    @abstractmethod
    def validate(self, executor: Executor, phi: NamedArrays) -> Validation:
        """The same φ always gets the same tasks, and so the same answer."""

    def may_replace_start(self, later: Validation, start: Validation) -> bool:
        """Whether a later φ may be returned in place of a usable start."""
        return later.merit > start.merit

    def before_training(self, phis: Callable[[], Mapping[str, NamedArrays]]) -> Iterable[Request]:
        """What `compare` will ask for, whatever is learned.

        `phis` gives all but `learned`. It may be called only by a study that needs no `prepare`.
        """
        return ()

    @abstractmethod
    def compare(self, journal: Journal, phis: Mapping[str, NamedArrays]) -> dict[str, Any]:
        """`phis` are `learned`, `untrained` and any `start`. Returns fields of the result."""

    @abstractmethod
    def caveats(self, result: Result) -> Iterator[str]:
        """What a reader must know beside the figures."""
