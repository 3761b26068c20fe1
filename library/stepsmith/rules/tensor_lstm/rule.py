"""`tensor_lstm` as a rule. Most steps only do the work of `step`; a few first have a `review`."""

from collections.abc import Sequence

import numpy as np

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape, T
from stepsmith.core.rule import RATE_PER_STEP, Signal
from stepsmith.rules.joint import JointRule
from stepsmith.rules.tensor_lstm import controller, timing
from stepsmith.rules.tensor_lstm.controller import Choice, Memory
from stepsmith.rules.tensor_lstm.layout import Layout, layout_of
from stepsmith.rules.tensor_lstm.review import reviewed
from stepsmith.rules.tensor_lstm.step import Settings, stepped
from stepsmith.spec.methods import TensorLstmSpec

_CHOICES = len(Choice._fields)


class TensorLstm(JointRule):
    largest_sound_weight = 50.0  # Its outputs are bounded, so its runs seldom show it.
    works_in_place = True

    def __init__(self, spec: TensorLstmSpec) -> None:
        self._hidden, self._design = spec.hidden_size, spec.design
        self._layouts: dict[Shape, Layout] = {}

    def initial_phi(self, rng: np.random.Generator, shapes: Sequence[Shape]) -> NamedArrays:
        return controller.initial_phi(rng, self._hidden)

    def slot_shapes(self, shape: Shape) -> dict[str, Shape]:
        layout, rank = self._layout(shape), self._design.rank
        moments = layout.shape if layout.is_kernel else shape
        slots: dict[str, Shape] = {"m": moments, "v": moments}
        for side, length in layout.deflated.items():
            slots |= {side: (rank, length), f"{side}_shares": (rank,)}
        return slots | {"memory": (Memory.length(self._hidden),)}

    def readings(self, xp: Namespace, state: NamedArrays, params: Sequence[Array]) -> NamedArrays:
        matrices = [n for n, theta in enumerate(params) if self._layout(theta.shape).is_matrix]
        table = xp.stack([state[f"memory_{n}"] for n in matrices or range(len(params))], 1)
        return {"momentum": 1 - xp.mean(Memory.of(xp, table).choice.momentum_rate)}

    def step(
        self,
        xp: Namespace,
        phi: NamedArrays,
        slots: Sequence[NamedArrays],
        params: Sequence[Array],
        signal: Signal,
    ) -> list[Array]:
        order = sorted(range(len(params)), key=lambda n: self._layout(params[n].shape).weights)

        def in_order(each: Sequence[T]) -> list[T]:
            return [each[n] for n in order] if each else []

        gradients, options = in_order(signal.gradients), in_order(signal.options)
        signal = signal._replace(gradients=gradients, options=options)
        states, params = in_order(slots), in_order(params)
        after = dict(zip(order, self._step_in_order(xp, phi, states, params, signal), strict=True))
        return [after[n] for n in range(len(order))]

    def _step_in_order(
        self,
        xp: Namespace,
        phi: NamedArrays,
        states: Sequence[NamedArrays],
        params: Sequence[Array],
        signal: Signal,
    ) -> list[Array]:
        design, layouts = self._design, [self._layout(theta.shape) for theta in params]
        table = xp.stack([state["memory"] for state in states], 1)
        if signal.has_newcomers is None:
            born = Memory.of(xp, table).averages.born
            signal = signal._replace(has_newcomers=xp.sum(1 - xp.minimum(born, 1.0)) > 0)

        def review() -> tuple[Array, list[NamedArrays]]:
            new, bases = reviewed(xp, design, phi, states, params, layouts, table, signal)
            memories = xp.unstack(xp.transpose(new))
            return new, [x | {"memory": y} for x, y in zip(bases, memories, strict=True)]

        def carry_on() -> tuple[Array, list[NamedArrays]]:
            return table, [{k: x[k] for k in x if k not in ("m", "v")} for x in states]

        is_due = timing.is_review(xp.scalars, design, signal.step) | signal.has_newcomers
        chosen, changes = xp.cond(is_due, review, carry_on)
        for state, change in zip(states, changes, strict=True):
            state |= change
        settings = self._settings(xp, Choice(*xp.unstack(chosen[:_CHOICES])), layouts, signal)
        return stepped(xp, design, settings, states, params, signal.gradients, layouts)

    def _settings(
        self, xp: Namespace, choice: Choice, layouts: Sequence[Layout], signal: Signal
    ) -> Settings:
        design, dtype = self._design, choice.size.dtype
        planned = timing.rate_at(xp.scalars, design, signal.step, signal.total_steps)
        rate = planned * signal.scale
        if any(each.rate != 1 for each in signal.options):
            rate = rate * xp.array([each.rate for each in signal.options], dtype)
        size, decay = choice.size * rate, choice.decay * (rate * planned)
        if any(each.weight_decay for each in signal.options):
            # A vector's size is already a rate of Adam's kind.
            decays = [
                each.weight_decay * (RATE_PER_STEP if layout.is_kernel else 1)
                for each, layout in zip(signal.options, layouts, strict=True)
            ]
            decay = decay + size * xp.array(decays, dtype)
        kept = 1 - xp.minimum(decay, design.most_decay)
        return Settings(size, choice.momentum_rate, kept, choice.energy_weight, choice.least_energy)

    def _layout(self, shape: Sequence[int]) -> Layout:
        if (key := tuple(shape)) not in self._layouts:
            self._layouts[key] = layout_of(self._design, key)
        return self._layouts[key]
