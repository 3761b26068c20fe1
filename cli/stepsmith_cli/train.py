"""`stepsmith train`."""

from pathlib import Path

import stepsmith
from stepsmith import paths
from stepsmith.spec import parse_spec
from stepsmith_cli.display import console, print_result, training_progress


def run_training(spec_file: Path, out: Path, result_file: Path | None) -> None:
    spec = parse_spec(spec_file)  # before TensorFlow loads, so that a typo is quick to learn of
    from stepsmith.runtime import own_process

    own_process()
    with training_progress(spec.outer.steps) as show:
        trained = stepsmith.train(
            spec, out=out, on_step=lambda step, points: show(step, points["loss"])
        )
    print_result(trained.result)
    console.print(f"φ is in {out}")
    if result_file:
        paths.write_whole(result_file, trained.result.model_dump_json(indent=2).encode())
