"""The inner networks, as pure functions of their parameters."""

from stepsmith.adaptation.networks.adapter import Adapter
from stepsmith.adaptation.networks.base import Network
from stepsmith.adaptation.networks.conv4 import Conv4
from stepsmith.adaptation.networks.mlp import Mlp
from stepsmith.core.arrays import Shape
from stepsmith.spec.backbones import BACKBONES
from stepsmith.spec.models import Adapt, BackboneSpec, Conv4Spec, NetworkSpec, frozen_blocks


def network_for(
    model: NetworkSpec, image_shape: Shape, classes: int, adapt: Adapt = "all"
) -> Network:
    blocks = tuple(model.blocks(image_shape))
    if isinstance(model, BackboneSpec):
        tokens = BACKBONES[model.name].feature_shape
        return Adapter(blocks, classes, model.norm, model.head, len(blocks), tokens)
    shared = blocks, classes, model.norm, model.head, frozen_blocks(adapt, len(blocks))
    if isinstance(model, Conv4Spec):
        padding = "SAME" if model.pooling == "ceil" else "VALID"
        return Conv4(*shared, padding, model.global_pooling, model.running_statistics)
    return Mlp(*shared)
