"""Work for a process that has determinism on."""

import numpy as np

from benchmarks.gpu_parts.exported import joined
from benchmarks.gpu_parts.recording import parts_of, programs_of


def errors_under_xla(make_spec, source):
    """For each part of each program's results: XLA's error, and that of changing a last bit."""
    spec, errors = make_spec(source), []
    # An optimizer job has programs for each network, and its first four tasks have different ones.
    for program in programs_of(spec, tasks=min(spec.outer.meta_batch, 4)):
        program.for_a_gpu()  # It raises if an operation is refused there.
        plain, with_xla = program.plain(*program.inputs), program.with_xla(*program.inputs)
        results = map(parts_of, (plain, with_xla, *program.nudged_results()))
        for place, parts in enumerate(zip(*results, strict=True)):
            expected, *others = map(joined, parts)
            kept = ~np.isnan(expected)  # A curve is NaN where the run has no step.
            assert kept.any()
            scale = np.linalg.norm(expected[kept]) or 1
            error, *moves = (np.linalg.norm((each - expected)[kept]) / scale for each in others)
            errors.append((f"result {place} of {program.name or 'the step'}", error, max(moves)))
    return errors
