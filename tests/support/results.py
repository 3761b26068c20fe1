"""Result documents, for tests that play the worker's part."""

from stepsmith.formats.result import Result

_PROTOCOL = {"transductive": False, "split_digest": "", "tuning_tasks": 2, "weights_step": 2}


def _against_adam(mean, diverged=0, **curves):
    scores = {"mean": mean, "ci95": 0.02, "diverged": 0, "other_scores": {}, "curves": {}}
    verdict = {"difference": {"mean": 0.1, "ci95": 0.01}, "verdict": "better"}
    return {
        "tasks": 4,
        "learned": scores | {"diverged": diverged, "curves": curves},
        "baselines": [scores | verdict | {"name": "adam", "settings": {}}],
    }


def few_shot_result(accuracy, caveats=()):
    return Result(
        **_against_adam(accuracy),
        metric="accuracy",
        higher_is_better=True,
        protocol=_PROTOCOL | {"unseen_classes": True, "test_examples": 500},
        caveats=caveats,
    )


def table_result(score, true=None, predicted=None):
    """Of classes if `true` holds text. An array target has no predictions."""
    has_classes = bool(true) and isinstance(true[0], str)
    rows = true and {"groups": ["north"] * len(true), "true": true, "predicted": predicted}
    return Result(
        **_against_adam(score, query_loss=[1, 0.1]),
        metric="accuracy" if has_classes else "mean_squared_error",
        higher_is_better=has_classes,
        protocol=_PROTOCOL | {"unseen_classes": False, "test_examples": None, "test_groups": 9},
        predictions=rows and rows | {"target": "sales"},
        error_unit="" if has_classes else "the target's variance",
        caveats=["The test has only 9 groups."],
    )


def optimizer_result(log_loss, diverged=0):
    run = {"training_loss": 0.1, "held_out_loss": 0.2, "seconds": 1, "learning_rate": None}
    runs = {name: run | {"diverged": False} for name in ("learned", "adam")}
    comparison = _against_adam(log_loss, diverged, loss=[1, 0.1], mix_adam=[0.4, 0.6])
    comparison["details"] = [{"workload": "mlp", "steps": 6, "runs": runs}]
    return Result(
        **comparison,
        long_horizon=comparison,
        metric="log10_training_loss",
        higher_is_better=False,
        protocol=_PROTOCOL | {"unseen_classes": False, "test_examples": None},
        caveats=[],
    )
