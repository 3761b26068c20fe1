"""Defaults that follow the user's model and data."""

import math
from contextlib import suppress

from pydantic import TypeAdapter

from stepsmith.core.parts import HELD_OUT_SHARE
from stepsmith.data.models.feeding import takes_raw_inputs
from stepsmith.errors import SpecError
from stepsmith.kinds.optimizer.own_model.fit import Fit, fit_of
from stepsmith.kinds.optimizer.spec import MOST_WORKLOADS, OwnModelWorkloads
from stepsmith.resources.base import Resources
from stepsmith.spec.draft import Draft, clamp, if_valid
from stepsmith.spec.models import KerasSpec

_TASK, _MODEL = TypeAdapter(OwnModelWorkloads), TypeAdapter(KerasSpec)

_BATCH_SIZE, _EPOCHS, _HORIZONS = 32, 20, (100, 1000)
_WORKLOADS_FOR_RANGES = 4
_OUTER_STEPS, _OUTER_RATE = (20, 80), 0.01
_WORK = 2e9
"""Outer steps × the numbers that a run computes. A larger model gets fewer outer steps."""
_RUNS, _TUNING_RUNS = (16, 64), 4


def applies_to(draft: Draft) -> bool:
    task = draft.spec["task"]
    return "family" not in task and ("target" in task or draft.peek("model", "kind") == "keras")


def suits_pretrained(draft: Draft) -> bool:
    """Whether the spec names neither a start, nor a rule that the pretrained φ may not fit."""
    method = draft.spec["method"]
    is_usual = isinstance(method, dict) and method.keys() <= {"kind", "inner_steps"}
    return (
        is_usual and method.get("kind") in (None, "tensor_lstm") and "init_from" not in draft.spec
    )


def fill_in(draft: Draft, resources: Resources) -> None:
    given = draft.spec["task"]
    match given.get("datasets"):
        case [name] if "dataset" not in given:  # `--dataset` and `evaluate` write it this way.
            draft.spec["task"] = {k: v for k, v in given.items() if k != "datasets"}
            draft.fill("task", dataset=name)
    draft.fill("task", target=None)  # The task's variant is told by this field.
    draft.fill("evaluation", baselines=["adam", "muon"], long_tasks=0)
    task, model = if_valid(_TASK, draft.spec["task"]), if_valid(_MODEL, draft.spec.get("model"))
    if task and model:
        with suppress(SpecError):  # The checks name it.
            _follow(draft, fit_of(task, model.id, resources))


def _follow(draft: Draft, fit: Fit) -> None:
    if fit.features and draft.peek("task", "features") is None:
        draft.spec["task"] = draft.spec["task"] | {"features": [x.name for x in fit.features]}
    draft.fill(
        "task",
        batch_size=min(_BATCH_SIZE, fit.training_examples),
        scale_inputs=not takes_raw_inputs(fit.model),
        # A standardised target can be negative, which most activations cannot reach.
        scale_target=fit.facts.output_activation == "linear",
    )
    batch_sizes = _TASK.validate_python(draft.spec["task"]).batch_size
    steps = math.ceil(_EPOCHS * fit.training_examples / batch_sizes[1])
    draft.fill("task", horizon=clamp(steps, *_HORIZONS))
    horizons = _TASK.validate_python(draft.spec["task"]).horizon

    if fit.groups:
        runs = clamp(round(HELD_OUT_SHARE * fit.groups), *_RUNS)
        workloads, tuning_runs = MOST_WORKLOADS, _RUNS[0]
    else:
        has_ranges = any(low < high for low, high in (batch_sizes, horizons))
        workloads = _WORKLOADS_FOR_RANGES if has_ranges else 1
        runs, tuning_runs = _RUNS[0], _TUNING_RUNS
    draft.fill("task", workloads=workloads)
    draft.fill("evaluation", tasks=runs, tuning_tasks=tuning_runs)
    step = batch_sizes[1] * fit.facts.floats_per_example + fit.facts.parameters
    outer_steps = clamp(round(_WORK / (horizons[1] * step)), *_OUTER_STEPS)
    draft.fill("outer", steps=outer_steps, learning_rate=_OUTER_RATE, validation_tasks=runs)
