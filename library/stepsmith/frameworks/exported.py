"""φ as a Keras or PyTorch optimizer holds it, and stores it."""

import json
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from stepsmith.errors import InputError
from stepsmith.formats.upgrades import spec_version, upgraded_method
from stepsmith.rules import parse_method, rule_for
from stepsmith.spec.methods import has_same_phi


class ExportedPhi:
    def __init__(
        self, method: Mapping[str, Any], arrays: Mapping[str, Any], is_untrained: bool = False
    ) -> None:
        self.method, self.is_untrained = parse_method(method), is_untrained
        self.rule = rule_for(self.method)
        self.arrays = {name: np.array(value, np.float32) for name, value in arrays.items()}

    @classmethod
    def from_json(cls, text: str) -> "ExportedPhi":
        stored = json.loads(text)
        return cls(upgraded_method(stored["method"], stored["spec_version"]), stored["phi"])

    def to_json(self) -> str:
        return json.dumps(self.document())

    def document(self) -> dict[str, Any]:
        return {
            "method": self.method.model_dump(mode="json"),
            "phi": {name: value.tolist() for name, value in self.arrays.items()},
            "spec_version": spec_version(),
        }

    def is_same_as(self, other: "ExportedPhi") -> bool:
        return has_same_phi(self.method, other.method) and all(
            np.array_equal(value, other.arrays[name]) for name, value in self.arrays.items()
        )

    def checked_steps(self, steps: Any) -> int | None:
        if steps is None:
            if self.rule.needs_total_steps:
                raise InputError(
                    "this φ plans its steps over the run, so it needs total_steps: epochs × batches"
                )
            return None
        if isinstance(steps, bool) or not isinstance(steps, Integral) or steps < 1:
            raise InputError(f"total_steps should be a whole number from 1; received {steps!r}")
        return int(steps)

    def plans_its_run(self, is_scheduled: bool) -> bool:
        """Under an outside schedule, a rule that can do without the run's length is not told it."""
        return self.rule.needs_total_steps or not is_scheduled
