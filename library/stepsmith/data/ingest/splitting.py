"""Give every image a part: by class where there are enough classes, and else by example."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from stepsmith.core.parts import HELD_OUT_SHARE, Part
from stepsmith.data.images.pictures import Picture
from stepsmith.data.ingest.layout import Place

FEWEST_CLASSES = 5
"""Classes are held out only if each part can have this many."""
_FEWEST_EXAMPLES = 2  # a shot and a query


class Example(NamedTuple):
    path: str
    picture: Picture
    place: Place

    def moved_to(self, part: Part) -> "Example":
        return self._replace(place=self.place._replace(part=part))


def split(examples: Sequence[Example], seed: int) -> list[Example]:
    """Parts that the user did not give are taken from the training images."""
    given = {example.place.part for example in examples}
    if "validation" in given and "test" not in given:
        # What a user holds out is what they want to be judged on.
        examples = [
            each.moved_to("test") if each.place.part == "validation" else each for each in examples
        ]
    held_out = [each for each in examples if each.place.part in ("validation", "test")]
    pool = [each for each in examples if each.place.part in ("train", None)]
    parts: tuple[Part, ...] = ("test", "validation")
    missing = [part for part in parts if all(each.place.part != part for each in held_out)]
    # Validation should be like the test: on new classes only if that is.
    held_out_names = {each.place.name.casefold() for each in held_out}
    shares_classes = any(each.place.name.casefold() in held_out_names for each in pool)
    by_class = None if shares_classes else _by_class(pool, missing, seed)
    return [*held_out, *(by_class or _by_example(pool, missing, seed))]


def _by_class(pool: Sequence[Example], parts: Sequence[Part], seed: int) -> list[Example] | None:
    classes_of: dict[str, set[str]] = defaultdict(set)
    for example in pool:
        classes_of[example.place.group].add(example.place.name)
    groups, left = _shuffled(classes_of, seed), sum(map(len, classes_of.values()))
    wanted = max(FEWEST_CLASSES, round(HELD_OUT_SHARE * left))
    part_of: dict[str, Part] = {}
    for part in parts:
        taken = 0
        while groups and taken < wanted:
            part_of[group := groups.pop()] = part
            taken += len(classes_of[group])
        left -= taken
    if left < FEWEST_CLASSES:
        return None
    return [each.moved_to(part_of.get(each.place.group, "train")) for each in pool]


def _by_example(pool: Sequence[Example], parts: Sequence[Part], seed: int) -> list[Example]:
    """By content, so that copies of an image stay together and file names do not matter."""
    digests_of: dict[str, set[str]] = defaultdict(set)
    for example in pool:
        digests_of[example.place.name].add(example.picture.digest)
    part_of: dict[tuple[str, str], Part] = {}
    for name, distinct in digests_of.items():
        digests = _shuffled(distinct, seed)
        count = max(_FEWEST_EXAMPLES, round(HELD_OUT_SHARE * len(digests)))
        # A class that is too small still reaches the test part, where a job is refused by its name.
        count = min(count, max(1, len(digests) // (len(parts) + 1)))
        for index, part in enumerate(parts):
            part_of |= {(name, each): part for each in digests[index * count :][:count]}
    return [
        each.moved_to(part_of.get((each.place.name, each.picture.digest), "train")) for each in pool
    ]


def _shuffled(names: Iterable[str], seed: int) -> list[str]:
    """Each has a rank of its own, so a dataset that has grown keeps nearly the same split."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
