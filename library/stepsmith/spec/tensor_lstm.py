"""The constants of `tensor_lstm`. A weights file stores them, and so keeps its meaning."""

from typing import Annotated

from pydantic import Field

from stepsmith.spec.base import Integer, Number, Section

Positive = Annotated[Number, Field(gt=0, le=1e6)]
Share = Annotated[Number, Field(gt=0, lt=1)]
Power = Annotated[Number, Field(ge=-2, le=2)]
Decay = Annotated[Number, Field(ge=0, le=100)]


class Design(Section):
    """The constants of `tensor_lstm`, which alone make its untrained rule."""

    rank: Integer = Field(16, ge=1, le=128)
    """The most directions that are shrunk on each side of a matrix."""
    longest_side: Integer = Field(8192, ge=1)
    """A longer side, such as a vocabulary, is not deflated."""
    review_every: Integer = Field(17, ge=1, le=100)
    """The longest gap between reviews. A prime meets tensors that get gradients in turns."""
    basis_rate: Share = 0.29
    """The weight of a review's gradient in the directions."""
    deflation_power: Share = 0.42
    """A direction with x times the energy of the rest is shrunk by x to this power."""
    steady_weight: Positive = 4.0
    """The momentum's energy counts this many times towards the rest."""
    least_energy: Share = 1e-4
    """The rest is taken to have at least this share of the first direction's energy."""
    momentum_rate: Share = 0.18
    """1 − β₁, for kernels."""
    vector_momentum_rate: Share = 0.14
    """1 − β₁, for vectors."""
    square_rate: Share = 0.02
    """1 − β₂."""
    epsilon: Share = 1e-9
    """Added, in quadrature, to the root of the second moment."""
    least_direction: Positive = 0.055
    """A kernel's step has a fixed RMS, until its direction's RMS falls towards this."""
    least_table_direction: Positive = 0.25
    """The same for a table."""

    size: Positive = 0.0077
    """The RMS of a fresh kernel's step, at the peak of a typical run of a typical model."""
    vector_size: Positive = 0.024
    """The same for a vector, as Adam's rate."""
    least_scale: Positive = 0.05
    """In its weight decay, a typical kernel with a smaller RMS counts as having this one."""
    least_scale_power: Power = -0.25
    """That floor falls as this power of a wider kernel's longer side."""
    width_power: Power = -0.31
    """Size grows as this power of a kernel's longer side."""
    breadth_power: Power = -0.7
    """A fresh model's sizes grow as this power of its kernels' shorter sides, past the typical."""
    depth_power: Power = -0.34
    """Size grows as this power of the number of matrices."""
    length_power: Power = -0.22
    """Size grows as this power of the run's length."""
    table_size: Positive = 0.032
    """As `size`, for a fresh table."""
    use_power: Power = 0.21
    """A table's size grows as this power of the share of its rows that a batch uses."""
    adapter_factor: Positive = 0.7
    """Multiplies the size where half of the weights start at zero, as in LoRA."""
    trained_size: Positive = 0.0045
    """As `size`, for a trained kernel."""
    trained_dense_factor: Positive = 0.5
    """Multiplies that, except for a convolution. A transformer forgets sooner than a convnet."""
    trained_scale_power: Power = 1.0
    """A trained kernel's size grows as this power of its first RMS."""
    least_trained_scale: Positive = 0.01
    """A lower first RMS counts as this one."""
    trained_width_power: Power = -0.25
    """As `width_power`, for a trained kernel."""
    trained_depth_power: Power = -1.0
    """As `depth_power`, for a trained kernel."""
    most_trained: Positive = 0.5
    """A trained kernel's size is at most this share of a fresh one's."""
    trained_length_power: Power = -0.2
    """Added to `length_power`, for a trained kernel."""
    new_layer_caution: Share = 0.3
    """How far a fresh kernel in a trained model goes towards the trained size, in logarithms."""
    decay: Decay = 0.28
    """A kernel's weight decay in a step, in units of (its step ÷ its RMS)²."""
    table_decay: Decay = 0.15
    """The weight decay of a fresh table at unit variance, in units of its step."""
    most_decay: Share = 0.5
    """The most weight decay in one step, whatever the steps are multiplied by."""

    warm_up: Share = 0.035
    """The share of a run over which steps grow."""
    fall_power: Positive = 0.67
    """Steps then follow this power of the share of the run that is left."""
    last_rate: Share = 0.005
    """The share of their peak at which steps stay once the run is over."""
    open_factor: Positive = 0.59
    """Multiplies the size in a run of unknown length."""
    open_warm_up: Positive = 7.3
    """Steps of warm-up in such a run."""
    open_half_life: Positive = 380.0
    """Steps after which such a run's steps begin to fall."""
    open_power: Power = -0.34
    """They fall as this power of the step's number."""

    typical_steps: Positive = 600.0
    """The length of the typical run."""
    typical_matrices: Positive = 3.0
    """The typical model's number of matrices."""
    typical_side: Positive = 128.0
    """The typical kernel's longer side."""
    typical_short_side: Positive = 32.0
    """Its shorter side, as the LSTM reads it."""
    typical_scale: Positive = 0.1
    """The typical kernel's RMS."""
    sampled_side: Integer = Field(512, ge=2, le=4096)
    """Whether a matrix is trained is read from a corner of at most this side."""
    trained_excess: Positive = 0.005
    """A matrix counts as trained from this excess of its fourth moment, and wholly at twice it."""
    trained_margin: Positive = 4.0
    """Standard errors by which the excess is lowered first."""
    trained_share: Share = 0.2
    """A model counts as trained from this share of trained matrices, and wholly at twice it."""
    table_use: Share = 0.4
    """A kernel counts as a table if a batch uses under this share of its rows; wholly at half."""
    table_aspect: Positive = 4.0
    """That takes this ratio of its sides. In a squarer kernel, such rows are silent units."""
    table_norm: Positive = 1.5
    """A kernel is also a table if its rows start with this norm, and wholly at twice it."""
    unit_scale: Positive = 0.9
    """A table with a higher RMS counts as starting at unit variance."""
    feature_rate: Share = 0.3
    """The weight of a review in the averages that the LSTM reads."""
    agreement_gain: Positive = 5.0
    """Multiplies the cosine of gradient and momentum, as the LSTM reads it."""
    signal_gain: Positive = 2.0
    """Multiplies the logarithm of the momentum's energy over the noise's, as the LSTM reads it."""
    most_signal: Positive = 3.0
    """That logarithm is clipped to plus or minus this, before it is averaged."""
    most_feature: Positive = 2.0
    """Each of the LSTM's inputs is clipped to plus or minus this."""
    reach: Positive = 1.5
    """The LSTM moves each logarithm and logit by at most this."""

    tiny: Number = Field(1e-30, ge=1e-36, lt=1)
    """Added to an energy before its root, its logarithm or its inverse is taken."""
    jitter: Share = 1e-4
    """It lets the Cholesky factor exist where a gradient has fewer directions than the basis."""
    least_damping: Share = 0.01
    """A direction is shrunk by at least this share, so that it stays in the basis."""
    least_share: Share = 1e-7
    """A direction with less of the energy is lost, and is sought anew."""
    least_length: Share = 0.02
    """Below this squared length, a new direction is mostly rounding error."""
    rounding: Share = 1e-6
    """A constant matrix leaves about this share of its energy when its mean is removed."""
