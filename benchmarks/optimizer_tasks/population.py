"""Train a task's model under many settings of one rule at once, in JAX."""

import math
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from stepsmith.core.arrays import Namespace
from stepsmith.core.rule import Rule, Signal
from stepsmith.rules.matrices import matrix_shape

from .parts import Examples, Task

_SCORED_EXAMPLES, _SCORED_AT_ONCE = 4096, 64
_tracing = threading.Lock()
"""Keras builds and calls models with global state."""

RuleOf = Callable[[Any], tuple[Rule, dict]]
"""From a member's settings to its rule and φ."""


class JaxNamespace(Namespace):
    cond = staticmethod(jax.lax.cond)
    rsqrt = staticmethod(jax.lax.rsqrt)
    sigmoid = staticmethod(jax.nn.sigmoid)

    def inverse_cholesky(self, x):
        identity = jnp.broadcast_to(jnp.eye(x.shape[-1]), x.shape)
        inverse = jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(x), identity, lower=True)
        return jnp.where(jnp.isfinite(inverse).all((-2, -1), keepdims=True), inverse, 0.0)


for _name in vars(Namespace).keys() - vars(JaxNamespace).keys() - {"dot"}:
    if not _name.startswith("_") and hasattr(jnp, _name):
        setattr(JaxNamespace, _name, staticmethod(getattr(jnp, _name)))
XP = JaxNamespace()


class Subject:
    """A task's model as a pure function. With `frozen` weights, its parameters are adapters."""

    def __init__(self, task: Task, frozen: list | None = None) -> None:
        self.task, self._frozen = task, frozen
        with _tracing:
            self._model = task.model()

    def start(self, seed: int, style: str = "keras") -> list[np.ndarray]:
        """PyTorch's style has tables at unit variance, and smaller kernels."""
        rng = np.random.default_rng(seed)
        if self._frozen:
            rank = self.task.lora_rank
            sides = [matrix_shape(x.shape) for x in self._frozen if _is_adapted(x)]
            pairs = [(_uniform(rng, (n, rank)), np.zeros((rank, m), "float32")) for n, m in sides]
            return [x for pair in pairs for x in pair]
        with _tracing:
            keras.utils.set_random_seed(seed)
            variables = self.task.model().trainable_variables

        def as_in_pytorch(variable) -> np.ndarray:
            if variable.name == "embeddings":
                return rng.normal(size=variable.shape).astype("float32")
            return _uniform(rng, variable.shape) if variable.name == "kernel" else variable.numpy()

        return [as_in_pytorch(x) if style == "pytorch" else x.numpy() for x in variables]

    def loss(self, params, x, y):
        if self._frozen:
            adapters = iter(params)
            params = [
                w + 2 * (next(adapters) @ next(adapters)).reshape(w.shape) if _is_adapted(w) else w
                for w in self._frozen
            ]
        fixed = [variable.value for variable in self._model.non_trainable_variables]
        return self.task.loss(y, self._model.stateless_call(params, fixed, x, training=True)[0])


class Population:
    """Compiled for the shapes of its first call. A seed gives every member the same batches."""

    def __init__(self, subject: Subject, rule_of: RuleOf) -> None:
        self._subject, self._rule_of, self._compiled = subject, rule_of, {}

    def run(self, members, start, training: Examples, scored: Examples, seed, steps, told=True):
        """Each member's final weights and loss."""
        arguments = members, (start, training, scored, seed, steps, float(steps * told))
        key = str(jax.tree.map(np.shape, arguments))
        if key not in self._compiled:
            with _tracing:
                lowered = jax.jit(self._all).lower(*arguments)
            self._compiled[key] = lowered.compile()
        return self._compiled[key](*arguments)

    def _all(self, members, shared):
        def one(member):
            return self._one(member, *shared)

        # A CPU gains nothing from running the members side by side.
        return (
            jax.lax.map(one, members) if jax.default_backend() == "cpu" else jax.vmap(one)(members)
        )

    def _one(self, member, start, training, scored, seed, steps, total):
        subject, (rule, phi) = self._subject, self._rule_of(member)

        def step(index, carry):
            params, state = carry
            key = jax.random.fold_in(jax.random.key(seed), index)
            rows = jax.random.randint(key, (subject.task.batch_size,), 0, len(training[0]))
            gradients = jax.grad(subject.loss)(params, *(each[rows] for each in training))
            signal = Signal(gradients, index + 1.0, total, has_newcomers=index == 0)
            return rule.update(XP, phi, state, params, signal)

        params, _ = jax.lax.fori_loop(0, steps, step, (start, rule.initial_state(XP, start)))
        count = min(len(scored[0]), _SCORED_EXAMPLES) // _SCORED_AT_ONCE * _SCORED_AT_ONCE
        chunks = np.random.default_rng(0).permutation(len(scored[0]))[:count]
        losses = jax.lax.map(
            lambda rows: subject.loss(params, *(each[rows] for each in scored)),
            chunks.reshape(-1, _SCORED_AT_ONCE),
        )
        return params, losses.mean()


def _is_adapted(weight) -> bool:
    return min(matrix_shape(weight.shape)) > 16


def _uniform(rng: np.random.Generator, shape) -> np.ndarray:
    inputs = matrix_shape(shape)[0] if len(shape) > 2 else shape[0]
    return (rng.uniform(-1, 1, shape) / math.sqrt(inputs)).astype("float32")
