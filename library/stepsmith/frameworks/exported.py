"""What the Keras and the PyTorch form of a learned optimizer have in common."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from stepsmith.core.arrays import Array, Namespace
from stepsmith.core.rule import Rule
from stepsmith.errors import InputError
from stepsmith.rules import parse_method, rule_for
from stepsmith.rules.base import rms

_RATE_PER_STEP = 5.0  # Adam's steps are about a fifth of its rate


def exported_rule(method: Mapping[str, Any], total_steps: int | None) -> Rule:
    rule = rule_for(parse_method(method))
    if total_steps is None and rule.needs_total_steps:
        raise InputError(
            "this φ plans its steps over the run, so it needs total_steps: epochs × batches"
        )
    if total_steps is not None:
        checked_steps(total_steps)
    return rule


def checked_steps(total_steps: Any) -> int:
    if isinstance(total_steps, bool) or not isinstance(total_steps, Integral) or total_steps < 1:
        raise InputError(f"total_steps should be a whole number from 1; received {total_steps!r}")
    return int(total_steps)


def decayed(xp: Namespace, before: Array, after: Array, weight_decay: float) -> Array:
    """AdamW's decay, with the rate read off the step, so that AdamW's usual values carry over."""
    return after - (weight_decay * _RATE_PER_STEP) * rms(xp, after - before) * before
