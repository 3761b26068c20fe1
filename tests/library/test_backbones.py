"""The backbones give their publisher's features, in TensorFlow and in Keras."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
from sklearn.datasets import load_sample_images

from stepsmith.backbones.dinov2 import extractor
from stepsmith.backbones.in_keras import features_in_keras
from stepsmith.errors import InputError
from stepsmith.spec.backbones import BACKBONES

pytestmark = pytest.mark.usefixtures("real_backbone")

NAME, SIDE = "dinov2-small", 42


def pictures(side):
    """Parts of two photographs, noise, and plain black and white."""
    parts = [image[100:, 200:][:side, :side] for image in load_sample_images().images]
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    return np.stack([*parts, noise, 0 * noise, 0 * noise + 255])


@pytest.mark.parametrize(("side", "count"), [(SIDE, 5), (224, 1)])
def test_features_are_those_of_transformers(side, count):
    pytest.importorskip("transformers")
    from benchmarks.support.dinov2_in_torch import extractor_in_torch

    pixels = pictures(side)[:count]
    features = extractor(NAME, side)(pixels)
    assert features.shape == (count, *BACKBONES[NAME].feature_shape)
    assert features.dtype == np.float32
    np.testing.assert_allclose(features, extractor_in_torch(NAME)(pixels), atol=5e-4)


def test_no_bit_of_a_feature_depends_on_the_other_images_or_the_thread():
    pixels = pictures(SIDE)
    together = extractor(NAME, SIDE)(pixels)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda image: extractor(NAME, SIDE)(image[None])[0], pixels))
    np.testing.assert_array_equal(alone, together)
    np.testing.assert_array_equal(extractor(NAME, SIDE)(pixels[::-2]), together[::-2])
    assert extractor(NAME, SIDE)(pixels[:0]).shape == (0, *together.shape[1:])


@pytest.mark.parametrize(
    ("name", "side", "pixels", "message"),
    [
        ("../elsewhere", SIDE, None, "no backbone '../elsewhere'; choose from dinov2-small"),
        (NAME, 32, None, "multiple of 14; received 32"),
        (NAME, 0, None, "multiple of 14; received 0"),
        (NAME, SIDE, np.zeros((1, SIDE, SIDE, 3)), "received float64"),
        (NAME, SIDE, np.zeros((1, SIDE, SIDE, 1), np.uint8), r"of shape \[42, 42, 1\]"),
    ],
)
def test_what_the_network_cannot_take_is_refused(name, side, pixels, message):
    with pytest.raises(InputError, match=message):
        extractor(name, side)(pixels)


def test_the_saved_keras_model_needs_only_keras_and_gives_the_same_features(tmp_path):
    features_in_keras(NAME, SIDE).save(tmp_path / "features.keras")
    model = keras.saving.load_model(tmp_path / "features.keras", safe_mode=True)
    assert {type(step).__module__.partition(".")[0] for step in model.operations} == {"keras"}
    assert not model.trainable_weights
    pixels = pictures(SIDE)
    np.testing.assert_allclose(model(pixels), extractor(NAME, SIDE)(pixels), atol=5e-4)
