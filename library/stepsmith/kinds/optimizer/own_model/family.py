"""The workloads of a job on the user's own model: one for each group, or all on the same rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stepsmith.core.arrays import Array
from stepsmith.core.parts import PARTS
from stepsmith.core.runtime import tf
from stepsmith.data.models.building import build_model
from stepsmith.errors import InputError
from stepsmith.kinds.optimizer.family import GroupFamily, OptimizerFamily
from stepsmith.kinds.optimizer.own_model.data import Data
from stepsmith.kinds.optimizer.own_model.fit import Fit, fit_of
from stepsmith.kinds.optimizer.own_model.images import image_data
from stepsmith.kinds.optimizer.own_model.tables import table_data
from stepsmith.kinds.optimizer.spec import OwnModelWorkloads
from stepsmith.kinds.optimizer.workloads.base import Pairs, PureWorkload, Rows, drawn
from stepsmith.kinds.optimizer.workloads.keras_model import KerasModel
from stepsmith.resources.naming import shared_name
from stepsmith.spec.models import KerasSpec
from stepsmith.training.provenance import Provenance
from stepsmith.training.study import StudyInputs

import keras  # isort: skip (after the runtime, which sets TensorFlow up)

_SLOW_IN_XLA = ("Conv", "RNN", "GRU", "LSTM", "Bidirectional", "TimeDistributed")
"""On a CPU, XLA runs a small MLP several times faster than a plain graph, but a convnet slower."""


def own_model_family(
    task: OwnModelWorkloads, job: StudyInputs
) -> tuple[OptimizerFamily, Provenance]:
    assert isinstance(job.spec.model, KerasSpec)
    fit = fit_of(task, job.spec.model.id, job.resources)
    data = (image_data if fit.preprocessing else table_data)(task, fit, job)
    inputs = [
        x.reshape(-1, *each.shape).astype(each.dtype, copy=False)
        for x, each in zip(data.inputs, fit.facts.inputs, strict=True)
    ]
    table = tf.nest.map_structure(tf.constant, Pairs(_as_given(inputs), data.targets))
    model, name = _model(fit, inputs), shared_name(task.dataset, 0)
    training, held_out = (
        max(len(each.rows[part]) for each in data.shares for part in parts)
        for parts in (PARTS[:1], PARTS[1:])
    )

    def draw(rng: np.random.Generator, number: int) -> PureWorkload:
        rows, group = data.shares[number % len(data.shares)]
        batch_size = min(drawn(rng, task.batch_size), training)
        examples = {
            part: Rows(
                table,
                tf.constant(np.resize(rows[part], training if part == "train" else held_out)),
                tf.constant(len(rows[part]), tf.int64),
            )
            for part in PARTS
        }
        where = name if group is None else f"{task.group} {group}"
        title = f"your model on {where}, batch {batch_size}"
        return PureWorkload(title, model, batch_size, examples, task.horizon, task.objective)

    seed, caveats = job.spec.seed, [*data.provenance.caveats, *_caveats(task, fit, data)]
    if data.groups:
        family: OptimizerFamily = GroupFamily(task, seed, draw, data.groups)
    else:
        family = OptimizerFamily(task, seed, draw)
    return family, replace(data.provenance, caveats=caveats)


def _model(fit: Fit, inputs: list[Any]) -> KerasModel:
    stored = fit.model
    build = partial(build_model, stored.config, input_shape=fit.facts.inputs[0].shape)
    first = build(0, weights=stored.weights)
    try:
        # A compiled embedding would silently take another row for an index that it lacks.
        with tf.device("/CPU:0"):
            first(_as_given([np.stack([x.min(0), x.max(0)]) for x in inputs]))
    except tf.errors.InvalidArgumentError as error:
        cause = " ".join(error.message.split())[:400]
        raise InputError(f"the model cannot take the data's range of values: {cause}") from None
    suits_xla = not any(word in layer for word in _SLOW_IN_XLA for layer in fit.model.layers)
    return KerasModel(
        (lambda seed: first) if stored.weights else build, partial(_loss, fit), suits_xla
    )


def _loss(fit: Fit, marked: tuple[Array, Array], outputs: Array) -> Array:
    """The mean over the rows that are not padding."""
    targets, is_real = marked
    is_logit = fit.facts.output_activation not in ("softmax", "sigmoid")
    if len(outputs.shape) != 2:
        outputs = tf.reshape(outputs, [targets.shape[0], -1])
    if not fit.classes:
        losses = keras.losses.mean_squared_error(targets, outputs)
    elif outputs.shape[1] == 1:
        losses = keras.losses.binary_crossentropy(targets[:, None], outputs, is_logit)
    else:
        # The sparse loss has no second derivative.
        hot = tf.one_hot(targets, fit.classes)
        losses = keras.losses.categorical_crossentropy(hot, outputs, is_logit)
    weights = tf.cast(is_real, losses.dtype)
    return tf.reduce_sum(weights * losses) / tf.maximum(tf.reduce_sum(weights), 1.0)


def _as_given(inputs: list[Any]) -> Any:
    """A model with one input takes it without a list."""
    return inputs if len(inputs) > 1 else inputs[0]


def _caveats(task: OwnModelWorkloads, fit: Fit, data: Data) -> Iterator[str]:
    if not data.groups:
        (share,) = data.shares
        yield (
            f"Every test run trains on the same {len(share.rows['train']):,} examples, and is "
            f"scored on the same {len(share.rows['test']):,}. So the intervals cover the luck of "
            "a run, and not that of the split."
        )
    if fit.model.weights:
        yield (
            f"Every run starts from the model's own weights, with {_scales(task, fit)}. If the "
            "weights were trained on another scale, set task.scale_inputs or task.scale_target. "
            "If they were trained on these examples, the held-out loss is too low."
        )


def _scales(task: OwnModelWorkloads, fit: Fit) -> str:
    if fit.preprocessing:
        return f"pixels from 0 to {1 if task.scale_inputs else fit.preprocessing.array_max:g}"
    inputs, target = (
        "standardised" if x else "raw" for x in (task.scale_inputs, task.scale_target)
    )
    return f"{inputs} inputs" + ("" if fit.classes else f" and a {target} target")
