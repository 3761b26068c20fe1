"""A multilayer perceptron on the flattened image."""

from stepsmith.arrays import Array
from stepsmith.networks.base import Network
from stepsmith.runtime import tf


class Mlp(Network):
    def _linear(self, x: Array, kernel: Array) -> Array:
        return tf.reshape(x, [-1, kernel.shape[0]]) @ kernel
