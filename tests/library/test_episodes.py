"""What a few-shot job draws, and how its defaults fit the data."""

import numpy as np
import pytest

from stepsmith.data.images.dataset import ImageClass
from stepsmith.errors import SpecError
from stepsmith.jobs.parsing import parse_spec
from stepsmith.kinds.few_shot.episodes import ClassPool
from stepsmith.resources.local import LocalResources
from tests.support.images import class_files, names, picture, written
from tests.support.runs import family_for
from tests.support.specs import few_shot


def spec_and_family(**task):
    with LocalResources() as resources:
        spec = parse_spec({"task": {"kind": "few_shot", **task}}, resources)
        return spec, family_for(spec, resources)


def drawn(family, part, episodes=40):
    return {
        image.tobytes()
        for index in range(episodes)
        for examples in family.episode(part, index)
        for image in examples.images
    }


def forms(images):
    squares = [np.frombuffer(image, np.uint8).reshape(12, 12) for image in images]
    return {np.rot90(x, n).tobytes() for one in squares for x in (one, one.T) for n in range(4)}


def test_an_episode_is_repeatable_and_its_queries_are_not_its_support():
    spec = parse_spec(few_shot(task={"ways": 10, "shots": 20, "queries": 14}))
    support, queries = family_for(spec).episode("test", 3)
    assert len({image.tobytes() for image in (*support.images, *queries.images)}) == 340
    np.testing.assert_array_equal(
        family_for(spec).episode("test", 3).support.images, support.images
    )
    assert not np.array_equal(family_for(spec).episode("test", 4).support.images, support.images)


def test_turned_and_mirrored_classes_train_only_if_asked_and_stay_on_their_side(tmp_path):
    folder = str(written(tmp_path, class_files(names(20), 3)))
    originals = {picture(name, number).tobytes() for name in names(20) for number in range(3)}
    spec, plain = spec_and_family(dataset=folder)
    assert (spec.task.rotations, spec.task.mirrors, spec.task.train_ways) == (False, False, 10)
    assert drawn(plain, "train") <= originals

    spec, family = spec_and_family(dataset=folder, rotations=True, mirrors=True)
    held_out = drawn(family, "validation") | drawn(family, "test")
    assert spec.task.train_ways == 32
    assert drawn(family, "train") == forms(drawn(plain, "train"))
    assert held_out <= originals
    assert not drawn(family, "train") & forms(held_out)


def test_training_takes_turns_over_datasets_and_avoids_the_held_out_images_of_the_first(tmp_path):
    first = str(written(tmp_path / "first", class_files("abc")))
    second = str(written(tmp_path / "second", class_files("abcde", 30)))
    _, family = spec_and_family(dataset=first, extra_datasets=[second], train_queries=2)
    assert [family.sample("train", index).network.classes for index in range(4)] == [3, 5, 3, 5]
    held_out = drawn(family, "validation") | drawn(family, "test")
    assert len(held_out) == 12
    assert not held_out & drawn(family, "train", 300)


@pytest.mark.parametrize("images", [1, 2, 5])
def test_a_small_class_is_refused_by_name_with_the_count_needed(tmp_path, images):
    written(tmp_path, class_files("ab", 30) | class_files(["rare"], images))
    with pytest.raises(SpecError, match=r"'rare' has 1 in the test part.*needs 6 different images"):
        spec_and_family(dataset=str(tmp_path))


def test_ink_on_paper_and_light_on_dark_both_reach_the_network_with_a_dark_background(
    real_omniglot,
):
    _, family = spec_and_family(dataset="digits", extra_datasets=["omniglot"], image_size=28)
    for index in range(2):
        assert np.median(family.sample("train", index).queries.images[:, :, 0]) < 0.1


def test_a_pool_fills_an_episode_from_small_groups():
    images = np.arange(6, dtype=np.uint8).reshape(6, 1, 1, 1, 1).repeat(2, 1)
    classes = [ImageClass(str(n), images[n], f"group{n // 3}") for n in range(6)]
    pool, rng = ClassPool(classes, rotations=False), np.random.default_rng(0)
    support, _ = pool.draw(rng, 6, 1, 1, from_a_group=2).episode()
    assert sorted(support.images.ravel()) == [*range(6)]


def test_a_lake_episode_stays_within_one_alphabet_and_is_never_turned(real_omniglot):
    spec, family = spec_and_family(dataset="omniglot", split="lake", ways=20, queries=1)
    assert (spec.task.rotations, spec.task.mirrors) == (False, False)
    alphabet_of = {
        image.tobytes(): each.group
        for each in family.datasets[0].parts["test"]
        for image in each.images
    }
    alphabets = [
        {alphabet_of[image.tobytes()] for image in family.episode("test", index).queries.images}
        for index in range(200)
    ]
    assert {len(each) for each in alphabets} == {1}
    assert len(set().union(*alphabets)) == 20


@pytest.mark.parametrize("change", [{"shift": 0.3}, {"distortion": 0.3}, {"flip": True}])
def test_augmentation_changes_training_images_alone(change):
    _, plain = spec_and_family(dataset="digits", shift=0)
    _, changed = spec_and_family(dataset="digits", **{"shift": 0} | change)
    for part, differs in [("train", True), ("validation", False), ("test", False)]:
        a, b = (family.sample(part, 1).queries.images for family in (plain, changed))
        assert np.array_equal(a, b) != differs
        if "flip" in change:
            assert all(
                (x == y).all() or (x == y[:, ::-1]).all()
                for x, y in zip(a, np.asarray(b), strict=True)
            )
