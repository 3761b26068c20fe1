"""Settings of the classic optimizers, wherever they serve. The rate is set beside them."""

from pydantic import Field

from stepsmith.spec.base import Integer, Number, Section


class SgdSettings(Section):
    pass


class AdamSettings(Section):
    beta_1: Number = Field(0.9, ge=0, lt=1)
    beta_2: Number = Field(0.999, ge=0, lt=1)
    epsilon: Number = Field(1e-6, ge=0)
    bias_correction: bool = True


class AdafactorSettings(Section):
    beta_1: Number = Field(0.0, ge=0, lt=1)
    beta_2: Number | None = Field(None, ge=0, lt=1)
    """`null` is the paper's schedule, 1 − t^−0.8."""
    epsilon_1: Number = Field(1e-30, ge=1e-36)
    epsilon_2: Number = Field(1e-3, ge=0)
    multiply_by_parameter_scale: bool = True
    clipping_threshold: Number | None = Field(1.0, gt=0)
    min_dim_size_to_factor: Integer = Field(128, ge=1)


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
