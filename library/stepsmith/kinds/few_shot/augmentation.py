"""Random changes to training images that leave their class as it is."""

import numpy as np

from stepsmith.core.arrays import Array
from stepsmith.core.runtime import tf
from stepsmith.kinds.few_shot.spec import FewShotTaskSpec

_STRETCH = 0.28
"""A crop of half the side is then between 3:4 and 4:3, as is usual."""


def augmented(images: Array, task: FewShotTaskSpec, rng: np.random.Generator) -> Array:
    """From [images, side, side, channels]. A change that is off draws nothing from `rng`."""
    for change in (_cropped, _warped, _recoloured):
        images = change(images, task, rng)
    return images


def _cropped(images: Array, task: FewShotTaskSpec, rng: np.random.Generator) -> Array:
    if not (task.crop or task.train_image_size):
        return images
    count, side = images.shape[0], task.train_image_size or images.shape[1]
    stretch = np.exp(_STRETCH * task.crop * rng.uniform(-1, 1, (count, 1)) * [1, -1])
    sides = np.minimum(rng.uniform(1 - task.crop, 1, (count, 1)) * stretch, 1)
    corners = rng.random((count, 2)) * (1 - sides)
    boxes = np.concatenate([corners, corners + sides], 1).astype(np.float32)
    # Rounding can put the last row past the edge, where it would be black.
    boxes = np.minimum(boxes, np.float32(1 - 1e-5))
    return tf.image.crop_and_resize(images, boxes, np.arange(count, dtype=np.int32), [side, side])


def _warped(images: Array, task: FewShotTaskSpec, rng: np.random.Generator) -> Array:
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


def _recoloured(images: Array, task: FewShotTaskSpec, rng: np.random.Generator) -> Array:
    """The three changes together are one affine map of each image's colours."""
    if not (most := task.colour_jitter):
        return images
    count, channels = images.shape[0], images.shape[-1]
    pixels = np.reshape(images, (count, -1, channels))
    brightness, contrast, saturation = rng.uniform(1 - most, 1 + most, (3, count, 1, 1))
    mixing = brightness * contrast * (saturation * np.eye(channels) + (1 - saturation) / channels)
    offset = brightness * (1 - contrast) * pixels.mean((1, 2), keepdims=True)
    changed = pixels @ mixing.astype(np.float32) + offset.astype(np.float32)
    return changed.clip(0, 1).reshape(images.shape)
