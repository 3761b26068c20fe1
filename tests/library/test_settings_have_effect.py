"""No accepted setting is without effect."""

from functools import cache

import pytest

from stepsmith.core.runtime import tf
from stepsmith.jobs.parsing import parse_spec
from stepsmith.spec.classic import AdafactorSettings, AdamSettings
from tests.support.runs import trainer_for
from tests.support.specs import few_shot, optimizer

ADAM = {"beta_1": 0.5, "beta_2": 0.5, "epsilon": 0.1, "bias_correction": False}
ADAFACTOR = {
    "beta_1": 0.5,
    "beta_2": 0.5,
    "epsilon_1": 0.1,
    "epsilon_2": 0.1,
    "multiply_by_parameter_scale": False,
    "clipping_threshold": 0.1,
    "min_dim_size_to_factor": 2,
}
UNROLLING = {"inner_steps": 3, "batch_size": 2, "second_order": True}
META_LSTM = {
    "hidden_size": 2,
    "candidate": "learned",
    "gate_bias": "shared",
    "forget_bias": 1,
    "input_bias": 1,
    "gradient_scale": 0.5,
}
EPISODES = {
    "train_ways": 4,
    "train_queries": 2,
    "image_size": 6,
    "rotations": True,
    "mirrors": True,
}
TINY = {"hidden_sizes": [4]}


def short(**changes):
    return optimizer(task={"horizon": 2}, outer={"meta_batch": 1}, **changes)


WORKLOADS = {
    "networks": ["autoencoder"],
    "workloads": 2,
    "width": 9,
    "depth": 2,
    "batch_size": 9,
    "horizon": 3,
    "image_size": 6,
    "examples": 99,
    "objective": "held_out_loss",
}
BASES = {
    "meta_lstm": few_shot(model=TINY),
    "conv4": few_shot(task={"image_size": 7}, model={"kind": "conv4", "filters": 4}),
    "maml": few_shot(model=TINY, method={"kind": "maml"}),
    "per step": few_shot(model=TINY, method={"gate_bias": "per_step"}),
    "second order": few_shot(model=TINY, method={"second_order": True}),
    "meta_sgd": few_shot(model=TINY, method={"kind": "meta_sgd"}),
    "outer muon": few_shot(model={"hidden_sizes": [16]}, outer={"optimizer": "muon"}),
    "sinusoid": {"task": {"kind": "sinusoid"}, "method": {"inner_steps": 1}},
    "coordinate_lstm": short(method={"kind": "coordinate_lstm"}, estimator={}),
    "tensor_lstm": short(method={"hidden_size": 2}),
    "inner adam": short(method={"kind": "adam"}, estimator={"clip": None}),
    "pes": short(method={"kind": "sgd"}, estimator={"kind": "pes"}),
    "inner adafactor": short(method={"kind": "adafactor"}),
    "outer adafactor": few_shot(model=TINY, outer={"optimizer": "adafactor"}),
}
CHANGES = [
    ("meta_lstm", "method", META_LSTM | UNROLLING),
    ("meta_lstm", "model", {"norm": "conditional_layer", "head": "random", "hidden_sizes": [4, 4]}),
    ("meta_lstm", "outer", {"learning_rate": 0.1, "schedule": "constant", "clip_norm": 1e-6}),
    ("meta_lstm", "outer", {"optimizer": "sgd", "settings": {"beta_1": 0.5}, "meta_batch": 2}),
    ("meta_lstm", "task", EPISODES),
    ("meta_lstm", "method", {"adapt": "head"}),
    ("meta_lstm", "method", {"gate_bias": "per_step", "max_gradient_norm": 0.01}),
    ("per step", "method", {"step_bias_scale": 3}),
    ("second order", "method", {"second_order_gates": False}),
    ("conv4", "model", {"pooling": "floor", "filters": [4, 4, 4, 5], "head": "class_means"}),
    ("maml", "method", {"learning_rate": 0.5, "second_order": False}),
    ("meta_sgd", "method", {"learning_rate": 0.5, "second_order": False}),
    ("outer muon", "outer", {"learning_rate": 0.1, "settings": {"beta_1": 0.5}}),
    ("outer muon", "outer", {"settings": {"weight_decay": 1}}),
    ("sinusoid", "task", {"shots": 3, "queries": 3}),
    (
        "coordinate_lstm",
        "method",
        {"hidden_size": 3, "layers": 1, "output_scale": 1},
    ),
    ("coordinate_lstm", "estimator", {"truncation": 1}),
    ("tensor_lstm", "method", {"hidden_size": 3}),
    ("inner adam", "task", WORKLOADS),
    ("inner adam", "estimator", {"sigma": 0.2, "clip": 1e-6}),
    ("pes", "estimator", {"sigma": 0.2, "clip": 1e-6, "truncation": 1}),
    ("inner adam", "method", ADAM | {"learning_rate": 0.5, "schedule": "cosine"}),
    ("inner adafactor", "method", ADAFACTOR | {"learning_rate": None}),
    ("outer adafactor", "outer", {"learning_rate": 0.1, "settings": {"beta_1": 0.5}}),
]


def curve(spec):
    """Each step is taken only when it is asked for."""
    spec = parse_spec(spec)
    trainer = trainer_for(spec)
    state = trainer.initial_state()
    for _ in range(3):
        state, points, _ = trainer.step(state)
        yield points


@cache
def base_curve(base):
    points = list(curve(BASES[base]))
    assert list(curve(BASES[base])) == points  # or any change would seem to have an effect
    return points


@pytest.fixture(autouse=True)
def _without_compiling():
    """Three tiny steps run sooner than they compile."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.mark.parametrize(
    ("base", "section", "field", "value"),
    [(base, section, *change) for base, section, changes in CHANGES for change in changes.items()],
)
def test_a_setting_changes_the_curve(base, section, field, value):
    spec = BASES[base]
    changed = curve(spec | {section: spec[section] | {field: value}})
    assert any(new != old for new, old in zip(changed, base_curve(base), strict=True))


def test_every_classic_setting_is_tried():
    assert ADAM.keys() == AdamSettings.model_fields.keys()
    assert ADAFACTOR.keys() == AdafactorSettings.model_fields.keys()
