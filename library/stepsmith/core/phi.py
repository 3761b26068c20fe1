"""φ is a flat dictionary of arrays: the rule's weights, and any start that a task learns."""

import numpy as np

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.randomness import generator
from stepsmith.core.rule import Rule
from stepsmith.core.task import TaskFamily

START = "start/"
"""What the names of θ₀'s tensors begin with."""
CONSTANT = "constant/"
"""And those of tensors that a weights file holds beside φ, which the outer steps do not change."""
SCAFFOLD = "scaffold/"
"""And those of tensors that only help φ to train. A weights file leaves them out."""
RUNNING = ("/running_mean", "/running_variance")
"""A tensor whose name ends so follows a mean over the training tasks, and has no gradient."""


def start_of(phi: NamedArrays) -> NamedArrays:
    return under(START, phi)


def under(prefix: str, phi: NamedArrays) -> NamedArrays:
    return {name.removeprefix(prefix): phi[name] for name in phi if name.startswith(prefix)}


def without(prefix: str, phi: NamedArrays) -> NamedArrays:
    return {name: value for name, value in phi.items() if not name.startswith(prefix)}


def trainable(phi: NamedArrays) -> NamedArrays:
    return {name: value for name, value in phi.items() if not name.endswith(RUNNING)}


def first_phi(rule: Rule, seed: int, family: TaskFamily | None = None) -> NamedArrays:
    """φ before meta-training. A rule that serves any network needs no family."""
    rng = generator(seed, "phi")
    phi = family.random_start(rng) if family else {}
    phi |= rule.initial_phi(rng, family.shapes if family else ())
    return {name: np.asarray(phi[name], np.float32) for name in sorted(phi)}
