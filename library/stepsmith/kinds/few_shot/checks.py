"""Whether a few-shot spec fits together, and its data can fill every episode."""

from collections.abc import Iterator
from itertools import islice
from typing import cast

from stepsmith.core.parts import Part
from stepsmith.errors import Problem
from stepsmith.formats.weights import Weights
from stepsmith.kinds.few_shot.sources import Source, most_ways, sources_of
from stepsmith.kinds.few_shot.spec import AUGMENTATIONS, FewShotTaskSpec
from stepsmith.resources.base import Resources
from stepsmith.spec.backbones import PATCH
from stepsmith.spec.job import JobSpec
from stepsmith.spec.models import FROM_CLASS_MEANS, BackboneSpec
from stepsmith.spec.outer import FOR_BACKBONES

_NOT_FOR_A_BACKBONE = "is not for a backbone, which sees each image once; use model.kind conv4"


def few_shot_problems(
    spec: JobSpec, resources: Resources, earlier: Weights | None
) -> Iterator[Problem]:
    task = cast(FewShotTaskSpec, spec.task)
    if earlier and (preprocessing := earlier.header.preprocessing):
        fixed = {"image_size": preprocessing.height}
        if (head := earlier.phi.get("start/head/bias")) is not None:
            fixed["ways"] = len(head)
        for field, needed in fixed.items():
            if getattr(task, field) != needed:
                yield Problem(f"task.{field}", f"should be {needed}, which init_from is built for")
    if spec.method.kind == "prototypes" and spec.network.head not in FROM_CLASS_MEANS:
        yield Problem("model.head", "should be class_means or cosine, as prototypes takes no steps")
    if task.flip and any(choice.mirrors for choice in task.choices):
        yield Problem("task.flip", "keeps a mirrored image in its class; set mirrors to false")
    if task.train_image_size and not getattr(spec.model, "global_pooling", False):
        yield Problem("task.train_image_size", "needs a conv4 model with global_pooling")
    if getattr(spec.model, "running_statistics", False) and spec.network.norm != "batch":
        yield Problem("model.running_statistics", "needs model.norm to be batch")
    if (task.train_image_size or 0) > task.image_size:
        yield Problem("task.train_image_size", f"is more than the image_size of {task.image_size}")
    if task.class_loss and (spec.network.head != "cosine" or isinstance(spec.model, BackboneSpec)):
        yield Problem("task.class_loss", "needs a conv4 or mlp model with the cosine head")
    sources = sources_of(task, resources)
    if isinstance(spec.model, BackboneSpec):
        yield from _backbone_problems(spec, task, sources)
    elif unfit := [name for name in spec.baselines if name in FOR_BACKBONES]:
        yield Problem("evaluation.baselines", f"{unfit[0]} needs a model of kind backbone")
    yield from _episode_problems(spec, task, sources)


def _backbone_problems(
    spec: JobSpec, task: FewShotTaskSpec, sources: list[Source]
) -> Iterator[Problem]:
    if task.image_size % PATCH:
        yield Problem("task.image_size", f"should be a multiple of {PATCH}, for a backbone")
    if spec.method.adapt != "head":
        yield Problem("method.adapt", "should be head, as the backbone and its adapter stay frozen")
    for name in AUGMENTATIONS:
        if getattr(task, name):
            yield Problem(f"task.{name}", _NOT_FOR_A_BACKBONE)
    for source in sources:
        for name in ("rotations", "mirrors"):
            if getattr(source.choice, name):
                yield Problem(f"{source.field}.{name}", _NOT_FOR_A_BACKBONE)


def _episode_problems(
    spec: JobSpec, task: FewShotTaskSpec, sources: list[Source]
) -> Iterator[Problem]:
    """One for the classes and one for the examples: the rest would repeat them."""
    yield from islice(_class_problems(spec, task, sources), 1)
    yield from islice(_example_problems(spec, task, sources), 1)
    support = max(task.ways, task.train_ways) * task.shots
    if (spec.method.batch_size or 0) > support:
        yield Problem("method.batch_size", f"is more than the {support} support examples")
    names = [source.choice.dataset for source in sources]
    for index, source in enumerate(sources):
        if source.choice.dataset in names[:index]:
            yield Problem(f"{source.field}.dataset", "is named twice")


def _class_problems(
    spec: JobSpec, task: FewShotTaskSpec, sources: list[Source]
) -> Iterator[Problem]:
    facts = sources[0].facts
    for part in judged_parts(spec):
        if not facts.splits[part].classes:
            yield Problem("task.dataset", f"has no {part} part; {_TOO_FEW}")
        if task.ways > (classes := most_ways(spec.network.kind, facts, part)):
            where = "smallest group" if facts.group_size else f"{part} part"
            yield Problem(
                "task.ways",
                f"is {task.ways}, but the {where} of {task.dataset} has {classes} classes",
            )
    if not spec.outer.steps:
        return
    if spec.network.head == "random" and task.train_ways != task.ways:
        yield Problem("task.train_ways", f"should be {task.ways}, as a random head has fixed ways")
    if task.train_ways > (classes := max(source.training_classes for source in sources)):
        yield Problem("task.train_ways", f"is {task.train_ways}, but {classes} classes train")
    fewest = task.ways if spec.network.head == "random" else 2
    for source in sources:
        if source.training_classes < fewest:
            yield Problem(
                f"{source.field}.dataset",
                f"has {source.training_classes} training classes, and {fewest} are needed",
            )


def _example_problems(
    spec: JobSpec, task: FewShotTaskSpec, sources: list[Source]
) -> Iterator[Problem]:
    needs = [(sources[0], part, "queries") for part in judged_parts(spec)]
    if spec.outer.steps:
        needs += [(source, "train", "train_queries") for source in sources]
    for source, part, field in needs:
        facts, queries = source.facts.splits[part], getattr(task, field)
        available, needed = facts.smallest_class_examples, task.shots + queries
        if available < needed:
            advice = "" if source.facts.unseen_classes or needed > 2 else f"; {_TOO_FEW}"
            yield Problem(
                f"task.{field}" if available > task.shots <= queries else "task.shots",
                f"{task.shots} shots and {queries} queries need {needed} examples of each class, "
                f"but the class {facts.smallest_class!r} has {available} "
                f"in the {part} part of {source.choice.dataset}{advice}",
            )


_TOO_FEW = "a class that is split by example needs 6 different images"


def judged_parts(spec: JobSpec) -> list[Part]:
    validates = spec.outer.steps or set(spec.evaluation.baselines) - {"no_inner_steps"}
    return ["test", "validation"] if validates else ["test"]
