"""Which φ a stored optimizer state goes on with."""

from collections.abc import Mapping
from typing import Any

from stepsmith.core.phi import first_phi
from stepsmith.errors import InputError
from stepsmith.formats.upgrades import upgraded_method
from stepsmith.formats.weights import Weights
from stepsmith.frameworks.exported import ExportedPhi
from stepsmith.frameworks.notices import warn
from stepsmith.resources.base import PRETRAINED, PRETRAINED_V1_PATH, Resources
from stepsmith.rules import rule_for


def phi_of_a_state(stored: str | None, own: ExportedPhi) -> ExportedPhi:
    """`own` itself, unless the state was made by another φ. The states of 0.1.0 hold none."""
    if stored is None:
        return _phi_in_0_1_0(own)
    if (brought := ExportedPhi.from_json(stored)).is_same_as(own):
        return own
    warn(f"this state was made by another φ, of {brought.method.kind}, and goes on with that φ")
    return brought


def phi_of_a_pickled_rule(rule: Any, arrays: Mapping[str, Any]) -> ExportedPhi:
    """0.1.0 pickled the rule's object. Only its attributes count, as its class may have changed."""
    match vars(rule):
        case {"_hidden": hidden_size}:
            method = {"kind": "tensor_lstm", "hidden_size": hidden_size}
        case {"_classic": classic, "_schedule": schedule}:
            method = {"kind": type(classic).__name__.lower(), "schedule": schedule}
            method |= {"learning_rate": classic.learning_rate, **vars(classic.settings)}
        case attributes:
            method = vars(attributes["_spec"])
    return ExportedPhi(upgraded_method(method, 1), arrays)


def _phi_in_0_1_0(own: ExportedPhi) -> ExportedPhi:
    """The φ that the program which built this optimizer got from 0.1.0."""
    if own.method.kind != "tensor_lstm":
        return own
    if not own.is_same_as(_phi_of(Resources().weights(PRETRAINED), own.is_untrained)):
        raise InputError(
            "this state is from 0.1.0, which did not store φ with it; load it into an optimizer of "
            "the φ that made it"
        )
    which = "untrained" if own.is_untrained else "pretrained"
    warn(
        f"this state is from 0.1.0, so it goes on with that release's {which} φ and rule. To use "
        "today's, load only the model's weights"
    )
    return _phi_of(Weights.read(PRETRAINED_V1_PATH), own.is_untrained)


def _phi_of(weights: Weights, is_untrained: bool) -> ExportedPhi:
    method = weights.header.method
    arrays = first_phi(rule_for(method), weights.header.seed) if is_untrained else weights.phi
    return ExportedPhi(method.model_dump(), arrays, is_untrained)
