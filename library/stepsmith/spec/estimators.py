"""The `estimator` section: how runs become a gradient for φ."""

from typing import Annotated, Literal

from pydantic import Field

from stepsmith.spec.base import Integer, Number, Section

MAX_DIFFERENTIATED_STEPS = 200
"""The meta-gradient holds every step that it flows through in memory."""


class BackpropSpec(Section):
    """Backpropagation through the inner steps."""

    kind: Literal["backprop"]
    truncation: Integer | None = Field(None, ge=1, le=MAX_DIFFERENTIATED_STEPS)
    """`optimizer` tasks only: inner steps that the meta-gradient flows through. `null` is all."""


class _Evolution(Section):
    sigma: Number = Field(0.1, gt=0)
    """The standard deviation of the noise on φ."""
    clip: Number | None = Field(0.05, gt=0)
    """Upper bound on half the gap between a pair's log losses, so no task outvotes the rest."""


class EvolutionSpec(_Evolution):
    """Antithetic evolution strategies on whole runs."""

    kind: Literal["es"]


class PersistentEvolutionSpec(_Evolution):
    """Persistent evolution strategies (Vicol et al., 2021): φ also changes within a run."""

    kind: Literal["pes"]
    truncation: Integer = Field(20, ge=1)
    """Inner steps between updates of φ."""


EstimatorSpec = Annotated[
    BackpropSpec | EvolutionSpec | PersistentEvolutionSpec, Field(discriminator="kind")
]
