"""The first test episodes and φ's answers in them, for a job's page to show."""

from collections.abc import Callable, Sequence

import numpy as np

from stepsmith.core.arrays import NamedArrays
from stepsmith.data.images.dataset import ImageClass
from stepsmith.formats.result import ClassLabel, Gallery, ShownClass, ShownEpisode, ShownQuery
from stepsmith.kinds.few_shot.episodes import Draw

# Classes and images are drawn in a random order, so the first ones are a fair sample.
_EPISODES, _CLASSES, _SUPPORT, _QUERIES = 3, 10, 5, 8
_LONGEST_NAME = 200


def gallery_of(
    draw: Callable[[int], Draw], classes: Sequence[ImageClass], answers: NamedArrays
) -> Gallery:
    """`draw` gives a test episode by its index, and `answers` are those of φ's scored runs."""
    draws = [draw(index) for index in range(min(_EPISODES, len(answers["wrong"])))]
    episodes = [
        _episode(each, classes, {name: rows[index] for name, rows in answers.items()})
        for index, each in enumerate(draws)
    ]
    (ways, images), shots = draws[0].images.shape, draws[0].shots
    return Gallery(ways=ways, shots=shots, queries=images - shots, episodes=episodes)


def _episode(draw: Draw, classes: Sequence[ImageClass], answers: NamedArrays) -> ShownEpisode:
    labels = [
        ClassLabel(name=classes[form.number].name[:_LONGEST_NAME], turns=form.turns)
        for form in draw.forms
    ]
    wrong, rival, loss = (answers[x].reshape(len(labels), -1) for x in ("wrong", "rival", "loss"))

    def query(way: int, place: int, key: str) -> ShownQuery:
        if not wrong[way, place]:
            return ShownQuery(key=key, is_right=True, predicted=labels[way])
        has_answer = np.isfinite(loss[way, place])
        predicted = labels[rival[way, place]] if has_answer else None
        return ShownQuery(key=key, is_right=False, predicted=predicted)

    def shown(way: int) -> ShownClass:
        keys = draw.keys[way].tolist()
        support, queries = keys[: draw.shots], keys[draw.shots :]
        return ShownClass(
            label=labels[way],
            right=int((~wrong[way]).sum()),
            support=support[:_SUPPORT],
            queries=[query(way, place, key) for place, key in enumerate(queries[:_QUERIES])],
        )

    ways = range(min(_CLASSES, len(labels)))
    return ShownEpisode(right=int((~wrong).sum()), classes=[shown(way) for way in ways])
