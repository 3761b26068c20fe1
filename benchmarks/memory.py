"""Peak memory after N outer steps and after 10·N, beside the estimate made at submission.

    python benchmarks/memory.py examples/omniglot-quick.json 50

The run validates and checkpoints ten times, as any job does. Linux only.
"""

import resource

from support.tiny import SMALL_SPEC, Parser
from support.worker_settings import use_worker_settings

import stepsmith
from stepsmith.jobs.consistency import needed_bytes
from stepsmith.resources.base import Resources
from stepsmith.spec import read_spec

if __name__ == "__main__":
    parser = Parser(__doc__, tiny_arguments=[SMALL_SPEC, "1"])
    parser.add_argument("spec")
    parser.add_argument("steps", type=int, metavar="N")
    options = parser.options()
    spec, steps, peaks = read_spec(options.spec), options.steps, {}
    sizes = {"steps": 10 * steps, "validate_every": steps, "validation_tasks": 4}
    spec["outer"] = spec.get("outer", {}) | sizes
    spec["evaluation"] = {"tasks": 2, "long_tasks": 0, "baselines": []}

    def record(step: int, _: object) -> None:
        peaks[step] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

    use_worker_settings(spec)
    trained = stepsmith.train(spec, on_step=record)
    estimate = needed_bytes(trained.spec, Resources())
    early, late = peaks[steps], peaks[10 * steps]
    print(f"step {steps}: {early:.0f} MB; step {10 * steps}: {late:.0f} MB; {late / early:.3f}×")
    print(f"estimated: {estimate / 1e6:.0f} MB")
