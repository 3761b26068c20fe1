"""The usual practice: one network, trained on all training rows as if they had no groups."""

from collections.abc import Callable
from functools import cache

import numpy as np

from stepsmith.adaptation.task import AdaptationTask, Examples, draw_batches
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.phi import START
from stepsmith.core.randomness import generator
from stepsmith.core.runtime import compiled, tf
from stepsmith.core.unroll import Unroll
from stepsmith.kinds.table.family import TableFamily
from stepsmith.rules.learned_rate import phi_for_rate_factor
from stepsmith.spec import JobSpec
from stepsmith.training.baselines import TUNED_MOMENTS, Merit, baseline_rule, search_rate

_BATCH_SIZE, _FIRST_EXPONENT = 256, -2.0
_SHARES_OF_THE_OUTER_STEPS = (1 / 16, 1 / 4, 1)
_STEPS_WITHOUT_TRAINING = 2000


def pooled_lengths(spec: JobSpec) -> list[int]:
    """Tuning chooses among them, as validation chooses φ's step."""
    longest = spec.outer.steps or _STEPS_WITHOUT_TRAINING
    return sorted({max(1, round(share * longest)) for share in _SHARES_OF_THE_OUTER_STEPS})


class Pooling:
    def __init__(
        self,
        family: TableFamily,
        longest: int,
        merit_of: Callable[[NamedArrays], Merit],
        on_progress: Callable[[], None],
    ) -> None:
        """`merit_of` scores a start on the validation groups."""
        self._family, self._merit_of, self._on_progress = family, merit_of, on_progress
        rows, rng = family.parts["train"], generator(family.seed, "pooled")
        self._start = family.random_start(rng)
        examples = Examples(tf.constant(rows.inputs), tf.constant(rows.targets))
        batches = draw_batches(rng, len(rows.inputs), _BATCH_SIZE, longest)
        self._task = AdaptationTask(family.network, examples, batches, examples, fixed={})
        self._compiled = compiled(_trained)

    def tuned(self, phi: NamedArrays, steps: int) -> NamedArrays:
        """The start that so many steps give at their best `rate`, with that rate and its merit."""

        @cache
        def trained(rate: float) -> NamedArrays:
            self._on_progress()
            arguments = self._task, self._start, phi_for_rate_factor(rate), np.array(steps, "int32")
            params = map(np.asarray, self._compiled(*arguments))
            names = (START + name for name in self._task.network.adapted)
            return dict(zip(names, params, strict=True))

        merits = search_rate(lambda rate: self._merit_of(trained(rate)), _FIRST_EXPONENT)
        rate, merit = next(iter(merits.items()))
        return trained(rate) | {"rate": np.array([rate]), "merit": np.array(merit)}


def _trained(
    task: AdaptationTask, start: NamedArrays, rate: NamedArrays, steps: Array
) -> list[Array]:
    unroll = Unroll(baseline_rule("adam", TUNED_MOMENTS, "linear", frozenset()), steps)
    task, carry = unroll.start(start, task)
    return unroll.advance_quietly(rate, task, carry, steps).params
