"""Adam (Kingma and Ba, 2015)."""

from dataclasses import dataclass

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.rules.base import ClassicRule, safe_sqrt
from stepsmith.spec.classic import AdamSettings


@dataclass
class Adam(ClassicRule):
    learning_rate: float
    settings: AdamSettings

    def slot_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"m": shape, "v": shape}

    def direction(
        self, xp: Namespace, slots: NamedArrays, theta: Array, g: Array, t: Array
    ) -> tuple[Array, NamedArrays]:
        beta_1, beta_2 = self.settings.beta_1, self.settings.beta_2
        m = m_hat = beta_1 * slots["m"] + (1 - beta_1) * g
        v = v_hat = beta_2 * slots["v"] + (1 - beta_2) * (g * g)
        if self.settings.bias_correction:
            m_hat, v_hat = m / (1 - beta_1**t), v / (1 - beta_2**t)
        # ε is added to the corrected √v̂, as in the paper's algorithm; Keras adds it to √v.
        return m_hat / (safe_sqrt(xp, v_hat) + self.settings.epsilon), {"m": m, "v": v}
