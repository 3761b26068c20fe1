"""The API's answers, as dictionaries with known keys. A test holds them to the server's own."""

from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from stepsmith.formats.status import Phase, Status


class JobError(TypedDict):
    code: str
    message: str


class Job(TypedDict):
    id: str
    name: str
    status: Status
    phase: Phase | None
    spec: dict[str, Any]
    task_key: str
    step: int
    attempt: int
    cancel_requested: bool
    created_at: str
    started_at: str | None
    finished_at: str | None
    run_seconds: float | None
    error: JobError | None
    has_weights: bool
    weights_step: int | None
    waiting_for: str | None
    worker_id: str | None
    helper_ids: list[str]
    sweep_id: str | None
    sweep_values: dict[str, Any] | None
    steps_per_second: float | None
    features_progress: float | None
    evaluation_progress: float | None
    seconds_left: float | None


class Setting(TypedDict):
    values: dict[str, Any]
    task_key: str | None
    jobs: list[str]
    deleted: int
    succeeded: int
    rank: int | None
    mean: float | None
    deviation: float | None


class Sweep(TypedDict):
    id: str
    name: str
    status: Status
    counts: dict[Status, int]
    deleted: int
    created_at: str
    values: dict[str, list[Any]]
    metric: str
    higher_is_better: bool
    spec: dict[str, Any]
    ranking: list[Setting]


class DatasetSummary(TypedDict):
    id: str
    name: str
    kind: Literal["images", "table"]
    built_in: bool
    created_at: str | None
    # Only a table has these.
    rows: NotRequired[int]
    columns: NotRequired[list[dict[str, Any]]]
    notes: NotRequired[list[str]]
    # Only images have these.
    classes: NotRequired[int]
    examples: NotRequired[int]
    splits: NotRequired[dict[str, dict[str, Any]]]
    unseen_classes: NotRequired[bool]
    preprocessing: NotRequired[dict[str, Any]]
    rotations: NotRequired[bool]
    mirrors: NotRequired[bool]
    group_size: NotRequired[int | None]


class Dataset(DatasetSummary):
    class_names: NotRequired[dict[str, list[str]] | None]
    skipped: NotRequired[list[dict[str, str]]]


class ModelSummary(TypedDict):
    id: str
    name: str
    created_at: str
    layers: int
    has_weights: bool
    # These are None while the model's input has no shape.
    inputs: list[dict[str, Any]] | None
    output_shape: list[int] | None
    parameters: int | None
    trainable_parameters: int | None
    floats_per_example: int | None


class Model(ModelSummary):
    config: dict[str, Any]
    sha256: str


class Worker(TypedDict):
    id: str
    host: str
    pid: int
    device: Literal["cpu", "gpu"]
    gpu: str | None
    threads: int
    memory_bytes: int | None
    families: list[str]
    started_at: str
    job_id: str | None
    helps_job_id: str | None


class Event(NamedTuple):
    name: str
    """`status`, `points` or `rewind`."""
    data: Any
    """The job; the new `Curves`; or `{"step": n}`, after which earlier points no longer hold."""
