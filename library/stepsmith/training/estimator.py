"""What an estimator is."""

from typing import NamedTuple, Protocol

from stepsmith.core.arrays import Array, NamedArrays


class Estimate(NamedTuple):
    objective: Array
    gradients: NamedArrays
    reported: NamedArrays
    """Points for the curves. One with the name of a tensor of φ is what that tensor follows."""


class Estimator(Protocol):
    def estimate(
        self, phi: NamedArrays, index: int, memory: NamedArrays
    ) -> tuple[Estimate, NamedArrays]:
        """From training task `index`.

        Each place in the meta-batch gets back the memory that it returned in the step before.
        """
