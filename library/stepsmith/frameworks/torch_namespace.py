"""The array namespace of update rules, on one PyTorch device."""

from collections.abc import Sequence
from typing import Any

import torch

from stepsmith.core.arrays import Array, Shape


class TorchNamespace:
    abs = staticmethod(torch.abs)
    clip = staticmethod(torch.clip)
    concatenate = staticmethod(torch.cat)
    cos = staticmethod(torch.cos)
    exp = staticmethod(torch.exp)
    log = staticmethod(torch.log)
    matmul = staticmethod(torch.matmul)
    maximum = staticmethod(torch.clamp_min)
    minimum = staticmethod(torch.clamp_max)
    reshape = staticmethod(torch.reshape)
    sigmoid = staticmethod(torch.sigmoid)
    sqrt = staticmethod(torch.sqrt)
    stack = staticmethod(torch.stack)
    tanh = staticmethod(torch.tanh)
    transpose = staticmethod(torch.t)
    unstack = staticmethod(torch.unbind)

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def array(self, values: Any, dtype: Any) -> Array:
        # A blocking copy would make the host wait for the GPU.
        return torch.tensor(values, dtype=dtype, device="cpu").to(self._device, non_blocking=True)

    def eye(self, rows: int, dtype: Any) -> Array:
        return torch.eye(rows, dtype=dtype, device=self._device)

    def mean(self, x: Array, axis: Sequence[int] | None = None, keepdims: bool = False) -> Array:
        return x.mean(axis, keepdims)

    def ones(self, shape: Shape, dtype: Any) -> Array:
        return torch.ones(shape, dtype=dtype, device=self._device)

    def split(self, x: Array, indices: Sequence[int], axis: int) -> Sequence[Array]:
        pieces: Sequence[Array] = torch.tensor_split(x, list(indices), axis)
        return pieces

    def sum(self, x: Array) -> Array:
        return x.sum()

    def zeros(self, shape: Shape, dtype: Any) -> Array:
        return torch.zeros(shape, dtype=dtype, device=self._device)
