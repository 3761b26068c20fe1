"""A learned update rule as a PyTorch optimizer. Nothing here imports TensorFlow or Keras."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from stepsmith.core.arrays import Array, NamedArrays, Shape, parts_of
from stepsmith.core.rule import Rule, Signal, TensorOptions
from stepsmith.errors import InputError
from stepsmith.frameworks import notices, stacks
from stepsmith.frameworks.exported import ExportedPhi
from stepsmith.frameworks.rounding import DROPPED_BITS, rounded_bits
from stepsmith.frameworks.stored_phi import phi_of_a_pickled_rule, phi_of_a_state
from stepsmith.frameworks.torch_namespace import namespace_on
from stepsmith.rules.matrices import matrix_shape

Group: TypeAlias = dict[str, Any]

_DROPPED_BITS = {getattr(torch, name): bits for name, bits in DROPPED_BITS.items()}


class LearnedOptimizer(torch.optim.Optimizer):
    """What `torch_optimizer` returns.

    Args:
        params: Parameters or parameter groups. A group may set `lr`, `weight_decay` and
            `stack_axis`.
        method: The `method` section of φ's spec.
        phi: Its arrays, by name.
        total_steps: Calls of `step` in the whole run, if that is known. It overrides that of a
            loaded state. To train on, raise the attribute of this name.
        lr: Multiplies φ's steps.
        weight_decay: As in AdamW, with the rate read off each step, so that the usual values carry
            over.
        stack_axis: The axis along which each parameter stacks separate tensors, such as experts.
        is_untrained: Whether φ is from `untrained()`. A state of 0.1.0 holds no φ, and then goes on
            with that release's untrained one.
    """

    def __init__(
        self,
        params: Iterable[Any],
        method: Mapping[str, Any],
        phi: NamedArrays,
        total_steps: int | None = None,
        lr: float = 1.0,
        weight_decay: float = 0.0,
        stack_axis: int | None = None,
        is_untrained: bool = False,
    ) -> None:
        self._use(ExportedPhi(method, phi, is_untrained))
        self._given_steps = self._exported.checked_steps(total_steps)
        self._rate_watch = notices.RateWatch("lr")
        options = {"lr": lr, "weight_decay": weight_decay, "stack_axis": stack_axis}
        super().__init__(params, {**options, "total_steps": self._given_steps, "step": 0})
        # OneCycleLR and CyclicLR refuse an optimizer without this key. φ chooses its own momentum.
        self.defaults["momentum"] = 0.0

    @property
    def total_steps(self) -> int | None:
        steps: int | None = self._run["total_steps"]
        return steps

    @total_steps.setter
    def total_steps(self, steps: int | None) -> None:
        self._run["total_steps"] = self._given_steps = self._exported.checked_steps(steps)

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            _check_group(param_group)
        except InputError:
            self.param_groups.pop()
            raise
        self._rate_watch.see(param_group["lr"])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        moving = [
            (param, group)
            for group in self.param_groups
            for param in group["params"]
            if param.grad is not None and param.numel()
        ]
        self._watch_the_rates()
        self._run["step"] += 1
        for device in dict.fromkeys(param.device for param, _ in moving):
            # Autocast would do the rule's matrix products in half precision.
            with torch.no_grad(), torch.autocast(device.type, enabled=False):
                self._move([each for each in moving if each[0].device == device], device)
        return loss

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = super().state_dict()
        # As text in a group, because some checkpointers keep no other key and cast every tensor.
        state["param_groups"][0]["phi"] = self._exported.to_json()
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        run = state_dict["param_groups"][0]
        if not run.keys() >= {"total_steps", "step"}:
            options = ", ".join(sorted(run.keys() - {"params"}))
            raise InputError(
                f"this is the state of another optimizer, with the options {options}; "
                "load only the model's weights"
            )
        exported = phi_of_a_state(run.get("phi"), self._exported)
        groups = zip(state_dict["param_groups"], self.param_groups, strict=False)
        saved = [
            (param, saved_group.get("stack_axis"), state_dict["state"][key])
            for saved_group, group in groups
            for key, param in zip(saved_group["params"], group["params"], strict=False)
            if state_dict["state"].get(key) and param.numel()
        ]
        for param, axis, state in saved:
            _check_state(state, _state_shapes(exported.rule, param, axis))
        super().load_state_dict(state_dict)  # This refuses groups of other sizes.
        # PyTorch has cast the state to each parameter's type, which may be half precision.
        for param, _, state in saved:
            self.state[param] = {name: x.to(param.device, copy=True) for name, x in state.items()}
        self._use(exported)
        self._run.pop("phi", None)
        self._run["total_steps"] = self._given_steps or run["total_steps"]

    def __getstate__(self) -> dict[str, Any]:
        own = {"phi": self._exported.to_json(), "_given_steps": self._given_steps}
        return {**super().__getstate__(), **own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`load_state_dict` calls this too, with no φ."""
        state = {"_rate_watch": notices.RateWatch("lr"), **state}
        if "phi" in state:
            self._use(ExportedPhi.from_json(state.pop("phi")))
        elif "_rule" in state:  # 0.1.0 pickled it.
            arrays = {name: value.cpu().numpy() for name, value in state.pop("_phi").items()}
            self._use(phi_of_a_pickled_rule(state.pop("_rule"), arrays))
            self._given_steps = None
        super().__setstate__(state)
        for options in (self.defaults, *self.param_groups):
            options.setdefault("stack_axis", None)

    @property
    def _run(self) -> Group:
        """What concerns the whole run is in the first group, so that it travels in `state_dict`."""
        group: Group = self.param_groups[0]
        return group

    def _use(self, exported: ExportedPhi) -> None:
        self._exported = exported
        self._phi_on: dict[tuple[torch.device, torch.dtype], NamedArrays] = {}

    def _watch_the_rates(self) -> None:
        """A scheduler leaves `initial_lr` in each group. One that never changes `lr` is no plan."""
        for group in self.param_groups:
            initial = group.get("initial_lr", group["lr"])
            self._rate_watch.see(group.get("max_lr", initial))
            if group["lr"] != initial and not self._run.get("is_scheduled"):
                self._run["is_scheduled"] = True
                notices.warn_of_a_schedule("lr", self._exported)

    def _move(self, moving: Sequence[tuple[Any, Group]], device: torch.device) -> None:
        xp, rule = namespace_on(device), self._exported.rule
        is_double = any(param.dtype == torch.float64 for param, _ in moving)
        dtype = torch.float64 if is_double else torch.float32
        has_newcomers = not all(self.state[param] for param, _ in moving)
        variables = [self._pieces(param, group, dtype) for param, group in moving]
        is_planned = self._exported.plans_its_run(self._run.get("is_scheduled", False))
        times = self._run["step"], (is_planned and self.total_steps) or 0
        t, total_steps = map(float, times) if rule.works_in_place else xp.array(times, dtype)
        if (phi := self._phi_on.get((device, dtype))) is None:
            phi = {name: xp.array(value, dtype) for name, value in self._exported.arrays.items()}
            self._phi_on[device, dtype] = phi
        signal = Signal((), t, total_steps, has_newcomers=has_newcomers)
        results = stacks.updated(rule, xp, phi, variables, signal)
        pending = []
        for (param, group), (after, state) in zip(moving, results, strict=True):
            self.state[param] = state
            for target, new in zip(_unbound(param, group["stack_axis"]), after, strict=True):
                if new.data_ptr() != target.data_ptr():  # Otherwise the rule has changed it.
                    pending.append((target if rule.works_in_place else _reversed(target), new))
        _write(pending, self._run["step"], xp.weights_at_once)

    def _pieces(self, param: Any, group: Group, dtype: torch.dtype) -> stacks.Pieces:
        rule, axis = self._exported.rule, group["stack_axis"]
        if not (state := self.state[param]):
            _check_parameter(param)  # It may have been frozen when its group was added.
            shapes = _state_shapes(rule, param, axis)
            state = {name: param.new_zeros(shape, dtype=dtype) for name, shape in shapes.items()}
        tensors, gradients = (
            _views(rule, x if x.dtype == dtype else x.to(dtype), axis)
            for x in (param, param.grad.to_dense())
        )
        options = TensorOptions(group["lr"], group["weight_decay"])
        return stacks.Pieces(tensors, gradients, state, axis is not None, options)


def _check_group(group: Group) -> None:
    for name in ("lr", "weight_decay"):
        if not group[name] >= 0:
            raise InputError(f"{name} should be at least 0; received {group[name]!r}")
    for param in group["params"]:
        stacks.check_stack_axis(group["stack_axis"], tuple(param.shape))
        if param.requires_grad:
            _check_parameter(param)


def _check_parameter(param: Any) -> None:
    if param.is_complex():
        raise InputError("complex parameters are not supported; keep them as pairs of real ones")
    if hasattr(param, "device_mesh"):
        raise InputError(
            "DTensor parameters, as FSDP2 and tensor parallelism make them, are not supported, "
            "because φ reads each matrix whole; use DistributedDataParallel"
        )


def _check_state(state: NamedArrays, expected: dict[str, Shape]) -> None:
    found = {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}
    if found != expected:
        raise InputError(
            f"this is the state of another optimizer or model: it holds {found} for a parameter "
            f"that needs {expected}"
        )


def _state_shapes(rule: Rule, param: Any, axis: int | None) -> dict[str, Shape]:
    views = _views(rule, param, axis)
    return stacks.state_shapes(rule, tuple(views[0].shape), None if axis is None else len(views))


def _views(rule: Rule, tensor: Array, stack_axis: int | None) -> list[Array]:
    return list(map(_as_matrix if rule.works_in_place else _reversed, _unbound(tensor, stack_axis)))


def _unbound(tensor: Array, stack_axis: int | None) -> Sequence[Array]:
    return [tensor] if stack_axis is None else list(tensor.unbind(stack_axis))


def _as_matrix(tensor: Array) -> Array:
    """Cut between the same axes as in Keras, whose order is the reverse."""
    return tensor if tensor.ndim <= 2 else tensor.reshape(matrix_shape(tensor.shape[::-1])[::-1])


def _reversed(tensor: Array) -> Array:
    """A view with the outputs last, as Keras has them, where the shape alone does not tell."""
    is_oblong = tensor.ndim == 2 and tensor.shape[0] != tensor.shape[1]
    return tensor if is_oblong or tensor.ndim < 2 else tensor.permute(*range(tensor.ndim)[::-1])


def _write(pairs: Sequence[tuple[Array, Array]], step: int, most_weights: float) -> None:
    """Each value into its target. Half-precision ones are rounded together, in few calls."""
    for dtype in dict.fromkeys(target.dtype for target, _ in pairs):
        alike = [pair for pair in pairs if pair[0].dtype == dtype]
        for part in parts_of([target.numel() for target, _ in alike], most_weights):
            targets, values = zip(*alike[part], strict=True)
            if dtype in _DROPPED_BITS:
                flat = _rounded(torch.cat([x.reshape(-1) for x in values]), dtype, step)
                values = flat.split([target.numel() for target in targets])
            shaped = [x.reshape(target.shape) for x, target in zip(values, targets, strict=True)]
            torch._foreach_copy_(targets, shaped)


def _rounded(value: Array, dtype: torch.dtype, step: int) -> Array:
    value, number = value.float(), torch.tensor(step, dtype=torch.int32, device="cpu")
    bits = rounded_bits(torch, value.view(torch.int32), number, _DROPPED_BITS[dtype])
    return torch.where(value.isnan(), value, bits.view(torch.float32)).to(dtype)
