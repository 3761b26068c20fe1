"""The inner networks, as pure functions of their parameters."""

from stepsmith.arrays import Shape
from stepsmith.networks.base import Network
from stepsmith.networks.conv4 import Conv4
from stepsmith.networks.mlp import Mlp
from stepsmith.spec.tasks import Conv4Spec, ModelSpec


def network_for(model: ModelSpec, image_shape: Shape, classes: int) -> Network:
    if isinstance(model, Conv4Spec):
        return Conv4(image_shape, classes, model.norm, (model.filters,) * 4)
    return Mlp(image_shape, classes, model.norm, tuple(model.hidden_sizes))
