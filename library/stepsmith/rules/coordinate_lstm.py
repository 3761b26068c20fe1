"""The learned optimizer of Andrychowicz et al. (2016): an LSTM turns each gradient into a step."""

from collections.abc import Sequence

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.core.rule import Rule, Signal
from stepsmith.rules.coordinatewise import (
    from_row,
    log_and_sign,
    lstm_step,
    lstm_weights,
    row_length,
    to_row,
)
from stepsmith.spec.methods import CoordinateLstmSpec


class CoordinateLstm(Rule):
    def __init__(self, spec: CoordinateLstmSpec) -> None:
        self._spec = spec

    def initial_phi(self, rng: np.random.Generator, shapes: Sequence[Shape]) -> NamedArrays:
        hidden = self._spec.hidden_size
        # An output of zero: the untrained rule stands still, rather than drifting.
        phi = {"output/kernel": np.zeros((1, hidden))}
        for layer in range(self._spec.layers):
            kernel, bias = lstm_weights(rng, hidden if layer else 2, hidden)
            phi |= {f"lstm{layer}/kernel": kernel, f"lstm{layer}/bias": bias}
        return phi

    def state_shapes(self, shapes: Sequence[Shape]) -> dict[str, Shape]:
        shape = (self._spec.hidden_size, row_length(shapes))
        return {f"{name}{layer}": shape for layer in range(self._spec.layers) for name in "hc"}

    def update(
        self,
        xp: Namespace,
        phi: NamedArrays,
        state: NamedArrays,
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], NamedArrays]:
        inputs = log_and_sign(xp, to_row(xp, signal.gradients))
        new_state: NamedArrays = {}
        for layer in range(self._spec.layers):
            kernel, bias = phi[f"lstm{layer}/kernel"], phi[f"lstm{layer}/bias"]
            h, c = lstm_step(xp, kernel, bias, inputs, state[f"h{layer}"], state[f"c{layer}"])
            new_state |= {f"h{layer}": h, f"c{layer}": c}
            inputs = [h]
        step = xp.matmul(phi["output/kernel"], h) * self._spec.output_scale * signal.scale
        steps = from_row(xp, step, params)
        return [theta + delta for theta, delta in zip(params, steps, strict=True)], new_state
