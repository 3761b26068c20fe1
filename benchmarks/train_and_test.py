"""Run a spec as `stepsmith train` does, and print its training time and its results.

    python benchmarks/train_and_test.py examples/omniglot.json --again '{"ways": 20}'

Training time runs from the first line to the last step: it includes loading the data, compiling
and every validation. Each `--again` evaluates φ once more, with those arguments of `evaluate`.
"""

import json
import logging
import time

from support.tiny import SMALL_SPEC, TINY_JOB, Parser
from support.worker_settings import use_worker_settings

import stepsmith
from stepsmith.spec import read_spec
from stepsmith_cli.results import print_result


def report(result) -> None:
    print_result(result)
    if curve := result.learned.curves.get("query_loss"):
        print("Query loss after each step:", *(f"{value:.3f}" for value in curve))


def main() -> None:
    again = json.dumps({"ways": 3, "evaluation": TINY_JOB["evaluation"]})
    parser = Parser(__doc__, tiny_arguments=[SMALL_SPEC, "--again", again])
    parser.add_argument("spec")
    parser.add_argument("--again", type=json.loads, action="append", default=[])
    parser.add_argument("--out", help="where to save φ")
    args = parser.options()
    logging.basicConfig(format="%(relativeCreated)8d ms  %(message)s")
    logging.getLogger("stepsmith").setLevel(logging.INFO)
    spec = read_spec(args.spec) | TINY_JOB if args.tiny else args.spec
    use_worker_settings(spec)
    times = [time.monotonic()]
    trained = stepsmith.train(spec, out=args.out, on_step=lambda *_: times.append(time.monotonic()))
    training, evaluation = times[-1] - times[0], time.monotonic() - times[-1]
    print(f"{args.spec}: trained for {training:.0f} s, evaluated for {evaluation:.0f} s")
    report(trained.result)
    for arguments in args.again:
        print(f"\nAgain, with {json.dumps(arguments)}")
        report(trained.evaluate(**arguments))


if __name__ == "__main__":
    main()
