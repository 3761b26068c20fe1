"""The work of validating and testing a φ that holds a start: run a rule on tasks, and score it."""

import json
import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stepsmith.adaptation.networks.base import HEAD
from stepsmith.adaptation.task import BASELINE_STEP_FACTOR, AdaptationFamily, AdaptationTask
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.executor import Item
from stepsmith.core.parts import Part
from stepsmith.core.phi import START, without
from stepsmith.core.randomness import generator
from stepsmith.core.rule import Rule
from stepsmith.core.runtime import compiled, tf
from stepsmith.core.unroll import Carry, Unroll
from stepsmith.formats.series import Metric
from stepsmith.rules import rule_for
from stepsmith.rules.learned_rate import phi_for_rate_factor
from stepsmith.spec import JobSpec
from stepsmith.training.baselines import Merit, baseline_rule

_KEPT_BYTES = 512 * 2**20
_MOST_TASKS_IN_AN_ITEM, _FEWEST_ITEMS = 16, 8

_Begun = tuple[AdaptationTask, list[Array]]


class Runs(NamedTuple):
    """What a number of inner steps achieved. Every array has a row for each task."""

    steps: int
    scores: NamedArrays
    curves: NamedArrays
    answers: NamedArrays
    """For each query of a test episode: whether it was `wrong`, its `loss` and its `rival`."""

    def merit(self, metric: Metric) -> Merit:
        score, loss = self.scores[metric.score].mean(), self.scores["loss"].mean()
        if not np.isfinite(score) or not np.isfinite(loss):
            return -np.inf, -np.inf
        return float(score if metric.higher_is_better else -score), float(-loss)


def items_for(
    part: Part, tasks: range, stops: Sequence[int], size: int | None = None, **how: Any
) -> list[Item]:
    """The arguments of `Runner.run` that cover these tasks, `size` at a time."""
    size = size or min(_MOST_TASKS_IN_AN_ITEM, math.ceil(len(tasks) / _FEWEST_ITEMS))
    return [
        {"part": part, "first": first, "count": min(size, tasks.stop - first), "stops": [*stops]}
        | how
        for first in tasks[::size]
    ]


def runs_from(results: Sequence[NamedArrays], stops: Sequence[int]) -> list[Runs]:
    def table(prefix: str, dtype: Any) -> NamedArrays:
        return {
            key.removeprefix(prefix): np.concatenate([each[key] for each in results], dtype=dtype)
            for key in sorted(results[0])
            if key.startswith(prefix)
        }

    return [
        Runs(
            stop,
            table(f"{stop}/", np.float64),
            table("curves/", np.float64),
            table("answers/", None),
        )
        for stop in stops
    ]


@dataclass
class _Kept:
    """Frozen layers are most of the work, so their output is kept for the next rule."""

    phi: NamedArrays
    tasks: dict[tuple[Part, int], _Begun] = field(default_factory=dict)
    used_bytes: Counter[Part] = field(default_factory=Counter)

    def add(self, part: Part, index: int, begun: _Begun) -> None:
        if self.used_bytes[part] < _KEPT_BYTES:
            self.tasks[part, index] = begun
            tensors = filter(tf.is_tensor, tf.nest.flatten(begun))
            self.used_bytes[part] += sum(x.shape.num_elements() * x.dtype.size for x in tensors)


class Runner:
    is_vectorised = False

    def __init__(
        self, spec: JobSpec, family: AdaptationFamily, on_progress: Callable[[], None]
    ) -> None:
        self._spec, self._family, self._on_progress = spec, family, on_progress
        self._untaught = family.untaught()
        unroll = self._unroll(rule_for(spec.method), spec.method.inner_steps, take_readings=True)
        self._start: Callable[..., Any] = compiled(
            lambda task, phi: unroll.each(lambda one: one.start(phi), task)
        )
        self._learned = _Stages(unroll)
        self._classic: dict[str, _Stages] = {}
        self._kept, self._keeping = _Kept({}), threading.Lock()

    def run(
        self,
        phi: NamedArrays,
        part: Part,
        first: int,
        count: int,
        stops: list[int],
        classic: dict[str, Any] | None = None,
        fresh: bool = False,
        keep: bool = False,
        outputs: bool = False,
    ) -> NamedArrays:
        """Run tasks of a part, and score them after each number of steps in `stops`.

        The rule is φ's own, or `classic` gives another's `name`, `settings` and `rate`. It begins
        at φ's start, or with `fresh` at a random one. `keep` says that the start is needed again.
        With `outputs`, the result holds the network's own for each query, and an episode's
        `outputs/nearness`.
        """
        # The start is taken apart from the steps, and each tensor passed to a graph costs time.
        rule_phi = phi_for_rate_factor(classic["rate"]) if classic else without(START, phi)
        details = ("outputs",) if outputs else ("curves/", "answers/") if part == "test" else ()

        def run(task: AdaptationTask, params: list[Array]) -> NamedArrays:
            stages = self._stages_of(classic, task) if classic else self._learned
            return stages.run(rule_phi, task, params, stops, details)

        return self._rows(run, phi, part, range(first, first + count), fresh, keep)

    def _rows(
        self, run: Any, phi: NamedArrays, part: Part, tasks: range, fresh: bool, keep: bool
    ) -> NamedArrays:
        """What `run` gives for each task and its θ₀."""
        rows = []
        for index in tasks:
            self._on_progress()
            begun = self._begin_fresh(part, index) if fresh else self._begin(phi, part, index, keep)
            rows.append(run(*begun))
        return {name: np.stack([np.asarray(row[name]) for row in rows]) for name in rows[0]}

    def _unroll(self, rule: Rule, steps: int, take_readings: bool = False) -> Unroll:
        return Unroll(rule, steps, take_readings=take_readings, is_vectorised=self.is_vectorised)

    def _begin(self, phi: NamedArrays, part: Part, index: int, keep: bool) -> _Begun:
        if not keep:
            return self._begun(phi, self._family.sample(part, index))
        with self._keeping:
            kept = self._kept = self._kept if self._kept.phi is phi else _Kept(phi)
        if not (begun := kept.tasks.get((part, index))):
            kept.add(part, index, begun := self._begun(phi, self._family.sample(part, index)))
        return begun

    def _begin_fresh(self, part: Part, index: int) -> _Begun:
        rng = generator(self._spec.seed, f"baseline start for {part}", index)
        return self._begun(self._untaught.random_start(rng), self._untaught.sample(part, index))

    def _begun(self, phi: NamedArrays, task: AdaptationTask) -> _Begun:
        params, arrays = self._start(task, phi)
        return task.prepared(arrays), params

    def _stages_of(self, classic: dict[str, Any], task: AdaptationTask) -> "_Stages":
        head = frozenset(n for n, name in enumerate(task.network.adapted) if name in HEAD)
        key = json.dumps([classic["name"], classic["settings"], sorted(head)], sort_keys=True)
        if key not in self._classic:
            rule = baseline_rule(classic["name"], classic["settings"], "constant", head)
            longest = BASELINE_STEP_FACTOR * max(self._spec.method.inner_steps, 1)
            self._classic.setdefault(key, _Stages(self._unroll(rule, longest)))
        return self._classic[key]


class _Stages:
    """A compiled run of one rule that can stop to be scored, and go on."""

    def __init__(self, unroll: Unroll) -> None:
        self._unroll = unroll
        self._stage = compiled(self._advance_and_score)
        self._first_carry = compiled(unroll.first_carry)

    def run(
        self,
        phi: NamedArrays,
        task: AdaptationTask,
        params: list[Array],
        stops: Sequence[int],
        wanted: tuple[str, ...],
    ) -> NamedArrays:
        """The scores, and those details of the last stage whose names begin as in `wanted`."""
        carry, taken = self._first_carry(params), 0
        row: NamedArrays = {}
        for stop in stops:
            carry, scores, details = self._stage(phi, task, carry, np.array(stop - taken, np.int32))
            row |= {f"{stop}/{name}": value for name, value in scores.items()}
            taken = stop
        return row | {name: value for name, value in details.items() if name.startswith(wanted)}

    def _advance_and_score(
        self, phi: NamedArrays, task: AdaptationTask, carry: Carry, steps: Array
    ) -> tuple[Carry, NamedArrays, NamedArrays]:
        carry, curves = self._unroll.advance(phi, task, carry, steps)
        scores, details = self._unroll.each(_scored, task, carry.params)
        return carry, scores, details | {f"curves/{name}": x for name, x in curves.items()}


def _scored(task: AdaptationTask, params: list[Array]) -> tuple[NamedArrays, NamedArrays]:
    outputs = task.outputs(params)
    answers = {f"answers/{name}": value for name, value in task.answers(outputs).items()}
    nearness = {"outputs/nearness": task.nearness(params)} if task.is_episode else {}
    return task.scores_of(outputs), answers | {"outputs": outputs} | nearness
