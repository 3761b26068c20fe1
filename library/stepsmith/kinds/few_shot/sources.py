"""The datasets that a few-shot task names, as far as they are known without loading them."""

from typing import NamedTuple

from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.errors import Problem, SpecError
from stepsmith.formats.weights import Header
from stepsmith.kinds.few_shot.spec import DatasetChoice, FewShotTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import looked_up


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
        splits = looked_up(f"{field}.dataset", resources.splits, choice.dataset)
        if choice.split not in splits:
            known = " or ".join(splits)
            raise SpecError(Problem(f"{field}.split", f"should be {known} for this dataset"))
        sources.append(Source(field, choice, splits[choice.split]))
    return sources


def preprocessing_for(
    task: FewShotTaskSpec, sources: list[Source], earlier: Header | None
) -> Preprocessing:
    """An earlier φ keeps seeing images as it learned to. What white is, only the data can say."""
    inherited = earlier.preprocessing if earlier else None
    own = sources[0].facts.preprocessing
    invert = inherited.invert if inherited else any(x.facts.preprocessing.invert for x in sources)
    return Preprocessing(
        height=task.image_size,
        width=task.image_size,
        channels=(inherited or own).channels,
        invert=invert,
        array_max=own.array_max,
    )
