"""The optimizers that are compared, each as a contender on one subject."""

import stepsmith
from stepsmith.frameworks.keras_rule import RuleOptimizer
from stepsmith.rules import classic_rule
from stepsmith.rules.base import schedule_factor
from stepsmith.training.baselines import TUNED_MOMENTS, search_rate

from .parts import keras, tf
from .training import Contender, Subject

ADAM, MUON = TUNED_MOMENTS, TUNED_MOMENTS | {"weight_decay": 0.0}


class WarmUpAndFall(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self) -> None:
        self._steps, self._rate = tf.Variable(1.0), tf.Variable(0.0)

    def prepare(self, steps: int, rate: float) -> None:
        self._steps.assign(steps)
        self._rate.assign(rate)

    def __call__(self, iteration):
        t = tf.cast(iteration + 1, tf.float32)
        return self._rate * schedule_factor(keras.ops, "linear", t, self._steps)


def adam(subject: Subject, settings: dict = ADAM) -> Contender:
    schedule = WarmUpAndFall()
    return Contender(subject, keras.optimizers.Adam(schedule, **settings), schedule.prepare)


def muon(subject: Subject, settings: dict = MUON) -> Contender:
    schedule = WarmUpAndFall()
    optimizer = RuleOptimizer(classic_rule("muon", 1.0, settings), {}, schedule)
    return Contender(subject, optimizer, schedule.prepare)


def learned(subject: Subject, phi: "stepsmith.learned.Learned") -> Contender:
    optimizer = phi.keras_optimizer(total_steps=subject.task.steps)
    return Contender(subject, optimizer, lambda steps, _: setattr(optimizer, "total_steps", steps))


def tuned_rate(contender: Contender, seed: int, first_exponent: float) -> tuple[float, float]:
    """The best of five rates or more, and its loss."""

    def merit_of(rate: float) -> tuple[float, float]:
        loss = contender.run(seed, rate).training_loss
        return -loss, -loss

    (rate, (merit, _)), *_ = search_rate(merit_of, first_exponent).items()
    return rate, -merit
