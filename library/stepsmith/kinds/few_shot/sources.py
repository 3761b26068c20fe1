"""The datasets that a few-shot task names, as far as they are known without loading them."""

from typing import NamedTuple, cast

from stepsmith.core.parts import Part
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.errors import Problem, SpecError
from stepsmith.formats.weights import Weights
from stepsmith.kinds.few_shot.spec import DatasetChoice, FewShotTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import looked_up
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import BackboneSpec

BESIDE_FEATURES = Preprocessing(height=32, width=32, channels=3)
"""A job on a backbone holds its images only to screen them, for which small ones do."""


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


def most_ways(model_kind: str, facts: DatasetFacts, part: Part) -> int:
    """A backbone has no features of turned images."""
    plain = facts.model_copy(update={"rotations": False})
    return (plain if model_kind == "backbone" else facts).most_ways(part)


def preprocessing_for(
    spec: JobSpec, resources: Resources, earlier: Weights | None
) -> Preprocessing:
    """An earlier φ keeps seeing images as it learned to. What white is, only the data can say."""
    task = cast(FewShotTaskSpec, spec.task)
    own, *extras = (each.facts.preprocessing for each in sources_of(task, resources))
    if isinstance(spec.model, BackboneSpec):
        colours = {"channels": 3, "invert": False}
    elif earlier and (inherited := earlier.header.preprocessing):
        colours = {"channels": inherited.channels, "invert": inherited.invert}
    else:
        colours = {"invert": any(each.invert for each in (own, *extras))}
    return own.model_copy(update={"height": task.image_size, "width": task.image_size} | colours)
