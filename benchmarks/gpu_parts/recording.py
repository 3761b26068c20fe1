"""Find the programs that a GPU worker compiles with XLA, on a machine that has no GPU."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from stepsmith.core.runtime import tf
from stepsmith.errors import SpecError
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.kinds import recipe_for
from stepsmith.resources.base import Resources
from stepsmith.spec import JobSpec

from stepsmith.core.leaves import Leaves  # isort: skip (after the runtime sets TensorFlow up)

SHORT_RUNS = {"optimizer": {"horizon": 20}}
"""Over hundreds of steps, a last bit grows into another run. The horizon is only an input of the
program, so a short run checks the same program."""
NUDGES = 8
STORES = {"dataset": "stores", "target": "sales", "group": "store"}


class Program(NamedTuple):
    """A function of arrays, and those that it was first called with."""

    name: str
    inputs: list[np.ndarray]
    plain: Any
    with_xla: Any
    """Unlike a worker's, it does not fall back to the plain graph if XLA refuses it."""

    def for_a_gpu(self) -> str:
        """StableHLO from TensorFlow's GPU kernels for XLA, which need no GPU to write it."""
        lower = self.with_xla.experimental_get_compiler_ir(*self.inputs)
        return lower("stablehlo", platform_name="GPU")

    def nudged_results(self) -> list[Any]:
        """From the plain graph, with each float moved by about its last bit.

        They show how far rounding alone can lead. One try is too few: a convnet's run moves by
        0.0001 in some tries and by 0.008 in others.
        """
        return [self.plain(*self._nudged_inputs(seed)) for seed in range(NUDGES)]

    def _nudged_inputs(self, seed: int) -> list[np.ndarray]:
        rng = np.random.default_rng(seed)
        return [
            np.asarray(x * (1 + np.finfo(x.dtype).eps * rng.choice([-1, 1], x.shape)), x.dtype)
            if x.dtype.kind == "f"
            else x
            for x in self.inputs
        ]


def parts_of(results: Any) -> list[list[Any]]:
    """A program's outputs in groups, such as the objective and all of φ's gradient."""
    parts = map(tf.nest.flatten, results if isinstance(results, tuple) else [results])
    return [part for part in parts if part]


def ask_for_determinism() -> None:
    tf.config.experimental.enable_op_determinism()
    tf.random.set_seed(0)  # To find its device, `experimental_get_compiler_ir` draws a number.


def default_spec(kind: str, dataset: str = "digits") -> JobSpec:
    task = {"kind": kind, **SHORT_RUNS.get(kind, {}), **(STORES if kind == "table" else {})}
    with suppress(SpecError):  # Some kinds take no images.
        return parse_spec({"task": task | recipe_for(kind).on_dataset(dataset)})
    return parse_spec({"task": task})


def programs_of(spec: JobSpec, tasks: int, resources: Resources | None = None) -> list[Program]:
    """Estimate φ's gradient on the first training tasks, and note each function that asks for XLA.

    The run is told that it has a GPU, and TensorFlow then places its operations on the CPU.
    """
    programs, tf_function = [], tf.function

    def noting(function: Callable[..., Any], *, jit_compile: bool = False, **options: Any) -> Any:
        if not jit_compile:
            return tf_function(function, jit_compile=False, **options)
        own: list[Program] = []

        def call(*arguments: Any) -> Any:
            leaves = Leaves(arguments)
            inputs = list(map(np.asarray, leaves.arrays))

            def of_arrays(*arrays: Any) -> Any:
                return function(*leaves.with_arrays(arrays))

            if not own:
                # A function object of its own, or TensorFlow warns of tracing too often.
                both = [
                    tf_function(partial(of_arrays), jit_compile=xla, **options)
                    for xla in (False, True)
                ]
                own.append(Program(_name_of(function, arguments), inputs, *both))
                programs.extend(own)
            return own[0].plain(*inputs)

        return call

    with (
        mock.patch.object(tf, "function", noting),
        mock.patch("stepsmith.training.run.device_name", return_value="/GPU:0"),
    ):
        run = run_of(spec, resources=resources)
        phi = run.trainer.initial_state().phi
        for index in range(tasks):
            run.study.work["estimate"](phi, index, {})
    return programs


def _name_of(function: Callable[..., Any], arguments: tuple[Any, ...]) -> str:
    """Only a task that brings its own model has several programs, which need telling apart."""
    if (model := getattr(arguments[0], "model", None)) is None:
        return ""
    job = getattr(function, "func", function).__name__.strip("_").replace("_", " ")
    return f"{getattr(model, 'kind', type(model).__name__.lower())}, {job}"
