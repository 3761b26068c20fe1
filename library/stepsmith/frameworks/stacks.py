"""A variable may stack several tensors, such as experts. A rule is handed each on its own."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.core.rule import RATE_PER_STEP, Rule, Signal, TensorOptions
from stepsmith.errors import InputError
from stepsmith.rules.base import rms


class Pieces(NamedTuple):
    """Of one variable. One that is no stack has a single piece."""

    tensors: Sequence[Array]
    gradients: Sequence[Array]
    state: NamedArrays
    """Each array of a stack's state has a first axis over the pieces."""
    is_stack: bool
    options: TensorOptions


def check_stack_axis(axis: Any, shape: Shape) -> None:
    if axis is not None and (type(axis) is not int or not -len(shape) <= axis < len(shape)):
        raise InputError(f"a tensor of shape {shape} has no axis {axis!r} to be a stack along")


def state_shapes(rule: Rule, piece: Shape, count: int | None) -> dict[str, Shape]:
    """For a stack of `count` pieces, or with None for a plain tensor."""
    shapes = rule.state_shapes([piece])
    return shapes if count is None else {name: (count, *each) for name, each in shapes.items()}


def updated(
    rule: Rule, xp: Namespace, phi: NamedArrays, variables: Sequence[Pieces], signal: Signal
) -> Iterator[tuple[Sequence[Array], NamedArrays]]:
    """Each variable's new pieces and new state. The gradients are the pieces' own."""
    states = [state for each in variables for state in _states_of(xp, each)]
    tensors = [tensor for each in variables for tensor in each.tensors]
    gradients = [g for each in variables for g in each.gradients]
    options = [each.options for each in variables for _ in each.tensors]
    signal = signal._replace(gradients=gradients, options=options)
    after, states = rule.update_each(xp, phi, states, tensors, signal)
    if not rule.works_in_place:
        after = list(map(partial(_with_options, xp), tensors, after, options))
    first = 0
    for each in variables:
        last = first + len(each.tensors)
        yield (
            after[first:last],
            _stacked(xp, states[first:last]) if each.is_stack else states[first],
        )
        first = last


def _with_options(xp: Namespace, before: Array, after: Array, options: TensorOptions) -> Array:
    """The weight decay is AdamW's, with the rate read off the step."""
    if options.rate != 1:
        after = before + options.rate * (after - before)
    if options.weight_decay:
        after = after - (options.weight_decay * RATE_PER_STEP) * rms(xp, after - before) * before
    return after


def _states_of(xp: Namespace, variable: Pieces) -> list[NamedArrays]:
    if not variable.is_stack:
        return [variable.state]
    slots = {name: xp.unstack(value) for name, value in variable.state.items()}
    return [{name: slots[name][n] for name in slots} for n in range(len(variable.tensors))]


def _stacked(xp: Namespace, states: Sequence[NamedArrays]) -> NamedArrays:
    return {name: xp.stack([each[name] for each in states], 0) for name in states[0]}
