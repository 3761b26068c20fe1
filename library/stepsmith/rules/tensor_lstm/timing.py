"""What depends on the step's number alone: the schedule, and when tensors are reviewed."""

from itertools import accumulate

from stepsmith.core.arrays import Array, Namespace
from stepsmith.spec.tensor_lstm import Design


def rate_at(xp: Namespace, design: Design, t: Array, total: Array) -> Array:
    """What multiplies every tensor's size at step t. A `total` of 0 is an unknown length."""
    steps = xp.maximum(total, 1.0)
    left = 1 - (xp.minimum(t, steps) - 1) / steps
    planned = (
        xp.minimum(t / (design.warm_up * steps), 1.0)
        * xp.maximum(left**design.fall_power, design.last_rate)
        * (steps / design.typical_steps) ** design.length_power
    )
    open_ended = (
        xp.minimum(t / design.open_warm_up, 1.0)
        * (1 + t / design.open_half_life) ** design.open_power
        * design.open_factor
    )
    return xp.where(total > 0, planned, open_ended)


def is_review(xp: Namespace, design: Design, t: Array) -> Array:
    """Steps 1, 3, 6, 10 and so on, since a run changes fastest at first; then at an even gap."""
    early = list(accumulate(range(1, design.review_every + 1)))
    is_due = (t > early[-1]) & ((t - early[-1]) % design.review_every == 0)
    return is_due | xp.is_in(t, early)


def time_features(xp: Namespace, design: Design, t: Array, total: Array) -> list[Array]:
    """The run's progress, whether its length is unknown, and that length."""
    is_planned = xp.minimum(total, 1.0)
    progress = xp.minimum(t, total) / xp.maximum(total, 1.0)
    length = relative_length(xp, design, t, total)
    return [is_planned * (2 * progress - 1), 1 - is_planned, 0.5 * xp.log(length)]


def relative_length(xp: Namespace, design: Design, t: Array, total: Array) -> Array:
    """Over the typical run's. One of unknown length is taken to be about half over."""
    return xp.where(total > 0, total, 2 * t + design.open_half_life) / design.typical_steps
