"""Look up what a spec names, so that its defaults and its checks can use it."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from stepsmith.data.catalog import BUILT_IN, STANDARD
from stepsmith.data.facts import DatasetFacts
from stepsmith.data.preprocessing import Preprocessing
from stepsmith.errors import InputError, Problem, SpecError, WeightsError
from stepsmith.resources import PRETRAINED, Resources
from stepsmith.spec.tasks import DatasetChoice, FewShotTaskSpec
from stepsmith.spec.workloads import BuiltInWorkloads

if TYPE_CHECKING:
    from stepsmith.weights import Weights

T = TypeVar("T")

LOCAL_DATASET = "local dataset"
_SERVICE_ID = re.compile("[0-9a-f]{16}")


class Source(NamedTuple):
    field: str
    """Where the spec chose it, such as `task.extra_datasets.0`."""
    choice: DatasetChoice
    facts: DatasetFacts

    @property
    def training_classes(self) -> int:
        forms = (4 if self.choice.rotations else 1) * (2 if self.choice.mirrors else 1)
        return self.facts.splits["train"].classes * forms


def sources_of(task: FewShotTaskSpec, resources: Resources) -> list[Source]:
    """The dataset that validates and tests comes first."""
    fields = ["task", *(f"task.extra_datasets.{n}" for n in range(len(task.extra_datasets)))]
    sources = []
    for field, choice in zip(fields, task.choices, strict=True):
        splits = _looked_up(f"{field}.dataset", resources.splits, choice.dataset)
        if choice.split not in splits:
            known = " or ".join(splits)
            raise SpecError(Problem(f"{field}.split", f"should be {known} for this dataset"))
        sources.append(Source(field, choice, splits[choice.split]))
    return sources


def facts_of(task: BuiltInWorkloads, resources: Resources) -> list[DatasetFacts]:
    return [
        _looked_up(f"task.datasets.{index}", resources.splits, name)[STANDARD]
        for index, name in enumerate(task.datasets)
    ]


def earlier_weights(init_from: str | None, resources: Resources) -> "Weights | None":
    return _looked_up("init_from", resources.weights, init_from) if init_from else None


def preprocessing_for(
    task: FewShotTaskSpec, sources: list[Source], earlier: "Weights | None"
) -> Preprocessing:
    """An earlier φ keeps seeing images as it learned to. What white is, only the data can say."""
    inherited = earlier.metadata.preprocessing if earlier else None
    own = sources[0].facts.preprocessing
    invert = inherited.invert if inherited else any(x.facts.preprocessing.invert for x in sources)
    return Preprocessing(
        height=task.image_size,
        width=task.image_size,
        channels=(inherited or own).channels,
        invert=invert,
        array_max=own.array_max,
    )


def shared_name(dataset: str, place: int) -> str:
    """What weights and results call a spec's dataset. They are shared, and a path is private."""
    is_public = dataset in BUILT_IN or _SERVICE_ID.fullmatch(dataset)
    return dataset if is_public else f"{LOCAL_DATASET} {place + 1}"


def is_path(dataset: str) -> bool:
    """Whether this is still a path, rather than what `shared_name` gives."""
    return shared_name(dataset, 0) != dataset and not re.fullmatch(rf"{LOCAL_DATASET} \d+", dataset)


def without_paths(spec: dict[str, Any]) -> dict[str, Any]:
    """Of a spec as JSON, with its defaults filled in."""
    task, init_from = dict(spec["task"]), spec["init_from"]
    if "dataset" in task:
        task["dataset"] = shared_name(task["dataset"], 0)
        task["extra_datasets"] = [
            choice | {"dataset": shared_name(choice["dataset"], place)}
            for place, choice in enumerate(task["extra_datasets"], 1)
        ]
    if "datasets" in task:
        task["datasets"] = [shared_name(name, place) for place, name in enumerate(task["datasets"])]
    if init_from not in (None, PRETRAINED) and not _SERVICE_ID.fullmatch(init_from):
        init_from = "local weights"
    return spec | {"task": task, "init_from": init_from}


def _looked_up(field: str, look_up: Callable[[str], T], name: str) -> T:
    try:
        return look_up(name)
    except (InputError, WeightsError) as error:
        raise SpecError(Problem(field, str(error))) from None
