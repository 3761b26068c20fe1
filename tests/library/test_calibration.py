"""A few-shot φ's probabilities, and its "none of these"."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import stepsmith
from stepsmith.errors import InputError
from stepsmith.formats.weights import Weights
from stepsmith.kinds.few_shot.calibration import Answers, Calibration
from stepsmith.learned import Learned
from tests.support.specs import few_shot

DIGITS = load_digits()


def answers(lead, ways=4, sharpness=1.0, seed=0):
    """The own class leads by `lead` in unit noise, for which `lead` × scores are true logits."""
    scores = np.random.default_rng(seed).normal(size=(300, ways * 5, ways))
    scores += lead * np.eye(ways).repeat(5, 0)
    return Answers.of(sharpness * lead * scores, scores)


@pytest.mark.parametrize("sharpness", [0.2, 5.0])
def test_the_temperature_undoes_too_much_or_too_little_confidence(sharpness):
    calibration = Calibration.fitted(answers(1.5, sharpness=sharpness), images=6000)
    assert calibration.temperature == pytest.approx(sharpness, rel=0.05)
    found = calibration.tested(answers(1.5, sharpness=sharpness, seed=1))
    assert found.calibration_error < 0.03 < 0.15 < found.uncalibrated_error


def test_a_few_right_answers_do_not_make_it_certain():
    perfect = answers(20.0)
    probabilities = softmax(perfect.logits / Calibration.fitted(perfect, images=18).temperature, 1)
    assert probabilities.max(1).mean() == pytest.approx(1 - 0.75 / 20, abs=0.01)


@pytest.mark.parametrize("ways", [2, 5])
def test_noise_separates_nothing(ways):
    noise = answers(0.0, ways)
    assert Calibration.fitted(noise, 100).tested(noise).auroc == pytest.approx(0.5, abs=0.02)


def test_the_threshold_balances_the_two_errors_and_the_auroc_is_the_usual_one():
    test = answers(3.0, seed=1)
    found = Calibration.fitted(answers(3.0), 6000).tested(test)
    is_member, scores = np.repeat([1, 0], len(test.members)), [*test.members, *test.outsiders]
    assert found.auroc == pytest.approx(roc_auc_score(is_member, scores))
    assert found.members_refused == pytest.approx(1 - found.outsiders_refused, abs=0.04)
    assert found.members_refused < 0.15


def test_an_episode_that_diverged_is_left_out():
    logits = np.zeros((3, 4, 2))
    logits[1, 0, 0] = np.nan
    assert len(Answers.of(logits, np.zeros((3, 4, 2))).labels) == 8


@pytest.fixture(scope="module")
def trained():
    outer = {"steps": 100, "validate_every": 100, "validation_tasks": 40}
    model = {"head": "class_means"}
    return stepsmith.train(few_shot(model=model, outer=outer, evaluation={"tasks": 20}))


def test_the_classifier_has_the_confidence_that_the_result_reports(trained):
    confidences = [
        trained.adapt(*support).predict_proba(queries.images).max(1)
        for support, queries in trained.test_episodes()
    ]
    assert np.mean(confidences) == pytest.approx(trained.result.calibration.confidence, abs=1e-4)
    assert abs(trained.result.calibration.temperature - 1) > 0.02


@pytest.mark.parametrize("shots", [1, 8])
def test_other_digits_are_none_of_these_with_any_number_of_examples(trained, shots):
    of = [DIGITS.images[DIGITS.target == digit] for digit in range(10)]
    classifier = trained.adapt([*of[0][:shots], *of[1][:shots]], [0] * shots + [1] * shots)
    members, outsiders = [*of[0][20:60], *of[1][20:60]], [*of[5][:40], *of[7][:40]]
    refused = [classifier.predict(x, none_of_these=True).count(None) for x in (members, outsiders)]
    assert refused[0] < 30 < 60 < refused[1]
    assert None not in classifier.predict(outsiders)
    probabilities = classifier.predict_proba(outsiders, none_of_these=True)
    assert probabilities.shape == (80, 3)
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)


def test_weights_without_a_calibration_predict_but_refuse_none_of_these(trained):
    weights = trained._weights
    phi = {name: value for name, value in weights.phi.items() if "calibration" not in name}
    classifier = Learned(Weights(phi, weights.header, weights.metadata)).adapt(
        DIGITS.images[:2], "ab"
    )
    assert classifier.predict(DIGITS.images[:2]) == ["a", "b"]
    with pytest.raises(InputError, match=r"calibrated.*init_from"):
        classifier.predict(DIGITS.images[:2], none_of_these=True)
