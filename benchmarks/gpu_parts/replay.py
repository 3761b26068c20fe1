"""Run exported programs through JAX's runtime, which holds the same compiler as TensorFlow's.

    python -m gpu_parts.replay REPEATS SECONDS TIMES.json PROGRAM.npz...

It prints a table of what compiles in that many seconds, and writes each program's milliseconds
with a worker's settings.
"""

import json
import os
import sys
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from pathlib import Path

import jax
import numpy as np
from jax.extend import backend

from gpu_parts.exported import Exported, allowed_error, joined, relative_error
from gpu_parts.table import median_milliseconds, print_heading, print_row

AS_A_WORKER = "float32"
PRECISIONS = (AS_A_WORKER, "tf32")


class Compiled:
    def __init__(self, program: Exported, precision: str) -> None:
        device = jax.devices()[0]
        # TensorFlow sets this option of XLA's after `enable_op_determinism`.
        overrides = {"xla_gpu_deterministic_ops": True}
        options = backend.get_compile_options(1, 1, env_options_overrides=overrides)
        began = time.perf_counter()
        module = getattr(program, precision)
        self._executable = device.client.compile_and_load(module, [device], options)
        self.seconds = time.perf_counter() - began
        self._inputs = jax.device_put(program.inputs, device)

    def __call__(self) -> list[jax.Array]:
        return jax.block_until_ready(self._executable.execute(self._inputs))

    def bits(self) -> bytes:
        return b"".join(np.asarray(output).tobytes() for output in self())


def replay(programs: list[Exported], repeats: int, limit: float, times: Path) -> bool:
    """Returns whether all ran, were right in float32, and repeated with determinism."""
    pool = ThreadPoolExecutor(os.cpu_count())
    # A resumed job compiles anew, so the bits must also be those of a second compilation.
    builds = {
        (setting, number, turn): pool.submit(Compiled, program, setting)
        for turn, setting in enumerate(PRECISIONS * 2)
        for number, program in enumerate(programs)
    }
    wait(builds.values(), limit)
    pool.shutdown(wait=False, cancel_futures=True)
    print_heading("Program", "Sensitivity", "Setting", "Error", "Repeats", "Compiling", "A call")
    milliseconds, sound = {}, True
    for number, program in enumerate(programs):
        for setting in PRECISIONS:
            label = program.name, f"{program.sensitivity:.0e}", setting
            try:
                copies = [x.result(0) for key, x in builds.items() if key[:2] == (setting, number)]
                error, same, took = _measured(program, copies, repeats)
            except (jax.errors.JaxRuntimeError, TimeoutError, CancelledError) as failure:
                print_row(*label, f"failed: {failure!r:.300}")
                sound = False
                continue
            seconds = f"{copies[0].seconds:.1f} s"
            print_row(*label, f"{error:.0e}", "yes" if same else "no", seconds, f"{took:.2f} ms")
            if setting == AS_A_WORKER:
                sound &= same and error <= allowed_error(program.sensitivity)
                milliseconds[program.name] = took
                times.write_text(json.dumps(milliseconds))
    return sound


def _measured(program: Exported, copies: list[Compiled], repeats: int) -> tuple[float, bool, float]:
    outputs = copies[0]()
    error = relative_error(joined([outputs[n] for n in program.judged]), program.expected)
    same = len({each.bits() for each in copies for _ in range(3)}) == 1
    return error, same, median_milliseconds(copies[0], repeats)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)  # Some inputs are 64-bit integers.
    repeats, limit, times, *paths = sys.argv[1:]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}", flush=True)
    programs = [Exported.load(Path(path)) for path in paths]
    sys.exit(not replay(programs, int(repeats), float(limit), Path(times)))
