"""When a few-shot job gets the backbone, and the best recipe that we know for it."""

from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.images.viewing import LARGEST_SIDE, THUMBNAIL_SIDE
from stepsmith.kinds.few_shot.spec import AUGMENTATIONS, FewShotTaskSpec
from stepsmith.spec.draft import Draft
from stepsmith.spec.outer import FOR_BACKBONES, FROM_THE_LEARNED_START

_SMALLEST_PHOTOGRAPH = 64
_MOST_IMAGES = 6000
"""Their features take about eight minutes on two cores."""


def are_photographs(facts: DatasetFacts) -> bool:
    return facts.preprocessing.channels == 3 and facts.side >= _SMALLEST_PHOTOGRAPH


def suits_a_backbone(draft: Draft, task: FewShotTaskSpec, facts: DatasetFacts) -> bool:
    """For a spec that names no kind of model. A setting that only `conv4` has chooses that."""
    if not isinstance(model := draft.spec["model"], dict):
        return False
    if model:
        return bool({"name", "rank"} & model.keys())
    given = task.model_dump(exclude_unset=True)
    return (
        are_photographs(facts)
        and draft.peek("method", "kind") not in ("maml", "meta_sgd")
        and draft.peek("method", "adapt") in (None, "head")
        and given.get("image_size", LARGEST_SIDE) > THUMBNAIL_SIDE
        and not any(given.get(name) for name in AUGMENTATIONS)
        and not any(choice.rotations or choice.mirrors for choice in task.choices)
    )


def fill_in_backbone(draft: Draft) -> None:
    """These were chosen on the training and validation classes of two sets of photographs."""
    draft.fill("task", shift=0.0, max_images=_MOST_IMAGES)
    draft.fill("method", adapt="head")
    if draft.peek("method", "kind") == "meta_lstm":
        draft.fill(
            "method",
            inner_steps=3,
            hidden_size=0,
            second_order=True,
            second_order_gates=False,
            gate_bias="per_step",
            step_bias_scale=100.0,
            forget_bias=6.0,
            input_bias=-1.0,
        )
    draft.fill("outer", optimizer="adam", learning_rate=0.0003, steps=300, validation_tasks=200)
    if draft.peek("outer", "steps") == 300:
        draft.fill("outer", validate_every=75)
    has_no_steps = draft.peek("method", "kind") == "prototypes"
    baselines = [x for x in FROM_THE_LEARNED_START if not (has_no_steps and x == "no_inner_steps")]
    untrained = [] if draft.peek("outer", "steps") == 0 else ["untrained"]
    draft.fill(
        "evaluation", tasks=600, tuning_tasks=20, baselines=[*FOR_BACKBONES, *untrained, *baselines]
    )
