"""The `task` section of an optimizer job: the models that φ learns to train."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import (
    Discriminator,
    Field,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from stepsmith.spec.base import Integer, Name, Number, Section, TaskSpec, or_alone
from stepsmith.spec.methods import MAX_INNER_STEPS

NetworkKind = Literal[
    "mlp", "convnet", "autoencoder", "transformer", "recurrent", "regression", "embedding"
]
Objective = Literal["training_loss", "held_out_loss"]
Start = Literal["fresh", "warm", "fine_tune", "lora"]
Initialisation = Literal["keras", "pytorch", "he"]
FAMILY_NAME = r"^[A-Za-z0-9_.-]{1,100}$"
MOST_WORKLOADS = 64
SCORED_EXAMPLES = 2048
"""The most that a run's final loss is measured on."""
SCORED_AT_ONCE = 256
ROWS_FOR_STATISTICS = 1024
"""The training examples that set a Keras model's batch normalisation, for its held-out loss."""


Range = tuple[Integer, Integer]
"""[low, high], drawn evenly on a logarithmic scale. One number fixes it."""


def _range_within(lowest: int, highest: int) -> WrapValidator:
    def validate(given: Any, as_pair: ValidatorFunctionWrapHandler) -> Range:
        ends = given if isinstance(given, list | tuple) else [given, given]
        with suppress(ValidationError):
            pair: Range = as_pair(ends)
            if lowest <= pair[0] <= pair[1] <= highest:
                return pair
        raise ValueError(f"should be a whole number from {lowest} to {highest}, or [low, high]")

    return WrapValidator(validate, json_schema_input_type=tuple[int, int] | int)


Widths = Annotated[Range, _range_within(4, 1024)]
Depths = Annotated[Range, _range_within(1, 8)]
BatchSizes = Annotated[Range, _range_within(1, 4096)]
ImageSizes = Annotated[Range, _range_within(4, 64)]
Horizons = Annotated[Range, _range_within(1, MAX_INNER_STEPS)]
ExampleCounts = Annotated[Range, _range_within(16, 1_000_000)]

CONTEXT, VOCABULARY = 8, (100, 300)
"""Of generated text: the tokens that a model reads, and the words of a language."""

DEFAULT_NETWORKS: list[Any] = [
    "mlp",
    "convnet",
    "transformer",
    {"kind": "mlp", "start": "fine_tune"},
    "autoencoder",
    {"kind": "mlp", "start": "warm"},
    {"kind": "mlp", "start": "lora"},
    "embedding",
]
"""Every start is among them, so that a default job cannot unlearn how to treat trained weights."""


class NetworkChoice(Section):
    """A family of networks. A range that it leaves `null` is the task's."""

    kind: NetworkKind
    """The family. A range that is left `null` is the task's."""
    data: Literal["images", "text", "table"] = "images"
    """The task's datasets, generated text, or a generated table."""
    start: Start = "fresh"
    """The weights that a run starts from: random, or [trained](methods.md#starts)."""
    initialisation: Initialisation | None = None
    """Whose random weights. `pytorch` has embeddings of unit variance. `null` draws one."""
    objective: Objective | None = None
    """`null` is `held_out_loss` for `fine_tune` and `lora`, and otherwise the task's."""
    horizon: Horizons | None = None
    """Steps in a run."""
    examples: ExampleCounts | None = None
    """Training examples, including those that a trained start has used up."""
    width: Widths | None = None
    """Units in a layer."""
    depth: Depths | None = None
    """Hidden layers, or blocks."""
    batch_size: BatchSizes | None = None
    """Examples in an inner step."""
    image_size: ImageSizes | None = None
    """The side that images are shrunk to."""


class OptimizerTaskSpec(TaskSpec):
    kind: Literal["optimizer"]
    workloads: Integer = Field(8, ge=1, le=MOST_WORKLOADS)
    """How many models, each with its data and batch size, are drawn for training."""
    batch_size: BatchSizes = (16, 128)
    """Examples in an inner step."""
    horizon: Horizons = (50, 400)
    """Steps in a run."""
    objective: Objective = "training_loss"
    """The loss at the end of a run that φ learns to lower, and is judged by."""
    unknown_length_share: Number = Field(0.25, ge=0, le=1)
    """The share of training and validation runs whose length `tensor_lstm` is not told."""

    @property
    def all_horizons(self) -> Range:
        """The shortest and the longest run of any workload."""
        return self.horizon

    @property
    def objectives(self) -> set[Objective]:
        """Those that any workload has."""
        return {self.objective}

    @property
    def metric(self) -> str:
        """`final_loss` stands for each workload's own objective, where they differ."""
        return f"log10_{'final_loss' if len(self.objectives) > 1 else min(self.objectives)}"


class BuiltInWorkloads(OptimizerTaskSpec):
    """Learn to train networks that are drawn from built-in families."""

    datasets: list[Name] = Field(["digits"], min_length=1, max_length=16)
    """Built-in names or uploads' ids. `stepsmith.train` takes paths too."""
    networks: list[Annotated[NetworkChoice, or_alone("kind", NetworkChoice)]] = Field(
        DEFAULT_NETWORKS,
        min_length=1,
        max_length=64,
        validate_default=True,
    )
    """Workloads take turns over these. With fewer workloads, the default is cut short."""
    width: Widths = (16, 64)
    """Units in a layer."""
    depth: Depths = (1, 2)
    """Hidden layers, or blocks."""
    image_size: ImageSizes = (8, 12)
    """The side that images are shrunk to. They are never enlarged."""
    examples: ExampleCounts = (1000, 20_000)
    """Training examples, or all that the dataset has."""

    @property
    def all_horizons(self) -> Range:
        lows, highs = zip(*(self.range_for(x, "horizon") for x in self.networks), strict=True)
        return min(lows), max(highs)

    @property
    def objectives(self) -> set[Objective]:
        return set(map(self.objective_for, self.networks))

    def objective_for(self, network: NetworkChoice) -> Objective:
        # Even wiped weights learn a few examples by heart, so only held-out ones show the damage.
        has_few_examples = network.start in ("fine_tune", "lora")
        return network.objective or ("held_out_loss" if has_few_examples else self.objective)

    def network_for(self, workload: int) -> NetworkChoice:
        return self.networks[workload % len(self.networks)]

    def dataset_for(self, workload: int) -> str:
        """Shifted in each round over the networks, so that every network meets every dataset."""
        return self.datasets[sum(divmod(workload, len(self.networks))) % len(self.datasets)]

    def range_for(self, network: NetworkChoice, field: str) -> Range:
        ends: Range = getattr(network, field) or getattr(self, field)
        return ends


class OwnWorkloads(OptimizerTaskSpec):
    """Learn to train your own models."""

    family: str = Field(pattern=FAMILY_NAME)
    """An entry point in the group `stepsmith.families`, installed where the job runs."""


class OwnModelWorkloads(OptimizerTaskSpec):
    """Learn to train the Keras model of the `model` section, on your table or images."""

    dataset: Name
    """A built-in name or an upload's id. `stepsmith.train` takes a path too."""
    target: Name | None = None
    """The column of a table that the model predicts. For images it is their class."""
    group: Name | None = None
    """Rows with one value in this column are a workload. The test's groups are new."""
    features: list[Name] | None = Field(None, min_length=1, max_length=10_000)
    """The columns that the model gets, in this order. By default, all others that can serve."""
    scale_inputs: bool = True
    """Standardise columns, and put pixels in [0, 1]. Off for a model that scales them itself."""
    scale_target: bool = True
    """Standardise a numeric target. Off for a model that ends in an activation."""
    workloads: Integer = Field(1, ge=1, le=MOST_WORKLOADS)
    """The most training groups, by default 64. With no `group`, draws of the two ranges below."""
    batch_size: BatchSizes = (32, 32)
    """Examples in an inner step."""
    horizon: Horizons = (1000, 1000)
    """Steps in a run. By default 20 epochs, but from 100 to 1,000 steps."""
    objective: Objective = "held_out_loss"
    """The loss at the end of a run that φ learns to lower, and is judged by."""
    unknown_length_share: Number = Field(0, ge=0, le=1)
    """The share of training and validation runs whose length `tensor_lstm` is not told."""


def _whose(given: Any) -> str:
    fields = given if isinstance(given, dict) else getattr(given, "__dict__", {})
    if "family" in fields:
        return "<own>"
    return "<own model>" if "target" in fields else "<built in>"


AnyOptimizerTaskSpec = Annotated[
    Annotated[BuiltInWorkloads, Tag("<built in>")]
    | Annotated[OwnWorkloads, Tag("<own>")]
    | Annotated[OwnModelWorkloads, Tag("<own model>")],
    Discriminator(_whose),
]
