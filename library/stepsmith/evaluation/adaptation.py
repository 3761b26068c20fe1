"""Score a φ that holds a start, and compare it with the baselines."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from stepsmith.arrays import NamedArrays
from stepsmith.data.facts import Part
from stepsmith.evaluation.baselines import Tuner
from stepsmith.evaluation.comparison import compare, describe
from stepsmith.evaluation.runner import Merit, Runner, Runs, Starts
from stepsmith.randomness import generator
from stepsmith.result import Baseline, Protocol, Result
from stepsmith.rules import rule_for
from stepsmith.spec import JobSpec
from stepsmith.spec.outer import FROM_A_FRESH_NETWORK, FROM_THE_LEARNED_START
from stepsmith.tasks.adaptation import AdaptationFamily
from stepsmith.unroll import Unroll

log = logging.getLogger(__name__)


class AdaptationEvaluator:
    def __init__(
        self, spec: JobSpec, family: AdaptationFamily, device: str, on_progress: Callable[[], None]
    ) -> None:
        self._spec, self._family = spec, family
        self._runner_for = partial(Runner, device=device, on_progress=on_progress)
        unroll = Unroll(rule_for(spec.method), spec.method.inner_steps, take_readings=True)
        self._runner = self._runner_for(unroll)
        self._starts = Starts(family)
        self._tuner = Tuner(spec, family, self._runner_for)
        untaught = family.untaught()

        def random_start(part: Part, index: int) -> NamedArrays:
            return untaught.random_start(generator(spec.seed, f"baseline start for {part}", index))

        self._fresh_starts = Starts(untaught, random_start)

    def validate(self, phi: NamedArrays) -> tuple[dict[str, float], Merit]:
        tasks, steps = range(self._spec.outer.validation_tasks), self._spec.method.inner_steps
        (runs,) = self._runner.run(self._starts.of(phi), phi, "validation", tasks, [steps])
        means: dict[str, float] = {
            name: float(runs.scores[name].mean(dtype=np.float32))
            for name in ("loss", "accuracy")
            if name in runs.scores
        }
        return means, runs.merit(self._family.metric)

    def result(self, phi: NamedArrays, untrained: NamedArrays, protocol: Protocol) -> Result:
        sizes, metric = self._spec.evaluation, self._family.metric
        shares_start = bool(set(sizes.baselines) & set(FROM_THE_LEARNED_START))
        starts = self._starts.of(phi, keep=shares_start)
        learned = self._test(starts, phi, self._spec.method.inner_steps)
        # Tuning has room of its own for what it keeps, as the test tasks may have filled theirs.
        tuning_starts = self._starts.of(phi, keep=True)
        return Result(
            metric=metric.name,
            higher_is_better=metric.higher_is_better,
            tasks=sizes.tasks,
            learned=describe(learned, metric),
            baselines=[
                self._untrained(learned, untrained)
                if name == "untrained"
                else self._baseline(name, learned, starts, tuning_starts, phi)
                for name in sizes.baselines
            ],
            protocol=protocol,
        )

    def _test(self, starts: Starts, phi: NamedArrays, steps: int) -> Runs:
        return self._runner.run(starts, phi, "test", range(self._spec.evaluation.tasks), [steps])[0]

    def _untrained(self, learned: Runs, phi: NamedArrays) -> Baseline:
        steps = self._spec.method.inner_steps
        runs = self._test(self._starts.of(phi), phi, steps)
        return compare(learned, "untrained", {"steps": steps}, runs, self._family.metric)

    def _baseline(
        self, name: str, learned: Runs, starts: Starts, tuning_starts: Starts, phi: NamedArrays
    ) -> Baseline:
        sizes, metric = self._spec.evaluation, self._family.metric
        if name == "no_inner_steps":
            return compare(learned, name, {"steps": 0}, self._test(starts, phi, 0), metric)
        log.info("Tuning %s on %d validation tasks", name, sizes.tuning_tasks)
        is_fresh = name in FROM_A_FRESH_NETWORK
        if is_fresh:
            starts = tuning_starts = self._fresh_starts
        rule = name.removesuffix("_finetune")
        tuned = self._tuner.tune(rule, tuning_starts, fine_tuning=not is_fresh)
        log.info("Testing %s with %s", name, tuned.settings)
        runs = tuned.run(starts, "test", range(sizes.tasks))
        layers = {} if is_fresh else {"adapt": self._spec.method.adapt}
        return compare(learned, name, tuned.settings | layers, runs, metric)
