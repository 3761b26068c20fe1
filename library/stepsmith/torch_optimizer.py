"""A learned update rule as a PyTorch optimizer. Nothing here imports TensorFlow or Keras."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from stepsmith.core.arrays import Array, NamedArrays, Shape
from stepsmith.core.rule import Signal
from stepsmith.errors import InputError
from stepsmith.frameworks.exported import checked_steps, decayed, exported_rule

_STEP = "step"


class LearnedOptimizer(torch.optim.Optimizer):
    """What `torch_optimizer` returns.

    Args:
        params: Parameters or parameter groups. A group may set `lr` and `weight_decay`.
        method: The `method` section of φ's spec.
        phi: Its arrays, by name.
        total_steps: Calls of `step` in the whole run. To train on, raise the attribute of this
            name.
        lr: Multiplies φ's steps.
        weight_decay: As in AdamW, with the rate read off each step, so that the usual values carry
            over.
    """

    def __init__(
        self,
        params: Iterable[Any],
        method: Mapping[str, Any],
        phi: NamedArrays,
        total_steps: int | None = None,
        lr: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        for name, value in {"lr": lr, "weight_decay": weight_decay}.items():
            if not value >= 0:
                raise InputError(f"{name} should be at least 0; received {value!r}")
        self._rule = exported_rule(method, total_steps)
        self._phi = {name: torch.tensor(value) for name, value in phi.items()}
        # In the groups, so that they travel in `state_dict`.
        run = {"total_steps": total_steps and int(total_steps), _STEP: 0}
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, **run})

    @property
    def total_steps(self) -> int | None:
        steps: int | None = self.param_groups[0]["total_steps"]
        return steps

    @total_steps.setter
    def total_steps(self, steps: int) -> None:
        self.param_groups[0]["total_steps"] = checked_steps(steps)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        moving = [
            (param, group)
            for group in self.param_groups
            for param in group["params"]
            if param.grad is not None
        ]
        self.param_groups[0][_STEP] += 1
        for device in dict.fromkeys(param.device for param, _ in moving):
            # Autocast would do the rule's matrix products in half precision.
            with torch.no_grad(), torch.autocast(device.type, enabled=False):
                self._move([each for each in moving if each[0].device == device], device)
        return loss

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # PyTorch has cast the state to each parameter's type, which may be half precision.
        for saved, group in zip(state_dict["param_groups"], self.param_groups, strict=True):
            for key, param in zip(saved["params"], group["params"], strict=True):
                for name, value in state_dict["state"].get(key, {}).items():
                    self.state[param][name] = value.to(param.device, copy=True)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_rule": self._rule, "_phi": self._phi}

    def _move(self, moving: Sequence[tuple[Any, dict[str, Any]]], device: torch.device) -> None:
        params, xp = [param for param, _ in moving], _TorchNamespace(device)
        if any(param.is_complex() for param in params):
            raise InputError("complex parameters are not supported")
        is_double = any(param.dtype == torch.float64 for param in params)
        dtype = torch.float64 if is_double else torch.float32
        before = [_reversed(param).to(dtype) for param in params]
        states = [
            self.state[param] or self._rule.initial_state(xp, [theta])
            for param, theta in zip(params, before, strict=True)
        ]
        signal = Signal(
            [_reversed(param.grad.to_dense()).to(dtype) for param in params],
            xp.array(self.param_groups[0][_STEP], dtype),
            xp.array(self.total_steps or 0, dtype),
        )
        phi = {name: value.to(device, dtype) for name, value in self._phi.items()}
        after, states = self._rule.update_each(xp, phi, states, before, signal)
        for (param, group), old, new, state in zip(moving, before, after, states, strict=True):
            if group["lr"] != 1:
                new = torch.lerp(old, new, group["lr"])
            if group["weight_decay"]:
                new = decayed(xp, old, new, group["weight_decay"])
            _reversed(param).copy_(new)
            self.state[param] = state


def _reversed(tensor: Array) -> Array:
    """A view with the outputs last, as Keras has them, where the shape alone does not tell."""
    is_oblong = tensor.ndim == 2 and tensor.shape[0] != tensor.shape[1]
    return tensor if is_oblong or tensor.ndim < 2 else tensor.permute(*range(tensor.ndim)[::-1])


class _TorchNamespace:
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
        return torch.tensor(values, dtype=dtype, device=self._device)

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
