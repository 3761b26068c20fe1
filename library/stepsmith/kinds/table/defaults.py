"""The defaults of a table job, which follow its table and its model."""

from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from stepsmith.data.models.feeding import facts_on, takes_raw_inputs
from stepsmith.data.models.stored import StoredModel
from stepsmith.data.tables.encoding import usable_features, usual_prediction
from stepsmith.errors import InputError, SpecError
from stepsmith.formats.weights import Header, TableHeader
from stepsmith.kinds.table.checks import MOST_OUTPUTS_FOR_TREES, check_columns, feature_shapes
from stepsmith.kinds.table.own_model import own_model
from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith.kinds.table.survey import Survey
from stepsmith.resources.base import Resources
from stepsmith.rules import RULES
from stepsmith.spec.draft import Draft, clamp, if_valid
from stepsmith.spec.fields import kind_of
from stepsmith.spec.models import KerasSpec
from stepsmith.spec.outer import FOR_TABLES, STEP_COUNT

_TASK, _KERAS = TypeAdapter(TableTaskSpec), TypeAdapter(KerasSpec)
_SHOTS, _QUERIES, _MOST_ROWS_TO_REPRODUCE = 10, 32, 4096
_ROWS_IN_A_META_BATCH, _META_BATCH = 700, 16
_INNER_RATES = {"adam": 0.003, "adafactor": 0.01}


def fill_in_table(draft: Draft, resources: Resources, earlier: Header | None) -> None:
    if earlier and earlier.table:
        draft.fill("task", **fixed_by(earlier.table))
    baselines = [*FOR_TABLES, "adam_finetune", "adafactor_finetune"]
    if task := if_valid(_TASK, draft.spec["task"]):
        with suppress(InputError, SpecError):  # The checks name it.
            own = own_model(if_valid(_KERAS, draft.spec["model"]), resources, earlier)
            if _follow_table(draft, task, resources, own) > MOST_OUTPUTS_FOR_TREES:
                baselines.remove("trees")
        task = _TASK.validate_python(draft.spec["task"])
    _fill_in_method(draft)
    rows = task.shots + task.scored_rows if task else 1
    meta_batch = clamp(_ROWS_IN_A_META_BATCH // rows, 1, _META_BATCH)
    draft.fill("outer", steps=2000, meta_batch=meta_batch, checkpoint_every=500)
    draft.fill("outer", learning_rate=0.005, schedule="linear", clip_norm=0.1)
    # On a noisy table the best φ comes early, so validation is frequent.
    steps = if_valid(STEP_COUNT, draft.peek("outer", "steps")) or 0
    draft.fill("outer", validation_tasks=16 * meta_batch, validate_every=max(25, steps // 40))
    sizes = {"tasks": 64 * meta_batch, "tuning_tasks": 8 * meta_batch}
    draft.fill("evaluation", baselines=baselines, **sizes)


def fixed_by(earlier: TableHeader) -> dict[str, Any]:
    """The fields of `task` that a job cannot change if it goes on from this φ."""
    encoding = earlier.encoding
    return {
        "target": encoding.target.column.name,
        "group": earlier.group.name,
        "features": [each.column.name for each in encoding.features],
        "predicts": "class" if encoding.target.classes else "number",
    }


def _follow_table(
    draft: Draft, task: TableTaskSpec, resources: Resources, own: StoredModel | None
) -> int:
    """Returns how many numbers a cell of the target holds."""
    facts = resources.table_facts(task.dataset)
    target = check_columns(task, facts)
    if not task.features:
        others = [task.target, task.group]
        named = [x.name for x in own.graph.inputs] if own and len(own.graph.inputs) > 1 else []
        features = [x for x in named if facts.column(x) and x not in others]
        draft.spec["task"] = draft.spec["task"] | {
            "features": features or usable_features(facts, others)
        }
    if own:
        task = _TASK.validate_python(draft.spec["task"])
        model = facts_on(own, feature_shapes(task, facts, plain=True))
        if target.is_whole and model.can_classify(target.distinct):
            draft.fill("task", predicts="class")
        # A standardised target can be negative, which most activations cannot reach.
        is_linear = model.output_activation == "linear"
        draft.fill("task", scale_inputs=not takes_raw_inputs(own), scale_target=is_linear)
        draft.fill("task", jitter=0.0)  # A shifted input may mean nothing to it, as for an index.
    draft.fill("task", predicts=usual_prediction(target))
    if len(sizes := (every := Survey(task, resources).sizes)[every > 0]):
        typical = int(np.median(sizes))
        if task.judged_on == "support":
            draft.fill("task", shots=min(typical, _MOST_ROWS_TO_REPRODUCE))
        draft.fill("task", shots=clamp(typical // 2, 1, _SHOTS))
        shots = _TASK.validate_python(draft.spec["task"]).shots
        draft.fill("task", queries=clamp(int(sizes.max()) - shots, 1, _QUERIES))
    return int(np.prod(target.shape))


def _fill_in_method(draft: Draft) -> None:
    draft.fill("model", kind="mlp")
    if draft.peek("model", "kind") == "mlp":
        draft.fill("model", hidden_sizes=[32, 32], norm="none", head="random")
    draft.fill("method", kind="meta_lstm", second_order=True)
    if (method := draft.peek("method", "kind")) == "meta_lstm":
        draft.fill("method", hidden_size=0, gate_bias="per_step", second_order_gates=False)
        draft.fill("method", forget_bias=6.0, input_bias=-3.5, max_gradient_norm=8.0)
        draft.fill("method", step_bias_scale=5.0)
    elif method in [kind_of(each) for each in RULES if "learning_rate" in each.model_fields]:
        draft.fill("method", learning_rate=_INNER_RATES.get(method, 0.03))
