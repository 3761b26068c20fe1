"""`stepsmith train`."""

import time
from collections.abc import Sequence
from pathlib import Path

from stepsmith import paths
from stepsmith.local_resources import LocalResources
from stepsmith.spec import parse_spec
from stepsmith_cli.results import EVALUATING, print_result
from stepsmith_cli.specs import is_dataset, spec_from
from stepsmith_cli.terminal import counted_progress, duration, load_tensorflow_quietly, warn


def run_training(
    source: str | None,
    dataset: str | None,
    changes: Sequence[str],
    out: Path,
    result_file: Path | None,
    as_json: bool,
) -> None:
    if source and dataset is None and is_dataset(Path(source)):
        dataset, source = str(Path(source).absolute()), None  # it may share a built-in's name
    with LocalResources() as resources:
        # Before TensorFlow loads, so that a typo is quick to learn of.
        spec = parse_spec(spec_from(source, dataset, changes), resources)
        if result_file:
            paths.check_writable(result_file)
        load_tensorflow_quietly()
        from stepsmith.runtime import own_process
        from stepsmith.training.local import train_with

        own_process()
        steps, first_step_at = spec.outer.steps, 0.0
        with counted_progress("steps", steps) as show:

            def on_step(step: int, points: dict[str, float]) -> None:
                nonlocal first_step_at
                first_step_at = first_step_at or time.monotonic()
                detail = f"loss {points['loss']:.3g}"
                if 1 < step < steps:
                    left = (time.monotonic() - first_step_at) / (step - 1) * (steps - step)
                    detail += f", {duration(left)} left"
                show(step, EVALUATING if step == steps else "training", detail)

            show(0, "starting" if steps else EVALUATING, "")
            result = train_with(spec, resources, out, on_step).result
    if as_json:
        print(result.model_dump_json())
    else:
        print_result(result)
    warn(f"φ is in {out}")
    if result_file:
        paths.write_whole(result_file, result.model_dump_json(indent=2).encode())
