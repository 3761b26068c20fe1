"""The test episodes that a result shows."""

import numpy as np

import stepsmith
from stepsmith.data.images.dataset import ImageClass
from stepsmith.kinds.few_shot.episodes import ClassPool
from stepsmith.kinds.few_shot.gallery import gallery_of
from stepsmith.resources.base import Resources
from tests.support.specs import few_shot


def test_the_pictures_that_are_shown_lead_phi_to_the_answers_that_are_shown():
    learned = stepsmith.train(few_shot(task={"ways": 8, "shots": 1}, outer={"steps": 1}))
    resources, episodes = Resources(), learned.result.gallery.episodes
    preprocessing = resources.splits("digits")["standard"].preprocessing

    def pictures(keys):
        return resources.pictures("digits", "standard", keys, preprocessing)

    assert len(episodes) == 3
    for shown, scored in zip(episodes, learned.test_episodes(), strict=False):
        support = pictures([key for each in shown.classes for key in each.support])
        queries = [(query, each.label) for each in shown.classes for query in each.queries]
        asked = pictures([query.key for query, _ in queries])
        assert np.array_equal(support, scored.support.images)
        assert np.array_equal(asked, scored.queries.images)
        predicted = learned.adapt(support, [x.label.name for x in shown.classes]).predict(asked)
        assert [query.predicted.name for query, _ in queries] == list(predicted)
        assert all(query.is_right == (query.predicted == label) for query, label in queries)
        assert 0 < shown.right == sum(query.is_right for query, _ in queries) < len(queries)


def made_up(ways, shots, queries, loss):
    """Of turned classes with long names. Every query is taken for the episode's last class."""
    rng, keys = np.random.default_rng(0), np.arange(shots + queries).astype(str)
    classes = [
        ImageClass(f"{n:02}" * 500, rng.integers(256, size=(len(keys), 2, 2, 1)), keys=keys)
        for n in range(25)
    ]
    draw, shape = ClassPool(classes, True).draw(rng, ways, shots, queries), (600, ways * queries)
    wrong = np.broadcast_to(np.arange(ways).repeat(queries) < ways - 1, shape)
    answers = {"wrong": wrong, "rival": np.full(shape, ways - 1), "loss": np.full(shape, loss)}
    return gallery_of(lambda _: draw, classes, answers), draw, classes


def test_large_episodes_are_cut_short_and_turned_classes_say_how_they_are_turned():
    gallery, draw, classes = made_up(100, 50, 15, loss=1.0)
    assert (gallery.ways, gallery.shots, gallery.queries) == (100, 50, 15)
    assert len(gallery.model_dump_json()) < 80_000
    episode, support = gallery.episodes[0], draw.episode().support
    assert (len(episode.classes), episode.right) == (10, 15)
    assert len({each.label.turns for each in episode.classes}) > 1
    for way, each in enumerate(episode.classes):
        upright = classes[int(each.label.name[:2])].images[list(map(int, each.support))]
        turned = np.rot90(upright, each.label.turns, axes=(1, 2))
        assert np.array_equal(turned, support.images[support.labels == way][:5])
        predicted = {(int(x.predicted.name[:2]), x.predicted.turns) for x in each.queries}
        assert predicted == {(draw.forms[-1].number, draw.forms[-1].turns)}


def test_outputs_that_are_not_finite_predict_no_class():
    gallery, _, _ = made_up(2, 1, 1, loss=np.nan)
    (query,) = gallery.episodes[0].classes[0].queries
    assert (query.is_right, query.predicted) == (False, None)
