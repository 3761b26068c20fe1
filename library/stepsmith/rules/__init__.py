"""Update rules. They import no framework: each is handed an array namespace."""

from collections.abc import Callable, Mapping
from typing import Any

from stepsmith.core.rule import Rule
from stepsmith.errors import InputError
from stepsmith.rules.adafactor import Adafactor
from stepsmith.rules.adam import Adam
from stepsmith.rules.base import ClassicRule
from stepsmith.rules.coordinate_lstm import CoordinateLstm
from stepsmith.rules.learned_rate import LearnedRate
from stepsmith.rules.meta_lstm import MetaLstm
from stepsmith.rules.meta_sgd import MetaSgd
from stepsmith.rules.muon import Muon
from stepsmith.rules.sgd import Sgd
from stepsmith.rules.tensor_lstm import TensorLstm
from stepsmith.rules.tensor_lstm_v1.rule import TensorLstmV1
from stepsmith.spec.classic import SETTINGS
from stepsmith.spec.fields import kind_of
from stepsmith.spec.methods import (
    AdafactorSpec,
    AdamSpec,
    CoordinateLstmSpec,
    MamlSpec,
    MetaLstmSpec,
    MetaSgdSpec,
    MethodSpec,
    PrototypesSpec,
    SgdSpec,
    TensorLstmSpec,
    TensorLstmV1Spec,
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


def _with_learned_rate(method: SgdSpec | AdamSpec | AdafactorSpec) -> Rule:
    settings = method.model_dump(include=set(SETTINGS[method.kind].model_fields))
    return LearnedRate(classic_rule(method.kind, method.learning_rate, settings), method.schedule)


RULES: dict[type[MethodSpec], Callable[[Any], Rule]] = {
    MetaLstmSpec: MetaLstm,
    MamlSpec: lambda method: classic_rule("sgd", method.learning_rate, {}),
    MetaSgdSpec: lambda method: MetaSgd(method.learning_rate),
    PrototypesSpec: lambda method: classic_rule("sgd", 0.0, {}),  # It is unrolled for no steps.
    CoordinateLstmSpec: CoordinateLstm,
    TensorLstmSpec: TensorLstm,
    TensorLstmV1Spec: TensorLstmV1,
    SgdSpec: _with_learned_rate,
    AdamSpec: _with_learned_rate,
    AdafactorSpec: _with_learned_rate,
}
"""Every method that a spec can name, and how its rule is made."""


def rule_for(method: MethodSpec) -> Rule:
    return RULES[type(method)](method)


def method_model(kind: str) -> type[MethodSpec]:
    models = {kind_of(model): model for model in RULES}
    if kind not in models:
        raise InputError(f"{kind!r} is no method; there are {', '.join(map(str, models))}")
    return models[kind]


def parse_method(method: Mapping[str, Any]) -> MethodSpec:
    return method_model(method["kind"]).model_validate(method)
