"""The step of `tensor_lstm_v1`.

For a tensor with momentum m and second moment v, a step is

    θ ← θ − schedule · (size · Σ mix·direction + decay · θ / total steps)

along Adam's direction m/√v, the normalised gradient g/√v and, for a matrix, Adafactor's factored
direction and Muon's orthogonalised one. `controller` chooses size, mix, decay and β₁.

A matrix is known by its longer and its shorter side, so that no framework's layout matters.
"""

import math
from collections.abc import Sequence

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.core.rule import Signal
from stepsmith.rules.base import safe_sqrt
from stepsmith.rules.joint import JointRule
from stepsmith.rules.matrices import matrix_shape, orthogonalised
from stepsmith.rules.tensor_lstm_v1 import controller
from stepsmith.rules.tensor_lstm_v1.controller import BETA_2, Choice, Sums
from stepsmith.spec.methods import TensorLstmV1Spec

_EPSILON = 1e-9
_ORTHOGONAL_RMS = 0.3  # about that of the other directions


class TensorLstmV1(JointRule):
    needs_total_steps = True

    def __init__(self, spec: TensorLstmV1Spec) -> None:
        self._hidden = spec.hidden_size

    def initial_phi(self, rng: np.random.Generator, shapes: Sequence[Shape]) -> NamedArrays:
        return controller.initial_phi(rng, self._hidden)

    def slot_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"m": shape, "v": shape, "memory": (controller.memory_size(self._hidden),)}

    def step(
        self,
        xp: Namespace,
        phi: NamedArrays,
        slots: Sequence[NamedArrays],
        params: Sequence[Array],
        signal: Signal,
    ) -> list[Array]:
        roots, sums = [], list[Array]()
        for own, theta, g in zip(slots, params, signal.gradients, strict=True):
            m, squares = own["m"], g * g
            own["v"] = BETA_2 * own["v"] + (1 - BETA_2) * squares
            roots.append(safe_sqrt(xp, own["v"]))
            shape = matrix_shape(tuple(theta.shape))
            lines = xp.mean(xp.reshape(squares, shape), [int(np.argmin(shape))])
            is_used = xp.minimum(1e30 * lines, 1.0)
            terms = Sums(g, squares, g * m, m * m, roots[-1], theta * theta, is_used)
            sums += map(xp.sum, terms)
        shapes = [matrix_shape(tuple(theta.shape)) for theta in params]
        memory = xp.stack([own["memory"] for own in slots], 1)
        table = xp.transpose(xp.reshape(xp.stack(sums, 0), (len(params), -1)))
        choices, memory = controller.steer(
            xp, phi, memory, Sums(*xp.unstack(table)), shapes, signal
        )
        new_params = []
        for n, memory_n in enumerate(xp.unstack(xp.transpose(memory))):
            g, m, choice = signal.gradients[n], slots[n]["m"], choices[n]
            m = m + choice.momentum_rate * (g - m)
            step = (choice.adam * m + choice.gradient * g) / (roots[n] + _EPSILON)
            if min(shapes[n]) > 1:
                step += _matrix_step(xp, choice, shapes[n], g, m, slots[n]["v"])
            new_params.append(choice.kept * params[n] - step)
            slots[n] |= {"m": m, "memory": memory_n}
        return new_params

    def readings(self, xp: Namespace, state: NamedArrays, params: Sequence[Array]) -> NamedArrays:
        matrices = [n for n, each in enumerate(params) if min(matrix_shape(tuple(each.shape))) > 1]
        memory = xp.stack([state[f"memory_{n}"] for n in matrices or range(len(params))], 1)
        return controller.readings(xp, memory)


def _matrix_step(
    xp: Namespace, choice: Choice, shape: tuple[int, int], g: Array, m: Array, v: Array
) -> Array:
    nesterov = xp.reshape(m + choice.momentum_rate * (g - m), shape)
    # Averaging is linear, so v's row and column means are Adafactor's r and c, at no cost in state.
    r, c = (xp.mean(xp.reshape(v, shape), [axis], keepdims=True) for axis in (1, 0))
    rows = choice.factored * safe_sqrt(xp, xp.mean(r)) / (safe_sqrt(xp, r) + _EPSILON)
    factored = nesterov * rows * (1 / (safe_sqrt(xp, c) + _EPSILON))
    size = choice.orthogonal * (_ORTHOGONAL_RMS * math.sqrt(max(shape)))
    return xp.reshape(factored + size * orthogonalised(xp, nesterov, _EPSILON), tuple(g.shape))
