"""Tune the probes on validation episodes, and test them."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import log_softmax

from stepsmith.adaptation.runner import Runs, items_for, runs_from
from stepsmith.adaptation.study import Plan
from stepsmith.adaptation.tuning import Tested
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.parts import Part
from stepsmith.kinds.few_shot.backbone.family import FeatureFamily
from stepsmith.kinds.few_shot.backbone.probes import PROBES, VIEWS, viewed
from stepsmith.training.journal import Journal
from stepsmith.training.study import StudyInputs

_EPISODE_COST = 0.2
"""In tasks that φ runs."""


class ProbeBaselines:
    centre: Array | None = None
    """The mean features of the training images, if the job has those."""

    def __init__(self, inputs: StudyInputs, family: FeatureFamily) -> None:
        self._spec, self._metric = inputs.spec, inputs.metric
        self._family, self._viewed = family, lru_cache(maxsize=2)(self._view)
        self.work = {"probe": self._run}

    def plan(self, journal: Journal, name: str) -> Plan:
        tries = len(self._views) + len(PROBES[name].strengths) - 1
        tasks = tries * self._tuning_tasks + self._spec.evaluation.tasks
        return Plan(_EPISODE_COST * tasks, partial(self._tuned_and_tested, journal, name))

    @property
    def _views(self) -> list[dict[str, Any]]:
        centrings = [False] if self.centre is None else [False, True]
        return [{"features": view, "centred": each} for view in VIEWS for each in centrings]

    @property
    def _tuning_tasks(self) -> int:
        """At least as many as φ was chosen on."""
        return max(self._spec.evaluation.tuning_tasks, self._spec.outer.validation_tasks)

    def _tuned_and_tested(self, journal: Journal, name: str) -> Tested:
        def runs(settings: dict[str, Any], part: Part, tasks: int) -> Runs:
            items = items_for(
                part, range(tasks), [0], self._family.tasks_in_an_item, name=name, settings=settings
            )
            return runs_from(journal.run(name, "probe", {}, items, _EPISODE_COST * tasks), [0])[0]

        def best(options: list[dict[str, Any]]) -> dict[str, Any]:
            tasks = self._tuning_tasks
            return max(options, key=lambda x: runs(x, "validation", tasks).merit(self._metric))

        _, strength, values = PROBES[name]
        chosen = best([view | {strength: values[0]} for view in self._views])
        chosen = best([chosen | {strength: value} for value in values])
        return chosen, runs(chosen, "test", self._spec.evaluation.tasks)

    def _view(self, part: Part, view: str, centred: bool) -> Array:
        return viewed(self._family.features(part), view, self.centre if centred else None)

    def _run(
        self,
        phi: NamedArrays,
        part: Part,
        first: int,
        count: int,
        stops: list[int],
        name: str,
        settings: dict[str, Any],
    ) -> NamedArrays:
        """The rows that `Runner.run` would give."""
        support, queries = self._family.places(part, range(first, first + count))
        x, probe = self._viewed(part, settings["features"], settings["centred"]), PROBES[name]
        logits = probe.logits(x[support], x[queries.reshape(count, -1)], settings[probe.strength])
        is_own = np.eye(queries.shape[1], dtype=bool).repeat(queries.shape[2], 0)
        wrong, loss = logits.argmax(-1) != is_own.argmax(-1), -log_softmax(logits, -1)[:, is_own]
        scores = {
            "0/accuracy": 1 - wrong.mean(1),
            "0/loss": loss.mean(1),
            "0/diverged": np.zeros(count, bool),
        }
        answers = {
            "answers/wrong": wrong,
            "answers/loss": loss.astype(np.float32),
            "answers/rival": np.where(is_own, -np.inf, logits).argmax(-1).astype(np.int32),
        }
        return scores | (answers if part == "test" else {})
