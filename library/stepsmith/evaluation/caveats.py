"""What a reader of a result must know beside its figures."""

from collections.abc import Iterator

from stepsmith.result import Result
from stepsmith.spec.outer import FROM_A_FRESH_NETWORK
from stepsmith.wording import comparisons, listed, name_of

_FEW_TEST_IMAGES = 1000


def caveats_of(result: Result) -> Iterator[str]:
    yield from _optimizer_caveats(result) if result.details else _adaptation_caveats(result)
    for where, comparison in comparisons(result):
        for each in comparison.baselines:
            if each.diverged:
                runs = f"{each.diverged} of {comparison.tasks} runs"
                yield f"With {each.label}, {runs} diverged{where}."


def _adaptation_caveats(result: Result) -> Iterator[str]:
    protocol = result.protocol
    if (images := protocol.test_examples) and images < _FEW_TEST_IMAGES:
        yield f"The test has only {images} images. More would narrow the intervals."
    if images and not protocol.unseen_classes:
        yield "φ has trained on the test's classes, so it may do worse on new ones."
    if fresh := [x.label for x in result.baselines if x.name in FROM_A_FRESH_NETWORK]:
        yield f"With {listed(fresh)} the network starts at random, and not at φ's learned start."


def _optimizer_caveats(result: Result) -> Iterator[str]:
    if len({each.workload for each in result.details or []}) == 1:
        yield "All test tasks have one workload, so the verdicts speak of that workload alone."
    for other in result.learned.other_scores:
        if ahead := [x.label for x in result.baselines if x.other_differences[other].low > 0]:
            yield f"By {name_of(other)}, φ is worse than {listed(ahead)}."
    if result.long_horizon and (
        ahead := [x.label for x in result.long_horizon.baselines if x.verdict == "worse"]
    ):
        yield f"At ten times the horizon, φ is worse than {listed(ahead)}."
