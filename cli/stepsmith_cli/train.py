"""`stepsmith train`."""

from pathlib import Path

from stepsmith import paths
from stepsmith.local_resources import LocalResources
from stepsmith.spec import parse_spec
from stepsmith_cli.display import console, print_result, training_progress
from stepsmith_cli.specs import is_dataset, spec_from


def run_training(
    source: Path | None, dataset: str | None, out: Path, result_file: Path | None
) -> None:
    if source and dataset is None and is_dataset(source):
        dataset, source = str(source.absolute()), None  # a folder may share a built-in's name
    with LocalResources() as resources:
        # Before TensorFlow loads, so that a typo is quick to learn of.
        spec = parse_spec(spec_from(source, dataset), resources)
        from stepsmith.runtime import own_process
        from stepsmith.training.local import train_with

        own_process()
        with training_progress(spec.outer.steps) as show:
            trained = train_with(
                spec, resources, out, lambda step, points: show(step, points["loss"])
            )
    print_result(trained.result)
    console.print(f"φ is in {out}")
    if result_file:
        paths.write_whole(result_file, trained.result.model_dump_json(indent=2).encode())
