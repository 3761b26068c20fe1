import pytest

from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.task_key import task_key
from stepsmith.kinds.few_shot.recipe import SCORED_FIELDS
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec
from stepsmith.kinds.sinusoid.spec import SinusoidTaskSpec
from tests.support.specs import few_shot, optimizer


def sinusoid(task=None, **changes):
    return {"task": {"kind": "sinusoid", **(task or {})}, **changes}


def two_workloads(task=None, **changes):
    return optimizer(task={"workloads": 2, **(task or {})}, **changes)


def key_of(spec):
    return task_key(parse_spec(spec).model_dump(mode="json"))


@pytest.mark.parametrize(
    ("spec", "change"),
    [
        (few_shot, {"task": {"ways": 4}}),
        (few_shot, {"task": {"shots": 1}}),
        (few_shot, {"task": {"queries": 3}}),
        (few_shot, {"task": {"dataset": "omniglot"}}),
        (sinusoid, {"task": {"shots": 5}}),
        (two_workloads, {"seed": 1}),
        (two_workloads, {"task": {"horizon": 7}}),
        (two_workloads, {"task": {"workloads": 1}}),
        (two_workloads, {"task": {"image_size": 6}}),
        (two_workloads, {"task": {"objective": "held_out_loss"}}),
        (two_workloads, {"outer": {"validation_tasks": 3}}),
        (two_workloads, {"evaluation": {"tasks": 3}}),
    ],
)
def test_a_change_of_what_is_scored_changes_the_key(spec, change):
    assert key_of(spec(**change)) != key_of(spec())


@pytest.mark.parametrize(
    ("spec", "change"),
    [
        (few_shot, {"task": {"train_ways": 5, "shift": 0, "image_size": 16, "rotations": True}}),
        (few_shot, {"seed": 1, "method": {"kind": "maml", "inner_steps": 7}}),
        (few_shot, {"outer": {"validation_tasks": 9}, "evaluation": {"tasks": 7}}),
        (sinusoid, {"seed": 1, "name": "again"}),
        (two_workloads, {"method": {"kind": "adam"}, "outer": {"steps": 3}}),
        (two_workloads, {"outer": {"validation_tasks": 6}, "evaluation": {"tasks": 8}}),
    ],
)
def test_a_change_of_training_or_of_the_sample_keeps_the_key(spec, change):
    assert key_of(spec(**change)) == key_of(spec())


def test_every_field_of_a_task_is_known_to_be_scored_or_not():
    only_train = {
        "max_images",
        "rotations",
        "mirrors",
        "extra_datasets",
        "train_ways",
        "train_queries",
    }
    only_train |= {"image_size", "shift", "distortion", "flip"}
    only_train |= {"crop", "colour_jitter", "train_image_size", "class_loss"}
    assert FewShotTaskSpec.model_fields.keys() == {*SCORED_FIELDS, *only_train}
    waves = {"task": {"kind": "sinusoid"}}
    others = [{"task": waves["task"] | {name: 7}} for name in ("shots", "queries")]
    assert len({key_of(each) for each in (waves, *others)}) == len(SinusoidTaskSpec.model_fields)
