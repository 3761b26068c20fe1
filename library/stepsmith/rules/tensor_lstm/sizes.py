"""The designed size and weight decay of each tensor. Every array is [tensors]."""

from typing import NamedTuple

from stepsmith.core.arrays import Array, Namespace
from stepsmith.rules.tensor_lstm.start import Start
from stepsmith.spec.tensor_lstm import Design


class Shapes(NamedTuple):
    is_kernel: Array
    is_convolution: Array
    short: Array
    long: Array


def designed_size(
    xp: Namespace, design: Design, shapes: Shapes, start: Start, length: Array
) -> Array:
    """Before `timing.rate_at` multiplies it. `length` is the run's, over the typical one."""
    width = shapes.long / design.typical_side
    depth = start.matrices / design.typical_matrices
    for_the_model = depth**design.depth_power * design.adapter_factor ** (2 * start.zero_share)
    dense = design.size * width**design.width_power
    # A table's rows are no fan-in, and where it starts says little of where it should end.
    table = design.table_size * start.used**design.use_power
    fresh = for_the_model * dense * (table / dense) ** start.table
    # A step that suits random weights wipes what a deep, wide network has learned.
    careful = (
        design.trained_size
        * design.trained_dense_factor ** (1 - shapes.is_convolution)
        * (xp.maximum(start.scale, design.least_trained_scale) / design.typical_scale)
        ** design.trained_scale_power
        * width ** (design.trained_width_power * (1 - start.table))
        * depth**design.trained_depth_power
        * length**design.trained_length_power
    )
    # TensorFlow's oneDNN pass would mistake a maximum of these two for a leaky ReLU of a third.
    caution = start.trained + (1 - start.trained) * start.model_trained * design.new_layer_caution
    discount = xp.minimum(careful / fresh, design.most_trained) ** caution
    # Vectors show nothing of their past, so they are as careful as the kernels beside them.
    usual_discount = xp.exp(mean_over_kernels(xp, shapes, xp.log(discount)) * start.model_trained)
    vectors = design.vector_size * for_the_model * usual_discount
    # The powers above were tuned on narrow models, and leave a wide one's steps too large.
    breadth = xp.log(xp.maximum(shapes.short / design.typical_side, 1.0))
    breadth = mean_over_kernels(xp, shapes, breadth) * (1 - start.model_trained)
    size = xp.where(shapes.is_kernel > 0, fresh * discount, vectors)
    return size * xp.exp(design.breadth_power * breadth)


def designed_decay(
    xp: Namespace, design: Design, shapes: Shapes, start: Start, size: Array, scale: Array
) -> Array:
    """Random steps make a kernel's energy grow by their square, so the decay goes by it too."""
    usual = design.decay * (size / effective_scale(xp, design, shapes, scale)) ** 2
    # A table at unit variance must forget that start. Any other may be trained, however random it
    # looks, and would lose the rows that this run seldom meets.
    is_fresh = 1 - xp.maximum(start.trained, start.model_trained)
    of_a_table = xp.where(
        start.scale > design.unit_scale, design.table_decay * size * is_fresh, 0.0
    )
    return shapes.is_kernel * ((1 - start.table) * usual + start.table * of_a_table)


def effective_scale(xp: Namespace, design: Design, shapes: Shapes, scale: Array) -> Array:
    """A kernel that starts at or near zero counts as a usual one of its width."""
    least = design.least_scale * (shapes.long / design.typical_side) ** design.least_scale_power
    return xp.maximum(scale, xp.minimum(least, design.least_scale))


def mean_over_kernels(xp: Namespace, shapes: Shapes, values: Array) -> Array:
    """Over the last axis. A kernel that is not finite counts as 0, and so spoils no other."""
    sound = xp.where(xp.abs(values) < 1e30, values, 0.0) * shapes.is_kernel
    return xp.mean(sound, [-1], keepdims=True) / (xp.mean(shapes.is_kernel) + 1e-9)
