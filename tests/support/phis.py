"""φ that need no training."""

import stepsmith
from stepsmith.core.phi import first_phi
from stepsmith.formats.weights import Weights
from stepsmith.learned import Learned
from stepsmith.resources.base import PRETRAINED_V1_PATH
from stepsmith.rules import parse_method, rule_for


def retired_phi():
    return stepsmith.load(PRETRAINED_V1_PATH)


def fresh_phi(seed=0, **method):
    """An untrained optimizer φ, by default of today's `tensor_lstm`."""
    method, like = parse_method({"kind": "tensor_lstm"} | method), retired_phi()._weights
    header = like.header.model_copy(update={"method": method, "seed": seed})
    return Learned(Weights(first_phi(rule_for(method), seed), header, like.metadata))
