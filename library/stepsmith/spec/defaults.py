"""The best recipe that we know for a task and its data.

This works on the spec as the user wrote it. What is wrong there is left for validation to name.
"""

from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from stepsmith.data.facts import PARTS
from stepsmith.resources import Resources
from stepsmith.spec.base import Name, with_defaults
from stepsmith.spec.methods import MAX_INNER_STEPS
from stepsmith.spec.named import Source, earlier_weights, sources_of
from stepsmith.spec.outer import Steps
from stepsmith.spec.tasks import FewShotTaskSpec
from stepsmith.spec.workloads import AnyOptimizerTaskSpec, OptimizerTaskSpec

if TYPE_CHECKING:
    from stepsmith.weights import Metadata

T = TypeVar("T")

_FEW_SHOT_TASK = TypeAdapter(FewShotTaskSpec)
_OPTIMIZER_TASK: TypeAdapter[OptimizerTaskSpec] = TypeAdapter(AnyOptimizerTaskSpec)
_NAME: TypeAdapter[str] = TypeAdapter(Name)
_STEPS: TypeAdapter[int] = TypeAdapter(Steps)

_EPISODE_IMAGES = 64
_MOST_TRAIN_WAYS = 32
_PASSES = 100
"""Over the training images; a small dataset has been learned by heart by then."""


def with_job_defaults(given: dict[str, Any], resources: Resources) -> dict[str, Any]:
    spec: dict[str, Any] = {name: {} for name in ("method", "estimator", "outer", "evaluation")}
    spec |= given
    is_optimizer = _peek(spec, "task", "kind") == "optimizer"
    if not is_optimizer:
        spec["model"] = {} if spec.get("model") is None else spec["model"]
        _fill(spec, "estimator", kind="backprop")
    weights = earlier_weights(_valid(_NAME, spec.get("init_from")), resources)
    earlier = weights.metadata if weights else None
    if earlier and earlier.spec.task.kind == _peek(spec, "task", "kind"):
        unrolling = {"inner_steps", "second_order"} if is_optimizer else set()
        for section in ("method",) if is_optimizer else ("model", "method"):
            inherited = getattr(earlier.spec, section).model_dump(exclude=unrolling)
            if _peek(spec, section, "kind") in (None, inherited["kind"]):
                _fill(spec, section, **inherited)
    match _peek(spec, "task", "kind"):
        case "optimizer":
            _optimizer_defaults(spec)
        case "sinusoid":
            _sinusoid_defaults(spec)
        case _:
            _few_shot_defaults(spec, resources, earlier)
    return spec


def _optimizer_defaults(spec: dict[str, Any]) -> None:
    _fill(spec, "method", kind="tensor_lstm")
    is_coordinatewise = _peek(spec, "method", "kind") == "coordinate_lstm"
    _fill(spec, "estimator", kind="backprop" if is_coordinatewise else "es")
    if _peek(spec, "estimator", "kind") == "backprop":
        _fill(spec, "estimator", truncation=20)
        _fill(spec, "outer", steps=200, learning_rate=0.01, meta_batch=2)
    else:
        _fill(spec, "outer", steps=200, learning_rate=0.02, meta_batch=8, clip_norm=None)
    steps = _valid(_STEPS, _peek(spec, "method", "inner_steps"))
    if steps and steps <= MAX_INNER_STEPS:
        _fill(spec, "task", horizon=steps)
    if task := _valid(_OPTIMIZER_TASK, spec["task"]):
        _fill(spec, "method", inner_steps=task.horizon[1])
        _fill(spec, "outer", validation_tasks=max(task.workloads, 8))
    _fill(spec, "outer", checkpoint_every=20)
    baselines = ["adam", "adafactor", "muon", "untrained"]
    _fill(spec, "evaluation", baselines=baselines, tasks=8, long_tasks=4, tuning_tasks=1)


def _sinusoid_defaults(spec: dict[str, Any]) -> None:
    # With a random head and twice the rate, as published, the inner steps of some seeds blow up.
    _fill(spec, "model", kind="mlp", norm="none", head="zero")
    if _peek(spec, "model", "kind") == "mlp":
        _fill(spec, "model", hidden_sizes=[40, 40])
    _fill(spec, "method", kind="maml")
    if _peek(spec, "method", "kind") == "meta_lstm":
        _fill(spec, "method", input_bias=-4.5)
    else:
        _fill(spec, "method", learning_rate=0.005)
    _fill(spec, "outer", steps=10_000, checkpoint_every=1000, validation_tasks=200)
    _size_evaluation(spec, tasks=(50, 10, 1000), tuning_tasks=(500, 4, 50))


def _few_shot_defaults(
    spec: dict[str, Any], resources: Resources, earlier: "Metadata | None"
) -> None:
    _fill(spec, "model", kind="conv4")
    _fill(spec, "method", kind="meta_lstm")
    method = _peek(spec, "method", "kind")
    if method in ("maml", "meta_sgd"):  # as published
        _fill(spec, "model", head="random", norm="batch")
    from_means = _peek(spec, "model", "head") in (None, "class_means")
    if from_means:
        _fill(spec, "outer", optimizer="muon")
        if method == "prototypes":
            baselines = ["adam", "adafactor", "adam_finetune", "adafactor_finetune"]
            _fill(spec, "evaluation", baselines=baselines)
        else:
            _fill(spec, "method", adapt="head", inner_steps=2)
    if _peek(spec, "outer", "optimizer") == "muon":
        _fill(spec, "outer", learning_rate=0.007)
    if task := _valid(_FEW_SHOT_TASK, spec.get("task")):
        task = _with_class_forms(task, resources)
        sources = sources_of(task, resources)
        sizes = _episode_sizes(task, sources, from_means)
        preprocessing = (earlier and earlier.preprocessing) or sources[0].facts.preprocessing
        sizes["image_size"] = preprocessing.height
        spec["task"] = sizes | task.model_dump(exclude_unset=True)
        _fill(spec, "outer", steps=_steps(spec["task"], sources))
    _size_evaluation(spec, tasks=(25, 50, 600), tuning_tasks=(500, 4, 50))


def _with_class_forms(task: FewShotTaskSpec, resources: Resources) -> FewShotTaskSpec:
    """Turned and mirrored classes are new ones only where the dataset or the spec says so."""
    own, *extras = (
        {"rotations": facts.rotations, "mirrors": facts.mirrors}
        | choice.model_dump(exclude_unset=True)
        for _, choice, facts in sources_of(task, resources)
    )
    return FewShotTaskSpec.model_validate(own | {"extra_datasets": extras})


def _episode_sizes(task: FewShotTaskSpec, sources: list[Source], wide: bool) -> dict[str, int]:
    """As large as the recipe wants, or as the data allows."""

    def size(field: str, wanted: int, available: int, fewest: int) -> int:
        is_given = field in task.model_fields_set
        return getattr(task, field) if is_given else max(min(wanted, available), fewest)

    facts, shots = sources[0].facts, task.shots
    ways = size("ways", task.ways, min(map(facts.most_ways, PARTS)), 2)
    held_out = min(facts.splits[part].smallest_class_examples for part in ("validation", "test"))
    queries = size("queries", task.queries, held_out - shots, 1)
    wanted = max(ways, min(_MOST_TRAIN_WAYS, 3 * _MOST_TRAIN_WAYS // (shots + 2))) if wide else ways
    train_ways = size("train_ways", wanted, max(each.training_classes for each in sources), 2)
    wanted = max(min(shots, 5), _EPISODE_IMAGES // train_ways - shots) if wide else queries
    smallest = min(each.facts.splits["train"].smallest_class_examples for each in sources)
    train_queries = size("train_queries", wanted, smallest - shots, 1)
    return {
        "ways": ways,
        "shots": shots,
        "queries": queries,
        "train_ways": train_ways,
        "train_queries": train_queries,
    }


def _steps(task: dict[str, Any], sources: list[Source]) -> int:
    images = sum(each.facts.splits["train"].examples for each in sources)
    episode = task["train_ways"] * (task["shots"] + task["train_queries"])
    return _clamp(_PASSES * images // episode, 200, 5000)


def _size_evaluation(spec: dict[str, Any], **rules: tuple[int, int, int]) -> None:
    """By the training, so that it takes about a third of the job.

    A rule is the steps for each task, and the fewest and most tasks. A job that only evaluates
    has the most test tasks.
    """
    steps = _valid(_STEPS, _peek(spec, "outer", "steps"))
    sizes = {
        name: _clamp((steps or 0) // each, low, high) for name, (each, low, high) in rules.items()
    }
    if steps == 0:
        sizes = {"tasks": rules["tasks"][2], "tuning_tasks": 20}
    _fill(spec, "evaluation", **sizes)


def _fill(spec: dict[str, Any], section: str, **defaults: Any) -> None:
    spec[section] = with_defaults(spec[section], defaults)


def _peek(spec: dict[str, Any], section: str, field: str) -> Any:
    return spec[section].get(field) if isinstance(spec.get(section), dict) else None


def _valid(adapter: TypeAdapter[T], given: Any) -> T | None:
    try:
        return adapter.validate_python(given)
    except ValidationError:
        return None


def _clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
