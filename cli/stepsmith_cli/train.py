"""`stepsmith train`."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from stepsmith.core import paths
from stepsmith.core.progress import duration
from stepsmith.jobs.parsing import parse_spec
from stepsmith.resources.local import LocalResources
from stepsmith.spec.draft import Draft
from stepsmith_cli.results import EVALUATING, print_result
from stepsmith_cli.terminal import RunProgress, load_tensorflow_quietly, warn


def run_training(
    given: dict[str, Any],
    resources: LocalResources,
    out: Path,
    result_file: Path | None,
    as_json: bool,
) -> None:
    with resources:
        if Draft(given).peek("model", "kind") == "keras":
            load_tensorflow_quietly()  # reading the model would load it noisily
        # Before TensorFlow loads, so that a typo is quick to learn of.
        spec = parse_spec(given, resources)
        if result_file:
            paths.check_writable(result_file)
        load_tensorflow_quietly()
        from stepsmith.jobs.local import Recorder
        from stepsmith.jobs.own_process import own_process

        own_process(spec, resources)
        steps, first_step_at = spec.outer.steps, 0.0
        with RunProgress() as progress:

            def on_step(step: int, points: dict[str, float]) -> None:
                nonlocal first_step_at
                first_step_at = first_step_at or time.monotonic()
                detail = f"loss {points['loss']:.3g}"
                if 1 < step < steps:
                    left = (time.monotonic() - first_step_at) / (step - 1) * (steps - step)
                    detail += f", {duration(left)} left"
                progress.training(step, steps, "trained" if step == steps else "training", detail)

            on_features = partial(progress.share, "computing_features", "computing features")
            on_evaluation = partial(progress.share, "evaluating", EVALUATING)
            if steps:
                progress.training(0, steps, "starting", "")
            result = Recorder(out, on_step, on_evaluation, on_features).run(spec, resources)
    if as_json:
        print(result.model_dump_json())
    else:
        print_result(result)
    warn(f"φ is in {out}")
    if result_file:
        paths.write_whole(result_file, result.model_dump_json(indent=2).encode())
