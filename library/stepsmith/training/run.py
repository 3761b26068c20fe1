"""A whole run: train, validate as it goes, keep the best φ, and end with the comparison."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np

from stepsmith.core.arrays import NamedArrays
from stepsmith.core.executor import Item, Threads, give_up_if_answered
from stepsmith.core.phi import CONSTANT, SCAFFOLD, without
from stepsmith.core.progress import time_left
from stepsmith.core.runtime import device_name, devices_like, tf
from stepsmith.errors import DivergedError
from stepsmith.formats.checkpoint import Best, TrainingState
from stepsmith.formats.result import Protocol, Result
from stepsmith.formats.weights import Header, Metadata, Weights
from stepsmith.formats.wording import divergences
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import (
    earlier_weights,
    shared_name,
    shared_weights_name,
    with_shared_model,
)
from stepsmith.rules import rule_for
from stepsmith.spec.job import JobSpec
from stepsmith.spec.methods import has_same_phi
from stepsmith.training.ahead import Ahead
from stepsmith.training.journal import Journal
from stepsmith.training.observer import Observer, Stopped
from stepsmith.training.recipe import Recipe
from stepsmith.training.study import StudyInputs, Validation
from stepsmith.training.trainer import Trainer

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS, _ITEMS_SAVED_IN_A_SECOND = 1.0, 200
_VERSIONS = {
    "stepsmith": version("stepsmith"),
    "tensorflow": tf.__version__,
    "numpy": np.__version__,
}


class Run:
    def __init__(
        self, recipe: Recipe, spec: JobSpec, observer: Observer, resources: Resources
    ) -> None:
        self._recipe, self._spec, self._observer = recipe, spec, observer
        self._device, self._metric = device_name(spec.device), recipe.metric(dict(spec.task))
        self._earlier = earlier = earlier_weights(spec.init_from, resources)
        with tf.device(self._device):
            self.study = study = recipe.study(
                StudyInputs(spec, self._metric, resources, earlier, self._device, self._on_progress)
            )
        devices = devices_like(self._device, spec.workers)
        self.executor = Threads(study.work, devices, self._on_progress, study.program_of)
        self.trainer = Trainer(spec, study, self.executor, earlier)
        self._ahead = Ahead(self.executor)
        shared, provenance = with_shared_model(spec), study.provenance
        self._header = Header.of(shared, provenance.preprocessing, provenance.table)
        self._sound_weight = rule_for(spec.method).largest_sound_weight
        self._latest: TrainingState | None = None
        self._start_competes = bool(spec.init_from) or study.has_usable_start
        self._is_prepared, self._preparing = False, threading.Lock()
        self._calibration: NamedArrays = {}

    def prepare(self) -> None:
        """`train` and `evaluate` begin with this. Call it before using `trainer` or `study`."""
        if self._is_prepared:
            return
        logged_tenths = 0

        def on_progress(done: float, seconds_left: float | None) -> None:
            nonlocal logged_tenths
            self._on_progress()
            self._observer.on_features(done, seconds_left)
            if int(10 * done) > logged_tenths:
                logged_tenths = int(10 * done)
                figures = filter(None, [f"{int(100 * done)}%", time_left(seconds_left)])
                log.info("Computing features: %s", ", ".join(figures))

        with tf.device(self._device):
            self.study.prepare(self.executor, on_progress)
        self._is_prepared = True

    def do(self, name: str, phi: NamedArrays, item: Item) -> Any:
        """One work item of another process's run of the same spec. Any thread may call it."""
        if name not in self.study.preparing_work:
            with self._preparing:
                self.prepare()
        return self.executor.do(name, phi, item)

    @contextmanager
    def evaluating_ahead(self, state: TrainingState | None) -> Iterator[None]:
        """Around `train` and `evaluate`. Helpers first do what needs no training.

        That work has programs of its own, and waits for no outer step, so it is the best to lend.
        """
        with closing(self._ahead):
            with tf.device(self._device):
                requests = self.study.before_training(self._other_phis)
                self._ahead.begin(requests, state.evaluated if state else (), only_for_helpers=True)
            yield

    def train(self, state: TrainingState | None = None) -> TrainingState:
        """Go on from a checkpoint, or from the start. However it ends, the best φ is kept."""
        self.prepare()
        outer, began = self._spec.outer, time.monotonic()
        with tf.device(self._device):
            state = previous = state or self.trainer.initial_state()
            _ = self._constants  # A checkpoint needs them, and one at a stop cannot wait for them.
            if outer.steps:
                log.info("Training from step %d to %d on %s", state.step, outer.steps, self._device)
            try:
                if self._start_competes:
                    state = previous = self._held_against_start(state) if outer.steps else state
                    self._checkpoint(state)
                while state.step < outer.steps:
                    previous, state = state, self._step(state, previous)
                    self._latest = state
                    is_due = state.step % outer.checkpoint_every == 0 or state.step == outer.steps
                    if is_due or state.best is not previous.best:
                        self._checkpoint(state)
            except (Stopped, KeyboardInterrupt):
                self._checkpoint(state)
                raise
        if outer.steps:
            log.info("Trained for %.0f s", time.monotonic() - began)
        return state

    def checkpoint_now(self) -> None:
        """From another thread, when the step under way takes too long to wait for."""
        if self._latest:
            self._checkpoint(self._latest)

    def evaluate(self, state: TrainingState) -> Result:
        self.prepare()
        sizes, began = self._spec.evaluation, time.monotonic()
        self._calibration = self.study.calibrate(self.executor, (state.best or state).phi)
        if self._calibration:
            self._checkpoint(state)
        weights = self.weights(state)
        log.info("Testing the weights of step %d on %d tasks", weights.metadata.step, sizes.tasks)
        provenance, earlier = self.study.provenance, self._earlier
        began_whole = earlier is None or has_same_phi(self._spec.method, earlier.header.method)
        kept_start = self._start_competes and state.step > weights.metadata.step == 0
        protocol = Protocol(
            transductive=False,
            unseen_classes=provenance.unseen_classes,
            classes_in_doubt=provenance.classes_in_doubt,
            test_examples=provenance.test_examples,
            test_groups=provenance.test_groups,
            split_digest=provenance.split_digest,
            tuning_tasks=sizes.tuning_tasks,
            weights_step=weights.metadata.step,
            gained_nothing=began_whole and kept_start,
        )
        phis = {"learned": (state.best or state).phi} | self._other_phis()
        result = Result(
            **self._compare(state, phis),
            metric=self._metric.name,
            higher_is_better=self._metric.higher_is_better,
            protocol=protocol,
        )
        result.caveats = [*provenance.caveats, *self.study.caveats(result), *divergences(result)]
        log.info("Evaluated for %.0f s", time.monotonic() - began)
        return result

    def _other_phis(self) -> dict[str, NamedArrays]:
        start = {"start": without(CONSTANT, self._earlier.phi)} if self._earlier else {}
        return {"untrained": self.trainer.untrained_phi()} | start

    def _compare(self, state: TrainingState, phis: dict[str, NamedArrays]) -> dict[str, Any]:
        finished, due = dict(state.evaluated), 0.0

        def on_progress(done: float, seconds_left: float | None) -> None:
            nonlocal due
            self._observer.on_evaluation(done, seconds_left)
            if (now := time.monotonic()) >= due:
                # A checkpoint holds every finished item, so a large one is written less often.
                due = now + max(_CHECKPOINT_SECONDS, len(finished) / _ITEMS_SAVED_IN_A_SECOND)
                save()

        def save() -> None:
            self._latest = state._replace(evaluated=dict(finished))
            self._checkpoint(self._latest)

        self._observer.on_evaluation(0.0, None)
        try:
            with closing(self._ahead):
                journal = Journal(self.executor, self._ahead, finished, on_progress)
                if len(finished) > len(state.evaluated):
                    save()
                fields = self.study.compare(journal, phis)
        except (Stopped, KeyboardInterrupt):
            save()
            raise
        self._observer.on_evaluation(1.0, 0.0)
        return fields

    def weights(self, state: TrainingState) -> Weights:
        """The best φ on validation; before the first validation, the latest."""
        chosen = state.best or state
        metadata = Metadata(
            spec=self._shared_spec(),
            dataset_digest=self.study.provenance.split_digest,
            seen=list(self.study.provenance.seen),
            step=chosen.step,
            versions=_VERSIONS,
        )
        arrays = without(SCAFFOLD, chosen.phi) | self._constants | self._calibration
        return Weights({name: np.asarray(x) for name, x in arrays.items()}, self._header, metadata)

    @cached_property
    def _constants(self) -> NamedArrays:
        return self.study.constants(self.executor)

    def _shared_spec(self) -> dict[str, Any]:
        """Weights are passed around, so they hold no local path, nor how the job was scheduled."""
        spec, places = with_shared_model(self._spec).model_dump(mode="json"), count()
        task = self._recipe.renamed(spec["task"], lambda name: shared_name(name, next(places)))
        spec |= {"workers": 1, "priority": 0}
        return spec | {"task": task, "init_from": shared_weights_name(spec["init_from"])}

    def _step(self, state: TrainingState, previous: TrainingState) -> TrainingState:
        outer = self._spec.outer
        after, points, largest_weight = self.trainer.step(state)
        is_due = after.step % outer.validate_every == 0 or after.step == outer.steps
        if is_due and not _divergence(points, largest_weight, self._sound_weight):
            after, validation_points = self._validate(after)
            points |= validation_points
        if symptom := _divergence(points, largest_weight, self._sound_weight):
            state = self._keep_last_good(state, previous)
        self._observer.on_points(after.step, points)
        if symptom:
            self._checkpoint(state)
            raise DivergedError(
                f"{symptom} at step {after.step}; the weights of step "
                f"{(state.best or state).step} are kept. Try a lower {self._rates()}"
            )
        return after

    def _keep_last_good(self, state: TrainingState, previous: TrainingState) -> TrainingState:
        """Let the φ of the last two steps compete, as the best may be from long before them.

        So does the first φ, in case those two are past saving.
        """
        for candidate in (previous, state, self.trainer.initial_state()):
            state = state._replace(best=self._validate(candidate._replace(best=state.best))[0].best)
        return state

    def _validate(self, state: TrainingState) -> tuple[TrainingState, dict[str, float]]:
        found = self._validation(state.step, state.phi)
        is_best = state.best is None or found.merit > state.best.merit
        if is_best and self._may_be_returned(found):
            state = state._replace(best=Best(state.step, state.phi, found.merit))
        return state, {f"validation_{name}": value for name, value in found.points.items()}

    def _validation(self, step: int, phi: NamedArrays) -> Validation:
        found = self.study.validate(self.executor, phi)
        figures = ", ".join(f"validation_{k} {v:.4g}" for k, v in found.points.items())
        log.info("Step %d: %s", step, figures)
        return found

    @cached_property
    def _start(self) -> Validation:
        """It follows from the spec, so a resumed job finds it again without a checkpoint's help."""
        return self._validation(0, self.trainer.initial_state().phi)

    def _may_be_returned(self, found: Validation) -> bool:
        return not self._start_competes or self.study.may_replace_start(found, self._start)

    def _held_against_start(self, state: TrainingState) -> TrainingState:
        """With the start as the best φ, unless the checkpoint's may replace it.

        That one is judged again, because an earlier release may have chosen it on less evidence.
        """
        best = state.best
        if best and best.step and self._may_be_returned(self._validation(best.step, best.phi)):
            return state
        start = Best(0, self.trainer.initial_state().phi, self._start.merit)
        # What has been evaluated was of the φ that was best before.
        return state._replace(best=start, evaluated={} if best and best.step else state.evaluated)

    def _rates(self) -> str:
        """The fields that set the size of the outer and the inner steps."""
        outer, method = dict(self._spec.outer), dict(self._spec.method)
        values = {
            "outer.learning_rate": outer["learning_rate"],
            "method.learning_rate": method.get("learning_rate"),
            "method.input_bias": method.get("input_bias"),
        }
        named = [f"{field} (now {value:g})" for field, value in values.items() if value is not None]
        return ", or a lower ".join(named) or "outer.learning_rate"

    def _checkpoint(self, state: TrainingState) -> None:
        self._observer.on_checkpoint(state, self.weights(state))

    def _on_progress(self) -> None:
        if not self._observer.keep_going():
            raise Stopped
        give_up_if_answered()


def _divergence(points: dict[str, float], largest_weight: float, sound_weight: float) -> str | None:
    for name, value in points.items():
        if not math.isfinite(value):
            return f"{name} became {value}"
    if not largest_weight <= sound_weight:
        return f"a weight of φ grew to {largest_weight:.3g}"
    return None
