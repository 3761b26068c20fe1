"""A multilayer perceptron on the flattened image."""

from stepsmith.adaptation.networks.base import Network
from stepsmith.core.arrays import Array
from stepsmith.core.runtime import tf


class Mlp(Network):
    def _linear(self, x: Array, kernel: Array) -> Array:
        return tf.reshape(x, [-1, kernel.shape[0]]) @ kernel
