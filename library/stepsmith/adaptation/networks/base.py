"""What the networks share: blocks of (linear map, normalisation, ReLU), then a linear head."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Shape
from stepsmith.core.normalisation import conditioned, layer_norm
from stepsmith.core.runtime import tf, xp
from stepsmith.spec.models import FROM_CLASS_MEANS, Block, Head, Norm

HEAD = ("head/kernel", "head/bias")
LOG_SCALE = "head/log_scale"
ORIGIN = "head/origin"
NORM_EPSILON = 1e-3
_EMBEDDING_SIZE = 16
_FEATURES_AT_UNIT_SCALE = 32  # more are scaled down, so that distances start alike at any width
_FIRST_COSINE_SCALE = 10  # cosines lie within ±1, which is too narrow for logits


@dataclass(frozen=True)
class Network(ABC):
    """The first `frozen` blocks run once for a task. The other tensors, `adapted`, are its θ.

    All that a prediction may know of other images is the *context*: batch statistics, the embedding
    that conditions layer normalisation, and the centre of the class means. Queries are given the
    support set's context, so that no query can influence another. The part of it that the inner
    steps cannot change is called `fixed`.
    """

    blocks: tuple[Block, ...]
    classes: int
    norm: Norm
    head: Head
    frozen: int

    @abstractmethod
    def _linear(self, x: Array, kernel: Array) -> Array: ...

    def _pool(self, x: Array) -> Array:
        return x

    def statistics(self, fixed: NamedArrays) -> NamedArrays:
        """What θ₀'s running statistics follow, by their names."""
        return {}

    def _stored_context(self, start: NamedArrays) -> NamedArrays:
        return {}

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return self._shapes_from(0)

    @cached_property
    def adapted(self) -> dict[str, Shape]:
        """θ travels as a list, in this order."""
        return self._shapes_from(self.frozen)

    def _shapes_from(self, first: int) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {}
        for block in range(first, len(self.blocks)):
            width = (kernel := self.blocks[block].kernel)[-1]
            # The offset is the block's one bias: batch normalisation would cancel another.
            shapes |= {f"block{block}/kernel": kernel, f"block{block}/offset": (width,)}
            if self.norm != "none":
                shapes[f"block{block}/gain"] = (width,)
            if self.norm == "conditional_layer":
                shapes[f"block{block}/gain_from_z"] = (_EMBEDDING_SIZE, width)
                shapes[f"block{block}/offset_from_z"] = (_EMBEDDING_SIZE, width)
        if self.norm == "conditional_layer" and first == 0:
            shapes["embedding/kernel"] = (*self.blocks[0].kernel[:-1], _EMBEDDING_SIZE)
        head = [(self.blocks[-1].outputs, self.classes), (self.classes,)]
        return shapes | dict(zip(HEAD, head, strict=True))

    def random_start(self, rng: np.random.Generator) -> NamedArrays:
        """Every tensor that can be learned before a task is known."""

        def initial(name: str, shape: Shape) -> Array:
            if not name.endswith("kernel"):
                return np.ones(shape) if name.endswith("gain") else np.zeros(shape)
            variance = (1 if name in HEAD else 2) / math.prod(shape[:-1])  # He et al., 2015
            return rng.normal(0, math.sqrt(variance), shape)

        shapes = self.shapes | ({LOG_SCALE: (1,)} if self.head in FROM_CLASS_MEANS else {})
        if self.head == "cosine":
            shapes[ORIGIN] = (self.blocks[-1].outputs,)
        return {
            name: initial(name, shape).astype(np.float32)
            for name, shape in shapes.items()
            if self.head == "random" or name not in HEAD
        }

    def begin(
        self, start: NamedArrays, support: Array, labels: Array
    ) -> tuple[list[Array], Array, NamedArrays]:
        """θ₀, the support set as the frozen blocks leave it, and the fixed context."""
        fixed = self._stored_context(start)
        x = self.through_frozen(start, support, fixed)
        head = {name: tf.zeros(self.shapes[name], x.dtype) for name in HEAD}
        if self.head in FROM_CLASS_MEANS:
            features = self._flat(self._features(start, x, dict(fixed), self._adapted_blocks))
            head_for = self._cosine_head if self.head == "cosine" else self._class_mean_head
            head, more = head_for(features, labels, start)
            fixed |= more
        return [(head | start)[name] for name in self.adapted], x, fixed

    def through_frozen(self, start: NamedArrays, images: Array, fixed: NamedArrays) -> Array:
        return self._features(start, images, fixed, range(self.frozen))

    def context(
        self, params: Sequence[Array], support: Array, fixed: NamedArrays | None = None
    ) -> NamedArrays:
        context = dict(fixed or {})
        if self.norm in ("batch", "conditional_layer"):
            self._features(self._named(params), support, context, self._adapted_blocks)
        return context

    def logits(
        self,
        params: Sequence[Array],
        x: Array,
        context: NamedArrays | None = None,
        *,
        own_statistics: bool = False,
    ) -> Array:
        """[images, classes]. Without a context the images are their own, as in a training step."""
        named = self._named(params)
        features = self.embedded(params, x, context, own_statistics=own_statistics)
        return tf.nn.bias_add(features @ named["head/kernel"], named["head/bias"])

    def embedded(
        self,
        params: Sequence[Array],
        x: Array,
        context: NamedArrays | None,
        *,
        own_statistics: bool = False,
    ) -> Array:
        """[images, features], as the head sees them."""
        named, known = self._named(params), dict(context or {})
        is_own_batch = self.norm == "batch" and (own_statistics or context is None)
        features = self._flat(
            self._features(named, x, None if is_own_batch else known, self._adapted_blocks)
        )
        if self.head == "class_means":
            features = features * known["scale"] - known["centre"]
        elif self.head == "cosine":
            features = _unit(features - known["origin"]) * known["scale"]
        return features

    def gain_and_offset(
        self, block: int, named: NamedArrays, context: NamedArrays | None
    ) -> tuple[Array, Array]:
        gain, offset = named[f"block{block}/gain"], named[f"block{block}/offset"]
        if context and "z" in context:
            # As vectors: TensorFlow's graph rewrites mistake [1, width] for [1, 1, 1, width].
            gain = conditioned(xp, gain, named[f"block{block}/gain_from_z"], context["z"])[0]
            offset = conditioned(xp, offset, named[f"block{block}/offset_from_z"], context["z"])[0]
        return gain, offset

    @property
    def _adapted_blocks(self) -> range:
        return range(self.frozen, len(self.blocks))

    def _named(self, params: Sequence[Array]) -> NamedArrays:
        return dict(zip(self.adapted, params, strict=True))

    def _flat(self, x: Array) -> Array:
        return tf.reshape(x, [-1, self.blocks[-1].outputs])

    def _class_mean_head(
        self, features: Array, labels: Array, start: NamedArrays
    ) -> tuple[NamedArrays, NamedArrays]:
        """w = 2c and b = −‖c‖²: the logits are −‖f − c‖², up to a constant for each image.

        Centring leaves the probabilities as they are, and conditions the inner steps better.
        """
        scale = tf.exp(start[LOG_SCALE][0]) * math.sqrt(_FEATURES_AT_UNIT_SCALE / features.shape[1])
        members = tf.one_hot(labels, self.classes, dtype=features.dtype)
        means = tf.matmul(features, members / tf.reduce_sum(members, 0), transpose_a=True) * scale
        centre = tf.reduce_mean(means, 1)
        c = means - centre[:, None]  # [features, classes]
        head = {"head/kernel": 2 * c, "head/bias": -tf.reduce_sum(c * c, 0)}
        return head, {"scale": scale, "centre": centre}

    def _cosine_head(
        self, features: Array, labels: Array, start: NamedArrays
    ) -> tuple[NamedArrays, NamedArrays]:
        """The logits are scale²·cos(f, c), with angles taken at a learned origin.

        c is the mean direction of a class's features. As in the other head, the features and the
        weights each carry one factor of the scale.
        """
        scale = tf.exp(start[LOG_SCALE][0]) * math.sqrt(_FIRST_COSINE_SCALE)
        members = tf.one_hot(labels, self.classes, dtype=features.dtype)
        c = _unit(tf.matmul(members, _unit(features - start[ORIGIN]), transpose_a=True))
        head = {"head/kernel": scale * tf.transpose(c), "head/bias": tf.zeros_like(c[:, 0])}
        return head, {"scale": scale, "origin": start[ORIGIN]}

    def _features(
        self, named: NamedArrays, x: Array, context: NamedArrays | None, blocks: range
    ) -> Array:
        """Whatever the context lacks is taken from `x`, and added to it."""
        if self.norm == "conditional_layer" and 0 in blocks:
            assert context is not None
            if "z" not in context:
                context["z"] = self._embed(x, named["embedding/kernel"])
        for block in blocks:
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
        gain, offset = self.gain_and_offset(block, named, context)
        if self.norm == "batch":
            return self._batch_norm_block(block, x, kernel, gain, offset, context)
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


def _unit(rows: Array) -> Array:
    return tf.math.l2_normalize(rows, -1)


def scale_and_shift(
    moments: tuple[Array, Array], gain: Array, offset: Array
) -> tuple[Array, Array]:
    """Batch normalisation with known statistics is y·scale + shift."""
    mean, variance = moments
    scale = gain * tf.math.rsqrt(variance + NORM_EPSILON)
    return scale, offset - mean * scale
