"""Update rules. They import no framework: each is handed an array namespace."""

from collections.abc import Callable, Mapping
from typing import Any

from stepsmith.rules.adafactor import Adafactor
from stepsmith.rules.adam import Adam
from stepsmith.rules.base import ClassicRule, Rule
from stepsmith.rules.coordinate_lstm import CoordinateLstm
from stepsmith.rules.learned_rate import LearnedRate
from stepsmith.rules.meta_lstm import MetaLstm
from stepsmith.rules.meta_sgd import MetaSgd
from stepsmith.rules.muon import Muon
from stepsmith.rules.sgd import Sgd
from stepsmith.rules.tensor_lstm import TensorLstm
from stepsmith.spec.classic import SETTINGS
from stepsmith.spec.methods import (
    CoordinateLstmSpec,
    MamlSpec,
    MetaLstmSpec,
    MetaSgdSpec,
    MethodSpec,
    PrototypesSpec,
    TensorLstmSpec,
)

_CLASSIC_RULES: dict[str, Callable[..., ClassicRule]] = {
    "sgd": Sgd,
    "adam": Adam,
    "adafactor": Adafactor,
    "muon": Muon,
}


def classic_rule(
    kind: str, learning_rate: float | None, settings: Mapping[str, Any]
) -> ClassicRule:
    return _CLASSIC_RULES[kind](learning_rate, SETTINGS[kind].model_validate(settings))


def rule_for(method: MethodSpec) -> Rule:
    if isinstance(method, MetaLstmSpec):
        return MetaLstm(method)
    if isinstance(method, MetaSgdSpec):
        return MetaSgd(method.learning_rate)
    if isinstance(method, MamlSpec):
        return classic_rule("sgd", method.learning_rate, {})
    if isinstance(method, PrototypesSpec):
        return classic_rule("sgd", 0.0, {})  # it is unrolled for no steps
    if isinstance(method, CoordinateLstmSpec):
        return CoordinateLstm(method)
    if isinstance(method, TensorLstmSpec):
        return TensorLstm(method)
    settings = method.model_dump(include=set(SETTINGS[method.kind].model_fields))
    return LearnedRate(classic_rule(method.kind, method.learning_rate, settings), method.schedule)
