"""The inner networks, as pure functions of their parameters."""

from stepsmith.adaptation.networks.base import Network
from stepsmith.adaptation.networks.conv4 import Conv4
from stepsmith.adaptation.networks.mlp import Mlp
from stepsmith.core.arrays import Shape
from stepsmith.spec.models import Adapt, Conv4Spec, NetworkSpec, frozen_blocks


def network_for(
    model: NetworkSpec, image_shape: Shape, classes: int, adapt: Adapt = "all"
) -> Network:
    blocks = tuple(model.blocks(image_shape))
    shared = blocks, classes, model.norm, model.head, frozen_blocks(adapt, len(blocks))
    if isinstance(model, Conv4Spec):
        return Conv4(*shared, padding="SAME" if model.pooling == "ceil" else "VALID")
    return Mlp(*shared)
