"""The learned optimizer for real models: a small LSTM steers each tensor, not each coordinate."""

from collections.abc import Sequence

from stepsmith.core.arrays import Array, NamedArrays, Namespace
from stepsmith.core.rule import Signal
from stepsmith.rules.tensor_lstm_v1.rule import TensorLstmV1

_OPEN_ENDED_PLAN = 1000.0


class TensorLstm(TensorLstmV1):
    needs_total_steps = False

    def update_each(
        self,
        xp: Namespace,
        phi: NamedArrays,
        states: Sequence[NamedArrays],
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], list[NamedArrays]]:
        total = signal.total_steps + _OPEN_ENDED_PLAN * (1 - xp.minimum(signal.total_steps, 1.0))
        return super().update_each(xp, phi, states, params, signal._replace(total_steps=total))
