"""An optimizer job's workloads and estimator, and how its φ is judged."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, assert_never, cast

import numpy as np

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import ESTIMATE, Executor, Item
from stepsmith.core.parts import Part
from stepsmith.core.unroll import Unroll
from stepsmith.data.images.catalog import STANDARD
from stepsmith.formats.result import Result
from stepsmith.formats.wording import listed, name_of
from stepsmith.kinds.optimizer.checks import facts_of
from stepsmith.kinds.optimizer.contest import Contest
from stepsmith.kinds.optimizer.evolution import RUNS, Evolution
from stepsmith.kinds.optimizer.family import OptimizerFamily
from stepsmith.kinds.optimizer.persistent import PersistentEvolution
from stepsmith.kinds.optimizer.runs import Scorer, Stepper
from stepsmith.kinds.optimizer.selection import is_no_worse
from stepsmith.kinds.optimizer.spec import BuiltInWorkloads, OwnModelWorkloads, OwnWorkloads
from stepsmith.kinds.optimizer.summary import clusters_of
from stepsmith.kinds.optimizer.trials import Trials
from stepsmith.kinds.optimizer.truncated import TruncatedBackprop
from stepsmith.kinds.optimizer.workloads.built_in import BuiltInDrawer
from stepsmith.kinds.optimizer.workloads.images import for_classifying, screened_for
from stepsmith.rules import rule_for
from stepsmith.spec.estimators import BackpropSpec, EvolutionSpec, PersistentEvolutionSpec
from stepsmith.spec.outer import LONG_HORIZON_FACTOR
from stepsmith.training.ahead import Request
from stepsmith.training.estimator import Estimate, Estimator
from stepsmith.training.journal import Journal
from stepsmith.training.provenance import Provenance
from stepsmith.training.study import Study, StudyInputs, Validation

_PARTS: dict[str, Part] = {ESTIMATE: "train", RUNS: "train", "validate": "validation"}


class OptimizerStudy(Study):
    family: OptimizerFamily
    has_usable_start = True
    timed_work = ("test", "race")

    def __init__(self, inputs: StudyInputs) -> None:
        self._spec = spec = inputs.spec
        self.family, self.provenance = _family_of(inputs)
        # Training and validation share these, and with them what they have compiled.
        stepper, scorer = Stepper(rule_for(spec.method)), Scorer()
        estimator = self._estimator(stepper, scorer, inputs.device)
        trials = Trials(self.family, stepper, scorer, inputs.on_progress)
        self.work = {ESTIMATE: estimator.estimate, **trials.work}
        has_company = spec.workers > 1 or inputs.resources.cores > 1
        self._evolution = estimator if has_company and isinstance(estimator, Evolution) else None
        if self._evolution:
            self.work = {**self.work, RUNS: self._evolution.runs}

    def estimates(
        self, executor: Executor, phi: NamedArrays, items: Sequence[Item]
    ) -> Iterable[tuple[Estimate, NamedArrays]]:
        if self._evolution:
            return self._evolution.estimates(executor, phi, [each["index"] for each in items])
        return super().estimates(executor, phi, items)

    def program_of(self, name: str, item: Item) -> Hashable:
        """A workload, and the baseline that runs on it unless that is φ's own rule."""
        if name == "tune":
            return item["workload"], item["name"], item["variant"]
        part = _PARTS.get(name, "test")
        rule = item.get("classic") or {}
        return (
            self.family.workload_number(part, item["index"]),
            rule.get("name"),
            rule.get("variant"),
        )

    def validate(self, executor: Executor, phi: NamedArrays) -> Validation:
        """Where most runs diverge there is no loss to state, and it is NaN."""
        items = [{"index": index} for index in range(self._spec.outer.validation_tasks)]
        runs = list(executor.map("validate", phi, items))
        if 2 * sum(run["diverged"] for run in runs) > len(runs):
            return Validation({"loss": math.nan}, (-math.inf, -math.inf), runs)
        mean = float(np.mean([run["log_goal"] for run in runs]))
        merit = -mean / math.log(10)
        return Validation({"loss": float(np.float32(math.exp(mean)))}, (merit, merit), runs)

    def may_replace_start(self, later: Validation, start: Validation) -> bool:
        """A few workloads, whose losses swing widely, can give a better mean by luck."""
        outer, tasks = self._spec.outer, range(len(later.runs))
        clusters = clusters_of([self.family.workload_number("validation", n) for n in tasks])
        tries = math.ceil(outer.steps / outer.validate_every)
        is_ahead = super().may_replace_start(later, start)
        return is_ahead and is_no_worse(later.runs, start.runs, clusters, tries)

    def before_training(self, phis: Callable[[], Mapping[str, NamedArrays]]) -> Iterable[Request]:
        """The tests come last: they compile afresh, so the leader can take over those left."""
        usual, long = self._contests(phis())
        return [usual.tuning(), long.tuning(), *usual.untuned_tests(), *long.untuned_tests()]

    def compare(self, journal: Journal, phis: Mapping[str, NamedArrays]) -> dict[str, Any]:
        usual, long = self._contests(phis)
        journal.expect(usual.cost + long.cost)
        fields = dict(usual.held(journal))
        return fields | {"long_horizon": long.held(journal) if long.tasks else None}

    def caveats(self, result: Result) -> Iterator[str]:
        if len({each.workload for each in result.details or []}) == 1 and not self._spec.model:
            yield "All test tasks have one workload, so the verdicts speak of that workload alone."
        for other in result.learned.other_scores:
            if ahead := [x.label for x in result.baselines if x.other_differences[other].low > 0]:
                yield f"By {name_of(other)}, φ is worse than {listed(ahead)}."
        if result.long_horizon and (
            ahead := [x.label for x in result.long_horizon.baselines if x.verdict == "worse"]
        ):
            yield f"At ten times the horizon, φ is worse than {listed(ahead)}."

    def _contests(self, phis: Mapping[str, NamedArrays]) -> list[Contest]:
        sizes = self._spec.evaluation
        return [
            Contest(self._spec, self.family, phis, tasks, factor)
            for tasks, factor in ((sizes.tasks, 1), (sizes.long_tasks, LONG_HORIZON_FACTOR))
        ]

    def _estimator(self, stepper: Stepper, scorer: Scorer, device: str) -> Estimator:
        spec, sample = self._spec, partial(self.family.sample, "train")
        settings = spec.estimator
        match settings:
            case BackpropSpec():
                steps = spec.method.inner_steps
                unroll = Unroll(stepper.rule, steps, spec.method.second_order)
                window = min(settings.truncation or steps, steps)
                return TruncatedBackprop(unroll, window, sample, device)
            case EvolutionSpec():
                return Evolution(settings, spec.seed, sample, stepper, scorer)
            case PersistentEvolutionSpec():
                return PersistentEvolution(settings, spec.seed, sample, stepper, scorer)
        assert_never(settings)


def _family_of(inputs: StudyInputs) -> tuple[OptimizerFamily, Provenance]:
    spec, resources, earlier = inputs.spec, inputs.resources, inputs.earlier
    task = cast(BuiltInWorkloads | OwnWorkloads | OwnModelWorkloads, spec.task)
    if isinstance(task, OwnModelWorkloads):
        from stepsmith.kinds.optimizer.own_model.family import own_model_family  # It imports Keras.

        return own_model_family(task, inputs)
    if isinstance(task, OwnWorkloads):
        from stepsmith.kinds.optimizer.workloads.own import own_workload  # It imports Keras.

        draw = partial(own_workload, task, resources.family(task.family))
        seen = earlier.metadata.seen if earlier else []
        return OptimizerFamily(task, spec.seed, draw), Provenance(seen=seen, unseen_classes=False)
    facts = dict(zip(task.datasets, facts_of(task, resources), strict=True))
    datasets = {
        name: for_classifying(resources.dataset(name, STANDARD, facts[name].preprocessing))
        for name in facts
    }
    on_images = {task.objective_for(each) for each in task.networks if each.data == "images"}
    kept = screened_for(inputs, datasets, "held_out_loss" in on_images)
    drawer = BuiltInDrawer(task, dict(zip(datasets, kept, strict=True)))
    return OptimizerFamily(task, spec.seed, drawer), Provenance.of_images(kept)
