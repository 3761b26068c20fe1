"""A multilayer perceptron on the flattened image."""

import math
from itertools import pairwise

from stepsmith.arrays import Array, Shape
from stepsmith.networks.base import Network
from stepsmith.runtime import tf


class Mlp(Network):
    def _kernel_shapes(self) -> list[Shape]:
        return list(pairwise([math.prod(self.image_shape), *self.widths, self.classes]))

    def _linear(self, x: Array, kernel: Array) -> Array:
        return tf.reshape(x, [-1, kernel.shape[0]]) @ kernel
