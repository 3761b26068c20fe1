"""DINOv2's published tensors, folded into as few matrix products as give the same function.

The scaling of pixels, the gains and offsets of the blocks' layer norms, the attention's scale and
the layer scales are all linear, so each becomes part of the product beside it.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from stepsmith.backbones.download import checked_content
from stepsmith.core.arrays import Array
from stepsmith.errors import InputError
from stepsmith.spec.backbones import BACKBONES, PATCH

Floats: TypeAlias = NDArray[np.float32]
_Tensors: TypeAlias = dict[str, Floats]

# DINOv2 was trained on pixels that were standardised by ImageNet's statistics.
_PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_PIXEL_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)
_CUBIC_SLOPE = -0.75
"""The parameter `a` of the cubic convolution kernel in PyTorch. TensorFlow's is −0.5."""


class Affine(NamedTuple):
    kernel: Array
    """[inputs, outputs]"""
    bias: Array

    def after(self, gain: Floats, offset: Floats) -> "Affine":
        return Affine(gain[:, None] * self.kernel, offset @ self.kernel + self.bias)

    def times(self, gain: Floats | float) -> "Affine":
        return Affine(self.kernel * gain, self.bias * gain)


class Block(NamedTuple):
    query_key_value: Affine
    mixing: Affine
    widening: Affine
    narrowing: Affine


class Folded(NamedTuple):
    embedding: Affine
    """From a patch's pixels to its token. The bias has a row for each token, and the class token's
    comes first, so that token is the embedding of a patch of zeros."""
    blocks: list[Block]
    final_gain: Array
    final_offset: Array


def folded(name: str, side: int) -> Folded:
    if name not in BACKBONES:
        raise InputError(f"there is no backbone {name!r}; choose from {', '.join(BACKBONES)}")
    if side < PATCH or side % PATCH:
        raise InputError(f"{name} needs a side that is a multiple of {PATCH}; received {side}")
    backbone, tensors = BACKBONES[name], safetensors.numpy.load(checked_content(name))
    blocks = [
        _block(tensors, f"encoder.layer.{index}", backbone.width // backbone.heads)
        for index in range(max(backbone.read_blocks))
    ]
    return Folded(_embedding(tensors, side // PATCH), blocks, *_pair(tensors, "layernorm"))


def _pair(tensors: _Tensors, layer: str) -> tuple[Floats, Floats]:
    return tensors[f"{layer}.weight"], tensors[f"{layer}.bias"]


def _block(tensors: _Tensors, block: str, head_width: int) -> Block:
    def dense(layer: str) -> Affine:
        weight, bias = _pair(tensors, f"{block}.{layer}")
        return Affine(weight.T, bias)

    query, key, value = (dense(f"attention.attention.{x}") for x in ("query", "key", "value"))
    parts = zip(query.times(head_width**-0.5), key, value, strict=True)
    joined = Affine(*(np.concatenate(part, -1) for part in parts))
    return Block(
        joined.after(*_pair(tensors, f"{block}.norm1")),
        dense("attention.output.dense").times(tensors[f"{block}.layer_scale1.lambda1"]),
        dense("mlp.fc1").after(*_pair(tensors, f"{block}.norm2")),
        dense("mlp.fc2").times(tensors[f"{block}.layer_scale2.lambda1"]),
    )


def _embedding(tensors: _Tensors, grid: int) -> Affine:
    weight, bias = _pair(tensors, "embeddings.patch_embeddings.projection")
    # [width, channels, rows, columns] becomes [rows · columns · channels, width].
    projection = Affine(weight.transpose(2, 3, 1, 0).reshape(-1, len(bias)), bias)
    gain, offset = 1 / _PIXEL_DEVIATION, -_PIXEL_MEAN / _PIXEL_DEVIATION
    kernel, bias = projection.after(np.tile(gain, PATCH**2), np.tile(offset, PATCH**2))
    positions = tensors["embeddings.position_embeddings"][0]
    class_token = tensors["embeddings.cls_token"][0] + positions[:1]
    return Affine(kernel, np.concatenate([class_token, bias + _resized(positions[1:], grid)]))


def _resized(positions: Floats, grid: int) -> Floats:
    """A square table of positions, as PyTorch's bicubic `interpolate` resizes it."""
    trained = math.isqrt(len(positions))
    weights = _bicubic_weights(trained, grid)
    rows = (weights @ positions.reshape(trained, -1)).reshape(grid, trained, -1)
    resized: Floats = (weights @ rows).reshape(grid * grid, -1)
    return resized


def _bicubic_weights(old: int, new: int) -> Floats:
    """[new, old]. Each new place mixes the four nearest old ones, and the edges are repeated."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    a, d = _CUBIC_SLOPE, np.abs(taps - centres)
    shares = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
    weights = np.zeros((new, old), np.float32)
    np.add.at(weights, (np.arange(new)[:, None], taps.clip(0, old - 1)), shares)
    return weights
