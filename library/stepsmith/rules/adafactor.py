"""Adafactor (Shazeer and Stern, 2018)."""

from dataclasses import dataclass

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.rules.base import ClassicRule, rms, safe_sqrt
from stepsmith.spec.classic import AdafactorSettings


@dataclass
class Adafactor(ClassicRule):
    learning_rate: float | None
    """None is the relative step."""
    settings: AdafactorSettings

    def rate(self, xp: Namespace, t: Array) -> Array:
        if self.learning_rate is not None:
            return self.learning_rate
        relative_step = xp.minimum(1 / xp.sqrt(t), 0.01)
        return relative_step if self.settings.multiply_by_parameter_scale else 0.05 * relative_step

    def slot_shapes(self, shape: Shape) -> dict[str, Shape]:
        slots = {"m": shape} if self.settings.beta_1 > 0 else {}
        if (axes := self._factored_axes(shape)) is None:
            return slots | {"v": shape}
        r, c = ((*shape[:axis], 1, *shape[axis + 1 :]) for axis in axes)
        return slots | {"r": r, "c": c}

    def direction(
        self, xp: Namespace, slots: NamedArrays, theta: Array, g: Array, t: Array
    ) -> tuple[Array, NamedArrays]:
        settings = self.settings
        u, new_slots = self._normalise(xp, slots, g, t)
        if settings.clipping_threshold is not None:
            u = u / xp.maximum(rms(xp, u) / settings.clipping_threshold, 1.0)
        if settings.beta_1 > 0:
            u = new_slots["m"] = settings.beta_1 * slots["m"] + (1 - settings.beta_1) * u
        if settings.multiply_by_parameter_scale:
            u = u * xp.maximum(rms(xp, theta), settings.epsilon_2)
        return u, new_slots

    def _normalise(
        self, xp: Namespace, slots: NamedArrays, g: Array, t: Array
    ) -> tuple[Array, NamedArrays]:
        """g / √v, and the slots that v is kept in."""
        beta_2 = 1 - t**-0.8 if self.settings.beta_2 is None else self.settings.beta_2
        s = g * g + self.settings.epsilon_1
        if (axes := self._factored_axes(tuple(g.shape))) is None:
            v = beta_2 * slots["v"] + (1 - beta_2) * s
            return g / safe_sqrt(xp, v), {"v": v}
        largest, second = axes
        r = beta_2 * slots["r"] + (1 - beta_2) * xp.mean(s, [largest], keepdims=True)
        c = beta_2 * slots["c"] + (1 - beta_2) * xp.mean(s, [second], keepdims=True)
        # v = r·c / mean(r). Each factor gets its own root, because r·c underflows in float32
        # where a row and a column both have zero gradient.
        row_factor = safe_sqrt(xp, r) / safe_sqrt(xp, xp.mean(r, [second], keepdims=True))
        return g / row_factor / safe_sqrt(xp, c), {"r": r, "c": c}

    def _factored_axes(self, shape: Shape) -> tuple[int, int] | None:
        """The largest axis and the second largest, if both are large enough."""
        if len(shape) < 2:
            return None
        *_, second, largest = sorted(range(len(shape)), key=shape.__getitem__)
        return (largest, second) if shape[second] >= self.settings.min_dim_size_to_factor else None
