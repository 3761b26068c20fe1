"""What a GPU worker compiles, with XLA and determinism, against the plain graph."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import get_args

import numpy as np
import pytest

from benchmarks.gpu_parts.exported import allowed_error
from benchmarks.gpu_parts.recording import ask_for_determinism, default_spec
from stepsmith.adaptation.networks import network_for
from stepsmith.core.runtime import compiled, tf
from stepsmith.jobs.parsing import parse_spec
from stepsmith.kinds import KINDS
from stepsmith.spec.models import Conv4Spec, Norm
from tests.support.xla import errors_under_xla

SECOND_ORDER = {
    "task": {"kind": "few_shot", "dataset": "digits", "ways": 2, "image_size": 11},
    "model": {"filters": 4, "norm": "batch"},
    "method": {"kind": "maml", "inner_steps": 1},
}


@pytest.fixture(scope="module")
def with_determinism():
    """A process of its own, as determinism holds for a whole process."""
    with ProcessPoolExecutor(1, get_context("spawn"), ask_for_determinism) as process:
        yield process


def assert_xla_matches_the_plain_graph(process, make_spec, source):
    errors = process.submit(errors_under_xla, make_spec, source).result()
    assert errors, "a GPU worker would compile nothing with XLA"
    for part, error, sensitivity in errors:
        assert error <= allowed_error(sensitivity), part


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
@pytest.mark.parametrize("kind", KINDS)
def test_the_default_step_compiles_with_determinism_and_matches_the_plain_graph(
    with_determinism, kind
):
    assert_xla_matches_the_plain_graph(with_determinism, default_spec, kind)


@pytest.mark.slow
def test_second_order_gradients_through_conv4_do_too(with_determinism):
    assert_xla_matches_the_plain_graph(with_determinism, parse_spec, SECOND_ORDER)
