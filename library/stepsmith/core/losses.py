"""How predictions are scored."""

from stepsmith.core.arrays import Array
from stepsmith.core.runtime import tf


def mean(values: Array, weights: Array | None = None) -> Array:
    return tf.reduce_mean(values) if weights is None else tf.reduce_sum(values * weights)


def cross_entropy(logits: Array, labels: Array, weights: Array | None = None) -> Array:
    # Spelt out, because the fused kernel has no second derivative under every device and compiler.
    targets = tf.one_hot(labels, logits.shape[-1], dtype=logits.dtype)
    return -mean(tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1), weights)


def are_right(logits: Array, labels: Array) -> Array:
    """A prediction that is not finite is wrong."""
    is_finite = tf.reduce_all(tf.math.is_finite(logits), -1)
    return (tf.argmax(logits, -1, labels.dtype) == labels) & is_finite
