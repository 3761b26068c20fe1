"""The array namespace of update rules, on a PyTorch device."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, cast

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from stepsmith.core.arrays import Array, Arrays, Namespace, Shape, T

_FLOATS = SimpleNamespace(
    log=math.log,
    maximum=max,
    minimum=min,
    where=lambda condition, a, b: a if condition else b,
    is_in=lambda x, values: x in values,
)


class TorchNamespace(Namespace):
    """For a CPU, which is fastest with few passes over what its cache can hold."""

    weights_at_once = 2**18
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
    rsqrt = staticmethod(torch.rsqrt)
    sigmoid = staticmethod(torch.sigmoid)
    sqrt = staticmethod(torch.sqrt)
    stack = staticmethod(torch.stack)
    tanh = staticmethod(torch.tanh)
    transpose = staticmethod(torch.t)
    unstack = staticmethod(torch.unbind)
    where = staticmethod(torch.where)

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def array(self, values: Any, dtype: Any) -> Array:
        # A blocking copy would make the host wait for the GPU.
        return torch.tensor(values, dtype=dtype, device="cpu").to(self._device, non_blocking=True)

    def cond(self, condition: Array, then: Callable[[], T], otherwise: Callable[[], T]) -> T:
        return then() if condition else otherwise()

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

    def inverse_cholesky(self, x: Array) -> Array:
        factor, failures = torch.linalg.cholesky_ex(x)
        inverse = torch.linalg.solve_triangular(factor, self.eye(x.shape[-1], x.dtype), upper=False)
        return torch.where(failures[:, None, None] == 0, inverse, 0.0)

    @property
    def scalars(self) -> Namespace:
        """Plain floats cost no kernel, and `cond` reads them without waiting for a GPU."""
        return cast(Namespace, _FLOATS)

    def square_sum(self, x: Array) -> Array:
        return torch.linalg.vector_norm(x).square_()

    def dot(self, a: Array, b: Array) -> Array:
        return torch.dot(a.reshape(-1), b.reshape(-1))

    def row_energies(self, x: Array) -> Array:
        if x.stride(1) != 1:  # Across memory, a norm is four times as slow as this.
            return x.square().mean(1)
        return torch.linalg.vector_norm(x, dim=1).square_() / x.shape[1]

    def minus_product(self, x: Array, a: Array, b: Array, overwrite: bool) -> Array:
        return x.addmm_(a, b, alpha=-1) if overwrite else x.addmm(a, b, alpha=-1)

    def lerp_each(self, starts: Arrays, ends: Arrays, weights: Array, overwrite: bool) -> Arrays:
        lerp = torch._foreach_lerp_ if overwrite else torch._foreach_lerp
        result: Arrays | None = lerp(starts, ends, self._numbers(weights))
        return result or starts

    def square_sums(self, arrays: Arrays) -> Array:
        return torch.stack(torch._foreach_norm(arrays)).square_()

    def mean_square_each(self, averages: Arrays, arrays: Arrays, rate: float) -> Arrays:
        torch._foreach_mul_(averages, 1 - rate)
        torch._foreach_addcmul_(averages, arrays, arrays, rate)
        return averages

    def over_root_each(self, arrays: Arrays, squares: Arrays, least_square: float) -> Arrays:
        roots = torch._foreach_add(squares, least_square)
        torch._foreach_rsqrt_(roots)
        torch._foreach_mul_(arrays, roots)
        return arrays

    def blend_each(self, arrays: Arrays, kept: Array, others: Arrays, added: Array) -> Arrays:
        torch._foreach_mul_(arrays, kept.unbind())
        torch._foreach_addcmul_(arrays, others, added.unbind())
        return arrays

    def _numbers(self, vector: Array) -> Sequence[Any]:
        return list(vector.tolist())


class GpuNamespace(TorchNamespace):
    """A GPU is fastest with few launches, and the host must never wait for it."""

    weights_at_once = 2**25

    def each(self, function: Callable[..., T], rows: Sequence[Arrays], *shared: Any) -> list[T]:
        alike = defaultdict(list)
        for index, row in enumerate(rows):
            alike[tuple(None if x is None else x.shape for x in row)].append(index)
        results: dict[int, T] = {}
        for indices in alike.values():
            count = max(1, int(self.weights_at_once // rows[indices[0]][0].numel()))
            for first in range(0, len(indices), count):
                chosen = indices[first : first + count]
                found = self._at_once(function, [rows[n] for n in chosen], shared)
                results.update(zip(chosen, found, strict=True))
        return [results[index] for index in range(len(rows))]

    def minus_product(self, x: Array, a: Array, b: Array, overwrite: bool) -> Array:
        """`vmap` has no batched form of `addmm_`."""
        return x.sub_(a @ b) if overwrite else x - a @ b

    def square_sum(self, x: Array) -> Array:
        return torch.linalg.vector_norm(x) ** 2

    def row_energies(self, x: Array) -> Array:
        return torch.linalg.vector_norm(x, dim=1) ** 2 / x.shape[1]

    def _at_once(
        self, function: Callable[..., T], rows: Sequence[Arrays], shared: Sequence[Any]
    ) -> list[T]:
        if len(rows) == 1:
            return [function(self, *rows[0], *shared)]
        stacks = [None if x[0] is None else torch.stack(x) for x in zip(*rows, strict=True)]
        axes = tuple(None if x is None else 0 for x in stacks)
        result = torch.vmap(lambda *row: function(self, *row, *shared), axes)(*stacks)
        leaves, structure = tree_flatten(result)
        columns = [leaf.unbind() for leaf in leaves]
        return [tree_unflatten(row, structure) for row in zip(*columns, strict=True)]

    def _numbers(self, vector: Array) -> Sequence[Any]:
        return list(vector.unbind())


def namespace_on(device: torch.device) -> TorchNamespace:
    return TorchNamespace(device) if device.type == "cpu" else GpuNamespace(device)
