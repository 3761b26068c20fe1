"""Write the XLA programs of a GPU worker to a folder. This is the part that needs TensorFlow."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import step_speed
from support.step_workloads import WORKLOADS

from gpu_parts.exported import Exported, joined, relative_error
from gpu_parts.recording import Program, ask_for_determinism, default_spec, parts_of, programs_of
from stepsmith.core.runtime import tf
from stepsmith.jobs.parsing import parse_spec
from stepsmith.kinds import KINDS
from stepsmith.resources.local import LocalResources


def export(folder: Path, chosen: Sequence[str], dataset: str, tasks: int) -> None:
    ask_for_determinism()
    folder.mkdir(parents=True, exist_ok=True)
    for kind in chosen or [*KINDS, *WORKLOADS]:
        programs = _programs(kind, dataset, tasks)
        for stale in folder.glob(f"{kind}.*.npz"):
            stale.unlink()
        for number, program in enumerate(programs):
            name = f"{kind}: {program.name}" if program.name else kind
            _exported(name, program).save(path := folder / f"{kind}.{number:02}.npz")
            print(f"Wrote {path}, of {path.stat().st_size / 1e6:.1f} MB: {name}", flush=True)


def _programs(kind: str, dataset: str, tasks: int) -> list[Program]:
    if kind not in WORKLOADS:
        return programs_of(default_spec(kind, dataset), tasks)
    with tempfile.TemporaryDirectory() as scratch, LocalResources() as resources:
        step_speed.write_images(kind, images := Path(scratch, "random.npz"))
        return programs_of(parse_spec(step_speed.spec_for(kind, images), resources), 1, resources)


def _exported(name: str, program: Program) -> Exported:
    results = program.plain(*program.inputs)
    outputs = tf.nest.flatten(results)
    main = max(parts_of(results), key=lambda part: sum(x.shape.num_elements() for x in part))
    judged = [n for n, output in enumerate(outputs) if any(output is x for x in main)]
    nudged = map(tf.nest.flatten, program.nudged_results())
    expected, modules = joined(main), {}
    for precision in ("float32", "tf32"):
        tf.config.experimental.enable_tensor_float_32_execution(precision == "tf32")
        modules[precision] = program.for_a_gpu()
    captured = program.with_xla.get_concrete_function(*program.inputs).captured_inputs
    return Exported(
        name,
        **modules,
        judged=judged,
        expected=expected,
        sensitivity=max(
            relative_error(joined([each[n] for n in judged]), expected) for each in nudged
        ),
        inputs=[*program.inputs, *(each.numpy() for each in captured)],
    )
