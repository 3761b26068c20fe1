"""Score a φ that holds a start, and compare it with the baselines."""

import logging
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from stepsmith.arrays import NamedArrays
from stepsmith.evaluation.baselines import Merit
from stepsmith.evaluation.comparison import EpisodeJudge, Judge
from stepsmith.evaluation.episode_statistics import Episodes
from stepsmith.evaluation.journal import Journal
from stepsmith.evaluation.runner import Runner, Runs, items_for, runs_from
from stepsmith.evaluation.tuning import Tuner
from stepsmith.executor import Executor, Work
from stepsmith.result import Comparison
from stepsmith.spec import JobSpec
from stepsmith.spec.outer import FROM_THE_LEARNED_START, UNTUNED
from stepsmith.tasks.adaptation import AdaptationFamily
from stepsmith.tasks.few_shot import FewShotFamily

log = logging.getLogger(__name__)


class AdaptationEvaluator:
    def __init__(
        self,
        spec: JobSpec,
        family_for: Callable[[JobSpec], AdaptationFamily],
        start_spec: JobSpec,
        on_progress: Callable[[], None],
    ) -> None:
        """`start_spec` is `spec` with the method that the φ of `init_from` needs."""
        self._spec, self._start_spec, self._family = spec, start_spec, family_for(spec)
        runner = Runner(spec, self._family, on_progress)

        @cache
        def start_runner() -> Runner:
            return (
                runner
                if start_spec == spec
                else Runner(start_spec, family_for(start_spec), on_progress)
            )

        self.work: Work = {
            "adapt": runner.run,
            "adapt_as_the_start_does": lambda phi, **item: start_runner().run(phi, **item),
        }

    def validate(self, executor: Executor, phi: NamedArrays) -> tuple[dict[str, float], Merit]:
        tasks, stops = range(self._spec.outer.validation_tasks), [self._spec.method.inner_steps]
        results = executor.map("adapt", phi, items_for("validation", tasks, stops))
        (runs,) = runs_from(list(results), stops)
        means: dict[str, float] = {
            name: float(runs.scores[name].mean(dtype=np.float32))
            for name in ("loss", "accuracy")
            if name in runs.scores
        }
        return means, runs.merit(self._family.metric)

    def compare(self, journal: Journal, phis: Mapping[str, NamedArrays]) -> dict[str, Any]:
        """`phis` are `learned`, `untrained` and any `start`. Returns fields of the result."""
        spec, metric = self._spec, self._family.metric
        tasks, names = spec.evaluation.tasks, spec.baselines
        tuners = {
            name: Tuner(spec, metric, journal, phis["learned"], name)
            for name in names
            if name not in UNTUNED
        }
        journal.expect(
            sum(each.cost for each in tuners.values()) + tasks * (1 + len(names) - len(tuners))
        )

        def tested(name: str) -> tuple[dict[str, Any], Runs]:
            log.info("Testing %s", name)
            if name in tuners:
                return tuners[name].tuned_and_tested()
            phi, method = (
                phis.get(name, phis["learned"]),
                (self._start_spec if name == "start" else spec).method,
            )
            stops = [0 if name == "no_inner_steps" else method.inner_steps]
            keep = phi is phis["learned"] and not set(names).isdisjoint(FROM_THE_LEARNED_START)
            work = "adapt_as_the_start_does" if name == "start" else "adapt"
            results = journal.run(
                name, work, phi, items_for("test", range(tasks), stops, keep=keep), tasks
            )
            return {"steps": stops[0]}, runs_from(results, stops)[0]

        judge, (_, learned) = self._judge(), tested("learned")
        baselines = [judge.compare(learned, name, *tested(name)) for name in names]
        return dict(Comparison(tasks=tasks, learned=judge.describe(learned), baselines=baselines))

    def _judge(self) -> Judge:
        family = self._family
        if not isinstance(family, FewShotFamily):
            return Judge(family.metric)
        draws = [family.draw("test", index) for index in range(self._spec.evaluation.tasks)]
        episodes = Episodes(
            np.array([[form.number for form in draw.forms] for draw in draws]),
            np.array([draw.images for draw in draws]),
            draws[0].shots,
            family.datasets[0].unseen_classes,
        )
        return EpisodeJudge(family.metric, episodes)
