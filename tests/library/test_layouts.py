"""Which folders are the parts of a split, and which classes are the same."""

import pytest

from stepsmith.data.ingest.layout import places


def read(*folders):
    found = places({tuple(folder.split("/")) for folder in folders})
    return [(place.part, place.name) for place in (found[tuple(x.split("/"))] for x in folders)]


@pytest.mark.parametrize(
    "folders",
    [
        "animals/cat animals/dog background/sky background/grass novel/a novel/b",
        "animals/cat animals/dog train/steam train/diesel tuning_fork",
        "Deep_Learning/cat Deep_Learning/dog Dev_Boards/uno Dev_Boards/pi Sensors/a Sensors/b",
        "seen unseen",
    ],
)
def test_a_word_that_only_may_name_a_part_does_not_make_groups_a_split(folders):
    assert read(*folders.split()) == [(None, each) for each in folders.split()]


@pytest.mark.parametrize(
    "folders",
    [
        ("train/big cat", "train/dog", "test/Big_Cat", "test/dog"),
        ("train/big_cat_train", "train/dog_train", "test/big_cat_test", "test/dog_test"),
        ("train_val/big cat", "train_val/dog", "test/big-cat", "test/dog"),
    ],
)
def test_a_class_is_the_same_in_every_part_however_it_is_written(folders):
    expected = [(part, name) for part in ("train", "test") for name in ("big cat", "dog")]
    assert read(*folders) == expected


def test_shared_classes_show_that_such_a_word_does_name_a_part():
    folders = {("train", "cat"), ("train", "dog"), ("dev", "cat"), ("dev", "dog"), ("notes", "a")}
    assert places(folders)["dev", "cat"].part == "test"
