"""Turn a workload that starts fresh into one that starts warm, is fine-tuned, or takes a LoRA."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.arrays import Array, NamedArrays, Namespace
from stepsmith.core.runtime import compiled, tf
from stepsmith.core.unroll import Unroll
from stepsmith.kinds.optimizer.spec import Start
from stepsmith.kinds.optimizer.workloads.base import Model, Pairs, Parts, drawn, mapped, one_of
from stepsmith.kinds.optimizer.workloads.networks import BuiltInNetwork
from stepsmith.kinds.optimizer.workloads.task import OptimizerTask
from stepsmith.kinds.optimizer.workloads.trained import LowRank, Trained
from stepsmith.rules.adam import Adam
from stepsmith.rules.base import ClassicRule
from stepsmith.rules.learned_rate import LearnedRate, phi_for_rate_factor
from stepsmith.spec.classic import AdamSettings

_FEW_EXAMPLES, _RANKS = (64, 512), (2, 8)
_PRETRAINING_BATCH = 32
_SWAPPED_TOKENS = 0.25


@dataclass
class _AdamW(Adam):
    weight_decay: float

    def direction(
        self, xp: Namespace, slots: NamedArrays, theta: Array, g: Array, t: Array
    ) -> tuple[Array, NamedArrays]:
        u, slots = super().direction(xp, slots, theta, g, t)
        return u + self.weight_decay * theta if len(theta.shape) > 1 else u, slots


_WARMING, _WARMING_STEPS = Adam(0.005, AdamSettings()), 300
# The decay erases the random start in a few hundred steps, as long training does in a real model.
_PRETRAINING, _PRETRAINING_STEPS = _AdamW(0.02, AdamSettings(), weight_decay=0.7), 900


def started(
    rng: np.random.Generator, start: Start, network: BuiltInNetwork, parts: Parts
) -> tuple[Model, Parts]:
    """The examples that the network was trained on are no longer among the parts."""
    if start == "fresh":
        return network, parts
    training = parts["train"]
    size = training.size
    kept = size // 2 if start == "warm" else min(drawn(rng, _FEW_EXAMPLES), size // 2)
    earlier = Pairs(*(array[kept:] for array in training))
    parts = parts | {"train": Pairs(*(array[: max(kept, 1)] for array in training))}
    if start == "warm":
        return Trained(network, _trained(rng, network, earlier, _WARMING, _WARMING_STEPS)), parts

    weights = _trained(rng, network, earlier, _PRETRAINING, _PRETRAINING_STEPS)
    if network.reads_tokens:
        parts = _in_a_dialect(rng, parts, network.outputs)
    elif np.issubdtype(training.targets.dtype, np.integer):
        parts, classes = _regrouped(rng, parts, network.outputs)
        network, weights = replace(network, outputs=classes), weights[:-2]
    else:
        parts = _with_bent_targets(parts)
    if start == "lora":
        return LowRank(network, weights, drawn(rng, _RANKS)), parts
    return Trained(network, weights), parts


def _trained(
    rng: np.random.Generator, network: BuiltInNetwork, pairs: Pairs, rule: ClassicRule, steps: int
) -> list[NDArray[Any]]:
    """As a plain graph, which is done with so few steps before XLA would have compiled them."""
    unroll = Unroll(LearnedRate(rule, "linear"), steps)
    with tf.device("/CPU:0"):  # A job must get the same weights when it resumes on another device.
        examples = tf.nest.map_structure(tf.constant, pairs)
        task = OptimizerTask.drawn(rng, network, _PRETRAINING_BATCH, examples, steps)
        return [each.numpy() for each in compiled(partial(_whole_run, unroll))(task)]


def _whole_run(unroll: Unroll, task: OptimizerTask) -> list[Array]:
    carry = unroll.first_carry(task.initial_params)
    return unroll.advance_quietly(phi_for_rate_factor(1.0), task, carry, task.horizon).params


def _in_a_dialect(rng: np.random.Generator, parts: Parts, tokens: int) -> Parts:
    """Some tokens change places with each other."""
    renamed = np.arange(tokens, dtype=np.int32)
    chosen = rng.permutation(tokens)[: round(_SWAPPED_TOKENS * tokens)]
    renamed[chosen] = np.roll(chosen, 1)
    return mapped(parts, lambda x, y: Pairs(renamed[x], renamed[y]))


def _regrouped(rng: np.random.Generator, parts: Parts, classes: int) -> tuple[Parts, int]:
    """The classes are merged at random into fewer."""
    groups = max(2, min(classes // 2, one_of(rng, 3, 5, 10)))
    group_of = (rng.permutation(classes) % groups).astype(np.int32)
    return mapped(parts, lambda x, y: Pairs(x, group_of[y])), groups


def _with_bent_targets(parts: Parts) -> Parts:
    centre = parts["train"].targets.mean(0)
    return mapped(parts, lambda x, y: Pairs(x, y + np.abs(y - centre) / 2))
