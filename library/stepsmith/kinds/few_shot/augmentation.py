"""Random changes to training images that leave their class as it is."""

import numpy as np

from stepsmith.core.arrays import Array
from stepsmith.core.runtime import tf
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec


def augmented(images: Array, task: FewShotTaskSpec, rng: np.random.Generator) -> Array:
    """Each output pixel p is read from A·(p − centre) + centre + shift."""
    if not (task.shift or task.distortion or task.flip):
        return images
    count, side = images.shape[:2]
    a = np.eye(2) + rng.uniform(-task.distortion, task.distortion, (count, 2, 2))
    if task.flip:
        a[:, :, 0] *= rng.choice([-1, 1], (count, 1))
    centre = np.full(2, (side - 1) / 2)
    offset = centre - a @ centre + side * rng.uniform(-task.shift, task.shift, (count, 2))
    rows = np.concatenate([a, offset[..., None]], 2).reshape(count, 6)
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=np.pad(rows, [(0, 0), (0, 2)]).astype(np.float32),
        output_shape=[side, side],
        fill_value=0.0,
        fill_mode="NEAREST",
        interpolation="NEAREST",  # blurred training images would differ from the sharp test images
    )
