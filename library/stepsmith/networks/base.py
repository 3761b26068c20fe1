"""What the networks share: blocks of (linear map, normalisation, ReLU), then a linear head."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepsmith.arrays import Array, NamedArrays, Shape
from stepsmith.normalisation import conditioned, layer_norm
from stepsmith.runtime import tf, xp
from stepsmith.spec.tasks import Norm

HEAD = ("head/kernel", "head/bias")
NORM_EPSILON = 1e-3
_EMBEDDING_SIZE = 16


@dataclass(frozen=True)
class Network(ABC):
    """Parameters travel as a list, in the order of `shapes`.

    All that a prediction may know of other images is the *context*: batch statistics, or the
    embedding that conditions layer normalisation. Queries are given the support set's context, so
    that no query can influence another.
    """

    image_shape: Shape
    classes: int
    norm: Norm
    widths: tuple[int, ...]

    @abstractmethod
    def _kernel_shapes(self) -> list[Shape]:
        """One for each block, then the head's."""

    @abstractmethod
    def _linear(self, x: Array, kernel: Array) -> Array: ...

    def _pool(self, x: Array) -> Array:
        return x

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        *kernels, head = self._kernel_shapes()
        shapes: dict[str, Shape] = {}
        for block, (kernel, width) in enumerate(zip(kernels, self.widths, strict=True)):
            # The offset is the block's one bias: batch normalisation would cancel another.
            shapes |= {f"block{block}/kernel": kernel, f"block{block}/offset": (width,)}
            if self.norm != "none":
                shapes[f"block{block}/gain"] = (width,)
            if self.norm == "conditional_layer":
                shapes[f"block{block}/gain_from_z"] = (_EMBEDDING_SIZE, width)
                shapes[f"block{block}/offset_from_z"] = (_EMBEDDING_SIZE, width)
        if self.norm == "conditional_layer":
            shapes["embedding/kernel"] = (*kernels[0][:-1], _EMBEDDING_SIZE)
        return shapes | dict(zip(HEAD, [head, (self.classes,)], strict=True))

    def random_params(self, rng: np.random.Generator) -> NamedArrays:
        def initial(name: str, shape: Shape) -> Array:
            if not name.endswith("kernel"):
                return np.ones(shape) if name.endswith("gain") else np.zeros(shape)
            variance = (1 if name in HEAD else 2) / math.prod(shape[:-1])  # He et al., 2015
            return rng.normal(0, math.sqrt(variance), shape)

        return {
            name: initial(name, shape).astype(np.float32) for name, shape in self.shapes.items()
        }

    def context(self, params: Sequence[Array], support: Array) -> NamedArrays:
        context: NamedArrays = {}
        if self.norm in ("batch", "conditional_layer"):
            self._features(self._named(params), support, context)
        return context

    def logits(
        self, params: Sequence[Array], images: Array, context: NamedArrays | None = None
    ) -> Array:
        """[images, classes]. Without a context the images are their own, as in a training step."""
        named = self._named(params)
        features = self._features(named, images, context)
        flat = tf.reshape(features, [-1, self.shapes["head/kernel"][0]])
        return tf.nn.bias_add(flat @ named["head/kernel"], named["head/bias"])

    def _named(self, params: Sequence[Array]) -> NamedArrays:
        return dict(zip(self.shapes, params, strict=True))

    def _features(self, named: NamedArrays, x: Array, context: NamedArrays | None) -> Array:
        """Whatever the context lacks is taken from `x`, and added to it."""
        if self.norm == "conditional_layer":
            context = {} if context is None else context
            if "z" not in context:
                context["z"] = self._embed(x, named["embedding/kernel"])
        for block in range(len(self.widths)):
            # ReLU commutes with max pooling, and costs a quarter as much after it.
            x = tf.nn.relu(self._block(block, named, x, context))
        return x

    def _embed(self, images: Array, kernel: Array) -> Array:
        """z, [1, embedding size]: a mean, so the order of the images does not matter."""
        responses = tf.reshape(tf.nn.relu(self._linear(images, kernel)), [-1, _EMBEDDING_SIZE])
        return tf.reduce_mean(responses, 0, keepdims=True)

    def _block(
        self, block: int, named: NamedArrays, x: Array, context: NamedArrays | None
    ) -> Array:
        kernel, offset = named[f"block{block}/kernel"], named[f"block{block}/offset"]
        if self.norm == "none":
            return tf.nn.bias_add(self._pool(self._linear(x, kernel)), offset)
        gain = named[f"block{block}/gain"]
        if self.norm == "batch":
            return self._batch_norm_block(block, x, kernel, gain, offset, context)
        if context and "z" in context:
            # As vectors: TensorFlow's graph rewrites mistake [1, width] for [1, 1, 1, width].
            gain = conditioned(xp, gain, named[f"block{block}/gain_from_z"], context["z"])[0]
            offset = conditioned(xp, offset, named[f"block{block}/offset_from_z"], context["z"])[0]
        y = self._pool(self._linear(x, kernel))  # pooling first leaves less to normalise
        return layer_norm(xp, y, list(range(1, y.shape.rank)), gain, offset, NORM_EPSILON)

    def _batch_norm_block(
        self,
        block: int,
        x: Array,
        kernel: Array,
        gain: Array,
        offset: Array,
        context: NamedArrays | None,
    ) -> Array:
        context = {} if context is None else context
        if (moments := context.get(f"moments{block}")) is not None:
            scale, shift = scale_and_shift(moments, gain, offset)
            return tf.nn.bias_add(self._pool(self._linear(x, kernel * scale)), shift)
        y = self._linear(x, kernel)
        moments = context[f"moments{block}"] = tf.nn.moments(y, list(range(y.shape.rank - 1)))
        scale, shift = scale_and_shift(moments, gain, offset)
        return tf.nn.bias_add(self._pool(y * scale), shift)


def scale_and_shift(
    moments: tuple[Array, Array], gain: Array, offset: Array
) -> tuple[Array, Array]:
    """Batch normalisation with known statistics is y·scale + shift."""
    mean, variance = moments
    scale = gain * tf.math.rsqrt(variance + NORM_EPSILON)
    return scale, offset - mean * scale
