"""A rule that keeps slots for each tensor, and yet steps all tensors together."""

from abc import abstractmethod
from collections.abc import Sequence

from stepsmith.core.arrays import Array, NamedArrays, Namespace, Shape
from stepsmith.core.rule import Rule, Signal


class JointRule(Rule):
    """In a state, slot `m` of tensor 3 is `m_3`. In a state of that tensor alone, it is `m_0`."""

    @abstractmethod
    def slot_shapes(self, shape: Shape) -> dict[str, Shape]: ...

    @abstractmethod
    def step(
        self,
        xp: Namespace,
        phi: NamedArrays,
        slots: Sequence[NamedArrays],
        params: Sequence[Array],
        signal: Signal,
    ) -> list[Array]:
        """The new parameters. Each of `slots` gets its tensor's new arrays."""

    def state_shapes(self, shapes: Sequence[Shape]) -> dict[str, Shape]:
        return _flat([self.slot_shapes(shape) for shape in shapes])

    def update(
        self,
        xp: Namespace,
        phi: NamedArrays,
        state: NamedArrays,
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], NamedArrays]:
        names = [self.slot_shapes(tuple(theta.shape)) for theta in params]
        slots = [{name: state[f"{name}_{n}"] for name in each} for n, each in enumerate(names)]
        return self.step(xp, phi, slots, params, signal), _flat(slots)

    def update_each(
        self,
        xp: Namespace,
        phi: NamedArrays,
        states: Sequence[NamedArrays],
        params: Sequence[Array],
        signal: Signal,
    ) -> tuple[list[Array], list[NamedArrays]]:
        slots = [{name.removesuffix("_0"): x for name, x in state.items()} for state in states]
        return self.step(xp, phi, slots, params, signal), [_flat([each]) for each in slots]


def _flat(slots: Sequence[NamedArrays]) -> NamedArrays:
    return {f"{name}_{n}": x for n, each in enumerate(slots) for name, x in each.items()}
