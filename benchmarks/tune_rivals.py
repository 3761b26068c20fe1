"""Compare settings of Adam and Muon on the development suite, each at its best rate for each task.

    python benchmarks/tune_rivals.py

A line gives the final training loss against that of the settings in `optimizer_tasks/rivals.py`.
"""

import numpy as np
from optimizer_tasks import development, rivals, tiny
from optimizer_tasks.training import Subject
from support.tiny import Parser

from stepsmith.core.runtime import tf

MOMENTA = [{"beta_1": 0.7}, {"beta_1": 0.9}]
CHANGES = {
    "Adam": (rivals.adam, rivals.ADAM, -2.0, [*MOMENTA, {"beta_2": 0.9}, {"beta_2": 0.999}]),
    "Muon": (rivals.muon, rivals.MUON, -1.5, [*MOMENTA, {"weight_decay": 0.05}]),
}

if __name__ == "__main__":
    is_tiny = Parser(__doc__).options().tiny
    tf.config.threading.set_intra_op_parallelism_threads(1)  # the models are too small for more
    if is_tiny:
        tiny.try_each(development.TASKS)
    subjects = list(map(Subject, (tiny if is_tiny else development).TASKS))
    for name, (rival, present, first_exponent, changes) in CHANGES.items():
        losses = []
        for change in [{}, *changes]:
            tuned = [
                rivals.tuned_rate(rival(each, present | change), 0, first_exponent)
                for each in subjects
            ]
            losses.append([loss for _, loss in tuned])
            ratios = np.divide(losses[-1], losses[0])
            print(name, change, f"median {np.median(ratios):.3f} of", ratios.round(2), flush=True)
