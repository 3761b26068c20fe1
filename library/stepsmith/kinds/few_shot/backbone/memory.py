"""The memory that a job on a backbone needs, beside that of its episodes."""

import math

from stepsmith.core.arrays import FLOAT_BYTES
from stepsmith.kinds.few_shot.sources import BESIDE_FEATURES
from stepsmith.spec.backbones import BACKBONES
from stepsmith.spec.models import BackboneSpec

_COPIES_OF_WEIGHTS, _COPIES_OF_FEATURES = 6, 7
"""At the peak of loading the backbone, and of fitting the adapter's start."""


def backbone_bytes(model: BackboneSpec, images: int, max_images: int | None) -> int:
    backbone = BACKBONES[model.name]
    weights = 12 * backbone.depth * backbone.width**2
    features = min(images, max_images or images) * math.prod(backbone.feature_shape)
    floats = _COPIES_OF_WEIGHTS * weights + _COPIES_OF_FEATURES * features
    return FLOAT_BYTES * floats + images * math.prod(BESIDE_FEATURES.shape)
