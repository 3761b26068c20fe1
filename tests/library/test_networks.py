"""The fast routes through batch normalisation, against the network as it is usually written."""

import numpy as np
import pytest

from stepsmith.adaptation.networks import network_for
from stepsmith.core.runtime import tf
from stepsmith.spec.models import Conv4Spec

RNG = np.random.default_rng(0)
SUPPORT, QUERIES = (tf.constant(RNG.random((n, 18, 17, 3), np.float32)) for n in (6, 4))
NETWORK = network_for(
    Conv4Spec(kind="conv4", filters=4, norm="batch", head="random", pooling="floor"), (18, 17, 3), 3
)
# Some gains are negative, where pooling and scaling do not commute.
PARAMS = [tf.constant(RNG.normal(size=shape), tf.float32) for shape in NETWORK.shapes.values()]


def plain_logits(params, images):
    """The support set goes first, and is all that the statistics see."""
    named = dict(zip(NETWORK.shapes, params, strict=True))
    x = tf.concat([SUPPORT, images], 0)
    for block in range(4):
        x = tf.nn.conv2d(x, named[f"block{block}/kernel"], 1, "SAME")
        mean, variance = tf.nn.moments(x[: len(SUPPORT)], [0, 1, 2])
        x = (x - mean) / tf.sqrt(variance + 1e-3) * named[f"block{block}/gain"]
        x = tf.nn.max_pool2d(tf.nn.relu(x + named[f"block{block}/offset"]), 2, 2, "VALID")
    return (
        tf.reshape(x[len(SUPPORT) :], [len(images), -1]) @ named["head/kernel"] + named["head/bias"]
    )


def with_two_derivatives(logits):
    with tf.GradientTape() as outer:
        outer.watch(PARAMS)
        with tf.GradientTape() as inner:
            inner.watch(PARAMS)
            value = logits(PARAMS)
            loss = tf.reduce_sum(tf.reduce_logsumexp(value, 1))
        first = inner.gradient(loss, PARAMS)
        size = tf.linalg.global_norm(first)
    return [value, *first, *outer.gradient(size, PARAMS)]


@pytest.mark.parametrize(
    ("images", "fast"),
    [
        (SUPPORT, lambda params: NETWORK.logits(params, SUPPORT)),
        (QUERIES, lambda params: NETWORK.logits(params, QUERIES, NETWORK.context(params, SUPPORT))),
    ],
    ids=["support", "queries"],
)
def test_batch_norm_has_the_plain_networks_values_and_derivatives(images, fast):
    expected = with_two_derivatives(lambda params: plain_logits(params, images))
    for ours, plain in zip(tf.function(with_two_derivatives)(fast), expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-3 * (1 + np.abs(plain).max()))


@pytest.mark.parametrize("norm", ["layer", "conditional_layer", "none"])
@pytest.mark.parametrize("images", [1, 4])
def test_tensorflows_graph_rewrites_leave_a_network_as_it_is(norm, images):
    network = network_for(
        Conv4Spec(kind="conv4", filters=4, norm=norm, head="random"), (18, 17, 3), 3
    )
    params = [tf.constant(RNG.normal(size=shape), tf.float32) for shape in network.shapes.values()]
    arguments = params, QUERIES[:images], network.context(params, SUPPORT)
    expected = network.logits(*arguments)
    np.testing.assert_allclose(
        tf.function(network.logits)(*arguments), expected, rtol=1e-3, atol=1e-4
    )
