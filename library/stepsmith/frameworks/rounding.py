"""Stochastic rounding, so that half-precision weights follow steps below their resolution.

The noise is a hash of the value and the step's number. So it needs no state, and a resumed run and
every replica round alike.
"""

from typing import Any

from stepsmith.core.arrays import Array

DROPPED_BITS = {"bfloat16": 16, "float16": 13}
"""How many of float32's 23 bits of mantissa each type lacks."""

_MIXERS = (0x7FEB352D, 0x2C1B3C6D)  # large and odd, so that each bit reaches all the higher ones
_STEP_STRIDE = 0x3C6EF35F


def rounded_bits(ops: Any, bits: Array, step: Array, dropped: int) -> Array:
    """Both arrays are int32: the bits of float32 values, and a scalar. `ops` is torch or Keras's.

    A value rounds away from zero with a probability equal to its dropped fraction. A NaN may lose
    its meaning, so the caller puts those back.
    """
    noise = bits + step * _STEP_STRIDE
    for mixer in _MIXERS:
        noise = ops.bitwise_xor(noise, ops.bitwise_right_shift(noise, 15)) * mixer
    fraction = (1 << dropped) - 1
    noise = ops.bitwise_and(ops.bitwise_right_shift(noise, 32 - dropped), fraction)
    return ops.bitwise_and(bits + noise, ~fraction)
