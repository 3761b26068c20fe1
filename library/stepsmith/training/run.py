"""A whole run: train, validate as it goes, keep the best φ, and end with the comparison."""

import logging
import math
import time

import numpy as np

import stepsmith
from stepsmith.arrays import NamedArrays
from stepsmith.data.catalog import Part
from stepsmith.data.dataset import split_digest
from stepsmith.errors import DivergedError
from stepsmith.evaluation.baselines import Tuner
from stepsmith.evaluation.comparison import compare, describe
from stepsmith.evaluation.runner import Runner, Runs
from stepsmith.result import Protocol, Result
from stepsmith.rules import rule_for
from stepsmith.runtime import device_name, tf
from stepsmith.spec import JobSpec
from stepsmith.tasks import family_for
from stepsmith.training.observer import Observer, Stopped
from stepsmith.training.state import Best, TrainingState
from stepsmith.training.trainer import Trainer
from stepsmith.unroll import Unroll
from stepsmith.weights import Metadata, Weights

log = logging.getLogger(__name__)

# A φ this large has saturated its gates. Its loss can stay finite, but it will learn no more.
LARGEST_SOUND_WEIGHT = 1e4


class Run:
    def __init__(self, spec: JobSpec, observer: Observer) -> None:
        self._spec, self._observer = spec, observer
        self._device = device_name(spec.device)
        with tf.device(self._device):
            self.family = family_for(spec)
        self._digest = split_digest(self.family.datasets)
        self._trainer = Trainer(spec, self.family)
        unroll = Unroll(rule_for(spec.method), spec.method.inner_steps, take_readings=True)
        self._runner = self._runner_for(unroll)

    def train(self, state: TrainingState | None = None) -> TrainingState:
        """Go on from a checkpoint, or from the start. However it ends, the best φ is kept."""
        outer, began = self._spec.outer, time.monotonic()
        with tf.device(self._device):
            state = previous = state or self._trainer.initial_state()
            log.info("Training from step %d to %d on %s", state.step, outer.steps, self._device)
            try:
                while state.step < outer.steps:
                    previous, state = state, self._step(state, previous)
                    is_due = state.step % outer.checkpoint_every == 0 or state.step == outer.steps
                    if is_due or state.best is not previous.best:
                        self._checkpoint(state)
            except (Stopped, KeyboardInterrupt):
                self._checkpoint(state)
                raise
        log.info("Trained for %.0f s", time.monotonic() - began)
        return state

    def evaluate(self, state: TrainingState) -> Result:
        sizes, metric, began = self._spec.evaluation, self.family.metric, time.monotonic()
        weights = self.weights(state)
        log.info("Testing the weights of step %d on %d tasks", weights.metadata.step, sizes.tasks)
        learned = self._score(weights.phi, "test", sizes.tasks)
        baselines = []
        for name in sizes.baselines:
            log.info("Tuning %s on %d validation tasks", name, sizes.tuning_tasks)
            tuned = Tuner(self._spec, self.family, self._runner_for).tune(name)
            log.info("Testing %s with %s", name, tuned.settings)
            runs = tuned.run("test", range(sizes.tasks))
            baselines.append(compare(learned, name, tuned.settings, runs, metric))
        log.info("Evaluated for %.0f s", time.monotonic() - began)
        return Result(
            metric=metric.name,
            higher_is_better=metric.higher_is_better,
            tasks=sizes.tasks,
            learned=describe(learned, metric),
            baselines=baselines,
            protocol=Protocol(
                transductive=False,
                unseen_classes=all(dataset.unseen_classes for dataset in self.family.datasets),
                split_digest=self._digest,
                tuning_tasks=sizes.tuning_tasks,
                weights_step=weights.metadata.step,
            ),
        )

    def weights(self, state: TrainingState) -> Weights:
        """The best φ on validation; before the first validation, the latest."""
        chosen = state.best or state
        metadata = Metadata(
            spec=self._spec,
            preprocessing=self.family.datasets[0].preprocessing,
            dataset_digest=self._digest,
            step=chosen.step,
            versions={
                "stepsmith": stepsmith.__version__,
                "tensorflow": tf.__version__,
                "numpy": np.__version__,
            },
        )
        return Weights({name: np.asarray(value) for name, value in chosen.phi.items()}, metadata)

    def _step(self, state: TrainingState, previous: TrainingState) -> TrainingState:
        self._on_progress()
        outer = self._spec.outer
        after, points, largest_weight = self._trainer.step(state)
        is_due = after.step % outer.validate_every == 0 or after.step == outer.steps
        if is_due and not _divergence(points, largest_weight):
            after, validation_points = self._validate(after)
            points |= validation_points
        if symptom := _divergence(points, largest_weight):
            state = self._keep_last_good(state, previous)
        self._observer.on_points(after.step, points)
        if symptom:
            self._checkpoint(state)
            raise DivergedError(
                f"{symptom} at step {after.step}; the weights of step "
                f"{(state.best or state).step} are kept. A lower learning_rate may help"
            )
        return after

    def _keep_last_good(self, state: TrainingState, previous: TrainingState) -> TrainingState:
        """Let the φ of the last two steps compete, as the best may be from long before them."""
        for candidate in (previous, state):
            state = state._replace(best=self._validate(candidate._replace(best=state.best))[0].best)
        return state

    def _validate(self, state: TrainingState) -> tuple[TrainingState, dict[str, float]]:
        runs = self._score(state.phi, "validation", self._spec.outer.validation_tasks)
        points = {
            f"validation_{name}": float(runs.scores[name].mean(dtype=np.float32))
            for name in ("loss", "accuracy")
        }
        log.info("Step %d: %s", state.step, ", ".join(f"{k} {v:.4g}" for k, v in points.items()))
        merit = runs.merit(self.family.metric)
        if state.best is None or merit > state.best.merit:
            state = state._replace(best=Best(state.step, state.phi, merit))
        return state, points

    def _score(self, phi: NamedArrays, part: Part, tasks: int) -> Runs:
        (runs,) = self._runner.run(
            lambda _: phi, part, range(tasks), [self._spec.method.inner_steps]
        )
        return runs

    def _runner_for(self, unroll: Unroll) -> Runner:
        return Runner(unroll, self.family, self._device, self._on_progress)

    def _checkpoint(self, state: TrainingState) -> None:
        self._observer.on_checkpoint(state, self.weights(state))

    def _on_progress(self) -> None:
        if not self._observer.keep_going():
            raise Stopped


def _divergence(points: dict[str, float], largest_weight: float) -> str | None:
    for name, value in points.items():
        if not math.isfinite(value):
            return f"{name} became {value}"
    if not largest_weight <= LARGEST_SOUND_WEIGHT:
        return f"a weight of φ grew to {largest_weight:.3g}"
    return None
