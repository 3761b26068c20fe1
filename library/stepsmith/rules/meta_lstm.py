"""The LSTM meta-learner (Ravi and Larochelle, 2017): θ is the cell state of an LSTM.

    fₜ = σ(W_f·[xₜ, θₜ₋₁, fₜ₋₁] + b_f)    iₜ = σ(W_i·[xₜ, θₜ₋₁, iₜ₋₁] + b_i)    θₜ = fₜ·θₜ₋₁ + iₜ·c̃ₜ

Both gates are computed at once, as the rows of one [2, N] array.
"""

import math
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
from stepsmith.spec.methods import MetaLstmSpec

_INPUTS = 4  # log and sign of the loss, then of the gradient


class MetaLstm(Rule):
    def __init__(self, spec: MetaLstmSpec) -> None:
        self._spec = spec

    def initial_phi(self, rng: np.random.Generator, shapes: Sequence[Shape]) -> NamedArrays:
        spec = self._spec
        x_size = spec.hidden_size or _INPUTS
        biases = 1 if spec.gate_bias == "shared" else len(shapes)
        # Small weights and a forget gate near 1: the untrained rule is gradient descent.
        phi = {
            "gates/from_x": rng.uniform(-0.01, 0.01, (2, x_size)),
            "gates/from_theta": np.zeros((2, 1)),
            "gates/from_previous": np.zeros((2, 1)),
            "gates/bias": np.repeat([[spec.forget_bias], [spec.input_bias]], biases, axis=1),
        }
        if spec.gate_bias == "per_step":
            phi["gates/step_bias"] = np.zeros((spec.inner_steps, 2 * biases))
        if spec.hidden_size:
            phi["lstm/kernel"], phi["lstm/bias"] = lstm_weights(rng, _INPUTS, spec.hidden_size)
        if spec.candidate == "learned":
            # Rows: W_c, then W_o. Columns: hₜ₋₁, xₜ, ∇ₜ. It starts as c̃ = tanh(−∇).
            kernel = np.zeros((2, 1 + x_size + 1))
            kernel[0, -1] = -1.0
            phi |= {"candidate/kernel": kernel, "candidate/bias": np.zeros((2, 1))}
        return phi

    def state_shapes(self, shapes: Sequence[Shape]) -> dict[str, Shape]:
        length = row_length(shapes)
        state: dict[str, Shape] = {"gates": (2, length)}
        if hidden := self._spec.hidden_size:
            state |= {"lstm_h": (hidden, length), "lstm_c": (hidden, length)}
        if self._spec.candidate == "learned":
            state["h"] = (1, length)
        return state

    def update(
        self,
        xp: Namespace,
        phi: NamedArrays,
        state: NamedArrays,
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], NamedArrays]:
        theta = to_row(xp, params)
        gradient = to_row(xp, signal.gradients) * self._spec.gradient_scale
        if most := self._spec.max_gradient_norm:
            gradient = gradient * (
                most * xp.rsqrt(xp.maximum(xp.sum(gradient * gradient), most**2))
            )
        read = signal.loss, gradient
        if not self._spec.second_order_gates:  # The slope of log |∇| is huge wherever ∇ is small.
            read = xp.stop_gradient(signal.loss), xp.stop_gradient(gradient)
        x, new_state = self._read(xp, phi, state, *read)
        new_state["gates"] = xp.sigmoid(
            xp.matmul(phi["gates/from_x"], x)
            + phi["gates/from_theta"] * theta
            + phi["gates/from_previous"] * state["gates"]
            + self._gate_bias(xp, phi, params, signal.step)
        )
        f, i = xp.split(new_state["gates"], [1], 0)
        if self._spec.candidate == "gradient":
            theta = f * theta - i * gradient  # c̃ = −∇: without the sign, the rule ascends
        else:
            rows = xp.concatenate([state["h"], x, gradient], 0)
            c, o = xp.split(
                xp.matmul(phi["candidate/kernel"], rows) + phi["candidate/bias"], [1], 0
            )
            theta = f * theta + i * xp.tanh(c)
            new_state["h"] = xp.sigmoid(o) * xp.tanh(theta)
        return from_row(xp, theta, params), new_state

    def readings(self, xp: Namespace, state: NamedArrays, params: Sequence[Array]) -> NamedArrays:
        coordinates = sum(math.prod(theta.shape) for theta in params)
        means = xp.mean(state["gates"][:, :coordinates], [1])
        return {"forget_gate": means[0], "input_gate": means[1]}

    def _read(
        self, xp: Namespace, phi: NamedArrays, state: NamedArrays, loss: Array, gradient: Array
    ) -> tuple[Array, NamedArrays]:
        """xₜ as [features, N], and the state of the LSTM that made it."""
        loss_pair = xp.concatenate(log_and_sign(xp, xp.reshape(loss, (1, 1))), 0)
        gradient_pair = log_and_sign(xp, gradient)
        if not self._spec.hidden_size:
            everywhere = xp.ones(tuple(gradient.shape), gradient.dtype)
            return xp.concatenate([loss_pair * everywhere, *gradient_pair], 0), {}
        # The loss is the same for every coordinate, so its share of the product joins the bias.
        from_loss, kernel = xp.split(phi["lstm/kernel"], [2], 1)
        bias = phi["lstm/bias"] + xp.matmul(from_loss, loss_pair)
        h, c = lstm_step(xp, kernel, bias, gradient_pair, state["lstm_h"], state["lstm_c"])
        return h, {"lstm_h": h, "lstm_c": c}

    def _gate_bias(
        self, xp: Namespace, phi: NamedArrays, params: Sequence[Array], t: Array
    ) -> Array:
        bias = phi["gates/bias"]
        if self._spec.gate_bias == "shared":
            return bias
        if self._spec.gate_bias == "per_step":
            # Steps beyond those that φ was trained for repeat its last.
            steps = phi["gates/step_bias"].shape[0]
            distances = xp.abs(xp.array([[*range(1, steps + 1)]], t.dtype) - xp.minimum(t, steps))
            is_now = self._spec.step_bias_scale * xp.maximum(1 - distances, 0.0)
            bias = bias + xp.reshape(xp.matmul(is_now, phi["gates/step_bias"]), (2, -1))
        sizes = [math.prod(theta.shape) for theta in params]
        sizes[-1] += row_length([tuple(theta.shape) for theta in params]) - sum(sizes)
        # Not by `split`: TensorFlow can rewrite a product with ones to read its first output.
        spread = [bias[:, n : n + 1] * xp.ones((1, x), bias.dtype) for n, x in enumerate(sizes)]
        return xp.concatenate(spread, 1)
