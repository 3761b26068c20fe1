"""conv4 as a GPU worker compiles it, with XLA and determinism, against the plain graph."""

import json
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

from stepsmith.adaptation.networks import network_for
from stepsmith.core.runtime import compiled, tf
from stepsmith.spec.models import Conv4Spec, Norm

ERRORS_UNDER_XLA = """
import json, sys
from stepsmith.core.runtime import compiled, tf
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.training import backprop

def gradients(spec, xla):
    backprop.fastest = lambda step, device: compiled(step, xla=xla)  # so that a refusal raises
    run = run_of(spec)
    estimate, _ = run.study.work["estimate"](run.trainer.initial_state().phi, 0, {})
    return tf.concat([tf.reshape(each, [-1]) for each in estimate.gradients.values()], 0)

tf.config.experimental.enable_op_determinism()
for spec in map(parse_spec, json.loads(sys.argv[1])):
    plain = gradients(spec, xla=False)
    print(float(tf.norm(gradients(spec, xla=True) - plain) / tf.norm(plain)))
"""


def pooled_with_two_derivatives(network, x, weights):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            pooled = network._pool(x)
            loss = tf.reduce_sum(pooled * pooled)
        first = inner.gradient(loss, x)
        along = tf.reduce_sum(first * weights)
    return pooled, first, outer.gradient(along, x)


@pytest.mark.parametrize("pooling", ["ceil", "floor"])
@pytest.mark.parametrize("sides", [(4, 6), (5, 2), (3, 7)])
def test_pooling_and_two_derivatives_are_exact_where_values_tie_or_nearly_do(pooling, sides):
    network = network_for(Conv4Spec(kind="conv4", pooling=pooling), (*sides, 3), 2)
    rng, shape = np.random.default_rng(0), (4, *sides, 3)
    # They are negative, so that padding with zeros would show, and differ only in their last bits.
    x = tf.constant(-1 - rng.integers(3, size=shape) * 2.0**-20, tf.float32)
    weights = tf.constant(rng.normal(size=shape), tf.float32)
    with_xla = compiled(pooled_with_two_derivatives, xla=True)(network, x, weights)
    for ours, plain in zip(with_xla, pooled_with_two_derivatives(network, x, weights), strict=True):
        np.testing.assert_array_equal(ours, plain)


@pytest.mark.parametrize("norm", get_args(Norm))
def test_every_norm_pools_with_tensorflows_own_operation_except_under_xla(norm):
    network = network_for(Conv4Spec(kind="conv4", norm=norm, head="random"), (9, 9, 1), 2)
    params, images = [tf.zeros(shape) for shape in network.shapes.values()], tf.zeros((2, 9, 9, 1))

    def both_routes():
        context = network.context(params, images)
        return network.logits(params, images), network.logits(params, images, context)

    for xla in (False, True):
        graph = compiled(both_routes, xla=xla).get_concrete_function().graph
        assert ("MaxPool" in {op.type for op in graph.get_operations()}) == (not xla)


@pytest.mark.slow
def test_meta_gradients_compile_with_determinism_and_match_the_plain_graphs():
    """In a process of its own, as determinism holds for a whole process."""
    default = {"task": {"kind": "few_shot", "dataset": "digits"}}
    second_order = {
        "task": {"kind": "few_shot", "dataset": "digits", "ways": 2, "image_size": 11},
        "model": {"filters": 4, "norm": "batch"},
        "method": {"kind": "maml", "inner_steps": 1},
    }
    command = [sys.executable, "-c", ERRORS_UNDER_XLA, json.dumps([default, second_order])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [float(error) for error in done.stdout.split()] == pytest.approx([0, 0], abs=1e-4)
