"""Tune and test the baselines that only a table job has."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from stepsmith.adaptation.runner import Runner, items_for, runs_from
from stepsmith.adaptation.study import Plan
from stepsmith.adaptation.task import AdaptationTask
from stepsmith.adaptation.tuning import Tested, Tuner
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.executor import Executor, Work
from stepsmith.core.parts import Part
from stepsmith.core.phi import START, under
from stepsmith.core.runtime import compiled
from stepsmith.core.vectorising import over_tasks
from stepsmith.kinds.table import simple
from stepsmith.kinds.table.family import TableFamily
from stepsmith.kinds.table.pooled import Pooling, pooled_lengths
from stepsmith.training.baselines import Merit
from stepsmith.training.journal import Journal
from stepsmith.training.study import StudyInputs

_NO_STEPS: dict[str, Any] = {"stops": [0], "classic": {"name": "adam", "settings": {}, "rate": 1.0}}
"""A runner's arguments for scoring a start as it is."""


class TableBaselines:
    def __init__(self, inputs: StudyInputs, family: TableFamily, runner: Runner, classes: int):
        """The family and the runner adapt all layers."""
        self._spec, self._metric, self._on_progress = inputs.spec, inputs.metric, inputs.on_progress
        self._family, self._runner, self._classes = family, runner, classes
        self._lengths = pooled_lengths(inputs.spec)
        self._scores = compiled(partial(over_tasks, AdaptationTask.scores_of))
        self._pooled: list[NamedArrays] = []
        self.work: Work = {
            "pool": lambda phi, steps: self._pooling.tuned(phi, steps),
            "adapt_all_layers": runner.run,
            "trees": self._trees,
            "support_mean": self._support_mean,
        }

    def best_pooled(self, executor: Executor) -> NamedArrays:
        """The weights that predict best for a new group of which no row is known."""
        self._pooled = list(executor.map("pool", {}, [{"steps": n} for n in self._lengths]))
        return under(START, max(self._pooled, key=_merit))

    def plan(self, journal: Journal, name: str) -> Plan:
        tasks = self._spec.evaluation.tasks
        cost = {"pooled_finetune": self._finetuning_cost(journal), "trees": 10 * tasks}.get(name)
        return Plan(cost or tasks, partial(getattr(self, f"_test_{name}"), journal))

    def _test_pooled(self, journal: Journal) -> Tested:
        settings, start = max(self._starts(journal), key=lambda each: _merit(each[1]))
        tasks, size = range(self._spec.evaluation.tasks), self._family.tasks_in_an_item
        items = items_for("test", tasks, size=size, **_NO_STEPS)
        results = journal.run("pooled", "adapt_all_layers", _start_in(start), items, len(tasks))
        return settings, runs_from(results, [0])[0]

    def _test_pooled_finetune(self, journal: Journal) -> Tested:
        """The best start for fine-tuning need not be the best pooled model, so each is tried."""
        starts = self._starts(journal)
        with journal.budget(self._finetuning_cost(journal)):
            tuners = [self._tuner(journal, _start_in(x), n) for n, (_, x) in enumerate(starts)]
            tuned = [tuner.tuned() for tuner in tuners]
            best = max(range(len(tuned)), key=lambda n: tuned[n].merit)
            settings, runs = tuners[best].tested(tuned[best])
        pooling = {f"pooled_{name}": value for name, value in starts[best][0].items()}
        return settings | {"adapt": "all"} | pooling, runs

    def _test_trees(self, journal: Journal) -> Tested:
        items = [{"leaves": leaves} for leaves in simple.LEAVES]
        results = journal.run("trees", "trees", {}, items, 10 * self._spec.evaluation.tasks)
        item, best = max(zip(items, results, strict=True), key=lambda each: _merit(each[1]))
        trees, *weights = best["setting"].tolist()
        ridge = {f"ridge_{k}": v for k, v in zip(simple.Setting._fields[1:], weights, strict=True)}
        return item | {"trees": int(trees)} | ridge, runs_from([best], [0])[0]

    def _test_support_mean(self, journal: Journal) -> Tested:
        cost = self._spec.evaluation.tasks
        return {}, runs_from(journal.run("support_mean", "support_mean", {}, [{}], cost), [0])[0]

    def _starts(self, journal: Journal) -> list[tuple[dict[str, Any], NamedArrays]]:
        """The pooled model of each length, with its settings."""
        items = [{"steps": steps} for steps in self._lengths]
        found = self._pooled or journal.run("pooled", "pool", {}, items, 1)
        return [
            ({"learning_rate": float(start["rate"][0]), **item}, start)
            for item, start in zip(items, found, strict=True)
        ]

    def _tuner(self, journal: Journal, start: NamedArrays, number: int) -> Tuner:
        size, name = self._family.tasks_in_an_item, f"adam_from_pooled_{number}"
        return Tuner(self._spec, self._metric, journal, start, name, size, "adapt_all_layers")

    def _finetuning_cost(self, journal: Journal) -> float:
        return len(self._lengths) * self._tuner(journal, {}, 0).cost

    @cached_property
    def _pooling(self) -> Pooling:
        def merit_of(start: NamedArrays) -> Merit:
            tasks, size = range(self._spec.outer.validation_tasks), self._family.tasks_in_an_item
            items = items_for("validation", tasks, size=size, **_NO_STEPS)
            (runs,) = runs_from([self._runner.run(start, **item) for item in items], [0])
            return runs.merit(self._metric)

        return Pooling(self._family, self._lengths[-1], merit_of, self._on_progress)

    def _trees(self, phi: NamedArrays, leaves: int) -> NamedArrays:
        training, seed = self._family.parts["train"], self._spec.seed
        trees = simple.CorrectedTrees(training, self._classes, leaves, seed)
        batches = self._batches("validation", self._spec.outer.validation_tasks)
        validation = [(tasks, count, trees.on(tasks)) for tasks, count in batches]

        def merit_of(setting: simple.Setting) -> Merit:
            self._on_progress()
            scored = [self._scored(tasks, count, on(setting)) for tasks, count, on in validation]
            return runs_from(scored, [0])[0].merit(self._metric)

        merit, best = max(((merit_of(each), each) for each in trees.settings()), key=lambda x: x[0])
        scores = self._tested(lambda tasks: trees.on(tasks)(best))
        return scores | {"setting": np.array(best), "merit": np.array(merit)}

    def _support_mean(self, phi: NamedArrays) -> NamedArrays:
        training = self._family.parts["train"]
        return self._tested(lambda tasks: simple.support_means(tasks, training, self._classes))

    def _tested(self, predict: Callable[[AdaptationTask], Array]) -> NamedArrays:
        batches = self._batches("test", self._spec.evaluation.tasks)
        scored = [self._scored(tasks, count, predict(tasks)) for tasks, count in batches]
        return {name: np.concatenate([each[name] for each in scored]) for name in scored[0]}

    def _batches(self, part: Part, tasks: int) -> Iterator[tuple[AdaptationTask, int]]:
        """Those that φ gets, each with the number of its tasks that count."""
        size = self._family.tasks_in_an_item
        for item in items_for(part, range(tasks), [], size):
            self._on_progress()
            yield self._family.batch(part, item["first"], size), item["count"]

    def _scored(self, tasks: AdaptationTask, count: int, outputs: Array) -> NamedArrays:
        scores = self._scores(tasks, outputs.astype(np.float32))
        return {f"0/{name}": np.asarray(values)[:count] for name, values in scores.items()}


def _merit(found: NamedArrays) -> tuple[float, ...]:
    return tuple(found["merit"])


def _start_in(found: NamedArrays) -> NamedArrays:
    return {name: value for name, value in found.items() if name.startswith(START)}
