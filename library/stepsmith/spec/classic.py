"""Settings of the classic optimizers, wherever they serve. The rate is set beside them."""

from pydantic import Field

from stepsmith.spec.base import Integer, Number, Section


class SgdSettings(Section):
    pass


class AdamSettings(Section):
    beta_1: Number = Field(0.9, ge=0, lt=1)
    """Decay of the momentum."""
    beta_2: Number = Field(0.999, ge=0, lt=1)
    """Decay of the second moment."""
    epsilon: Number = Field(1e-6, ge=0)
    """Added to the root of the second moment."""
    bias_correction: bool = True
    """Whether the moments are corrected for starting at zero."""


class AdafactorSettings(Section):
    beta_1: Number = Field(0.0, ge=0, lt=1)
    """Decay of the momentum; 0 keeps none."""
    beta_2: Number | None = Field(None, ge=0, lt=1)
    """`null` is the paper's schedule, 1 − t^−0.8."""
    epsilon_1: Number = Field(1e-30, ge=1e-36)
    """Added to the squared gradient."""
    epsilon_2: Number = Field(1e-3, ge=0)
    """The least parameter scale."""
    multiply_by_parameter_scale: bool = True
    """Whether steps are relative to the tensor's RMS."""
    clipping_threshold: Number | None = Field(1.0, gt=0)
    """Upper bound on a step's RMS, before the rate."""
    min_dim_size_to_factor: Integer = Field(128, ge=1)
    """A second moment is factored if two axes are this long."""


class MuonSettings(AdamSettings):
    """Adam's settings are for the tensors that are not orthogonalised; `beta_1` serves both."""

    weight_decay: Number = Field(0.15, ge=0)
    """Of the orthogonalised tensors, whose steps would else shrink as they grow."""


SETTINGS: dict[str, type[Section]] = {
    "sgd": SgdSettings,
    "adam": AdamSettings,
    "adafactor": AdafactorSettings,
    "muon": MuonSettings,
}
