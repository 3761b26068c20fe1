"""Intervals and verdicts cover the choice of test images and classes."""

import numpy as np
import pytest

import stepsmith
from stepsmith.kinds.few_shot.statistics import Episodes, Misses
from stepsmith.training.statistics import verdict
from tests.support.images import npz


def nearest_mean(features, rng, *, shots, queries, new_classes, views):
    """100 episodes of 5 ways, from [classes, images, features], and each view's errors on them."""
    classes = rng.random((100, len(features))).argsort(1)[:, :5]
    images = rng.random((100, 5, features.shape[1])).argsort(2)[..., : shots + queries]
    labels, errors = np.arange(5).repeat(queries), []
    for view in views:
        drawn = features[classes[..., None], images][..., view]
        means, asked = (
            drawn[:, :, :shots].mean(2),
            drawn[:, :, shots:].reshape(100, -1, 1, drawn.shape[-1]),
        )
        distances = np.square(asked - means[:, None]).sum(-1)
        wrong = distances.argmin(-1) != labels
        distances[:, np.arange(len(labels)), labels] = np.inf
        errors.append(Misses.of(wrong, distances.argmin(-1), 5))
    return Episodes(classes, images, shots, new_classes), errors


@pytest.mark.parametrize(("images", "shots", "queries"), [(2, 1, 1), (4, 1, 3), (40, 5, 15)])
def test_on_noise_intervals_hold_chance_and_verdicts_are_unclear(images, shots, queries):
    rng, held, decided = np.random.default_rng(0), [], []
    for _ in range(40):
        sizes = {"shots": shots, "queries": queries, "new_classes": False}
        noise = rng.normal(size=(5, images, 8))
        episodes, (a, b) = nearest_mean(noise, rng, **sizes, views=[slice(4), slice(4, 8)])
        held.append(episodes.accuracy(a).low <= 0.2 <= episodes.accuracy(a).high)
        decided.append(verdict(episodes.accuracy_gain(a, b), True) != "unclear")
    assert np.mean(held) >= 0.85
    assert np.mean(decided) <= 0.1


def test_intervals_cover_other_classes_and_a_clear_win_is_still_better():
    rng, accuracies, gains = np.random.default_rng(0), [], []
    for _ in range(40):
        features = rng.normal(size=(20, 1, 4)) + rng.normal(0, 0.5, (20, 40, 4))
        sizes = {"shots": 5, "queries": 15, "new_classes": True}
        episodes, (a, b) = nearest_mean(features, rng, **sizes, views=[slice(4), slice(2)])
        accuracies.append(episodes.accuracy(a))
        gains.append(episodes.accuracy_gain(a, b))
    for intervals in (accuracies, gains):
        means = np.array([each.mean for each in intervals])
        assert np.mean([each.low <= means.mean() <= each.high for each in intervals]) >= 0.85
        assert np.median([each.high - each.low for each in intervals]) < 1.5 * 4 * means.std()
    assert {verdict(each, True) for each in gains} == {"better"}


def trained_on(tmp_path, images, labels, baselines):
    (path := tmp_path / "data.npz").write_bytes(npz(images=images, labels=labels))
    spec = {
        "task": {"kind": "few_shot", "dataset": str(path)},
        "model": {"kind": "mlp"},
        "outer": {"steps": 20, "validation_tasks": 4},
        "evaluation": {"tasks": 200, "baselines": baselines},
    }
    return stepsmith.train(spec).result


def test_many_episodes_of_twenty_images_of_noise_show_nothing(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (100, 8, 8), np.uint8)
    result = trained_on(tmp_path, noise, np.arange(100) % 5, ["no_inner_steps", "untrained"])
    assert result.learned.low < 0.1 < 0.35 < result.learned.high
    assert {each.verdict for each in result.baselines} == {"unclear"}


def test_four_test_images_that_are_all_right_prove_little(tmp_path):
    labels = np.arange(20) % 2
    images = np.random.default_rng(0).integers(0, 100, (20, 8, 8), np.uint8)
    images[labels == 0, :4] += 150
    images[labels == 1, 4:] += 150
    result = trained_on(tmp_path, images, labels, [])
    assert (result.protocol.test_examples, result.learned.mean, result.learned.high) == (4, 1, 1)
    assert result.learned.low == pytest.approx(1 - result.learned.ci95)
    assert result.learned.low < 0.4  # Four coins that fall heads 40% of the time can do this.
    assert f"100.0% ({result.learned.low:.1%} to 100.0%)" in result.summary
    assert any("only 4 images" in caveat for caveat in result.caveats)


@pytest.mark.usefixtures("real_omniglot")
@pytest.mark.slow
def test_a_clear_win_on_omniglot_is_called_better():
    spec = {
        "task": {"kind": "few_shot", "dataset": "omniglot", "ways": 5, "shots": 1, "train_ways": 5},
        "model": {"kind": "conv4", "filters": 16},
        "outer": {"steps": 150, "validate_every": 150, "validation_tasks": 4},
        "evaluation": {"tasks": 40, "tuning_tasks": 2, "baselines": ["untrained"]},
    }
    (untrained,) = stepsmith.train(spec).result.baselines
    assert untrained.verdict == "better"
