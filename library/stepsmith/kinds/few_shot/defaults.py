"""The best recipe that we know for a few-shot task and its data."""

from typing import Any

from pydantic import TypeAdapter

from stepsmith.adaptation.recipe import size_evaluation
from stepsmith.core.parts import PARTS
from stepsmith.data.images.viewing import LARGEST_SIDE
from stepsmith.formats.weights import Header
from stepsmith.kinds.few_shot.backbone_defaults import fill_in_backbone, suits_a_backbone
from stepsmith.kinds.few_shot.sources import Source, sources_of
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.spec.draft import Draft, clamp, if_valid
from stepsmith.spec.models import FROM_CLASS_MEANS

_FEW_SHOT_TASK = TypeAdapter(FewShotTaskSpec)
_EPISODE_IMAGES = 64
_MOST_TRAIN_WAYS = 32
_PASSES = 100
"""Over the training images; a small dataset has been learned by heart by then."""


def fill_in_few_shot(draft: Draft, resources: Resources, earlier: Header | None) -> None:
    draft.fill("method", kind="meta_lstm")
    task = if_valid(_FEW_SHOT_TASK, draft.spec.get("task"))
    if task and suits_a_backbone(draft, task, sources_of(task, resources)[0].facts):
        draft.fill("model", kind="backbone")
    draft.fill("model", kind="conv4")
    has_backbone = draft.peek("model", "kind") == "backbone"
    (fill_in_backbone if has_backbone else _fill_in_from_scratch)(draft)
    if task := if_valid(_FEW_SHOT_TASK, draft.spec.get("task")):
        task = task if has_backbone else _with_class_forms(task, resources)
        sources = sources_of(task, resources)
        sizes = _episode_sizes(task, sources, _starts_from_means(draft))
        usual = LARGEST_SIDE if has_backbone else sources[0].facts.preprocessing.height
        inherited = earlier and earlier.preprocessing
        sizes["image_size"] = inherited.height if inherited else usual
        draft.spec["task"] = sizes | task.model_dump(exclude_unset=True)
        draft.fill("outer", steps=_steps(draft.spec["task"], sources))
    size_evaluation(draft, tasks=(25, 50, 600), tuning_tasks=(500, 4, 50))


def _starts_from_means(draft: Draft) -> bool:
    return draft.peek("model", "head") in (None, *FROM_CLASS_MEANS)


def _fill_in_from_scratch(draft: Draft) -> None:
    method = draft.peek("method", "kind")
    if method in ("maml", "meta_sgd"):  # as published
        draft.fill("model", head="random", norm="batch")
    if _starts_from_means(draft):
        draft.fill("outer", optimizer="muon")
        if method == "prototypes":
            baselines = ["adam", "adafactor", "adam_finetune", "adafactor_finetune"]
            draft.fill("evaluation", baselines=baselines)
        else:
            draft.fill("method", adapt="head", inner_steps=2)
    if draft.peek("outer", "optimizer") == "muon":
        draft.fill("outer", learning_rate=0.007)


def _with_class_forms(task: FewShotTaskSpec, resources: Resources) -> FewShotTaskSpec:
    """Turned and mirrored classes are new ones only where the dataset or the spec says so."""
    own, *extras = (
        {"rotations": facts.rotations, "mirrors": facts.mirrors}
        | choice.model_dump(exclude_unset=True)
        for _, choice, facts in sources_of(task, resources)
    )
    return FewShotTaskSpec.model_validate(own | {"extra_datasets": extras})


def _episode_sizes(task: FewShotTaskSpec, sources: list[Source], wide: bool) -> dict[str, int]:
    """As large as the recipe wants, or as the data allows."""

    def size(field: str, wanted: int, available: int, fewest: int) -> int:
        is_given = field in task.model_fields_set
        return getattr(task, field) if is_given else max(min(wanted, available), fewest)

    facts, shots = sources[0].facts, task.shots
    ways = size("ways", task.ways, min(map(facts.most_ways, PARTS)), 2)
    held_out = min(facts.splits[part].smallest_class_examples for part in ("validation", "test"))
    queries = size("queries", task.queries, held_out - shots, 1)
    wanted = max(ways, min(_MOST_TRAIN_WAYS, 3 * _MOST_TRAIN_WAYS // (shots + 2))) if wide else ways
    train_ways = size("train_ways", wanted, max(each.training_classes for each in sources), 2)
    wanted = max(min(shots, 5), _EPISODE_IMAGES // train_ways - shots) if wide else queries
    smallest = min(each.facts.splits["train"].smallest_class_examples for each in sources)
    train_queries = size("train_queries", wanted, smallest - shots, 1)
    return {
        "ways": ways,
        "shots": shots,
        "queries": queries,
        "train_ways": train_ways,
        "train_queries": train_queries,
    }


def _steps(task: dict[str, Any], sources: list[Source]) -> int:
    images = sum(each.facts.splits["train"].examples for each in sources)
    episode = task["train_ways"] * (task["shots"] + task["train_queries"])
    return clamp(_PASSES * images // episode, 200, 5000)
