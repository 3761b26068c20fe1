"""What a task kind is, before any data or framework is loaded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from stepsmith.errors import Problem
from stepsmith.formats.series import Metric
from stepsmith.formats.weights import Header, Weights
from stepsmith.resources.base import Resources
from stepsmith.spec import JobSpec
from stepsmith.spec.draft import Draft
from stepsmith.spec.methods import Role, has_same_phi

if TYPE_CHECKING:
    from stepsmith.training.study import Study, StudyInputs


class Recipe(ABC):
    """The API imports every recipe, so a recipe imports TensorFlow only inside its methods.

    A `task` here is that section of a spec as JSON, with its defaults filled in.
    """

    task_model: ClassVar[Any]
    """The model of the `task` section."""
    roles: ClassVar[frozenset[Role]]
    """A method fits if it has one of these."""
    own_models: ClassVar[tuple[str, ...]] = ()
    """The kinds of `model` that it takes, of those that only some task kinds do."""
    own_baselines: ClassVar[tuple[str, ...]] = ()
    """Those that no other kind has."""
    uses: ClassVar[tuple[str, ...]] = ("evaluate",)
    """The methods of `Learned` that its φ has, the main one first."""
    usage: ClassVar[str] = "print(learned.evaluate().summary)"
    """Python that shows how to use a φ called `learned`."""

    @abstractmethod
    def metric(self, task: Mapping[str, Any]) -> Metric: ...

    @abstractmethod
    def fill_in(self, draft: Draft, resources: Resources, earlier: Header | None) -> None:
        """Give it the best defaults that we know. `earlier` is of `init_from`, if of this kind."""

    @abstractmethod
    def problems(
        self, spec: JobSpec, resources: Resources, earlier: Weights | None
    ) -> Iterator[Problem]:
        """Check across sections and against the data, so that a job fails at once or not at all."""

    @abstractmethod
    def needed_bytes(self, spec: JobSpec, resources: Resources) -> int:
        """Beside what TensorFlow itself takes. `benchmarks/memory.py` measures real jobs."""

    def step_size(self, spec: JobSpec, resources: Resources) -> tuple[int, int]:
        """An outer step's items, and the bytes of one, for a kind that has a built-in network."""
        raise NotImplementedError

    @abstractmethod
    def study(self, inputs: "StudyInputs") -> "Study": ...

    def series(self, task: Mapping[str, Any]) -> tuple[str, ...]:
        if self.metric(task).score == "accuracy":
            return "loss", "gradient_norm", "accuracy", "validation_loss", "validation_accuracy"
        return "loss", "gradient_norm", "validation_loss"

    def scored(self, spec: Mapping[str, Any], seeds: Sequence[int]) -> Any:
        """What decides the validation and test tasks. Only jobs that agree in it are ranked."""
        return spec["task"]

    def fixed_fields(self, spec: Mapping[str, Any]) -> set[str]:
        """The paths that have no other valid value in such a spec, which a form need not offer."""
        return set()

    def on_dataset(self, name: str) -> dict[str, Any]:
        """The fields of `task` that put a job on this dataset."""
        return {"dataset": name}

    def renamed(self, task: Mapping[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
        """With each dataset's name changed, in the order in which they are named."""
        return {key: rename(value) if key == "dataset" else value for key, value in task.items()}

    def datasets(self, task: Mapping[str, Any]) -> list[str]:
        names: list[str] = []

        def note(name: str) -> str:
            names.append(name)
            return name

        self.renamed(task, note)
        return names

    def kept_for_evaluating(self, task: Mapping[str, Any], changed: set[str]) -> dict[str, Any]:
        """The fields that `Learned.evaluate` keeps when it is given the arguments in `changed`."""
        return dict(task)

    def predictor(self, weights: Weights, *examples: Any, **named: Any) -> Any:
        """What `Learned.adapt` returns, for a kind that has that among its `uses`."""
        raise NotImplementedError

    def test_episodes(
        self, spec: JobSpec, weights: Weights, resources: Resources, dataset: str, count: int
    ) -> Iterator[Any]:
        """What `Learned.test_episodes` returns, for a kind that has that among its `uses`."""
        raise NotImplementedError


def method_problems(spec: JobSpec, earlier: Weights | None) -> Iterator[Problem]:
    """For a job that needs the rule of its `init_from`."""
    if earlier and not has_same_phi(spec.method, earlier.header.method):
        yield Problem("method", "differs from the method of init_from; leave it out")
