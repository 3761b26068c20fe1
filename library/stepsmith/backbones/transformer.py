"""DINOv2's vision transformer, written once for both TensorFlow and Keras's layers."""

from abc import ABC, abstractmethod

from stepsmith.backbones.folding import Affine, Block, Folded
from stepsmith.core.arrays import Array
from stepsmith.spec.backbones import Backbone

NORM_EPSILON = 1e-6


class Transformer(ABC):
    """Tokens are [..., 1 + patches, width], and the class token is the first."""

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    def features(self, pixels: Array, weights: Folded) -> list[Array]:
        """The rows of `Backbone.feature_shape`, each [..., width]."""
        tokens, rows = self.embedded(pixels, weights.embedding), []
        for number, block in enumerate(weights.blocks, 1):
            tokens = self.block(tokens, block)
            if number in self.backbone.read_blocks:
                normed = self.layer_norm(tokens, weights.final_gain, weights.final_offset)
                rows += [normed[..., 0, :], self.mean_token(normed[..., 1:, :])]
        return rows

    def block(self, tokens: Array, weights: Block) -> Array:
        attended = self.attention(self.dense(self.standardised(tokens), weights.query_key_value))
        tokens = self.dense(attended, weights.mixing) + tokens
        hidden = self.gelu(self.dense(self.standardised(tokens), weights.widening))
        return self.dense(hidden, weights.narrowing) + tokens

    @abstractmethod
    def embedded(self, pixels: Array, embedding: Affine) -> Array:
        """The tokens of a patch of zeros, and then of the picture's patches, row by row."""

    @abstractmethod
    def attention(self, query_key_value: Array) -> Array:
        """softmax(Q·Kᵀ)·V for each head. Q is already scaled."""

    @abstractmethod
    def standardised(self, tokens: Array) -> Array:
        """A layer norm without a gain or an offset."""

    @abstractmethod
    def layer_norm(self, tokens: Array, gain: Array, offset: Array) -> Array: ...

    @abstractmethod
    def dense(self, tokens: Array, weights: Affine) -> Array: ...

    @abstractmethod
    def gelu(self, tokens: Array) -> Array: ...

    @abstractmethod
    def mean_token(self, tokens: Array) -> Array: ...
