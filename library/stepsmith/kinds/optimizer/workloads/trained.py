"""Models whose runs start from trained weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array
from stepsmith.core.runtime import tf
from stepsmith.kinds.optimizer.workloads.base import Model, Pairs
from stepsmith.kinds.optimizer.workloads.networks import BuiltInNetwork


@dataclass(frozen=True, eq=False)
class Trained(Model):
    """Every tensor goes on training."""

    network: BuiltInNetwork
    weights: list[NDArray[Any]]
    """The network's first tensors. Any others are a new head, which each run draws."""

    suits_xla = True

    @property
    def embeddings_and_head(self) -> frozenset[int]:
        return self.network.embeddings_and_head

    def initial_params(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        return [*self.weights, *self._new_head(rng)]

    def loss(
        self, params: Sequence[Array], batch: Pairs, step: Array, held_out: bool = False
    ) -> Array:
        return self.network.loss(params, batch, step, held_out)

    def _new_head(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        return [each.drawn(rng) for each in self.network.initials[len(self.weights) :]]


@dataclass(frozen=True, eq=False)
class LowRank(Trained):
    """LoRA (Hu et al., 2021): the weights are frozen, and each kernel W acts as W + A·B.

    θ is A [inputs, rank] and B [rank, outputs] of each kernel in turn, and then any new head.
    """

    rank: int

    @property
    def embeddings_and_head(self) -> frozenset[int]:
        has_new_head = len(self.weights) < len(self.network.initials)
        return frozenset([2 * len(self._kernels)] if has_new_head else [])

    def initial_params(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        params: list[NDArray[Any]] = []
        for place in self._kernels:
            *sides, outputs = self.weights[place].shape
            inputs = math.prod(sides)
            a = rng.normal(0, (3 * inputs) ** -0.5, (inputs, self.rank))  # This is PEFT's scale.
            params += [a.astype(np.float32), np.zeros((self.rank, outputs), np.float32)]
        return [*params, *self._new_head(rng)]

    def loss(
        self, params: Sequence[Array], batch: Pairs, step: Array, held_out: bool = False
    ) -> Array:
        weights, remaining = [tf.constant(each) for each in self.weights], iter(params)
        for place in self._kernels:
            weights[place] += tf.reshape(next(remaining) @ next(remaining), weights[place].shape)
        return self.network.loss([*weights, *remaining], batch, step, held_out)

    @property
    def _kernels(self) -> list[int]:
        initials = self.network.initials[: len(self.weights)]
        return [n for n, each in enumerate(initials) if len(each.shape) > 1 and not each.is_table]
