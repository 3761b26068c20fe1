"""Run a spec as `stepsmith train` does, and print its training time and its results.

    python benchmarks/train_and_test.py examples/omniglot.json --again '{"ways": 20}'

Training time runs from the first line to the last step: it includes loading the data, compiling
and every validation. Each `--again` evaluates φ once more, with those arguments of `evaluate`.
"""

import argparse
import json
import logging
import time

import stepsmith
from stepsmith.core.runtime import own_process


def report(result) -> None:
    seen = "new classes" if result.protocol.unseen_classes else "classes that were not held out"
    learned = result.learned
    print(f"  {result.metric} on {result.tasks} tasks, {seen}")
    print(f"  {'φ':20} {learned.mean:.4f} ± {learned.ci95:.4f}")
    for each in result.baselines:
        print(
            f"  {each.name:20} {each.mean:.4f} ± {each.ci95:.4f}; φ is {each.verdict}, by "
            f"{each.difference.mean:+.4f} ± {each.difference.ci95:.4f}; {each.settings}"
        )
    if curve := learned.curves.get("query_loss"):
        print("  query loss after each step:", *(f"{value:.3f}" for value in curve))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("spec")
    parser.add_argument("--again", type=json.loads, action="append", default=[])
    parser.add_argument("--out", help="where to save φ")
    args = parser.parse_args()
    logging.basicConfig(format="%(relativeCreated)8d ms  %(message)s")
    logging.getLogger("stepsmith").setLevel(logging.INFO)
    own_process()
    times = [time.monotonic()]
    trained = stepsmith.train(
        args.spec, out=args.out, on_step=lambda *_: times.append(time.monotonic())
    )
    training, evaluation = times[-1] - times[0], time.monotonic() - times[-1]
    print(f"{args.spec}: trained for {training:.0f} s, evaluated for {evaluation:.0f} s")
    report(trained.result)
    for arguments in args.again:
        print(f"again, with {json.dumps(arguments)}")
        report(trained.evaluate(**arguments))


if __name__ == "__main__":
    main()
