"""How classes are scored."""

from stepsmith.core.arrays import Array
from stepsmith.core.runtime import tf


def cross_entropy(logits: Array, labels: Array) -> Array:
    # Spelt out, because the fused kernel has no second derivative under every device and compiler.
    targets = tf.one_hot(labels, logits.shape[-1], dtype=logits.dtype)
    return -tf.reduce_mean(tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1))


def are_right(logits: Array, labels: Array) -> Array:
    """A prediction that is not finite is wrong."""
    is_finite = tf.reduce_all(tf.math.is_finite(logits), -1)
    return (tf.argmax(logits, -1, labels.dtype) == labels) & is_finite
