"""Measure stepsmith on a GPU whose host has no TensorFlow. Without a GPU, it all runs on the CPU.

    python benchmarks/gpu.py export FOLDER    # needs TensorFlow, but no GPU
    python benchmarks/gpu.py run FOLDER       # needs JAX and PyTorch
    python benchmarks/gpu.py optimizer        # needs PyTorch and stepsmith

`export` writes the programs that a GPU worker compiles with XLA, with their inputs and the plain
graph's results. `run` reports their error, whether they repeat bit for bit, and their time beside
PyTorch's. Both take `--kinds`: task kinds, or workloads of `step_speed.py`.

`optimizer` times the PyTorch optimizer beside fused AdamW and Muon.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from support.tiny import JAX_PYTHON, Parser


def export(args: argparse.Namespace) -> bool:
    from gpu_parts.export import export

    export(args.folder, args.kinds, args.dataset, args.tasks)
    return True


def run(args: argparse.Namespace) -> bool:
    from gpu_parts.baselines import compare

    paths = []
    for kind in args.kinds or ["*"]:
        if not (found := sorted(args.folder.resolve().glob(f"{kind}.*.npz"))):
            sys.exit(f"{args.folder} has no file {kind}.*.npz; write it with `export`")
        paths += found
    with tempfile.TemporaryDirectory() as scratch:
        (times := Path(scratch, "times.json")).write_text("{}")
        # JAX has a process of its own, so that it has left the card when PyTorch is timed.
        arguments = map(str, [args.repeats, args.compile_seconds, times, *paths])
        command = [args.jax_python, "-m", "gpu_parts.replay", *arguments]
        replay = subprocess.run(command, cwd=Path(__file__).parent)
        compare(json.loads(times.read_text()), args.repeats)
    return replay.returncode == 0


def optimizer(args: argparse.Namespace) -> bool:
    from gpu_parts.optimizer_steps import LARGE, SMALL, compare

    size = SMALL if args.small else LARGE
    return compare(size, args.precisions, args.warm_up, args.steps, args.weights)


def tiny(parser: Parser) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        commands = [
            ["export", folder, "--kinds", "sinusoid"],
            ["run", folder, "--repeats", "1", "--jax-python", str(JAX_PYTHON)],
            ["optimizer", "--small", "--warm-up", "1", "--steps", "2"],
        ]
        return all(args.command(args) for args in map(parser.parse_args, commands))


def command_line() -> Parser:
    parser = Parser(__doc__)
    commands = parser.add_subparsers(parser_class=argparse.ArgumentParser)
    exporting, running, stepping = (commands.add_parser(x) for x in ("export", "run", "optimizer"))
    for each, command in ((exporting, export), (running, run), (stepping, optimizer)):
        each.set_defaults(command=command)
    for each in (exporting, running):
        each.add_argument("folder", type=Path)
        each.add_argument("--kinds", nargs="+", default=[], help="by default, all of them")
    exporting.add_argument("--dataset", default="digits", help="for the kinds that need one")
    exporting.add_argument(
        "--tasks", type=int, default=4, help="each task of an optimizer job has its own programs"
    )
    running.add_argument("--repeats", type=int, default=50)
    running.add_argument(
        "--compile-seconds", type=float, default=600, help="what takes longer is left out"
    )
    running.add_argument("--jax-python", default=sys.executable, help="a Python that has JAX")
    precisions = ["float32", "tf32", "autocast", "bfloat16"]
    stepping.add_argument("--precisions", nargs="+", choices=precisions, default=precisions)
    stepping.add_argument("--warm-up", type=int, default=32)
    stepping.add_argument("--steps", type=int, default=16)
    stepping.add_argument("--weights", type=Path, help="in place of the pretrained optimizer's")
    stepping.add_argument("--small", action="store_true", help="a model that suits a CPU")
    return parser


if __name__ == "__main__":
    parser = command_line()
    args = parser.options()
    if not args.tiny and "command" not in args:
        parser.error("give a command")
    sys.exit(not (tiny(parser) if args.tiny else args.command(args)))
