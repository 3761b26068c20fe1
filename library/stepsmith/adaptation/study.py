"""Train and score a φ that holds a start, and compare it with the baselines."""

import logging
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from stepsmith.adaptation.judge import Judge
from stepsmith.adaptation.runner import Runner, Runs, items_for, runs_from
from stepsmith.adaptation.task import AdaptationFamily
from stepsmith.adaptation.tuning import Tested, Tuner
from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import ESTIMATE, Executor
from stepsmith.core.unroll import Unroll
from stepsmith.formats.result import Comparison, Result
from stepsmith.formats.wording import listed
from stepsmith.rules import rule_for
from stepsmith.spec import JobSpec
from stepsmith.spec.methods import has_same_phi
from stepsmith.spec.outer import FROM_A_FRESH_NETWORK, FROM_THE_LEARNED_START, UNTUNED
from stepsmith.training.backprop import Backprop
from stepsmith.training.journal import Journal
from stepsmith.training.provenance import Provenance
from stepsmith.training.study import Study, StudyInputs, Validation

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """How φ or a baseline is tested."""

    cost: float
    """In tasks that φ runs."""
    tested: Callable[[], Tested]


class AdaptationStudy(Study):
    family: AdaptationFamily
    _afresh = "at random"

    def __init__(
        self, inputs: StudyInputs, family_for: Callable[[JobSpec], AdaptationFamily]
    ) -> None:
        spec, earlier = inputs.spec, inputs.earlier
        self._spec, self._start_spec, self._metric = spec, spec, inputs.metric
        if earlier and not has_same_phi(spec.method, earlier.header.method):
            self._start_spec = spec.model_copy(update={"method": earlier.header.method})
        self.family, self.provenance = family_for(spec), Provenance()
        unroll = Unroll(rule_for(spec.method), spec.method.inner_steps, spec.method.second_order)
        self.runner = runner = self._runner(spec, self.family, inputs)

        @cache
        def start_runner() -> Runner:
            if self._start_spec is spec:
                return runner
            return self._runner(self._start_spec, family_for(self._start_spec), inputs)

        self.work = {
            ESTIMATE: self._estimator(unroll, inputs.device).estimate,
            "adapt": runner.run,
            "adapt_as_the_start_does": lambda phi, **item: start_runner().run(phi, **item),
        }

    def validate(self, executor: Executor, phi: NamedArrays) -> Validation:
        tasks, stops = range(self._spec.outer.validation_tasks), [self._spec.method.inner_steps]
        results = executor.map("adapt", phi, items_for("validation", tasks, stops, self._item_size))
        (runs,) = runs_from(list(results), stops)
        means: dict[str, float] = {
            name: float(runs.scores[name].mean(dtype=np.float32))
            for name in ("loss", "accuracy")
            if name in runs.scores
        }
        return Validation(means, runs.merit(self._metric))

    def compare(self, journal: Journal, phis: Mapping[str, NamedArrays]) -> dict[str, Any]:
        tasks, names = self._spec.evaluation.tasks, self._spec.baselines
        plans = {name: self._plan(journal, name, phis) for name in ("learned", *names)}
        journal.expect(sum(plan.cost for plan in plans.values()))

        def tested(name: str) -> Tested:
            log.info("Testing %s", name)
            return plans[name].tested()

        judge, (_, learned) = self._judge(), tested("learned")
        baselines = [judge.compare(learned, name, *tested(name)) for name in names]
        comparison = Comparison(tasks=tasks, learned=judge.describe(learned), baselines=baselines)
        return dict(comparison) | self._own_fields(learned)

    def caveats(self, result: Result) -> Iterator[str]:
        if fresh := [x.label for x in result.baselines if x.name in FROM_A_FRESH_NETWORK]:
            where = self._afresh
            yield f"With {listed(fresh)} the network starts {where}, not at φ's learned start."

    @property
    def _item_size(self) -> int | None:
        return None

    @property
    def _keeps_starts(self) -> bool:
        """Whether the test tasks begin at φ's start more than once."""
        return not set(self._spec.baselines).isdisjoint(FROM_THE_LEARNED_START)

    def _runner(self, spec: JobSpec, family: AdaptationFamily, inputs: StudyInputs) -> Runner:
        return Runner(spec, family, inputs.on_progress)

    def _estimator(self, unroll: Unroll, device: str) -> Backprop:
        return Backprop(unroll, partial(self.family.sample, "train"), device)

    def _plan(self, journal: Journal, name: str, phis: Mapping[str, NamedArrays]) -> Plan:
        phi = phis.get(name, phis["learned"])
        if name == "learned" or name in UNTUNED:
            return Plan(self._spec.evaluation.tasks, partial(self._untuned, journal, name, phi))
        tuner = Tuner(self._spec, self._metric, journal, phi, name, self._item_size)
        return Plan(tuner.cost, tuner.tuned_and_tested)

    def _untuned(self, journal: Journal, name: str, phi: NamedArrays) -> Tested:
        """The test runs of φ, or of a baseline that has nothing to tune."""
        spec, work = self._spec, "adapt"
        if name == "start":
            spec, work = self._start_spec, "adapt_as_the_start_does"
        stops = [0 if name == "no_inner_steps" else spec.method.inner_steps]
        keep = self._keeps_starts and name in ("learned", *FROM_THE_LEARNED_START)
        items = items_for("test", range(spec.evaluation.tasks), stops, self._item_size, keep=keep)
        (runs,) = runs_from(journal.run(name, work, phi, items, spec.evaluation.tasks), stops)
        return {"steps": runs.steps}, runs

    def _judge(self) -> Judge:
        return Judge(self._metric)

    def _own_fields(self, learned: Runs) -> dict[str, Any]:
        """What a task kind adds to the result, from φ's test runs."""
        return {}
